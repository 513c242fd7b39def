"""Turns the lane's line into that of a manoeuvre, and carries its shift on from step to step.

A shift starts where the last step's had got to, and not at the ego. The line thus stays put, and the network corrects
its own errors against it as it does in a lane.
"""

from __future__ import annotations

import math

from simulator_accel import STATUS, Observation
from simulator_accel.kernel_api import (
    FAR,
    NONE,
    Array,
    Rectangle,
    Roads,
    clip,
    contact_interval,
    load_rectangle,
    scalar,
    to_frame,
    vehicle_rectangle,
)

from .blockage import settled_speed
from .corridor import bound_by_objects, bound_by_road
from .forecast import place_forecasts
from .frenet import aligned_lane, line_point, line_value, locate
from .gaps import BUMPER_GAP, IN_LANE_SHIFT
from .layout import (
    BOUND,
    FUTURE,
    LINE,
    MANOEUVRE,
    OBJECT,
    OPTION,
    OWN,
    STATIONS,
    STAY,
    WRONG_WAY_SPEED,
    Scene,
    vehicle_of,
)
from .memory import MEMORY
from .reference_line import add_directions, lay_reference_line, place_ego
from .right_of_way import choose_stop_line
from .shift import Start, place_body, shift_at, shift_range, shift_spacing, solve_shift, start_of
from .wishes import ORDER, WISH

LOOKOUT = 0.65  # share of a shift's range within which a hindrance is acted on; the rest is for coming back
ALONG_COSINE, AGAINST_COSINE = 0.85, -0.3  # of a lane to the line
NARROWEST_LANE, WIDEST_LANE = 2.3, 5.2  # m between neighbouring centrelines
_SQUEEZE_SPEED, _SQUEEZE_PER_METRE = 4.0, 14.0  # m/s past an object with no room to spare, and more for each metre
_FACING_SECONDS, _CREEP = 1.6, 0.9  # the least time to collision while turning out, and the least m/s
_AIMING_MARGIN = 0.2  # m by which the car may lag behind its line
_SHOULDER_SPEED = 7.0  # m/s
_MOST_SHIFT_ERROR, _MOST_SLOPE_ERROR = 0.6, 0.15  # by which a shifted line may start away from the ego
_LEAST_JUMP = 0.1  # m by which the lane's line must have moved for it to be another
_SETTLED_SHIFT, _SETTLED_SLOPE = 0.04, 0.01  # under which a line is the lane's again
_TIGHT_CURVATURE = 0.07  # 1/m, from which the car's corners may not fit a bend
_KERB_GAP, _WIDEST_PULL = 0.2, 1.5  # m that a car that pulls over leaves to the kerb, and that it moves aside at most
_KERB_LEAD = 10.0  # m before its bumper's place from which it is by the kerb


@scalar
def lane_keeping_box(ego: Array, own: Array, memory: Array) -> Rectangle:
    """The ego's box, or while its line is shifted, where it would be in the lane that it belongs to."""
    box = vehicle_rectangle(ego, vehicle_of(own))
    if memory[MEMORY.manoeuvre] <= MANOEUVRE.keep_lane:
        return box
    x, y, cos, sin = (
        memory[MEMORY.x],
        memory[MEMORY.y],
        math.cos(memory[MEMORY.heading]),
        math.sin(memory[MEMORY.heading]),
    )
    along = to_frame(box.x - x, box.y - y, cos, sin)[0]
    return Rectangle(x + along * cos, y + along * sin, cos, sin, box.half_length, box.half_width)


@scalar
def carried_start(line: Array, own: Array, memory: Array, is_change: bool) -> Start:
    """Where the last step's shift has got to, kept near the ego. It is 0 if there was none, or for another lane."""
    shift = slope = bend = 0.0
    if memory[MEMORY.manoeuvre] != NONE:
        station, offset = locate(line, memory[MEMORY.x], memory[MEMORY.y], own[OWN.station])
        if abs(offset) > NARROWEST_LANE / 2 and not is_change:
            return Start(0.0, 0.0, 0.0)
        offset *= abs(offset) > _LEAST_JUMP
        along, twist = clip(own[OWN.station] - station, 0.0, shift_spacing(own)), memory[MEMORY.twist]
        bend = memory[MEMORY.bend] + along * twist
        slope = memory[MEMORY.slope] + along * (memory[MEMORY.bend] + along * twist / 2)
        shift = (
            offset
            + memory[MEMORY.shift]
            + along * (memory[MEMORY.slope] + along * (memory[MEMORY.bend] / 2 + along * twist / 6))
        )
    elif is_change:
        shift = own[OWN.offset]
    return Start(shift, slope, bend)


@scalar
def near_ego(own: Array, start: Start) -> Start:
    shift = clip(start.shift, own[OWN.offset] - _MOST_SHIFT_ERROR, own[OWN.offset] + _MOST_SHIFT_ERROR)
    return Start(
        shift, clip(start.slope, own[OWN.slope] - _MOST_SLOPE_ERROR, own[OWN.slope] + _MOST_SLOPE_ERROR), start.bend
    )


@scalar
def speed_in_lane(cosine: float) -> float:
    """The highest speed in a lane with that cosine to the line; it is 0 where there is no lane."""
    return WRONG_WAY_SPEED if cosine < AGAINST_COSINE else _SHOULDER_SPEED if cosine < ALONG_COSINE else FAR


@scalar
def lane_beside(
    roads: Roads, map_index: int, scene: Scene, b: int, station: float, offset: float
) -> tuple[int, float, float]:
    line = scene.line[b]
    x, y = line_point(line, station, offset)
    return aligned_lane(
        roads, map_index, x, y, line_value(line, station, LINE.cos), line_value(line, station, LINE.sin), scene.lanes[b]
    )


@scalar
def _has_tight_bend(line: Array, own: Array) -> bool:
    first, end = shift_range(own)
    for station in range(first, first + int(LOOKOUT * (end - first))):
        if abs(line[station, LINE.curvature]) > _TIGHT_CURVATURE:
            return True
    return False


@scalar
def _remember(line: Array, own: Array, knots: Array, memory: Array) -> None:
    memory[MEMORY.x], memory[MEMORY.y] = line_point(line, own[OWN.station], 0.0)
    memory[MEMORY.heading] = line_value(line, own[OWN.station], LINE.heading)
    memory[MEMORY.shift], memory[MEMORY.slope], memory[MEMORY.bend] = start_of(own, knots)
    memory[MEMORY.twist] = (knots[3] - 3 * knots[2] + 3 * knots[1] - knots[0]) / shift_spacing(own) ** 3
    memory[MEMORY.manoeuvre] = own[OWN.manoeuvre]


@scalar
def _apply_shift(roads: Roads, map_index: int, scene: Scene, b: int, side: int, squeeze_speed: float) -> None:
    line, own, knots = scene.line[b], scene.own[b], scene.shaping.knots[b]
    first, end = shift_range(own)
    is_pass = own[OWN.manoeuvre] != MANOEUVRE.change_left and own[OWN.manoeuvre] != MANOEUVRE.change_right
    for station in range(STATIONS):
        shift = line[station, LINE.shift] = shift_at(own, knots, station, 0.0)
        if is_pass and abs(shift) > IN_LANE_SHIFT and station >= own[OWN.station] - 1:
            centre = shift_at(own, knots, station, own[OWN.centre])
            cosine = lane_beside(
                roads, map_index, scene, b, station + own[OWN.centre], centre + math.copysign(_MOST_SHIFT_ERROR, centre)
            )[2]
            line[station, LINE.ceiling] = speed_in_lane(cosine)
        if (
            side != 0
            and first <= station < end
            and scene.shaping.bounds[b, station, (1 + side) // 2, BOUND.contact] < FAR
        ):
            at = max(station - int(own[OWN.front]), 0)  # from when the bumper is level with it
            line[at, LINE.ceiling] = min(line[at, LINE.ceiling], squeeze_speed)
    for station in range(STATIONS):
        line[station, LINE.x] -= line[station, LINE.shift] * line[station, LINE.sin]
        line[station, LINE.y] += line[station, LINE.shift] * line[station, LINE.cos]
    add_directions(line)


@scalar
def _slow_while_facing(scene: Scene, b: int, blocker: int) -> None:
    """Lowers the ceiling so that the time to collision stays long wherever the line still points at the blocker."""
    line, own, state = scene.line[b], scene.own[b], scene.futures[b, 0, blocker]
    other, half_length = load_rectangle(state, 0), own[OWN.front] - own[OWN.centre]
    for station in range(
        int(clip(own[OWN.station], 0.0, STATIONS - 1.0)), int(clip(state[FUTURE.station], 0.0, STATIONS))
    ):
        cos, sin = line[station, LINE.cos], line[station, LINE.sin]
        x, y = line[station, LINE.x] + own[OWN.centre] * cos, line[station, LINE.y] + own[OWN.centre] * sin
        first, last = contact_interval(
            Rectangle(x, y, cos, sin, half_length, own[OWN.half_width] + _AIMING_MARGIN), 1.0, other, 0.0
        )
        if first <= last and last > 0:
            line[station, LINE.ceiling] = min(line[station, LINE.ceiling], max(first / _FACING_SECONDS, _CREEP))


@scalar
def _bound_to_kerb(scene: Scene, b: int) -> None:
    """Narrows the bounds from the far side, so that the line runs along the kerb where the ego is to halt."""
    own, bounds, half = scene.own[b], scene.shaping.bounds[b], int(scene.wishes[b, WISH.kerb] < 0)
    first, end = shift_range(own)
    for station in range(max(first, int(own[OWN.station] + own[OWN.front] + own[OWN.halt_room] - _KERB_LEAD)), end):
        near, far = bounds[station, half], bounds[station, 1 - half]
        if near[BOUND.road] < FAR:
            spare = min(near[BOUND.road] - _KERB_GAP, near[BOUND.objects]) - own[OWN.half_width]
            far[BOUND.objects] = min(far[BOUND.objects], own[OWN.half_width] - min(spare, _WIDEST_PULL))


@scalar
def take_option(roads: Roads, seen: Observation, route: Array, scene: Scene, b: int, option: int) -> None:
    """Turns the lane's line into that of an option. It then needs its ceiling again."""
    line, own, memory, chosen = scene.line[b], scene.own[b], scene.memory[b], scene.options[b, option]
    map_index, ego, is_change = seen.status[b, STATUS.map], seen.ego[b], chosen[OPTION.lane] != NONE
    own[OWN.option], own[OWN.manoeuvre] = option, chosen[OPTION.manoeuvre]
    side = 0 if option == STAY or is_change else 3 - 2 * option
    if is_change:
        lay_reference_line(roads, seen, route, scene, b, int(chosen[OPTION.lane]), chosen[OPTION.arc])
        place_forecasts(scene, b)
        choose_stop_line(roads, map_index, ego, scene, b)
    start = carried_start(line, own, memory, is_change)
    is_settled = abs(start.shift) < _SETTLED_SHIFT and abs(start.slope) < _SETTLED_SLOPE
    is_pulling_over = scene.wishes[b, WISH.order] == ORDER.pull_over and own[OWN.halt_room] < FAR
    if own[OWN.lost] or (option == STAY and is_settled and not is_pulling_over and not _has_tight_bend(line, own)):
        memory[MEMORY.manoeuvre] = NONE
        return
    if side == 0:
        bound_by_road(roads, map_index, scene, b)
        place_body(line, own, scene.shaping.body[b])
    if option != STAY or abs(start.shift) > IN_LANE_SHIFT:
        start = near_ego(own, start)
    if (
        own[OWN.manoeuvre] == MANOEUVRE.keep_lane
        and abs(start.shift) > IN_LANE_SHIFT
        and memory[MEMORY.manoeuvre] > MANOEUVRE.keep_lane
    ):
        own[OWN.manoeuvre] = MANOEUVRE.rejoin
    bound_by_objects(scene, b, int(own[OWN.blocker]), side)
    if is_pulling_over:
        _bound_to_kerb(scene, b)
    room = solve_shift(own, start, scene.shaping, b)[0]
    _remember(line, own, scene.shaping.knots[b], memory)
    for station in range(STATIONS):
        line[station, LINE.ceiling] = FAR
    passed_speed = settled_speed(scene, b, int(own[OWN.blocker])) if side else 0.0
    _apply_shift(roads, map_index, scene, b, side, passed_speed + _SQUEEZE_SPEED + _SQUEEZE_PER_METRE * max(room, 0.0))
    place_ego(ego, line, own)
    place_forecasts(scene, b)
    if option != STAY and own[OWN.blocker] != NONE:
        scene.objects[b, int(own[OWN.blocker]), OBJECT.gap] = own[OWN.front] + BUMPER_GAP
        own[OWN.waiting_place] = FAR
        if not scene.objects[b, int(own[OWN.blocker]), OBJECT.moving]:
            _slow_while_facing(scene, b, int(own[OWN.blocker]))
