"""Diffusion Planner's inputs, by its exact rules: in the frame of the ego's rear axle, with unused rows all zero."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from simulator_accel import BOX, COLOUR, EGO, HISTORY_FRAMES, KIND, STATUS, Observation, to_device
from simulator_accel.kernel_api import (
    FAR,
    GRID,
    LANE,
    NONE,
    Array,
    Kernel,
    Roads,
    ago,
    box_rectangle,
    light_colour,
    norm,
    scalar,
    to_frame,
    wrap,
)

from ...scene.context import SceneContext
from ...scene.route_context import RouteContext
from .architecture import (
    AGENT_CHANNELS,
    LANE_CHANNELS,
    LANE_POINTS,
    POSE_CHANNELS,
    STATIC_CHANNELS,
    DiffusionPlannerArchitecture,
)
from .lane_geometry import (
    BLOCK_POLYGON,
    CENTRELINE,
    POLYGON,
    LaneGeometry,
    join_geometries,
    line_meets_square,
    nearest_vertex,
    polygon_distance,
    shape_rows,
)
from .route_rules import RouteRules, rows_on_route

_LANE_RANGE = 100.0  # m, half the side of a square
_BLOCK_RANGE = 1.0
_WIDEST_HALF_LANE = 15.0  # m; any block under the ego has a lane this near
_ALIGNED_DISTANCE, _ALIGNED_ANGLE = 3.0, math.pi / 4
_VULNERABLE = 10  # pedestrians and bicycles that may displace vehicles
_ELSEWHERE, _UNDER_EGO, _ALIGNED = range(3)  # how well a lane's block explains the ego's pose


class Inputs(NamedTuple):
    """In SI units. Channels are listed in `architecture`."""

    agents: Array  # [B, agents, HISTORY_FRAMES, AGENT_CHANNELS] oldest frame first
    statics: Array  # [B, statics, STATIC_CHANNELS]
    lanes: Array  # [B, lanes, LANE_POINTS, LANE_CHANNELS]
    limits: Array  # [B, lanes, 2] the speed limit, and 1 if there is one
    route: Array  # [B, route lanes, LANE_POINTS, POSE_CHANNELS]


class _Ranking(NamedTuple):
    """The nearest lanes, nearest first."""

    lanes: Array  # [B, lanes], NONE where unused
    distances: Array  # [B, lanes, 2] to a centreline vertex and to the polygon
    blocks: Array  # [B, lanes, 2] each lane's block, and how well that explains the ego's pose


@scalar
def describe_pose(ego: Array, box: Array, out: Array) -> None:
    x, y, cos, sin, _, _ = box_rectangle(box)
    ego_cos, ego_sin = math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    out[0], out[1] = to_frame(x - ego[EGO.x], y - ego[EGO.y], ego_cos, ego_sin)
    out[2], out[3] = to_frame(cos, sin, ego_cos, ego_sin)


@scalar
def _next_nearest(ego: Array, boxes: Array, first_kind: int, last_kind: int, beyond: float, after: int) -> tuple:
    """The distance and slot that follow those given, among boxes of these kinds."""
    least, nearest = FAR, NONE
    for slot in range(len(boxes)):
        if boxes[slot, BOX.present] and first_kind <= boxes[slot, BOX.kind] <= last_kind:
            distance = norm(boxes[slot, BOX.x] - ego[EGO.x], boxes[slot, BOX.y] - ego[EGO.y])
            if distance < least and (distance > beyond or (distance == beyond and slot > after)):
                least, nearest = distance, slot
    return least, nearest


@Kernel
def rank_agents(b: int, seen: Observation, slots: Array) -> None:
    ego, boxes = seen.ego[b], seen.boxes[ago(seen, b, 0)]
    room = slots.shape[1]  # for pedestrians and bicycles
    for slot in range(len(boxes)):
        room -= boxes[slot, BOX.present] > 0 and boxes[slot, BOX.kind] == KIND.vehicle
    room, distance, slot = max(room, _VULNERABLE), -1.0, NONE
    for row in range(slots.shape[1]):
        distance, slot = _next_nearest(ego, boxes, KIND.vehicle, KIND.bicycle if room else KIND.vehicle, distance, slot)
        slots[b, row] = slot
        room -= slot != NONE and boxes[slot, BOX.kind] != KIND.vehicle


@Kernel
def describe_objects(b: int, seen: Observation, slots: Array, agents: Array, statics: Array) -> None:
    ego, boxes = seen.ego[b], seen.boxes[ago(seen, b, 0)]
    cos, sin = math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    for row in range(slots.shape[1]):
        if slots[b, row] == NONE:
            break
        now = box = boxes[slots[b, row]]
        for age in range(HISTORY_FRAMES):
            earlier, out = seen.boxes[ago(seen, b, age)][slots[b, row]], agents[b, row, HISTORY_FRAMES - 1 - age]
            if earlier[BOX.present] and earlier[BOX.track] == now[BOX.track]:
                box = earlier
            describe_pose(ego, box, out)
            out[4], out[5] = to_frame(box[BOX.vx], box[BOX.vy], cos, sin)
            out[6], out[7], out[8 + int(now[BOX.kind])] = box[BOX.width], box[BOX.length], 1.0
    distance, slot = -1.0, NONE
    for row in range(statics.shape[1]):
        distance, slot = _next_nearest(ego, boxes, KIND.traffic_cone, KIND.generic_object, distance, slot)
        if slot == NONE:
            break
        out, kind = statics[b, row], int(boxes[slot, BOX.kind])
        describe_pose(ego, boxes[slot], out)
        out[4], out[5] = boxes[slot, BOX.width], boxes[slot, BOX.length]
        out[9 if kind == KIND.generic_object else 6 + KIND.czone_sign - kind] = 1.0


@scalar
def _rank_lanes(
    roads: Roads, geometry: LaneGeometry, map_index: int, x: float, y: float, lanes: Array, distances: Array
) -> int:
    count, first = 0, roads.grids[map_index, GRID.first_lane]
    for lane in range(first, first + geometry.lane_counts[map_index]):
        bounds = geometry.bounds[lane]
        if max(max(bounds[0] - x, x - bounds[2]), max(bounds[1] - y, y - bounds[3])) > _LANE_RANGE:
            continue
        line = geometry.vertices[shape_rows(geometry, lane, CENTRELINE)]
        rings, distance = geometry.vertices[shape_rows(geometry, lane, POLYGON)], nearest_vertex(line, x, y)[0]
        if count == len(lanes) and distance > distances[count - 1, 0]:
            continue
        # The devkit finds a connector by its line, and a lane by its polygon.
        if not line_meets_square(line if roads.lanes[lane, LANE.is_connector] else rings, x, y, _LANE_RANGE):
            continue
        gap, row = polygon_distance(rings, x, y), count
        while row > 0 and (
            distances[row - 1, 0] > distance or (distances[row - 1, 0] == distance and distances[row - 1, 1] > gap)
        ):
            if row < len(lanes):
                lanes[row], distances[row, 0], distances[row, 1] = (
                    lanes[row - 1],
                    distances[row - 1, 0],
                    distances[row - 1, 1],
                )
            row -= 1
        if row < len(lanes):
            lanes[row], distances[row, 0], distances[row, 1] = lane, distance, gap
        count = min(count + 1, len(lanes))
    return count


@scalar
def _is_aligned(line: Array, ego: Array) -> bool:
    distance, vertex = nearest_vertex(line, ego[EGO.x], ego[EGO.y])
    i = min(vertex, len(line) - 2)
    heading = math.atan2(line[i + 1, 1] - line[i, 1], line[i + 1, 0] - line[i, 0])
    return distance < _ALIGNED_DISTANCE and abs(wrap(heading - ego[EGO.heading])) < _ALIGNED_ANGLE


@scalar
def _rate_blocks(
    roads: Roads, geometry: LaneGeometry, ego: Array, lanes: Array, distances: Array, blocks: Array
) -> None:
    """Where no block is under the ego, the nearest roadblock and the nearest connector stand in."""
    x, y, gaps = ego[EGO.x], ego[EGO.y], distances[:, 1]  # the lanes' own gaps have done their work
    on_a_block, nearest_roadblock, nearest_connector = False, FAR, FAR
    for row in range(len(lanes)):
        if on_a_block and distances[row, 0] > _WIDEST_HALF_LANE:
            break
        rings = geometry.vertices[shape_rows(geometry, lanes[row], BLOCK_POLYGON)]
        gaps[row] = polygon_distance(rings, x, y)
        if gaps[row] == 0 or (gaps[row] < 2 * _BLOCK_RANGE and line_meets_square(rings, x, y, _BLOCK_RANGE)):
            on_a_block, blocks[row, 1] = True, _UNDER_EGO
        elif roads.lanes[lanes[row], LANE.is_connector]:
            nearest_connector = min(nearest_connector, gaps[row])
        else:
            nearest_roadblock = min(nearest_roadblock, gaps[row])
    for row in range(len(lanes)):
        blocks[row, 0] = roads.lanes[lanes[row], LANE.block]
        nearest = nearest_connector if roads.lanes[lanes[row], LANE.is_connector] else nearest_roadblock
        if blocks[row, 1] == _UNDER_EGO or (not on_a_block and gaps[row] == nearest):
            line = geometry.vertices[shape_rows(geometry, lanes[row], CENTRELINE)]
            blocks[row, 1] = _ALIGNED if _is_aligned(line, ego) else _UNDER_EGO


@Kernel
def describe_lanes(
    b: int, roads: Roads, geometry: LaneGeometry, seen: Observation, ranking: _Ranking, lanes: Array, limits: Array
) -> None:
    ego, map_index, lights = seen.ego[b], seen.status[b, STATUS.map], seen.lights[b, : seen.status[b, STATUS.lights]]
    x, y, cos, sin = ego[EGO.x], ego[EGO.y], math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    ranked = ranking.lanes[b]
    count = _rank_lanes(roads, geometry, map_index, x, y, ranked, ranking.distances[b])
    _rate_blocks(roads, geometry, ego, ranked[:count], ranking.distances[b], ranking.blocks[b])
    for row in range(count):
        points, colour = geometry.points[ranked[row]], light_colour(roads, map_index, lights, ranked[row])
        if not math.isnan(geometry.limits[ranked[row]]):
            limits[b, row, 0], limits[b, row, 1] = geometry.limits[ranked[row]], 1.0
        for i in range(LANE_POINTS):
            out, centre_x, centre_y = lanes[b, row, i], points[i, 0, 0], points[i, 0, 1]
            out[0], out[1] = to_frame(centre_x - x, centre_y - y, cos, sin)
            for vector in range(3):
                end = points[min(i + 1, LANE_POINTS - 1), 0] if vector == 0 else points[i, vector]
                out[2 + 2 * vector], out[3 + 2 * vector] = to_frame(end[0] - centre_x, end[1] - centre_y, cos, sin)
            out[8 if colour == COLOUR.green else 10 if colour == COLOUR.red else 11] = 1.0  # yellow counts as unknown


class _Navigator:
    """What is worked out once for a set of maps."""

    def __init__(self, route_context: RouteContext) -> None:
        self.geometry = to_device(join_geometries(route_context.maps), route_context.device)
        self._repair = [functools.lru_cache(1024)(RouteRules(road_map).repair) for road_map in route_context.maps]

    def route_rows(self, map_index: int, block_ids: tuple[str, ...], rated: list[list[int]]) -> list[int]:
        best = max(_UNDER_EGO, *(rating for _, rating in rated))
        here = tuple(dict.fromkeys(block for block, rating in rated if rating == best))
        return rows_on_route(self._repair[map_index](block_ids, here, best == _ALIGNED), [block for block, _ in rated])


_navigators = WeakIdKeyDictionary()  # each lasts as long as the arrays of its maps


def agent_slots(context: SceneContext, count: int) -> Tensor:
    """The box slots [B, count] of the agents that the network sees, nearest first, and NONE where unused."""
    slots = torch.empty(len(context), count, dtype=torch.int64, device=context.device)
    rank_agents(len(context), context.seen, slots)
    return slots


def build_inputs(context: SceneContext, sizes: DiffusionPlannerArchitecture) -> Inputs:
    route_context, seen = context.route_context, context.seen
    if route_context.roads.lanes not in _navigators:
        _navigators[route_context.roads.lanes] = _Navigator(route_context)
    navigator = _navigators[route_context.roads.lanes]

    def filled(value: int, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.full((len(context), *shape), value, dtype=dtype, device=context.device)

    agents, statics = filled(0, sizes.agents, HISTORY_FRAMES, AGENT_CHANNELS), filled(0, sizes.statics, STATIC_CHANNELS)
    describe_objects(len(context), seen, agent_slots(context, sizes.agents), agents, statics)
    lanes, limits = filled(0, sizes.lanes, LANE_POINTS, LANE_CHANNELS), filled(0, sizes.lanes, 2)
    ranking = _Ranking(
        filled(NONE, sizes.lanes, dtype=torch.int64),
        filled(0, sizes.lanes, 2, dtype=torch.float64),
        filled(NONE, sizes.lanes, 2, dtype=torch.int64),
    )
    describe_lanes(len(context), route_context.roads, navigator.geometry, seen, ranking, lanes, limits)

    # The route's graph search runs on the host, and needs only these few indices from the device.
    route_rows = [
        (
            navigator.route_rows(map_index, route_context.block_ids[route_index], rated)
            + [sizes.lanes] * sizes.route_lanes
        )[: sizes.route_lanes]
        for map_index, route_index, rated in zip(
            seen.status[:, STATUS.map].tolist(), context.route_indices.tolist(), ranking.blocks.tolist()
        )
    ]
    with_blank = functional.pad(lanes[..., :POSE_CHANNELS], (0, 0, 0, 0, 0, 1))
    route = with_blank.take_along_dim(torch.tensor(route_rows, device=context.device)[..., None, None], 1)
    return Inputs(agents, statics, lanes, limits, route)
