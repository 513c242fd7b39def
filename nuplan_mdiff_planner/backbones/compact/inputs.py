"""The compact backbone's inputs, all measured against the reference line and scaled to about one.

`side` is 1, or -1 for the mirror image of the scene, which training uses as a second example.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

from simulator_accel import BOX, COLOUR, EGO, KIND, STATUS, Observation
from simulator_accel.kernel_api import (
    FAR,
    MEASURE,
    NONE,
    POINT,
    Array,
    Kernel,
    Roads,
    ago,
    box_rectangle,
    clip,
    light_colour,
    norm,
    point_at,
    scalar,
    store_rectangle,
    to_frame,
)

from ...scene.context import SceneContext
from ...scene.corridor import road_width
from ...scene.forecast import place_on_line
from ...scene.frenet import aligned_lane, following_speed, line_point, line_value, locate
from ...scene.layout import FORECAST_SECONDS, FUTURE, LINE, OBJECT, OWN, Scene
from ...scene.motion import knot_spacing

AGENTS, AGENT_POINTS, AGENT_CHANNELS = 10, 7, 12
STATICS, STATIC_CHANNELS = 6, 8
LANES, LANE_POINTS, LANE_CHANNELS = 4, 4, 5
ROUTE_POINTS, ROUTE_CHANNELS = 14, 12
EGO_CHANNELS = 48
_AGENT_SECONDS = (-1.0, -0.5, 0.0, 1.0, 2.0, 3.0, 4.6)
_CORRIDORS = (0.0, 0.0, 0.7, -0.7, 1.5, -1.5, 3.4, -3.4)  # offsets; the second is replaced by the ego's own
_WIDEST_PROBE = 5.0  # m


class Features(NamedTuple):
    """Unused tokens are zero; `present` marks the agents, static objects and lanes in use, in that order."""

    ego: Array  # [B, EGO_CHANNELS]; the first two are the present acceleration and offset, in a motion's units
    route: Array  # [B, ROUTE_POINTS, ROUTE_CHANNELS]
    agents: Array  # [B, AGENTS, AGENT_POINTS, AGENT_CHANNELS]
    statics: Array  # [B, STATICS, STATIC_CHANNELS]
    lanes: Array  # [B, LANES, LANE_POINTS, LANE_CHANNELS]
    present: Array  # [B, AGENTS + STATICS + LANES]


def allocate_features(count: int, device: torch.device) -> Features:
    shapes = (
        (EGO_CHANNELS,),
        (ROUTE_POINTS, ROUTE_CHANNELS),
        (AGENTS, AGENT_POINTS, AGENT_CHANNELS),
        (STATICS, STATIC_CHANNELS),
        (LANES, LANE_POINTS, LANE_CHANNELS),
        (AGENTS + STATICS + LANES,),
    )
    return Features(*(torch.zeros(count, *shape, device=device) for shape in shapes))


@scalar
def _squash(value: float) -> float:
    """Linear near zero, where precision matters, and a square root further out."""
    return math.copysign(2 * (math.sqrt(1 + abs(value)) - 1), value)


@scalar
def _spare_speed(allowed: float, speed: float) -> float:
    return _squash(clip(allowed - speed, -15.0, 8.0)) / 2


@scalar
def _describe_ego(ego: Array, scene: Scene, b: int, side: float, out: Array) -> None:
    line, own = scene.line[b], scene.own[b]
    station, speed, spacing = own[OWN.station], own[OWN.speed], knot_spacing(own)
    curvature = math.tan(ego[EGO.steering]) / own[OWN.wheelbase]
    out[0], out[1] = clip(own[OWN.acceleration], -8.0, 4.0), side * own[OWN.offset]
    out[2], out[3] = speed / 8 - 1, 2 / (1 + speed)
    out[4], out[5] = side * _squash(own[OWN.slope] * spacing), side * clip(own[OWN.slope], -1.0, 1.0) * 3
    out[6] = side * curvature * 8
    out[7] = side * _squash((curvature - line_value(line, station, LINE.curvature)) * spacing * spacing)
    limit = line_value(line, station, LINE.limit)
    out[8], out[9] = limit > 0, (_spare_speed(limit, speed) if limit > 0 else 0.0)
    out[10] = _spare_speed(line_value(line, station, LINE.ceiling), speed)
    if own[OWN.stop_line] < FAR:
        room = own[OWN.stop_line] - station - own[OWN.front]
        out[11], out[12], out[13] = 1.0, 4 / (4 + max(room, -2.0)), min(speed * speed / (2 * max(room, 0.5)), 6.0) / 2
    out[14], out[15] = side * clip(own[OWN.offset], -0.5, 0.5) * 3, clip(speed + own[OWN.acceleration], -1.0, 1.0)
    for corridor in range(len(_CORRIDORS)):
        offset = own[OWN.offset] if corridor == 1 else side * _CORRIDORS[corridor]
        # Where the ego would get to if it followed this corridor's leaders.
        reached, pace = station, speed
        for second in range(4):
            frame = scene.futures[b, int(second / FORECAST_SECONDS + 0.5), : int(own[OWN.tracked])]
            allowed = following_speed(scene.objects[b], frame, 0.0, reached, offset)
            out[16 + 4 * corridor + second] = _spare_speed(allowed, speed) - 1
            pace = clip(min(allowed, line_value(line, reached, LINE.ceiling)), pace - 3.0, pace + 0.7)
            reached += max(pace, 0.0)


@scalar
def _describe_route(roads: Roads, map_index: int, scene: Scene, b: int, side: float, out: Array) -> None:
    line, own, lanes, now = scene.line[b], scene.own[b], scene.lanes[b], scene.futures[b, 0]
    step = knot_spacing(own) / 2
    for point in range(ROUTE_POINTS):
        station = own[OWN.station] + step * point * (1 + point / 40)
        curvature = side * line_value(line, station, LINE.curvature)
        out[point, 0], out[point, 1] = curvature * 8, _squash(curvature * own[OWN.speed] ** 2) / 2
        out[point, 2] = _spare_speed(line_value(line, station, LINE.ceiling), own[OWN.speed])
        out[point, 3] = station + own[OWN.front] > own[OWN.stop_line]
        cos, sin = line_value(line, station, LINE.cos), line_value(line, station, LINE.sin)
        for half in range(2):
            direction, first = side * (1 - 2 * half), 4 + 4 * half
            width = road_width(roads, map_index, line, station, direction, _WIDEST_PROBE, lanes)
            out[point, first] = _squash(2 * (width - own[OWN.half_width])) / 2 - 0.5
            free = _WIDEST_PROBE
            for i in range(int(own[OWN.tracked])):
                alongside = abs(now[i, FUTURE.station] - station) < now[i, FUTURE.half_along] + step / 2 + 1
                if alongside and not scene.objects[b, i, OBJECT.moving] and direction * now[i, FUTURE.offset] > 0:
                    free = min(free, direction * now[i, FUTURE.offset] - now[i, FUTURE.half_across])
            out[point, first + 1] = _squash(2 * (free - own[OWN.half_width])) / 2 - 1.5
            for probe in range(2):
                x, y = line_point(line, station, direction * (1.9 + 1.5 * probe))
                out[point, first + 2 + probe] = aligned_lane(roads, map_index, x, y, cos, sin, lanes)[2]


@scalar
def _describe_state(line: Array, own: Array, state: Array, seconds: float, side: float, out: Array) -> None:
    """Eight channels for one FUTURE row."""
    station, offset = state[FUTURE.station], state[FUTURE.offset]
    ahead = station - own[OWN.station] - own[OWN.front] / 2
    cos, sin = to_frame(
        state[FUTURE.cos], state[FUTURE.sin], line_value(line, station, LINE.cos), line_value(line, station, LINE.sin)
    )
    out[0], out[1] = _squash((ahead - seconds * own[OWN.speed]) / 3) / 2, _squash(ahead / knot_spacing(own)) / 2
    out[2] = side * _squash(offset) / 2
    out[3] = clip(abs(offset) - state[FUTURE.half_across] - own[OWN.half_width], -1.5, 2.0)
    out[4] = clip(abs(offset - own[OWN.offset]) - state[FUTURE.half_across] - own[OWN.half_width], -1.5, 2.0)
    out[5], out[6], out[7] = cos, side * sin, state[FUTURE.half_along] / 2 - 1


@scalar
def _describe_agent(seen: Observation, scene: Scene, b: int, i: int, side: float, past: Array, out: Array) -> None:
    line, own, about = scene.line[b], scene.own[b], scene.objects[b, i]
    slot = int(about[OBJECT.slot])
    track = seen.boxes[ago(seen, b, int(about[OBJECT.age]))][slot, BOX.track]
    for point in range(AGENT_POINTS):
        seconds = _AGENT_SECONDS[point]
        state = scene.futures[b, int(max(seconds, 0.0) / FORECAST_SECONDS + 0.5), i]
        if seconds < 0:
            box = seen.boxes[ago(seen, b, int(-10 * seconds))][slot]
            if not box[BOX.present] or box[BOX.track] != track:
                continue
            store_rectangle(past, 0, box_rectangle(box))
            past[FUTURE.speed] = norm(box[BOX.vx], box[BOX.vy])
            place_on_line(line, past, state[FUTURE.station])
            state = past
        _describe_state(line, own, state, seconds, side, out[point])
        out[point, 8], out[point, 9] = _squash(state[FUTURE.speed_along] - own[OWN.speed]) / 3, state[FUTURE.speed] / 8
        out[point, 10], out[point, 11] = about[OBJECT.kind] != KIND.vehicle, 1 - 2 * about[OBJECT.ignored]


@scalar
def _describe_lane(
    roads: Roads, seen: Observation, scene: Scene, b: int, station: float, offset: float, side: float, out: Array
) -> bool:
    """The lane, if any, at that place beside the reference line."""
    line, own, map_index = scene.line[b], scene.own[b], seen.status[b, STATUS.map]
    x, y = line_point(line, station, offset)
    cos, sin = line_value(line, station, LINE.cos), line_value(line, station, LINE.sin)
    lane, arc, cosine = aligned_lane(roads, map_index, x, y, cos, sin, scene.lanes[b])
    if lane == NONE:
        return False
    colour = light_colour(roads, map_index, seen.lights[b, : seen.status[b, STATUS.lights]], lane)
    for point in range(LANE_POINTS):
        along = clip(arc + math.copysign(point * knot_spacing(own), cosine), 0.0, roads.measures[lane, MEASURE.length])
        x, y, vertex = point_at(roads, lane, along, 0)
        station, offset = locate(line, x, y, station)
        out[point, 0], out[point, 1] = (station - own[OWN.station]) / knot_spacing(own) / 3, side * _squash(offset) / 2
        out[point, 2] = roads.points[vertex, POINT.cos] * cos + roads.points[vertex, POINT.sin] * sin
        out[point, 3], out[point, 4] = roads.measures[lane, MEASURE.half_width] - 1.75, colour == COLOUR.red
    return True


@Kernel
def describe_scene(
    b: int, roads: Roads, seen: Observation, scene: Scene, side: float, past: Array, out: Features
) -> None:
    """Fills row `b` of zeroed features. `past` is room for one FUTURE row in each."""
    own = scene.own[b]
    _describe_ego(seen.ego[b], scene, b, side, out.ego[b])
    _describe_route(roads, seen.status[b, STATUS.map], scene, b, side, out.route[b])
    agents = statics = 0
    for i in range(int(own[OWN.tracked])):
        if scene.objects[b, i, OBJECT.moving] and agents < AGENTS:
            _describe_agent(seen, scene, b, i, side, past[b], out.agents[b, agents])
            out.present[b, agents] = 1
            agents += 1
        elif not scene.objects[b, i, OBJECT.moving] and not scene.objects[b, i, OBJECT.ignored] and statics < STATICS:
            _describe_state(scene.line[b], own, scene.futures[b, 0, i], 0.0, side, out.statics[b, statics])
            out.present[b, AGENTS + statics] = 1
            statics += 1
    for lane in range(LANES):
        station = own[OWN.station] + (1 + 3 * (lane // 2)) * knot_spacing(own)
        offset = side * 3.4 * (1 - 2 * (lane % 2))
        out.present[b, AGENTS + STATICS + lane] = _describe_lane(
            roads, seen, scene, b, station, offset, side, out.lanes[b, lane]
        )


def build_features(context: SceneContext, mirrored: bool = False) -> Features:
    features, side = allocate_features(len(context), context.device), -1.0 if mirrored else 1.0
    describe_scene(len(context), context.roads, context.seen, context.scene, side, context.empty(len(FUTURE)), features)
    return features
