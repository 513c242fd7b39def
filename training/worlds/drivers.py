"""The two sources of drives: SUMO's traffic, and scripts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Callable

import numpy as np

from .boxes import EGO_SIZE, Boxes
from .demand import Demand
from .events import Drive, find_drives
from .scenario import Scenario, Take, build_scenario
from .timing import LOG_STEPS, SCENARIO_STEPS, STEP
from .traffic import Traffic, simulate
from .world import World

_TRIES_PER_EVENT = 12
_TRIES_PER_SCRIPT = 25


@dataclass(frozen=True)
class Simulated:
    """Egos are chosen among SUMO's cars, by what happens to them."""

    event_shares: dict[str, float]  # a world that lacks an event gives its share to the others
    demand: Demand = field(default_factory=Demand)

    def scenarios(self, rng: np.random.Generator, world: World) -> Iterator[Scenario]:
        """Yields scenarios until the world has no more. No two share a stretch of one vehicle's drive."""
        traffic = simulate(rng, world, self.demand)
        if traffic is None:
            return
        drives = find_drives(rng, world, traffic, self.event_shares)
        fixed = world.kerbside.boxes(LOG_STEPS)
        used: list[Drive] = []
        while set(drives) - {"wait"}:
            shares = np.array([self.event_shares[event] for event in drives])
            event = str(rng.choice(list(drives), p=shares / shares.sum()))
            for _ in range(min(_TRIES_PER_EVENT, len(drives[event]))):
                drive = drives[event].pop()
                if any(drive.vehicle == old.vehicle and abs(drive.start - old.start) < SCENARIO_STEPS for old in used):
                    continue
                scenario = build_scenario(rng, world, _take(traffic, drive, fixed))
                if scenario is not None:
                    used.append(drive)
                    yield scenario
                    break
            if not drives[event]:
                del drives[event]


def _take(traffic: Traffic, drive: Drive, fixed: Boxes) -> Take:
    vehicles = traffic.boxes.during(drive.steps)
    ego = replace(vehicles.only([drive.vehicle]), size=np.array([EGO_SIZE]))
    around = np.setdiff1d(np.flatnonzero(vehicles.present.any(axis=0)), drive.vehicle)
    times = traffic.start_time + STEP * np.arange(drive.steps.start, drive.steps.stop)
    others = Boxes.joined([vehicles.only(around), fixed])
    return Take(drive.scenario_type, ego, others, traffic.trips[drive.vehicle].roads, times, drive.halt)


@dataclass(frozen=True)
class Scripted:
    """Each scenario is staged on its own, somewhere in the world."""

    script: Callable[[np.random.Generator, World], Take | None]

    def scenarios(self, rng: np.random.Generator, world: World) -> Iterator[Scenario]:
        """Yields scenarios until the script has failed many times running."""
        failures = 0
        while failures < _TRIES_PER_SCRIPT:
            take = self.script(rng, world)
            scenario = take and build_scenario(rng, world, take)
            failures = 0 if scenario else failures + 1
            if scenario:
                yield scenario
