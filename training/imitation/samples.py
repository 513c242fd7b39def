"""Imitation samples: the teacher's plans for states reached in closed loop, or the logged driver's for its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.backbones.labels import Samples, Target
from nuplan_mdiff_planner.policy import Driver
from nuplan_mdiff_planner.scene.motion import MOTION, expand_motions
from simulator_accel import EGO, PLAN_POSES, STATUS, Simulation

from ..training_set import TrainingSet, drive_on, uniform
from .logged_driver import logged_states, rejoin, steps_left
from .teacher import teach

Labelled = Iterator[tuple[list[Samples], Tensor]]  # the views of each row, and which rows are worth keeping

_MOST_ROWS = {"cpu": 128, "cuda": 8192}  # more fall out of a CPU's cache, but a GPU takes as long for a few
_LARGEST = torch.finfo(torch.half).max
LEAST_LOGGED_STEPS = 30  # of a logged future that is worth learning from
STEPS_PER_SCENARIO = 120  # about as many as one drive gives labels for
# Deviations of a perturbation, by ego column; the sideways one is in metres.
_PERTURBATION = {EGO.heading: 0.06, EGO.speed: 1.2, EGO.acceleration: 1.0, EGO.steering: 0.06}
_SIDEWAYS_PERTURBATION = 0.4
_LEAST_PERTURBED_SPEED = 2.0  # m/s; a slower car could not rejoin its log


class Drives(NamedTuple):
    states: int  # to label
    stride: int  # steps between labels
    perturbation_rate: float

    def rows(self, device: torch.device) -> int:
        """Drives at once: few enough that each gets far into its scenario."""
        return min(max(self.states * self.stride // STEPS_PER_SCENARIO, 4), _MOST_ROWS[device.type])


def _perturb(egos: Tensor, chances: Tensor, generator: torch.Generator) -> None:
    """Perturbs some of the egos in place, so that the student sees how to recover."""
    noise = torch.randn(len(egos), 1 + len(_PERTURBATION), generator=generator, device=generator.device)
    noise *= (uniform(len(egos), generator) < chances)[:, None]
    egos[:, EGO.x] -= _SIDEWAYS_PERTURBATION * noise[:, 0] * egos[:, EGO.heading].sin()
    egos[:, EGO.y] += _SIDEWAYS_PERTURBATION * noise[:, 0] * egos[:, EGO.heading].cos()
    # The same angle is a far greater upset at speed.
    ease = (5 / egos[:, EGO.speed].clamp(min=3.5)).clamp(max=1.4)
    for i, (column, deviation) in enumerate(_PERTURBATION.items(), 1):
        egos[:, column] += deviation * noise[:, i] * {EGO.heading: ease, EGO.steering: ease**2}.get(column, 1)
    egos[:, EGO.speed].clamp_(min=0)


def from_teacher(
    data: TrainingSet, model: Backbone, student: Driver | None, drives: Drives, generator: torch.Generator
) -> Labelled:
    """Half of the rows have reactive traffic. The student, if there is one, drives three in four."""
    rows = torch.arange(drives.rows(data.device), device=data.device)
    env = data.environment(len(rows), 0.5, generator)
    seen, by_student = env.simulation.observation, rows % 4 > 0
    while True:
        _perturb(seen.ego, drives.perturbation_rate + 0.3 * (seen.status[:, STATUS.step] == 0), generator)
        context = data.read(env.simulation)
        motions = teach(context)
        plans = expand_motions(context, motions[:, None])[:, 0]
        views = model.label(env.simulation, context, Target(plans, torch.full_like(rows, PLAN_POSES), motions))
        # Waiting is common, and teaches little.
        moving = (seen.ego[:, EGO.speed] > 0.2) | (motions[:, 0, MOTION.acceleration] > 0)
        yield views, moving | (uniform(len(rows), generator) < 0.3)
        if student is not None:
            plans[by_student] = student(context).plan[by_student]
        drive_on(env, plans, drives.stride)


def from_log(data: TrainingSet, model: Backbone, drives: Drives, generator: torch.Generator) -> Labelled:
    """Every scenario is driven once before any is driven again."""
    if data.scenarios.most_steps < LEAST_LOGGED_STEPS:
        raise ValueError("learning from the logged driver needs scenarios of at least 3 s")
    for episodes in itertools.cycle(uniform(len(data.scenarios), generator).argsort().split(drives.rows(data.device))):
        simulation = Simulation(data.scenarios, "replay", episodes)
        egos = simulation.observation.ego
        while steps_left(simulation).max() >= LEAST_LOGGED_STEPS:
            states = logged_states(simulation)
            egos[:] = states[:, 0]
            _perturb(egos, drives.perturbation_rate * (egos[:, EGO.speed] >= _LEAST_PERTURBED_SPEED), generator)
            target = Target(rejoin(egos, states), steps_left(simulation))
            yield model.label(simulation, data.read(simulation), target), target.steps >= LEAST_LOGGED_STEPS
            simulation.step(target.plans, drives.stride)


def collect(labelled: Labelled, count: int) -> list[Tensor]:
    """The arrays of at least `count` states on the host: features in half precision, then futures and their mask."""
    parts = []
    while count > 0:
        views, kept = next(labelled)
        for features, futures, known in views:
            parts.append(
                [
                    array[kept].cpu()
                    for array in (*(part.clamp(-_LARGEST, _LARGEST).half() for part in features), futures, known.bool())
                ]
            )
        count -= len(parts[-1][0])
    return [torch.cat(arrays) for arrays in zip(*parts)]
