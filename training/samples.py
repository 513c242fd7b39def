"""Imitation samples: states reached in closed loop, by the teacher or the student, with the teacher's labels."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.policy import Policy
from nuplan_mdiff_planner.scene.features import Features
from nuplan_mdiff_planner.scene.layout import OBJECT, OWN, Scene
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION, STEPS_PER_KNOT
from nuplan_mdiff_planner.scene.reading import Reading
from simulator_accel import BOX, EGO, STATUS, Simulation
from simulator_accel.env import has_crashed
from simulator_accel.episode import INFO, Logs, box_rows
from simulator_accel.geometry import clip, to_frame
from simulator_accel.launch import Array, Kernel

from .teacher import teach
from .training_set import TrainingSet

_ROWS = 64
_STEPS_BETWEEN_LABELS = 4
# Deviations of a jolt, by ego column; the sideways one is in metres.
_JOLT = {EGO.heading: 0.06, EGO.speed: 1.2, EGO.acceleration: 1.0, EGO.steering: 0.06}
_SIDEWAYS_JOLT = 0.4


class Samples(NamedTuple):
    features: Features
    futures: Tensor  # [N, neighbours + 1, KNOTS, 2] the neighbours, then the teacher's motion
    known: Tensor  # [N, neighbours, KNOTS] where the log holds a neighbour's future


@Kernel
def read_neighbour_futures(
    b: int, logs: Logs, episodes: Array, status: Array, scene: Scene, futures: Array, known: Array
) -> None:
    """A neighbour's future is its departure from constant velocity, forward and leftward, as a steady acceleration."""
    episode, step, neighbour = episodes[b], status[b, STATUS.step], 0
    for i in range(int(scene.own[b, OWN.tracked])):
        if not scene.objects[b, i, OBJECT.moving] or neighbour == known.shape[1]:
            continue
        slot = int(scene.objects[b, i, OBJECT.slot])
        now = logs.boxes[box_rows(logs, episode, step)][slot]
        for knot in range(min(KNOTS, (logs.info[episode, INFO.steps] - step) // STEPS_PER_KNOT)):
            seconds = knot + 1.0
            later = logs.boxes[box_rows(logs, episode, step + (knot + 1) * STEPS_PER_KNOT)][slot]
            if now[BOX.present] and later[BOX.present] and later[BOX.track] == now[BOX.track]:
                dx, dy = (
                    later[BOX.x] - now[BOX.x] - seconds * now[BOX.vx],
                    later[BOX.y] - now[BOX.y] - seconds * now[BOX.vy],
                )
                forward, left = to_frame(dx, dy, math.cos(now[BOX.heading]), math.sin(now[BOX.heading]))
                futures[b, neighbour, knot, 0] = clip(2 * forward / seconds**2, -4.0, 4.0)
                futures[b, neighbour, knot, 1] = clip(2 * left / seconds**2, -4.0, 4.0)
                known[b, neighbour, knot] = 1
        neighbour += 1


def label_samples(
    simulation: Simulation, reading: Reading, motions: Tensor, neighbours: int, replayed: bool
) -> list[Samples]:
    """The rows' samples and their mirror images."""
    futures = torch.zeros(len(reading), neighbours + 1, KNOTS, 2, device=reading.device)
    known = torch.zeros(len(reading), neighbours, KNOTS, device=reading.device)
    if replayed:  # reactive vehicles leave their logs
        logs = simulation.scenarios.logs
        read_neighbour_futures(
            len(reading), logs, simulation.episodes, reading.seen.status, reading.scene, futures, known
        )
    futures[:, -1] = motions
    mirrored = futures * futures.new_tensor([1, -1])
    return [Samples(reading.features(), futures, known), Samples(reading.features(mirrored=True), mirrored, known)]


def _jolt(egos: Tensor, chosen: Tensor, generator: torch.Generator) -> None:
    """Perturbs the chosen egos in place, so that the student sees how to recover."""
    noise = torch.randn(len(egos), 1 + len(_JOLT), generator=generator).to(egos) * chosen[:, None].to(egos)
    egos[:, EGO.x] -= _SIDEWAYS_JOLT * noise[:, 0] * egos[:, EGO.heading].sin()
    egos[:, EGO.y] += _SIDEWAYS_JOLT * noise[:, 0] * egos[:, EGO.heading].cos()
    # The same angle is a far greater upset at speed.
    ease = (5 / egos[:, EGO.speed].clamp(min=3.5)).clamp(max=1.4)
    for i, (column, deviation) in enumerate(_JOLT.items(), 1):
        egos[:, column] += deviation * noise[:, i] * {EGO.heading: ease, EGO.steering: ease**2}.get(column, 1)
    egos[:, EGO.speed].clamp_(min=0)


def collect_samples(
    data: TrainingSet, student: Policy | None, neighbours: int, count: int, jolt_rate: float, generator: torch.Generator
) -> Samples:
    """About `count` states and their mirror images, in half precision. The student, if any, drives most rows."""

    def chance(probability: float | Tensor) -> Tensor:
        return torch.rand(_ROWS, generator=generator).to(data.device) < probability

    def draw(rows: int) -> Tensor:
        return torch.randint(len(data.scenarios), (rows,), generator=generator)

    simulations = [Simulation(data.scenarios, traffic, draw(_ROWS)) for traffic in ("replay", "reactive")]
    parts: list[list[Tensor]] = []
    while sum(len(part[0]) for part in parts) < 2 * count:
        for simulation, replayed in zip(simulations, (True, False)):
            seen = simulation.observation
            _jolt(seen.ego, chance(jolt_rate + 0.3 * (seen.status[:, STATUS.step] == 0)), generator)
            reading = data.read(simulation)
            motions = teach(reading)
            # Waiting is common, and teaches little.
            kept = (seen.ego[:, EGO.speed] > 0.2) | (motions[:, 0, MOTION.acceleration] > 0) | chance(0.3)
            for samples in label_samples(simulation, reading, motions, neighbours, replayed):
                parts.append([array[kept].half() for array in (*samples.features, samples.futures, samples.known)])
            plans = reading.expand(motions[:, None])[:, 0]
            if student is not None:
                plans[_ROWS // 4 :] = student(reading).plan[_ROWS // 4 :]
            terms = simulation.scored_step(plans, _STEPS_BETWEEN_LABELS)[:, -1]
            ended = (simulation.over | has_crashed(terms)).nonzero()[:, 0]
            simulation.reset(ended, draw(len(ended)))
    return samples_from_arrays([torch.cat(arrays) for arrays in zip(*parts)])


def samples_from_arrays(arrays: list[Tensor]) -> Samples:
    return Samples(Features(*arrays[:-2]), *arrays[-2:])


def samples_to_arrays(samples: Samples) -> list[Tensor]:
    return [*samples.features, samples.futures, samples.known]
