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
from .pedestrians import Halt
from .timing import HISTORY_STEPS, LOG_STEPS, SCENARIO_STEPS, STANDSTILL, STEP
from .traffic import Traffic
from .world import World

# For each kind of line: the event, the scenario type, and the seconds for which the ego must stand in the queue.
_QUEUES = {
    StopLine.TRAFFIC_LIGHT: ("queue_light", "stationary_at_traffic_light_with_lead", 4.0),
    StopLine.STOP_SIGN: ("queue_sign", "stopping_at_stop_sign_with_lead", 2.0),
    StopLine.PED_CROSSING: ("queue_crossing", "stationary_at_crosswalk", 3.0),
}


@dataclass(frozen=True)
class Drive:
    vehicle: int
    start: int  # the step at which the scenario starts
    scenario_type: str  # the nearest of nuPlan's names
    halt: Halt | None = None

    @property
    def steps(self) -> slice:
        """The steps that the log covers: the history, the scenario and one more."""
        return slice(self.start - HISTORY_STEPS, self.start - HISTORY_STEPS + LOG_STEPS)


def find_drives(
    rng: np.random.Generator, world: World, traffic: Traffic, wanted: Collection[str]
) -> dict[str, list[Drive]]:
    """Possible drives for each wanted event, in random order."""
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
            stretch = _Stretch(world, traffic, vehicle, start)
            for event, scenario_type in stretch.events(wanted):
                halt = stretch.halt_at_crosswalk() if event.endswith("crossing") else None
                if halt or not event.endswith("crossing"):
                    drives[event].append(Drive(vehicle, start, scenario_type, halt))
    return {event: [found[i] for i in rng.permutation(len(found))] for event, found in drives.items()}


class _Stretch:
    """One vehicle's drive over the length of a scenario. Its methods yield events, each with a scenario type."""

    def __init__(self, world: World, traffic: Traffic, vehicle: int, start: int) -> None:
        self.world, self.network, self.traffic, self.vehicle = world, world.network, traffic, vehicle
        self.steps = steps = slice(start, start + SCENARIO_STEPS)
        self.road, self.lane = traffic.road[steps, vehicle], traffic.lane[steps, vehicle]
        self.speed = traffic.boxes.speed[steps, vehicle]
        self.first_road = int(self.road[0])
        self.control = world.road_map.controls.get(self.first_road)
        self.to_line = traffic.to_end[steps, vehicle] - EGO_SIZE[0] / 2
        self.before_line = np.logical_and.accumulate((self.road == self.first_road) & (self.to_line > 0))
        roads = traffic.trips[vehicle].roads
        onward = roads[roads.index(self.first_road) + 1] if self.first_road in roads[:-1] else None
        self.links = [link for link in self.network.links_from[self.first_road] if link.to_road == onward]

    def events(self, wanted: Collection[str]) -> Iterator[tuple[str, str]]:
        found = [self._manoeuvre()]
        if self.links and self.before_line[0]:
            found += self._approach()
            if self.control in _QUEUES and _QUEUES[self.control][0] in wanted:
                found += self._queue(*_QUEUES[self.control])
        return (pair for pair in found if pair[0] in wanted)

    def _manoeuvre(self) -> tuple[str, str]:
        road, speed, layout = self.road, self.speed, self.network.layout
        at_signal = self.control == StopLine.TRAFFIC_LIGHT
        if speed.mean() < 2 * STANDSTILL:
            return "wait", "stationary_in_traffic"
        crosses = road[0] != road[-1] and not layout.highway
        heading = self.traffic.boxes.heading[self.steps, self.vehicle]
        turned = heading[-1] - heading[0]
        if self.first_road not in layout.roundabout and layout.roundabout.intersection(
            road[: -round(4.0 / STEP)].tolist()
        ):
            return "roundabout", "traversing_intersection"
        if crosses and abs(turned) > 0.8:
            return "turn", "starting_left_turn" if turned > 0 else "starting_right_turn"
        changes = np.diff(self.lane)[np.diff(road) == 0]
        if changes.any():
            to_left = changes[changes != 0][0] * self.network.kerb_side < 0
            return "lane_change", "changing_lane_to_left" if to_left else "changing_lane_to_right"
        if self.traffic.swerve[self.steps, self.vehicle].max() > 0.15 and speed.mean() > 2.0:
            return "passing", "traversing_narrow_lane"
        if speed[0] < STANDSTILL:
            return "start", "accelerating_at_traffic_light" if at_signal else "low_magnitude_speed"
        if speed.min() < STANDSTILL:
            return "stop", "on_stopline_traffic_light" if at_signal else "stopping_with_lead"
        if crosses:
            return "junction", "traversing_traffic_light_intersection" if at_signal else "traversing_intersection"
        return "cruise", "high_magnitude_speed" if speed.mean() > 10.0 else "medium_magnitude_speed"

    def _approach(self) -> Iterator[tuple[str, str]]:
        """What the ego meets at the light, sign or crosswalk that ends its first road."""
        before, speed, to_line = self.before_line, self.speed, self.to_line
        comes_and_goes = to_line[0] > 8.0 and speed[0] > 2.0 and not before[-round(3.0 / STEP)]
        if self.control == StopLine.STOP_SIGN and comes_and_goes:
            yield "stop_sign", "on_stopline_stop_sign"
        if (
            self.control == StopLine.PED_CROSSING
            and comes_and_goes
            and speed[before & (to_line < 4.0)].min(initial=1) < 0.1
        ):
            yield "crossing", "stopping_at_crosswalk"
        if self.links[0].signal is None:
            return
        colours = self.links[0].signal.colours(
            self.traffic.start_time + STEP * np.arange(self.steps.start, self.steps.stop)
        )
        nearing = before & (speed > 3.0) & (to_line < 5.0 * speed)
        if (nearing[1:] & (colours[:-1] == GREEN) & (colours[1:] == AMBER)).any():
            yield "amber", "on_stopline_traffic_light" if before[-1] else "traversing_traffic_light_intersection"
        elif (nearing & (colours == RED))[round(1.0 / STEP) :].any():
            yield "red", "on_stopline_traffic_light"
        elif self.road[0] != self.road[-1]:
            yield "green", "traversing_traffic_light_intersection"

    def _ahead(self, steps: np.ndarray, lane: int) -> np.ndarray:
        """How far each vehicle in a lane of the first road is ahead of the ego; infinite for all others."""
        traffic = self.traffic
        in_lane = (
            traffic.boxes.present[steps] & (traffic.road[steps] == self.first_road) & (traffic.lane[steps] == lane)
        )
        return np.where(in_lane, traffic.to_end[steps, self.vehicle, None] - traffic.to_end[steps], np.inf)

    def _queue(self, event: str, scenario_type: str, seconds: float) -> Iterator[tuple[str, str]]:
        """The ego stands behind a standing car, beside a free opposite lane or a wide shoulder."""
        boxes, road = self.traffic.boxes, self.network.roads[self.first_road]
        standing = np.flatnonzero(self.before_line & (self.speed < STANDSTILL) & (self.to_line < 50.0))
        if len(standing) * STEP < seconds or self.speed.max() < 2.0:
            return
        lane, steps = self.lane[standing[0]], self.steps.start + standing
        ahead = self._ahead(steps, lane)
        steps = steps[((ahead > 0) & (ahead < 14.0) & (boxes.speed[steps] < STANDSTILL)).any(axis=1)]
        if len(steps) * STEP < seconds:
            return
        opposite = self.network.oncoming(self.first_road, road.length - self.to_line[standing[0]])
        apart = np.linalg.norm(boxes.position[steps] - boxes.position[steps, self.vehicle, None], axis=-1)
        is_busy = (boxes.present[steps] & (self.traffic.road[steps] == opposite) & (apart < 30.0)).any(axis=1)
        by_opposite = opposite is not None and lane == road.section.lanes - 1 and is_busy.mean() < 0.5
        if by_opposite or (lane == 0 and road.section.shoulder > 2.0):
            yield event, scenario_type

    def halt_at_crosswalk(self) -> Halt | None:
        """The longest wait of a vehicle at the end of the ego's first road, if it lasts some seconds of the log."""
        traffic, steps = self.traffic, Drive(self.vehicle, self.steps.start, "").steps
        boxes = traffic.boxes.during(steps)
        to_line = traffic.to_end[steps] - boxes.size[:, 0] / 2
        at_line = boxes.present & (traffic.road[steps] == self.first_road) & (to_line > 0) & (to_line < 4.0)
        waiting = at_line & (traffic.boxes.speed[steps] < STANDSTILL)
        head = waiting.sum(axis=0).argmax()
        (when,) = np.nonzero(waiting[:, head])
        if len(when) * STEP < 3.0:
            return None
        heading = boxes.heading[when[0], head]
        front = boxes.position[when[0], head] + boxes.size[head, 0] / 2 * curves.direction(heading)
        return Halt(front, when[0] * STEP, when[-1] * STEP)
