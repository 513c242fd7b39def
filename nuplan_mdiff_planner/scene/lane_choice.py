"""Chooses the lanes that a reference line runs along."""

from __future__ import annotations

from simulator_accel.kernel_api import (
    FAR,
    GRID,
    MEASURE,
    NONE,
    POINT,
    Array,
    Rectangle,
    Roads,
    norm,
    point_at,
    project,
    scalar,
    to_frame,
)

from .frenet import aligned_lane, straightest_successor
from .routes import ROUTE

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
def _change_distance(speed: float) -> float:
    return max(60.0, _LANE_CHANGE_SECONDS * speed)


@scalar
def can_stay_in(route: Array, lane: int, arc: float, speed: float) -> bool:
    """Whether a lane, counted within its map, is on the route for long enough to be worth changing to."""
    for row in range(len(route)):
        if route[row, ROUTE.lane] == lane:
            shifts = route[row, ROUTE.shifts]
            return shifts == 0 or route[row, ROUTE.reach] - arc > (shifts + 1.5) * _change_distance(speed)
    return False


@scalar
def choose_lane(
    roads: Roads, map_index: int, route: Array, ego: Rectangle, speed: float, lanes: Array
) -> tuple[int, float]:
    """The nearest route lane, or its neighbour once the route demands a change; off the route, any lane nearby."""
    first_lane = roads.grids[map_index, GRID.first_lane]
    best, best_arc, least = NONE, 0.0, FAR
    for row in range(len(route)):
        if route[row, ROUTE.lane] == NONE:
            break
        cost, arc = _misfit(roads, first_lane + route[row, ROUTE.lane], ego)
        needed = route[row, ROUTE.shifts] * _change_distance(speed)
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
def next_lane(roads: Roads, first_lane: int, route: Array, lane: int) -> int:
    for row in range(len(route)):
        if route[row, ROUTE.lane] == lane - first_lane and route[row, ROUTE.next] != NONE:
            return first_lane + route[row, ROUTE.next]
    return straightest_successor(roads, lane)


@scalar
def step_back(roads: Roads, first_lane: int, route: Array, lane: int, arc: float, ego: Rectangle) -> tuple[int, float]:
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
