"""A whole drive with every decision in it, and the call that makes one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simulator_accel import EGO, STEP_SECONDS, Episode, Review, Scenarios, Simulation, Snapshot, review_drive
from simulator_accel.kernel_api import NONE

from ..evaluation import closed_loop, under_orders
from ..orders import Receipt
from ..policy import Driver
from ..settings import PlannerConfig
from ..sources import find_episode
from ..yaml_files import validated
from .reasons import Reason, reason_for
from .step import Step, read_step

_BLAME_STEPS = 10  # for which an object stays marked after a fault


@dataclass(frozen=True, eq=False)
class Trace:
    episode: Episode
    label: str  # of the driver
    steps: list[Step]
    end: Snapshot  # after the last step
    receipts: Sequence[Receipt] = ()  # what came of each prompt

    @functools.cached_property
    def snapshots(self) -> list[Snapshot]:
        return [*(step.seen for step in self.steps), self.end]

    @functools.cached_property
    def review(self) -> Review:
        return review_drive(self.episode, self.snapshots)

    @functools.cached_property
    def reasons(self) -> list[Reason]:
        return [reason_for(step) for step in self.steps]

    @functools.cached_property
    def egos(self) -> np.ndarray:
        """[snapshots, EGO]"""
        return np.array([seen.ego for seen in self.snapshots])

    @property
    def expert(self) -> np.ndarray:
        """[snapshots, EGO] the recorded driver."""
        return self.episode.expert[self.episode.start : -1]

    @property
    def times(self) -> np.ndarray:
        """[snapshots] seconds since the start."""
        times = self.episode.times[self.episode.start : -1]
        return (times - times[0]) * 1e-6

    @property
    def speeds(self) -> np.ndarray:
        return self.egos[:, EGO.speed].clip(min=0)

    @property
    def score(self) -> float:
        return 100 * self.review.metrics["score"]

    def words_at(self, step: int) -> str:
        """The latest prompt that has been applied by that step."""
        now = round(step * STEP_SECONDS, 3)
        applied = [one.text for one in self.receipts if one.applied_at is not None and one.applied_at <= now]
        return applied[-1] if applied else ""

    def blamed_at(self, step: int) -> list[int]:
        """The tracks that are in a fault at about that step."""
        near = [fault for fault in self.review.faults if fault.first - 1 <= step <= fault.last + _BLAME_STEPS]
        return [fault.track for fault in near if fault.track != NONE]


def record(
    episodes: Sequence[Episode], driver: Driver, label: str, traffic: str = "replay", device: str = "cpu"
) -> list[Trace]:
    """Drives the episodes together, and keeps every step."""
    simulation = Simulation(Scenarios(episodes, device), traffic)
    steps: list[list[Step]] = [[] for _ in episodes]
    driver, receipts = under_orders(driver, len(episodes))
    for context, decision in closed_loop(simulation, driver):
        for row in (~simulation.over).nonzero()[:, 0].tolist():
            steps[row].append(read_step(context, decision, getattr(driver, "model", None), row))
    ends = (Snapshot.of(simulation.observation, row) for row in range(len(episodes)))
    return [Trace(episodes[row], label, steps[row], end, receipts[row]) for row, end in enumerate(ends)]


def trace_scenario(
    data_root: Path | str, scenario: str, split: str | None = None, traffic: str = "replay", **settings: Any
) -> Trace:
    """Drives the scenario with that token or log name. `settings` are the planner's keys, such as `strategy`."""
    config = validated(PlannerConfig, settings, "settings")
    policy = config.policy()
    return record([find_episode(data_root, scenario, split)], policy, policy.style.label, traffic, config.device)[0]
