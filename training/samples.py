"""Imitation samples: the teacher's plans for states reached in closed loop, or the logged driver's for its own."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from nuplan_mdiff_planner.model.backbone import Backbone
from nuplan_mdiff_planner.policy import Driver
from nuplan_mdiff_planner.scene.motion import MOTION
from simulator_accel import EGO, STATUS
from simulator_accel.columns import PLAN_POSES

from .labels import Samples, labels_for
from .logged_driver import has_future, logged_states, rejoin
from .teacher import teach
from .training_set import TrainingSet, drive_on, uniform

Labelled = Iterator[tuple[list[Samples], Tensor]]  # the views of each row, and which rows are worth keeping

_MOST_ROWS = 128
_STEPS_BETWEEN_LABELS = 4
# Deviations of a jolt, by ego column; the sideways one is in metres.
_JOLT = {EGO.heading: 0.06, EGO.speed: 1.2, EGO.acceleration: 1.0, EGO.steering: 0.06}
_SIDEWAYS_JOLT = 0.4
_LEAST_JOLTED_SPEED = 2.0  # m/s; a slower car could not rejoin its log


def _jolt(egos: Tensor, chances: Tensor, generator: torch.Generator) -> None:
    """Perturbs some of the egos in place, so that the student sees how to recover."""
    noise = torch.randn(len(egos), 1 + len(_JOLT), generator=generator, device=generator.device)
    noise *= (uniform(len(egos), generator) < chances)[:, None]
    egos[:, EGO.x] -= _SIDEWAYS_JOLT * noise[:, 0] * egos[:, EGO.heading].sin()
    egos[:, EGO.y] += _SIDEWAYS_JOLT * noise[:, 0] * egos[:, EGO.heading].cos()
    # The same angle is a far greater upset at speed.
    ease = (5 / egos[:, EGO.speed].clamp(min=3.5)).clamp(max=1.4)
    for i, (column, deviation) in enumerate(_JOLT.items(), 1):
        egos[:, column] += deviation * noise[:, i] * {EGO.heading: ease, EGO.steering: ease**2}.get(column, 1)
    egos[:, EGO.speed].clamp_(min=0)


def from_teacher(
    data: TrainingSet, model: Backbone, student: Driver | None, rows: int, jolt_rate: float, generator: torch.Generator
) -> Labelled:
    """Half of the rows have reactive traffic. The student, if there is one, drives three in four."""
    env = data.environment(rows, 0.5, generator)
    seen, by_student = env.simulation.observation, torch.arange(rows, device=data.device) % 4 > 0
    while True:
        _jolt(seen.ego, jolt_rate + 0.3 * (seen.status[:, STATUS.step] == 0), generator)
        reading = data.read(env.simulation)
        motions = teach(reading)
        plans = reading.expand(motions[:, None])[:, 0]
        # Waiting is common, and teaches little.
        kept = (seen.ego[:, EGO.speed] > 0.2) | (motions[:, 0, MOTION.acceleration] > 0)
        yield labels_for(model).label(env.simulation, reading, plans, motions), kept | (uniform(rows, generator) < 0.3)
        if student is not None:
            plans[by_student] = student(reading).plan[by_student]
        drive_on(env, plans, _STEPS_BETWEEN_LABELS)


def from_log(data: TrainingSet, model: Backbone, rows: int, jolt_rate: float, generator: torch.Generator) -> Labelled:
    if data.scenarios.most_steps + 2 < PLAN_POSES:
        raise ValueError("learning from the logged driver needs scenarios of at least 8 s")
    env = data.environment(rows, 0.0, generator)
    simulation, egos = env.simulation, env.simulation.observation.ego
    while True:
        states = logged_states(simulation)
        egos[:] = states[:, 0]
        _jolt(egos, jolt_rate * (egos[:, EGO.speed] >= _LEAST_JOLTED_SPEED), generator)
        plans = rejoin(egos, states)
        yield labels_for(model).label(simulation, data.read(simulation), plans, None), has_future(simulation)
        simulation.step(plans, _STEPS_BETWEEN_LABELS)
        env.restart((~has_future(simulation)).nonzero()[:, 0])


def rows_for(count: int) -> int:
    """How many drives to run at once for that many states: few enough that each gets far into its scenario."""
    return min(max(count // 30, 4), _MOST_ROWS)


def collect(labelled: Labelled, count: int) -> list[Tensor]:
    """The arrays of at least `count` states on the host: features in half precision, then futures and their mask."""
    parts = []
    while count > 0:
        views, kept = next(labelled)
        for features, futures, known in views:
            parts.append([array[kept].cpu() for array in (*(part.half() for part in features), futures, known.bool())])
        count -= len(parts[-1][0])
    return [torch.cat(arrays) for arrays in zip(*parts)]
