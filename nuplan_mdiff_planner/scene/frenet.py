"""Positions against the reference line, and lookups that several scene kernels share."""

from __future__ import annotations

import math

from simulator_accel.kernel_api import (
    FAR,
    LANE,
    MEASURE,
    NONE,
    POINT,
    Array,
    Roads,
    clip,
    lanes_at,
    project,
    scalar,
    to_frame,
)

from .layout import FUTURE, LINE, OBJECT, STATIONS

_FOLLOWING_BRAKING = 2.4  # m/s2
_LEAST_AHEAD = 2.0  # m from the rear axle; a nearer centre is beside the ego, not before it


@scalar
def line_value(line: Array, station: float, column: int) -> float:
    station = clip(station, 0.0, STATIONS - 1.001)
    index = int(station)
    return line[index, column] + (station - index) * (line[index + 1, column] - line[index, column])


@scalar
def line_point(line: Array, station: float, offset: float) -> tuple[float, float]:
    """Beyond its ends, the line runs straight on."""
    cos, sin = line_value(line, station, LINE.cos), line_value(line, station, LINE.sin)
    beyond = station - clip(station, 0.0, STATIONS - 1.001)
    x = line_value(line, station, LINE.x) + beyond * cos - offset * sin
    return x, line_value(line, station, LINE.y) + beyond * sin + offset * cos


@scalar
def stretch(line: Array, station: float, offset: float) -> float:
    """Metres per station on a parallel at that offset."""
    bend = line_value(line, station, LINE.curvature)
    return line_value(line, station, LINE.spacing) * max(1 - bend * offset, 0.3)


@scalar
def locate(line: Array, x: float, y: float, near: float) -> tuple[float, float]:
    """The station and offset of a point, searching from a nearby station."""
    station, offset = near, 0.0
    for _ in range(4):
        index = int(clip(station + 0.5, 0.0, STATIONS - 1.0))
        along, offset = to_frame(
            x - line[index, LINE.x], y - line[index, LINE.y], line[index, LINE.cos], line[index, LINE.sin]
        )
        station = index + along / (line[index, LINE.spacing] * max(1 - line[index, LINE.curvature] * offset, 0.6))
        if abs(station - index) < 0.75:
            return station, offset - line[index, LINE.curvature] * along * along / 2
    return station, offset


@scalar
def nearest_station(line: Array, x: float, y: float) -> float:
    """A rough station for `locate`. Where the line returns near itself, its earlier pass wins."""
    best, least = 0, FAR
    for index in range(0, STATIONS, 6):
        squared = (x - line[index, LINE.x]) ** 2 + (y - line[index, LINE.y]) ** 2 + 0.1 * index
        if squared < least:
            best, least = index, squared
    return float(best)


@scalar
def aligned_lane(
    roads: Roads, map_index: int, x: float, y: float, cos: float, sin: float, lanes: Array
) -> tuple[int, float, float]:
    """Of the lanes at a point, the one most in that direction (or NONE), the arc length there, and their cosine."""
    lanes_at(roads, map_index, x, y, lanes)
    best, best_arc, best_cosine = NONE, 0.0, -FAR
    for i in range(1, lanes[0] + 1):
        arc, _, vertex = project(roads, lanes[i], x, y)
        cosine = roads.points[vertex, POINT.cos] * cos + roads.points[vertex, POINT.sin] * sin
        if cosine > best_cosine:
            best, best_arc, best_cosine = lanes[i], arc, cosine
    return best, best_arc, (best_cosine if best != NONE else 0.0)


@scalar
def straightest_successor(roads: Roads, lane: int) -> int:
    best, least = NONE, FAR
    for i in range(roads.lanes[lane, LANE.first_successor], roads.lanes[lane, LANE.end_successor]):
        successor = roads.successors[i]
        first, last = roads.lanes[successor, LANE.first_point], roads.lanes[successor, LANE.end_point] - 1
        cosine = to_frame(
            roads.points[last, POINT.cos],
            roads.points[last, POINT.sin],
            roads.points[first, POINT.cos],
            roads.points[first, POINT.sin],
        )[0]
        bend = 1 - cosine + roads.measures[successor, MEASURE.start_curvature]
        if bend < least:
            best, least = successor, bend
    return best


@scalar
def following_speed(objects: Array, frame: Array, later: float, station: float, offset: float) -> float:
    """The speed from which the ego could stop behind everything in its way, were that to brake too.

    `frame` is [objects, FUTURE], moved on by `later` seconds. An object that only grazes the ego's path counts less.
    """
    lowest = FAR
    for i in range(len(frame)):
        overlap = frame[i, FUTURE.half_across] + objects[i, OBJECT.reach] - abs(frame[i, FUTURE.offset] - offset)
        if overlap <= 0 or objects[i, OBJECT.ignored]:
            continue
        ahead = frame[i, FUTURE.station] + later * frame[i, FUTURE.speed_along] - station
        if ahead < _LEAST_AHEAD:
            continue
        room = ahead - frame[i, FUTURE.half_along] - objects[i, OBJECT.gap]
        lag = _FOLLOWING_BRAKING * objects[i, OBJECT.headway]
        energy = lag * lag + max(frame[i, FUTURE.speed_along], 0.0) ** 2 + 2 * _FOLLOWING_BRAKING * room
        lowest = min(lowest, max(math.sqrt(max(energy, 0.0)) - lag, 0.0) + 40 * max(0.35 - overlap, 0.0))
    return lowest
