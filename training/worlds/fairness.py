"""Whether a logged drive is clean, and a task that a planner can win in both of nuPlan's traffic modes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from . import curves
from .boxes import EGO_SIZE, Boxes
from .lights import GREEN, RED
from .network import Network, StopLine
from .road_map import Connector, RoadMap
from .timing import HISTORY_STEPS, STANDSTILL, STEP

_START = slice(HISTORY_STEPS, HISTORY_STEPS + 1)
_FIRM_BRAKING = 3.0  # m/s²
_REACTION_TIME = 0.6  # s, for the tracker to build up that braking


def moves_plausibly(ego: Boxes) -> bool:
    """Whether a car could steer the whole drive, and starts it within nuPlan's comfort bounds."""
    speed = ego.speed[:, 0]
    acceleration = np.gradient(speed, STEP)
    yaw_rate = np.gradient(ego.heading[:, 0], STEP)
    start = slice(HISTORY_STEPS - 3, HISTORY_STEPS + 6)
    return bool(
        (np.abs(yaw_rate) < np.minimum(0.27 * speed + 0.02, 0.95)).all()
        and np.abs(yaw_rate * speed).max() < 4.8
        and -5.0 < acceleration.min() <= acceleration.max() < 3.0
        and -2.5 < acceleration[start].min() <= acceleration[start].max() < 2.0
        and np.abs(np.gradient(acceleration, STEP)[start]).max() < 2.5
        and np.abs(yaw_rate * speed)[start].max() < 3.0
    )


def is_safe(road_map: RoadMap, ego: Boxes, others: Boxes) -> bool:
    """Whether the ego touches nothing, and has room at the start, both as logged and as reactive traffic begins."""
    if others.touches(ego, margin=0.15).any():
        return False
    logged = others.during(_START)
    return has_room(ego, logged) and has_room(ego, snapped(road_map, logged))


def snapped(road_map: RoadMap, boxes: Boxes) -> Boxes:
    """One frame as nuPlan's reactive mode starts it: each vehicle whose centre is in a lane moves to its middle."""
    position, heading = boxes.position[0].copy(), boxes.heading[0].copy()
    lanes, tree = road_map.lane_index
    least_turn = np.where(boxes.category == "vehicle", np.inf, -np.inf)
    for box, lane in tree.query(shapely.points(position), predicate="within").T:
        centre = lanes[lane].centre
        station = curves.locate(centre, boxes.position[0, box])
        point, lane_heading = curves.pose_at(centre, station)
        turn = abs(curves.wrap(lane_heading - boxes.heading[0, box]))
        if turn < least_turn[box]:
            position[box], heading[box], least_turn[box] = point, lane_heading, turn
    return replace(boxes, position=position[None], heading=heading[None])


def has_room(ego: Boxes, start: Boxes) -> bool:
    """Whether the ego starts on no collision course, and can brake for each box that is in its way in that frame."""

    def coasting(now: Boxes) -> Boxes:
        lead_times = np.arange(0.0, 1.5, 0.2)[:, None, None]
        moved = now.position + lead_times * now.speed[..., None] * curves.direction(now.heading)
        return replace(now, position=moved, present=np.repeat(now.present, len(lead_times), axis=0))

    if coasting(start).touches(coasting(ego.during(_START)), margin=0.0).any():
        return False
    drive = ego.during(slice(HISTORY_STEPS, None))
    in_the_way = replace(start, present=np.repeat(start.present, len(drive.present), axis=0)).touches(drive, margin=0.1)
    last_clear = np.maximum(in_the_way.argmax(axis=0) - 1, 0)
    gap = curves.stations(drive.position[:, 0])[last_clear]
    speed, alignment = start.speed[0], np.cos(start.heading[0] - drive.heading[last_clear, 0])
    stays_in_the_way = in_the_way.any(axis=0) & ((speed < STANDSTILL) | (alignment > 0.7))
    closing = np.maximum(drive.speed[0, 0] - speed, 0.0)
    return not (stays_in_the_way & (gap < closing * _REACTION_TIME + closing**2 / (2 * _FIRM_BRAKING))).any()


def to_line(ego: Boxes, line: np.ndarray) -> np.ndarray:
    """How far the ego's front is from the start of a lane line; negative once past it."""
    apart = line[0] - ego.position[:, 0] - curves.direction(ego.heading[:, 0]) * EGO_SIZE[0] / 2
    return np.linalg.norm(apart, axis=1) * np.sign(apart @ (line[1] - line[0]))


def _crossings(distance: np.ndarray) -> np.ndarray:
    return 1 + np.flatnonzero((distance[:-1] > 0) & (distance[1:] <= 0) & (distance[1:] > -6.0))


def obeys_lights(ego: Boxes, connectors: list[Connector], times: np.ndarray, has_amber: bool) -> bool:
    """Whether the ego enters no junction on red or, in a log without amber, more than 1 s after green."""
    for connector in connectors:
        if connector.signal:
            entries = times[_crossings(to_line(ego, connector.lane.centre))]
            now, earlier = connector.signal.colours(entries), connector.signal.colours(entries - 1.0)
            if (now == RED).any() or not (has_amber or ((now == GREEN) | (earlier == GREEN)).all()):
                return False
    return True


def obeys_stop_signs(ego: Boxes, network: Network, roads: list[int]) -> bool:
    """Whether the ego halts, within the scenario, at each stop sign that it passes."""
    for index in roads:
        if network.control(index) == StopLine.STOP_SIGN:
            road = network.roads[index]
            ends = [road.lane_line(lane)[-2:] for lane in range(road.section.lanes)]
            distances = np.array([to_line(ego, end + end[1] - end[0])[HISTORY_STEPS:] for end in ends])
            halted = (ego.speed[HISTORY_STEPS:, 0] < 0.1) & (distances > 0) & (distances < 4.0)
            if any(len(_crossings(distance)) for distance in distances) and not halted.any():
                return False
    return True
