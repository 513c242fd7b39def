"""nuPlan's reactive vehicles: IDM on lane centrelines, with its rules for creation, routing, lights and leaders.

nuPlan widens paths into polygons. Here each such polygon is a chain of rectangles.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .columns import BOX, COLOUR, EGO, KIND
from .geometry import (
    FAR,
    RECTANGLE,
    Rectangle,
    box_rectangle,
    clip,
    ego_rectangle,
    load_rectangle,
    norm,
    separation,
    store_rectangle,
)
from .launch import Array, scalar
from .leaders import BODY, chain_distance, chain_touches, find_leader, measure_spread, sort_bodies
from .road_map import LANE, LAYER, MEASURE, POINT, Roads
from .road_queries import NONE, lanes_at, light_colour, point_at, polygon_holds, project

ROUTE_LANES = 24
FOOTPRINT_PIECES = 10
CORRIDOR_PIECES = 48
_DEFAULT_SPEED = 10.0
_LEAST_GAP = 1.0
_HEADWAY = 1.5
_ACCELERATION = 1.0
_BRAKING = 2.0
_LEAST_PATH = 20.0
_RADIUS = 100.0
_REMEMBERED_LANES = 5  # only these last lanes of a route have stop lines
_SHORTEST_PIECE = 2.5  # m


class Traffic(NamedTuple):
    bodies: Array  # [B, slots + 1, BODY]
    routes: Array  # [B, slots, 1 + ROUTE_LANES] a count, then the lanes from the current one on
    footprints: Array  # [B, slots + 1, FOOTPRINT_PIECES, 6] the box, then the path that it claims
    order: Array  # [B, slots + 1] the slots, sorted by station
    corridor: Array  # [B, CORRIDOR_PIECES, 6] working space


@scalar
def _is_replayed(box: Array) -> bool:
    return box[BOX.present] == 1 and box[BOX.kind] != KIND.vehicle and box[BOX.kind] != KIND.bicycle


@scalar
def _occupy(body: Array, footprint: Array, box: Rectangle, speed: float) -> None:
    store_rectangle(footprint[0], 0, box)
    body[BODY.pieces], body[BODY.speed] = 1, speed
    body[BODY.x], body[BODY.y], body[BODY.radius] = box.x, box.y, norm(box.half_length, box.half_width)


@scalar
def _place_others(ego: Array, logged: Array, boxes: Array, bodies: Array, footprints: Array) -> None:
    """Copies the replayed objects into `boxes`, and lets them and the ego occupy their slots."""
    for slot in range(len(logged)):
        if bodies[slot, BODY.reactive] == 1:
            continue
        bodies[slot, BODY.pieces] = boxes[slot, BOX.present] = 0
        if _is_replayed(logged[slot]):
            for column in range(len(BOX)):
                boxes[slot, column] = logged[slot, column]
            _occupy(bodies[slot], footprints[slot], box_rectangle(logged[slot]), 0.0)
    last = len(logged)
    _occupy(bodies[last], footprints[last], ego_rectangle(ego), norm(ego[EGO.speed], ego[EGO.side_speed]))


@scalar
def _on_rails(roads: Roads, lane: int, body: Array, first_box: Array, box: Array) -> Rectangle:
    """Writes the vehicle's box from its arc length."""
    x, y, vertex = point_at(roads, lane, body[BODY.arc], int(body[BODY.vertex]))
    body[BODY.vertex] = vertex
    cos, sin = roads.points[vertex, POINT.cos], roads.points[vertex, POINT.sin]
    for column in range(len(BOX)):
        box[column] = first_box[column]
    box[BOX.x], box[BOX.y], box[BOX.heading] = x, y, roads.points[vertex, POINT.heading]
    box[BOX.vx], box[BOX.vy] = body[BODY.speed] * cos, body[BODY.speed] * sin
    return Rectangle(x, y, cos, sin, np.float64(box[BOX.length]) / 2, np.float64(box[BOX.width]) / 2)


@scalar
def _starting_lane(roads: Roads, map_index: int, box: Array, lanes: Array) -> tuple[int, float]:
    x, y = np.float64(box[BOX.x]), np.float64(box[BOX.y])
    lanes_at(roads, map_index, x, y, lanes)
    best, best_arc, least = NONE, 0.0, FAR
    for i in range(1, lanes[0] + 1):
        if roads.lanes[lanes[i], LANE.is_connector] and not polygon_holds(
            roads, map_index, LAYER.intersection, NONE, x, y
        ):
            break
        arc, _, vertex = project(roads, lanes[i], x, y)
        mismatch = abs(roads.points[vertex, POINT.heading] - box[BOX.heading])  # nuPlan does not wrap this
        if mismatch < least:
            best, best_arc, least = lanes[i], arc, mismatch
    return best, best_arc


@scalar
def create_traffic(
    roads: Roads, map_index: int, ego: Array, logged: Array, boxes: Array, traffic: Traffic, b: int
) -> None:
    """Turns the first frame's vehicles into reactive ones, and writes that frame to `boxes`."""
    bodies, routes, footprints = traffic.bodies[b], traffic.routes[b], traffic.footprints[b]
    for slot in range(len(bodies)):
        bodies[slot, BODY.reactive], traffic.order[b, slot] = 0, slot
    _place_others(ego, logged, boxes, bodies, footprints)
    target_speed = _DEFAULT_SPEED
    for slot in range(len(logged)):
        if logged[slot, BOX.present] == 0 or logged[slot, BOX.kind] != KIND.vehicle:
            continue
        body = bodies[slot]
        lane, body[BODY.arc] = _starting_lane(roads, map_index, logged[slot], routes[slot])
        if lane == NONE:
            continue
        body[BODY.speed] = norm(np.float64(logged[slot, BOX.vx]), np.float64(logged[slot, BOX.vy]))
        box = _on_rails(roads, lane, body, logged[slot], boxes[slot])
        for other in range(len(logged) + 1):
            if bodies[other, BODY.pieces] > 0 and separation(box, load_rectangle(footprints[other, 0], 0)) <= 0:
                boxes[slot, BOX.present] = 0
        if boxes[slot, BOX.present] == 0:
            continue
        # As in nuPlan, a vehicle on a lane without a limit inherits the last limit seen.
        if roads.measures[lane, MEASURE.limit] > 0:
            target_speed = roads.measures[lane, MEASURE.limit]
        body[BODY.reactive], body[BODY.target_speed] = 1, target_speed
        routes[slot, 0], routes[slot, 1] = 1, lane
        _occupy(body, footprints[slot], box, body[BODY.speed])


@scalar
def _extend_route(roads: Roads, map_index: int, lights: Array, body: Array, route: Array) -> float:
    """Adds the straightest open successors until enough path lies ahead, and returns its length."""
    ahead = -body[BODY.arc]
    for i in range(1, route[0] + 1):
        ahead += roads.measures[route[i], MEASURE.length]
    while True:
        last = route[route[0]]
        usable = ahead - roads.measures[last, MEASURE.last_segment]  # nuPlan's paths drop their last vertex
        if usable >= _LEAST_PATH + body[BODY.target_speed] * _HEADWAY or route[0] == ROUTE_LANES:
            return usable
        best, least = NONE, FAR
        for i in range(roads.lanes[last, LANE.first_successor], roads.lanes[last, LANE.end_successor]):
            lane = roads.successors[i]
            colour = light_colour(roads, map_index, lights, lane)
            is_open = colour == COLOUR.green if roads.lanes[lane, LANE.has_signal] else colour != COLOUR.red
            if is_open and roads.measures[lane, MEASURE.start_curvature] < least:
                best, least = lane, roads.measures[lane, MEASURE.start_curvature]
        if best == NONE:
            return usable
        route[0] += 1
        route[route[0]] = best
        ahead += roads.measures[best, MEASURE.length]


@scalar
def _widen_path(roads: Roads, body: Array, route: Array, length: float, half_width: float, pieces: Array) -> int:
    """Covers the next `length` metres of the route with rectangles, and returns their number."""
    x, y, vertex = point_at(roads, route[1], body[BODY.arc], int(body[BODY.vertex]))
    count, covered, lane_start = 0, 0.0, -body[BODY.arc]
    for i in range(1, route[0] + 1):
        first = vertex if i == 1 else roads.lanes[route[i], LANE.first_point]
        for point in range(first + 1, roads.lanes[route[i], LANE.end_point]):
            reached = lane_start + roads.points[point, POINT.arc]
            is_end = point == roads.lanes[route[i], LANE.end_point] - 1
            # A short piece is closed anyway before a long segment, whose chord would otherwise cut the corner.
            before_long = (
                is_end or roads.points[point + 1, POINT.arc] - roads.points[point, POINT.arc] > _SHORTEST_PIECE
            )
            if reached < length and reached - covered < _SHORTEST_PIECE and not before_long:
                continue
            excess = max(reached - length, 0.0)
            dx = roads.points[point, POINT.x] - excess * roads.points[point - 1, POINT.cos] - x
            dy = roads.points[point, POINT.y] - excess * roads.points[point - 1, POINT.sin] - y
            chord = norm(dx, dy)
            if chord > 1e-3:
                store_rectangle(
                    pieces[count], 0, Rectangle(x + dx / 2, y + dy / 2, dx / chord, dy / chord, chord / 2, half_width)
                )
                count, covered, x, y = count + 1, reached, x + dx, y + dy
            if reached >= length or count == len(pieces):
                return count
        lane_start += roads.measures[route[i], MEASURE.length]
    return count


@scalar
def _claim_path(roads: Roads, body: Array, route: Array, box: Rectangle, ahead: float, footprint: Array) -> None:
    claim = min(box.half_length + body[BODY.speed] * _HEADWAY, ahead)
    _occupy(body, footprint, box, body[BODY.speed])
    if claim > 0:
        body[BODY.pieces] += _widen_path(roads, body, route, claim, box.half_width, footprint[1:])
        last = load_rectangle(footprint[int(body[BODY.pieces]) - 1], 0)
        # The path runs between its two ends, so it stays within half its length of their midpoint.
        body[BODY.x] = (box.x - box.half_length * box.cos + last.x + last.half_length * last.cos) / 2
        body[BODY.y] = (box.y - box.half_length * box.sin + last.y + last.half_length * last.sin) / 2
        body[BODY.radius] = (box.half_length + max(claim, box.half_length)) / 2 + box.half_width


@scalar
def _longest_reach(bodies: Array, footprints: Array, seconds: float) -> float:
    """How far any footprint can extend, before or after this step, from where its box is now."""
    reach = 0.0
    for slot in range(len(bodies)):
        if bodies[slot, BODY.pieces] > 0:
            speed = (bodies[slot, BODY.speed] + _ACCELERATION * seconds) * bodies[slot, BODY.reactive]
            reach = max(
                reach,
                footprints[slot, 0, RECTANGLE.half_length]
                + footprints[slot, 0, RECTANGLE.half_width]
                + speed * (_HEADWAY + seconds),
            )
    return reach


@scalar
def advance_traffic(
    roads: Roads,
    map_index: int,
    ego: Array,
    logged: Array,
    lights: Array,
    before: Array,
    boxes: Array,
    seconds: float,
    traffic: Traffic,
    b: int,
) -> None:
    """Moves the vehicles one after another from `before` to `boxes`. They see the ego as it was before the step."""
    count = len(logged)
    bodies, routes, footprints = traffic.bodies[b, : count + 1], traffic.routes[b], traffic.footprints[b]
    ego_box = ego_rectangle(ego)
    for slot in range(count):
        if norm(footprints[slot, 0, RECTANGLE.x] - ego_box.x, footprints[slot, 0, RECTANGLE.y] - ego_box.y) > _RADIUS:
            bodies[slot, BODY.reactive] = 0
    _place_others(ego, logged, boxes, bodies, footprints)
    order, axis, reach = traffic.order[b], (ego_box.cos, ego_box.sin), _longest_reach(bodies, footprints, seconds)
    sort_bodies(bodies, footprints, order, axis[0], axis[1])

    for slot in range(count):
        if bodies[slot, BODY.reactive] == 0:
            continue
        body, route, footprint = bodies[slot], routes[slot], footprints[slot]
        ahead = _extend_route(roads, map_index, lights, body, route)
        corridor = traffic.corridor[b]
        corridor = corridor[
            : _widen_path(roads, body, route, max(ahead, 0.01), footprint[0, RECTANGLE.half_width], corridor)
        ]
        gap, leader_speed = find_leader(slot, bodies, footprints, order, corridor, axis, reach)
        for i in range(max(route[0] - _REMEMBERED_LANES, 0) + 1, route[0] + 1):
            if (
                roads.lanes[route[i], LANE.has_signal]
                and light_colour(roads, map_index, lights, route[i]) == COLOUR.red
            ):
                line = load_rectangle(roads.measures[route[i]], MEASURE.stop_line)
                nearer = chain_distance(footprint[: int(body[BODY.pieces])], line, gap)
                if nearer < gap and chain_touches(corridor, line):
                    gap, leader_speed = nearer, 0.0
        if gap == FAR:
            gap = ahead - footprint[0, RECTANGLE.half_length]

        if roads.measures[route[route[0]], MEASURE.limit] > 0:
            body[BODY.target_speed] = roads.measures[route[route[0]], MEASURE.limit]
        speed = body[BODY.speed]
        wanted = (
            _LEAST_GAP + speed * _HEADWAY + speed * (speed - leader_speed) / (2 * math.sqrt(_ACCELERATION * _BRAKING))
        )
        acceleration = _ACCELERATION * (
            1 - (speed / body[BODY.target_speed]) ** 4 - (wanted / max(gap, _LEAST_GAP)) ** 2
        )
        body[BODY.speed] = max(speed + clip(acceleration, -_BRAKING, _ACCELERATION) * seconds, 0.0)
        travel = min(speed * seconds, ahead)
        body[BODY.arc] += travel
        while route[0] > 1 and body[BODY.arc] >= roads.measures[route[1], MEASURE.length]:
            body[BODY.arc] -= roads.measures[route[1], MEASURE.length]
            for i in range(1, route[0]):
                route[i] = route[i + 1]
            route[0] -= 1
        box = _on_rails(roads, route[1], body, before[slot], boxes[slot])
        _claim_path(roads, body, route, box, ahead - travel, footprint)
        measure_spread(body, footprint, axis[0], axis[1])
