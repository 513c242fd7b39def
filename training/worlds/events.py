"""Finds the stretches of a world's traffic that could be an ego's drive, and names what happens in each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from . import curves
from .boxes import EGO_SIZE
from .lights import AMBER, GREEN, RED
from .network import StopLine
from .timing import HISTORY_STEPS, SCENARIO_STEPS, STANDSTILL, STEP
from .world import World


@dataclass(frozen=True)
class Drive:
    vehicle: int
    start: int  # the step at which the scenario starts
    scenario_type: str

    @property
    def steps(self) -> slice:
        """The steps that the log covers: the history, the scenario and one more."""
        return slice(self.start - HISTORY_STEPS, self.start + SCENARIO_STEPS + 2)


def find_drives(rng: np.random.Generator, world: World, wanted: Collection[str]) -> dict[str, list[Drive]]:
    """Possible drives for each wanted event, in random order."""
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
            speed = speeds[steps, vehicle]
            for event, scenario_type in (
                _classify(world, vehicle, steps, speed),
                *_approach(world, vehicle, steps, speed),
            ):
                if event in wanted:
                    drives[event].append(Drive(vehicle, start, scenario_type))
    return {event: [found[i] for i in rng.permutation(len(found))] for event, found in drives.items()}


def _approach(world: World, vehicle: int, steps: slice, speed: np.ndarray) -> Iterator[tuple[str, str]]:
    """The events, with their scenario types, at the light or sign that ends the first road."""
    traffic, network = world.traffic, world.network
    road, roads = traffic.road[steps, vehicle], traffic.trips[vehicle].roads
    control = network.control(road[0])
    if control is None or road[0] not in roads[:-1]:
        return
    to_line = traffic.to_end[steps, vehicle] - EGO_SIZE[0] / 2
    before = np.logical_and.accumulate((road == road[0]) & (to_line > 0))
    if control == StopLine.STOP_SIGN and to_line[0] > 8.0 and speed[0] > 2.0 and not before[-round(3.0 / STEP)]:
        yield "stop_sign", "on_stopline_stop_sign"
    onward = roads[roads.index(road[0]) + 1]
    signal = next(link.signal for link in network.links_from[road[0]] if link.to_road == onward)
    if signal is None or not before[0]:
        return
    colours = signal.colours(traffic.start_time + STEP * np.arange(steps.start, steps.stop))
    nearing = before & (speed > 3.0) & (to_line < 5.0 * speed)
    if (nearing[1:] & (colours[:-1] == GREEN) & (colours[1:] == AMBER)).any():
        yield "amber", "on_stopline_traffic_light" if before[-1] else "traversing_traffic_light_intersection"
    elif (nearing & (colours == RED))[round(1.0 / STEP) :].any():
        yield "red", "on_stopline_traffic_light"
    elif road[0] != road[-1]:
        yield "green", "traversing_traffic_light_intersection"


def _classify(world: World, vehicle: int, steps: slice, speed: np.ndarray) -> tuple[str, str]:
    """The event, and the nearest of nuPlan's scenario types."""
    traffic, network = world.traffic, world.network
    road, lane = traffic.road[steps, vehicle], traffic.lane[steps, vehicle]
    heading = traffic.boxes.heading[steps, vehicle]
    at_signal = network.control(road[0]) == StopLine.TRAFFIC_LIGHT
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
