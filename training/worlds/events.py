"""Finds the stretches of a world's traffic that could be an ego's drive, and names what happens in each."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from . import curves
from .traffic import STEP
from .world import World

HISTORY_STEPS = round(2.4 / STEP)
SCENARIO_STEPS = round(15.0 / STEP)
STANDSTILL = 0.3  # m/s

# How often each event is wanted. A world that lacks one gives its share to the others.
EVENT_SHARES = {
    "turn": 0.41,
    "lane_change": 0.11,
    "passing": 0.16,
    "start": 0.08,
    "stop": 0.07,
    "junction": 0.09,
    "cruise": 0.07,
    "wait": 0.01,
}


@dataclass(frozen=True)
class Drive:
    vehicle: int
    start: int  # the step at which the scenario starts
    scenario_type: str

    @property
    def steps(self) -> slice:
        """The steps that the log covers: the history, the scenario and one more."""
        return slice(self.start - HISTORY_STEPS, self.start + SCENARIO_STEPS + 2)


def find_drives(rng: np.random.Generator, world: World, signalised: bool) -> dict[str, list[Drive]]:
    """Possible drives by event, in random order."""
    traffic = world.traffic
    speeds = traffic.boxes.speed
    drives = defaultdict(list)
    for vehicle, trip in enumerate(traffic.trips):
        # A planner could not match a speeding ego's progress without speeding too.
        if not trip.is_car or (world.has_speed_limits and trip.speed_factor > 1.0):
            continue
        present = np.flatnonzero(traffic.boxes.present[:, vehicle])
        if not len(present):
            continue
        first = present[0] + HISTORY_STEPS + rng.integers(10)
        for start in range(first, present[-1] - SCENARIO_STEPS - 2, 10):
            steps = slice(start, start + SCENARIO_STEPS)
            event, scenario_type = _classify(world, vehicle, steps, speeds[steps, vehicle])
            if not signalised or traffic.road[start, vehicle] != traffic.road[steps.stop, vehicle]:
                drives[event].append(Drive(vehicle, start, scenario_type))
    return {event: [found[i] for i in rng.permutation(len(found))] for event, found in drives.items()}


def _classify(world: World, vehicle: int, steps: slice, speed: np.ndarray) -> tuple[str, str]:
    """The event, and the nearest of nuPlan's scenario types."""
    traffic, network = world.traffic, world.network
    road, lane = traffic.road[steps, vehicle], traffic.lane[steps, vehicle]
    heading = traffic.boxes.heading[steps, vehicle]
    at_signal = any(link.green is not None for link in network.links if link.from_road == road[0])
    if speed.mean() < 2 * STANDSTILL:
        return "wait", "stationary_in_traffic"
    crosses = road[0] != road[-1] and not network.layout.highway
    turned = curves.wrap(heading[-1] - heading[0])
    if crosses and abs(turned) > 0.8:
        return "turn", "starting_left_turn" if turned > 0 else "starting_right_turn"
    changes = np.diff(lane)[np.diff(road) == 0]
    if changes.any():
        to_left = changes[changes != 0][0] * network.kerb_side < 0
        return "lane_change", "changing_lane_to_left" if to_left else "changing_lane_to_right"
    if traffic.swerve[steps, vehicle].max() > 0.15 and speed.mean() > 2.0:
        return "passing", "traversing_narrow_lane"
    if speed[0] < STANDSTILL:
        return "start", "accelerating_at_traffic_light" if at_signal else "low_magnitude_speed"
    if speed.min() < STANDSTILL:
        return "stop", "on_stopline_traffic_light" if at_signal else "stopping_with_lead"
    if crosses:
        return "junction", "traversing_traffic_light_intersection" if at_signal else "traversing_intersection"
    return "cruise", "high_magnitude_speed" if speed.mean() > 10.0 else "medium_magnitude_speed"
