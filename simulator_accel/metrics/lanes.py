"""Which lanes a drive used, by nuPlan's rules. A lane trace is [steps, LANE_SET_SIZE]: one lane set for each step."""

from __future__ import annotations

from ..geometry import Rectangle, corner
from ..launch import Array, scalar
from ..road_map import LANE, LAYER, MEASURE, Roads
from ..road_queries import NONE, lane_holds, lanes_at, leads_to, polygon_holds, project, set_add, set_has

_CONNECTOR_MEMORY = 5.0  # m


@scalar
def on_connector(roads: Roads, lanes: Array) -> bool:
    return lanes[0] > 0 and roads.lanes[lanes[1], LANE.is_connector] == 1


@scalar
def follow_lanes(roads: Roads, map_index: int, x: float, y: float, trace: Array, step: int) -> None:
    """Fills the trace at `step` from the box centre, preferring the lanes of the step before and their successors."""
    now, before = trace[step], trace[max(step - 1, 0)]
    now[0] = 0
    for i in range(1, before[0] + 1):
        if lane_holds(roads, map_index, before[i], x, y):
            set_add(now, before[i])
    if now[0] == 0 and before[0] == 1:
        for i in range(roads.lanes[before[1], LANE.first_successor], roads.lanes[before[1], LANE.end_successor]):
            if lane_holds(roads, map_index, roads.successors[i], x, y):
                set_add(now, roads.successors[i])
    if now[0] > 0:
        return
    lanes_at(roads, map_index, x, y, now)
    if step < 2 or not on_connector(roads, before):
        return
    if on_connector(roads, now) or (now[0] == 0 and polygon_holds(roads, map_index, LAYER.intersection, NONE, x, y)):
        kept = 0
        for i in range(1, before[0] + 1):
            if project(roads, before[i], x, y)[1] - roads.measures[before[i], MEASURE.half_width] < _CONNECTOR_MEMORY:
                kept += 1
                now[0], now[kept] = kept, before[i]


@scalar
def prune_connectors(roads: Roads, trace: Array) -> None:
    """Settles overlapping connectors in hindsight, by where the drive went next."""
    for step in range(len(trace) - 2, -1, -1):
        now, after = trace[step], trace[step + 1]
        if now[0] <= 1:
            continue
        kept = 0
        if after[0] > 0 and not on_connector(roads, after):
            for i in range(1, now[0] + 1):
                if leads_to(roads, now[i], after[1]):
                    kept += 1
                    now[kept] = now[i]
        if kept > 0:
            now[0] = kept
            continue
        narrows = now[0] > after[0]
        for i in range(1, after[0] + 1):
            narrows = narrows and set_has(now, after[i])
        if narrows:
            for i in range(after[0] + 1):
                now[i] = after[i]


@scalar
def _in_or_after(roads: Roads, lane: int, lanes: Array) -> bool:
    for i in range(1, lanes[0] + 1):
        if lanes[i] == lane or leads_to(roads, lanes[i], lane):
            return True
    return False


@scalar
def _in_or_before(roads: Roads, lane: int, lanes: Array) -> bool:
    for i in range(1, lanes[0] + 1):
        if lanes[i] == lane or leads_to(roads, lane, lanes[i]):
            return True
    return False


@scalar
def _links_corners(roads: Roads, lane: int, corners: Array) -> bool:
    links_front = _in_or_before(roads, lane, corners[0]) and _in_or_before(roads, lane, corners[3])
    return links_front and _in_or_after(roads, lane, corners[1])


@scalar
def in_one_lane(roads: Roads, map_index: int, ego: Rectangle, corners: Array) -> bool:
    """Whether all four corners lie in one lane or in consecutive ones. `corners` is room for four lane sets."""
    for index in range(4):
        x, y = corner(ego, index)
        lanes_at(roads, map_index, x, y, corners[index])
    rear_left, rear_right = corners[1], corners[2]
    rear_is_linked = False
    for i in range(1, rear_left[0] + 1):
        rear_is_linked |= _in_or_after(roads, rear_left[i], rear_right) or _in_or_before(
            roads, rear_left[i], rear_right
        )
    if not rear_is_linked:
        return False
    for i in range(1, rear_right[0] + 1):
        lane = rear_right[i]
        if _links_corners(roads, lane, corners):
            return True
        for j in range(roads.lanes[lane, LANE.first_successor], roads.lanes[lane, LANE.end_successor]):
            if _links_corners(roads, roads.successors[j], corners):
                return True
    return False


@scalar
def speed_excess(roads: Roads, lanes: Array, speed: float) -> float:
    """m/s over the highest limit in the set; 0 off the lanes or if any limit is missing."""
    highest = 0.0
    for i in range(1, lanes[0] + 1):
        limit = roads.measures[lanes[i], MEASURE.scored_limit]
        if limit <= 0:
            return 0.0
        highest = max(highest, limit)
    return max(speed - highest, 0.0) if lanes[0] > 0 else 0.0
