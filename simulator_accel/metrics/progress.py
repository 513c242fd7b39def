"""Progress along the roadblocks that the expert drove through."""

from __future__ import annotations

from ..episode import INFO, MAX_ROUTE_BLOCKS, Logs
from ..geometry import ego_rectangle
from ..launch import Array, Kernel, scalar
from ..road_map import LANE, LAYER, MEASURE, POINT, Roads
from ..road_queries import polygon_holds, project, set_has
from .lanes import follow_lanes, prune_connectors

_LEAST_PROGRESS = 2.0  # m


@scalar
def _arc_of_vertex(roads: Roads, lane: int, vertex: int) -> float:
    return project(roads, lane, roads.points[vertex, POINT.x], roads.points[vertex, POINT.y])[0]


@scalar
def route_start(roads: Roads, route: Array, x: float, y: float) -> tuple[int, float]:
    """The first position on an expert's route: an index into it, and the arc length on that lane."""
    return 1, (project(roads, route[1], x, y)[0] if route[0] > 0 else 0.0)


@scalar
def route_advance(
    roads: Roads, map_index: int, route: Array, index: int, arc: float, x: float, y: float
) -> tuple[int, float, float]:
    """The next position on the route and the metres gained; nothing changes while the point is off the route."""
    for reached in range(index, route[0] + 1):
        lane = route[reached]
        if not polygon_holds(roads, map_index, LAYER.block, roads.lanes[lane, LANE.block], x, y):
            continue
        new_arc = project(roads, lane, x, y)[0]
        gain = new_arc - arc
        if reached > index:
            gain += roads.measures[route[index], MEASURE.length]
            gain -= _arc_of_vertex(roads, lane, roads.lanes[route[index], LANE.end_point] - 1)
        for skipped in range(index + 1, reached):
            gain += _arc_of_vertex(roads, route[skipped], roads.lanes[route[skipped + 1], LANE.first_point])
            gain -= _arc_of_vertex(roads, route[skipped], roads.lanes[route[skipped - 1], LANE.end_point] - 1)
        return reached, new_arc, gain
    return index, arc, 0.0


@scalar
def progress_ratio(route: Array, ego_metres: float, expert_metres: float) -> float:
    if route[0] == 0:
        return 1.0
    if ego_metres < -_LEAST_PROGRESS:
        return 0.0
    return min(1.0, max(ego_metres, _LEAST_PROGRESS) / max(expert_metres, _LEAST_PROGRESS))


@scalar
def _list_blocks(roads: Roads, trace: Array, route: Array) -> None:
    route[0] = 0
    listed = -1
    for step in range(len(trace)):
        is_new = trace[step, 0] > 0
        for i in range(1, trace[step, 0] + 1):
            is_new = is_new and (listed < 0 or not set_has(trace[listed], trace[step, i]))
        if not is_new:
            continue
        listed, lane = step, trace[step, 1]
        same_block = route[0] > 0 and roads.lanes[route[route[0]], LANE.block] == roads.lanes[lane, LANE.block]
        if not same_block and route[0] < MAX_ROUTE_BLOCKS:
            route[0] += 1
            route[route[0]] = lane


@Kernel
def survey_expert(episode: int, roads: Roads, logs: Logs, lane_trace: Array) -> None:
    """Fills in the episode's expert route and progress. `lane_trace` has a row for each frame of `logs`."""
    map_index, start = logs.info[episode, INFO.map], logs.info[episode, INFO.start_frame]
    trace = lane_trace[start : start + logs.info[episode, INFO.steps] + 2]
    for step in range(len(trace)):
        box = ego_rectangle(logs.expert[start + step])
        follow_lanes(roads, map_index, box.x, box.y, trace, step)
    prune_connectors(roads, trace)
    route = logs.expert_route[episode]
    _list_blocks(roads, trace, route)
    box = ego_rectangle(logs.expert[start])
    index, arc = route_start(roads, route, box.x, box.y)
    for frame in range(start + 1, start + len(trace)):
        box = ego_rectangle(logs.expert[frame])
        index, arc, gain = route_advance(roads, map_index, route, index, arc, box.x, box.y)
        logs.expert_progress[frame] = logs.expert_progress[frame - 1] + gain
