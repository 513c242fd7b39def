"""Lays the reference line along the route, with the speeds that the road and its lights allow."""

from __future__ import annotations

import math

from simulator_accel import BOX, COLOUR, EGO, KIND
from simulator_accel.kernel_api import (
    EGO_CENTRE,
    EGO_FRONT,
    FAR,
    GRID,
    MEASURE,
    NONE,
    POINT,
    Array,
    Rectangle,
    Roads,
    clip,
    distance_off_road,
    ego_rectangle,
    light_colour,
    norm,
    point_at,
    project,
    scalar,
    to_frame,
    wrap,
)

from .frenet import aligned_lane, line_value, locate, straightest_successor, stretch
from .layout import LINE, OWN, RED_LIGHT_OVERHANG, STATIONS, STATIONS_BEHIND
from .routes import ROUTE

_CRUISE_SPEED = 13.4  # m/s where the map has no limit and nobody nearby is faster
_CORNERING = 2.8  # m/s2
_TURN_RATE = 0.7  # rad/s
_EASY_BRAKING = 1.7  # m/s2
_WIDEST_OFFSET = 5.5  # m from a lane that may still be followed
_OFF_ROUTE_COST = 4.5  # in metres of offset
_LANE_CHANGE_SECONDS = 7.0  # a needed change is begun this long before its lane leaves the route


@scalar
def _misfit(roads: Roads, lane: int, ego: Rectangle) -> tuple[float, float]:
    """How badly the lane suits the ego's pose, in metres, and the arc length of its box centre."""
    apart = norm(roads.measures[lane, MEASURE.middle_x] - ego.x, roads.measures[lane, MEASURE.middle_y] - ego.y)
    if apart > roads.measures[lane, MEASURE.length] / 2 + _WIDEST_OFFSET:
        return FAR, 0.0
    arc, distance, vertex = project(roads, lane, ego.x, ego.y)
    cosine = roads.points[vertex, POINT.cos] * ego.cos + roads.points[vertex, POINT.sin] * ego.sin
    return (distance + 6 * (1 - cosine) if cosine > 0.35 and distance < _WIDEST_OFFSET else FAR), arc


@scalar
def _choose_lane(
    roads: Roads, map_index: int, route: Array, ego: Rectangle, speed: float, lanes: Array
) -> tuple[int, float]:
    """The nearest route lane, or its neighbour once the route demands a change; off the route, any lane nearby."""
    first_lane = roads.grids[map_index, GRID.first_lane]
    best, best_arc, least = NONE, 0.0, FAR
    for row in range(len(route)):
        if route[row, ROUTE.lane] == NONE:
            break
        cost, arc = _misfit(roads, first_lane + route[row, ROUTE.lane], ego)
        needed = route[row, ROUTE.shifts] * max(60.0, _LANE_CHANGE_SECONDS * speed)
        left = max(route[row, ROUTE.reach] - arc, 0.0)
        if left < needed:
            cost += 4.5 * route[row, ROUTE.shifts] + 10 * (1 - left / needed)
        if cost < least:
            best, best_arc, least = first_lane + route[row, ROUTE.lane], arc, cost
    if best != NONE:
        # A route lane that ends behind the ego has been left.
        x, y, _ = point_at(roads, best, best_arc, 0)
        if to_frame(ego.x - x, ego.y - y, ego.cos, ego.sin)[0] < _OFF_ROUTE_COST:
            return best, best_arc
    best, least = NONE, FAR
    for probe in range(5):
        left = 2.0 * ((probe + 1) // 2) * (1 - 2 * (probe % 2))
        lane = aligned_lane(roads, map_index, ego.x - left * ego.sin, ego.y + left * ego.cos, ego.cos, ego.sin, lanes)[
            0
        ]
        if lane != NONE:
            cost, arc = _misfit(roads, lane, ego)
            if cost < least:
                best, best_arc, least = lane, arc, cost
    return best, best_arc


@scalar
def _next_lane(roads: Roads, first_lane: int, route: Array, lane: int) -> int:
    for row in range(len(route)):
        if route[row, ROUTE.lane] == lane - first_lane and route[row, ROUTE.next] != NONE:
            return first_lane + route[row, ROUTE.next]
    return straightest_successor(roads, lane)


@scalar
def _step_back(roads: Roads, first_lane: int, route: Array, lane: int, arc: float, ego: Rectangle) -> tuple[int, float]:
    """Re-expresses a negative arc length on the route lanes that lead here."""
    for _ in range(4):
        before, least = NONE, FAR
        for row in range(len(route) if arc < 0 else 0):
            if route[row, ROUTE.next] == lane - first_lane:
                other = first_lane + route[row, ROUTE.lane]
                x, y, _ = point_at(roads, other, max(roads.measures[other, MEASURE.length] - 6, 0.0), 0)
                aside = abs(to_frame(x - ego.x, y - ego.y, ego.cos, ego.sin)[1])
                if aside < least:
                    before, least = other, aside
        if before != NONE:
            lane, arc = before, arc + roads.measures[before, MEASURE.length]
    return lane, arc


@scalar
def _can_stop(room: float, ego: Array) -> bool:
    """Once the ego is braking it needs no time to react, which also keeps it from changing its mind."""
    speed = max(ego[EGO.speed], 0.0)
    if ego[EGO.acceleration] < -1.5:
        return room >= speed * speed / (2 * 5.0)
    return room >= 0.3 * speed + speed * speed / (2 * 3.7)


@scalar
def _trace_lanes(
    roads: Roads, map_index: int, route: Array, lights: Array, ego: Array, line: Array, lanes: Array
) -> tuple[float, float, bool]:
    """Fills the line's points and limits. Returns the stations of a red light and the road's end, and if it is lost."""
    box, first_lane = ego_rectangle(ego), roads.grids[map_index, GRID.first_lane]
    lane, arc = _choose_lane(roads, map_index, route, box, ego[EGO.speed], lanes)
    if lane == NONE:
        for i in range(STATIONS):
            line[i, LINE.x] = box.x + (i - STATIONS_BEHIND) * box.cos
            line[i, LINE.y] = box.y + (i - STATIONS_BEHIND) * box.sin
            line[i, LINE.limit] = 0.0
        return FAR, FAR, True
    lane, arc = _step_back(roads, first_lane, route, lane, arc - STATIONS_BEHIND, box)
    red_light, road_end, vertex, dead_end = FAR, FAR, 0, False
    lanes[0] = 0
    for i in range(STATIONS):
        for _ in range(8):  # lanes may be shorter than a station
            if dead_end or arc <= roads.measures[lane, MEASURE.length]:
                break
            successor = _next_lane(roads, first_lane, route, lane)
            dead_end = successor == NONE
            if not dead_end:
                lane, arc = successor, arc - roads.measures[lane, MEASURE.length]
                room = i - arc - STATIONS_BEHIND - (EGO_FRONT - EGO_CENTRE) + RED_LIGHT_OVERHANG
                is_red = light_colour(roads, map_index, lights, lane) == COLOUR.red
                if red_light == FAR and is_red and _can_stop(room, ego):
                    red_light = i - arc
        x, y, vertex = point_at(roads, lane, arc, vertex)
        line[i, LINE.x], line[i, LINE.y], line[i, LINE.limit] = x, y, roads.measures[lane, MEASURE.scored_limit]
        if (
            dead_end
            and road_end == FAR
            and i > STATIONS_BEHIND
            and distance_off_road(roads, map_index, x, y, lanes) > 0
        ):
            road_end = i - 1.0
        arc += 1.0
    return red_light, road_end, False


@scalar
def _smooth(line: Array, column: int) -> None:
    """Three box filters. Besides removing kinks, they cut corners about as much as the rear axle should."""
    for _ in range(3):
        second_before, before = line[0, column], line[1, column]
        for i in range(2, STATIONS - 2):
            here = line[i, column]
            line[i, column] = (second_before + before + here + line[i + 1, column] + line[i + 2, column]) / 5
            second_before, before = before, here


@scalar
def _add_directions(line: Array) -> None:
    for i in range(STATIONS):
        before, after = max(i - 1, 0), min(i + 1, STATIONS - 1)
        dx, dy = line[after, LINE.x] - line[before, LINE.x], line[after, LINE.y] - line[before, LINE.y]
        length = max(norm(dx, dy), 1e-3)
        line[i, LINE.cos], line[i, LINE.sin], line[i, LINE.spacing] = (
            dx / length,
            dy / length,
            length / (after - before),
        )
        heading = math.atan2(dy, dx)
        line[i, LINE.heading] = (
            heading if i == 0 else line[i - 1, LINE.heading] + wrap(heading - line[i - 1, LINE.heading])
        )
    for i in range(STATIONS):
        before, after = max(i - 1, 0), min(i + 1, STATIONS - 1)
        line[i, LINE.curvature] = (line[after, LINE.heading] - line[before, LINE.heading]) / (2 * line[i, LINE.spacing])


@scalar
def _cruise_speed(ego: Array, boxes: Array) -> float:
    """The speed for a road without a limit: keep up with the two fastest vehicles going the same way."""
    cos, sin = math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    fastest = second = 0.0
    for slot in range(len(boxes)):
        if boxes[slot, BOX.present] and boxes[slot, BOX.kind] == KIND.vehicle:
            forward, left = to_frame(boxes[slot, BOX.x] - ego[EGO.x], boxes[slot, BOX.y] - ego[EGO.y], cos, sin)
            if abs(left) < 9 and abs(forward) < 70:
                speed = boxes[slot, BOX.vx] * cos + boxes[slot, BOX.vy] * sin
                fastest, second = max(fastest, speed), max(second, min(fastest, speed))
    return min(max(max(_CRUISE_SPEED, ego[EGO.speed]), (fastest + second) / 2 + 1), 36.0)


@scalar
def _add_ceiling(line: Array, cruise: float, stop: float) -> None:
    after = FAR
    for i in range(STATIONS - 1, -1, -1):
        bend = abs(line[i, LINE.curvature]) + 1e-6
        ceiling = line[i, LINE.limit] - 0.05 if line[i, LINE.limit] > 0 else cruise
        ceiling = min(
            min(ceiling, _TURN_RATE / bend), math.sqrt(min(_CORNERING / bend, after * after + 2 * _EASY_BRAKING))
        )
        # The tracker closes on a stop exponentially, so the last metres are taken in proportion to their distance.
        room = max(stop - i, 0.0)
        line[i, LINE.ceiling] = min(ceiling, math.sqrt(1 + 2 * _EASY_BRAKING * room) - 1)
        after = ceiling


@scalar
def lay_reference_line(
    roads: Roads,
    map_index: int,
    route: Array,
    lights: Array,
    ego: Array,
    boxes: Array,
    line: Array,
    own: Array,
    lanes: Array,
) -> None:
    red_light, road_end, own[OWN.lost] = _trace_lanes(roads, map_index, route, lights, ego, line, lanes)
    _smooth(line, LINE.x)
    _smooth(line, LINE.y)
    _add_directions(line)
    _add_ceiling(line, _cruise_speed(ego, boxes), min(red_light - 1.0, road_end - 0.5) - EGO_FRONT)
    station, offset = locate(line, ego[EGO.x], ego[EGO.y], STATIONS_BEHIND - EGO_CENTRE)
    angle = clip(wrap(ego[EGO.heading] - line_value(line, station, LINE.heading)), -1.3, 1.3)
    own[OWN.station], own[OWN.offset], own[OWN.slope] = (
        station,
        offset,
        math.tan(angle) * stretch(line, station, offset),
    )
    own[OWN.speed], own[OWN.acceleration], own[OWN.red_light] = (
        max(ego[EGO.speed], 0.0),
        ego[EGO.acceleration],
        red_light,
    )
