"""The reference lines that are open to the ego: its lane, and on each side a lane change or a way past a blockage.

Each option has a cost for what lies beyond the safety check's five seconds. A line that leaves the lane is the lane's
own line shifted sideways, so the network sees every manoeuvre as a road to follow.
"""

from __future__ import annotations

import math

from simulator_accel import STATUS, Observation
from simulator_accel.kernel_api import (
    FAR,
    GRID,
    MEASURE,
    NONE,
    Array,
    Rectangle,
    Roads,
    clip,
    point_at,
    scalar,
    to_frame,
    vehicle_rectangle,
)

from .blockage import HINDRANCE, classify, first_ahead, settled_speed
from .corridor import bound_by_objects, bound_by_road
from .forecast import place_forecasts
from .frenet import aligned_lane, line_point, line_value, locate
from .lane_choice import can_stay_in
from .layout import (
    BOUND,
    FORECAST_FRAMES,
    FORECAST_SECONDS,
    FUTURE,
    LINE,
    MANOEUVRE,
    OBJECT,
    OPTION,
    OPTIONS,
    OWN,
    REFUSAL,
    STATIONS,
    STAY,
    WRONG_WAY_SPEED,
    Scene,
    vehicle_of,
)
from .memory import MEMORY
from .reference_line import add_directions, lay_reference_line, place_ego
from .right_of_way import choose_stop_line
from .shift import Start, place_body, sharpest_bend, shift_at, shift_range, shift_spacing, solve_shift, start_of
from .wishes import WISH

_HORIZON = 11.0  # s over which lanes are compared
_LEAST_FREE_RUN = 30.0  # m, so that a gain is not a share of nearly nothing
_LOOKOUT = 0.65  # share of a shift's range within which a hindrance is acted on; the rest is for coming back
_LASTING_GAIN = 0.05  # that every style finds worth passing a lasting blockage for
# Costs, in metres of progress.
_GAIN_VALUE, _MOST_VALUE = 60.0, 20.0  # of the whole of a free road's distance; capped, so that hazards outweigh it
_SHIFT_COST = 1.0  # for each metre of the widest shift
_OFF_LANE_COST = 4.0  # of using the opposite lane or the shoulder
_COMMITMENT = 14.0  # by which a manoeuvre under way is preferred
_TURNING_BACK = 40.0  # of abandoning a lane change

_ALONG_COSINE, _AGAINST_COSINE = 0.85, -0.3  # of a lane to the line
_NARROWEST_LANE, _WIDEST_LANE = 2.3, 5.2  # m between neighbouring centrelines
_WIDE_SHIFT = 2.0  # m; a wider way round might as well be a lane change
_IN_LANE_SHIFT = 0.6  # m; a narrower one takes no room from other traffic
_POINT_OF_NO_RETURN = 1.3  # m of shift from which a pass is carried through
_TOLERANCE = 0.1  # m by which a way round may miss its bounds
_SLACK = 0.15  # m more once it is under way; the safety check has the last word
_TIGHTEST_TURN = 0.4  # 1/m that it may need
_HARDEST_CORNERING = 4.0  # m/s2 that it may need at the present speed
_ROOM_TO_LEAVE = 7.0  # m from the bumper to a blockage at which the ego waits, for a shift of a whole lane
_SQUEEZE_SPEED, _SQUEEZE_PER_METRE = 4.0, 14.0  # m/s past an object with no room to spare, and more for each metre
_SQUEEZE_COST = 8.0  # of having no room to spare, falling to nothing at _AMPLE_ROOM
_AMPLE_ROOM = 0.25  # m
_SHOULDER_SPEED = 7.0  # m/s

_CHANGE_SECONDS = 4.5  # for which the gap in a new lane must hold
_TRAIL_SECONDS = 0.4  # that the ego leaves behind other traffic
_ONCOMING_FACTOR = 1.5  # on the style's gap, for traffic that comes the other way
_BUMPER_GAP, _SIDE_GAP = 1.0, 0.25  # m

_MOST_SHIFT_ERROR, _MOST_SLOPE_ERROR = 0.6, 0.15  # by which a shifted line may start away from the ego
_LEAST_JUMP = 0.1  # m by which the lane's line must have moved for it to be another
_SETTLED_SHIFT, _SETTLED_SLOPE = 0.04, 0.01  # under which a line is the lane's again
_CHANGED_SHIFT = 0.5  # m from the new lane's centre at which a change is done
_TIGHT_CURVATURE = 0.07  # 1/m, from which the car's corners may not fit a bend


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
def _start(line: Array, own: Array, memory: Array, is_change: bool) -> Start:
    """Where the last step's shift has got to, kept near the ego. It is 0 if there was none, or for another lane."""
    shift = slope = bend = 0.0
    if memory[MEMORY.manoeuvre] != NONE:
        station, offset = locate(line, memory[MEMORY.x], memory[MEMORY.y], own[OWN.station])
        if abs(offset) > _NARROWEST_LANE / 2 and not is_change:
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
def _near_ego(own: Array, start: Start) -> Start:
    shift = clip(start.shift, own[OWN.offset] - _MOST_SHIFT_ERROR, own[OWN.offset] + _MOST_SHIFT_ERROR)
    return Start(
        shift, clip(start.slope, own[OWN.slope] - _MOST_SLOPE_ERROR, own[OWN.slope] + _MOST_SLOPE_ERROR), start.bend
    )


@scalar
def _reach(scene: Scene, b: int, station: float, offset: float) -> float:
    """How far the ego gets within the horizon at that offset, behind objects whose fronts are past that station."""
    line, own = scene.line[b], scene.own[b]
    reach = min(own[OWN.stop_line] - own[OWN.front], STATIONS - 1.0)
    for ahead in range(int(clip(own[OWN.station], 0.0, STATIONS - 1.0)), STATIONS):
        if line[ahead, LINE.arrival] > _HORIZON:
            reach = min(reach, ahead)
            break
    i = first_ahead(scene, b, station, offset)
    while i != NONE:
        now, speed = scene.futures[b, 0, i], settled_speed(scene, b, i)
        behind = now[FUTURE.station] - now[FUTURE.half_along] - scene.objects[b, i, OBJECT.gap]
        reach = min(reach, behind + speed * (_HORIZON - scene.objects[b, i, OBJECT.headway]))
        i = first_ahead(scene, b, now[FUTURE.station] + now[FUTURE.half_along] + 0.1, offset)
    return max(reach - own[OWN.station], 0.0)


@scalar
def _meets_traffic(
    scene: Scene, b: int, i: int, station: float, offset: float, delay: float, gap_seconds: float
) -> bool:
    """Whether a moving object is too near when the ego gets to that station and offset, up to `delay` s late."""
    own, seconds, now = scene.own[b], line_value(scene.line[b], station, LINE.arrival), scene.futures[b, 0, i]
    frame = min(int(seconds / FORECAST_SECONDS), FORECAST_FRAMES - 1)
    then = scene.futures[b, frame, i]
    speed = then[FUTURE.speed_along]
    # Far ahead, a forecast's drift across the lanes says less than where the object is now.
    apart = min(abs(then[FUTURE.offset] - offset), abs(now[FUTURE.offset] - offset) if speed < 0 else FAR)
    if apart > then[FUTURE.half_across] + own[OWN.half_width] + _SIDE_GAP * (1 + gap_seconds):
        return False
    there = then[FUTURE.station] + speed * (seconds - frame * FORECAST_SECONDS) - station - own[OWN.centre]
    before = there - speed * (_TRAIL_SECONDS + gap_seconds * (speed < 0))
    after = there + speed * (delay + gap_seconds * (_ONCOMING_FACTOR if speed < 0 else 1.0))
    reach = now[FUTURE.half_along] + own[OWN.front] - own[OWN.centre] + _BUMPER_GAP
    return min(before, after) < reach and max(before, after) > -reach


@scalar
def _has_gap(scene: Scene, b: int, lane_offset: float, fastest: float, gap_seconds: float) -> bool:
    """Whether other traffic leaves room for a change to the lane at that offset, or with none, for the solved shift.

    Outside its lane, the ego keeps under the speed `fastest`.
    """
    line, own, objects = scene.line[b], scene.own[b], scene.objects[b]
    (first, end), delay = shift_range(own), 0.0
    for station in range(first, end):
        offset = lane_offset or shift_at(own, scene.shaping.knots[b], station, own[OWN.centre])
        seconds = line[station, LINE.arrival]
        if lane_offset and seconds > _CHANGE_SECONDS:
            break
        if abs(offset) < _IN_LANE_SHIFT:
            continue
        delay += max(1 / fastest - (seconds - line[station - 1, LINE.arrival]), 0.0)
        for i in range(int(own[OWN.tracked])):
            # Whatever is in the ego's own lane is to be followed, or follows.
            is_other = (
                objects[i, OBJECT.moving]
                and not objects[i, OBJECT.passed]
                and abs(scene.futures[b, 0, i, FUTURE.offset]) > 1.0
            )
            if is_other and _meets_traffic(scene, b, i, station, offset, delay, gap_seconds):
                return False
    return True


@scalar
def _speed_in(cosine: float) -> float:
    """The highest speed in a lane with that cosine to the line; it is 0 where there is no lane."""
    return WRONG_WAY_SPEED if cosine < _AGAINST_COSINE else _SHOULDER_SPEED if cosine < _ALONG_COSINE else FAR


@scalar
def _lane_cosine(
    roads: Roads, map_index: int, scene: Scene, b: int, station: float, offset: float
) -> tuple[int, float, float]:
    line = scene.line[b]
    x, y = line_point(line, station, offset)
    return aligned_lane(
        roads, map_index, x, y, line_value(line, station, LINE.cos), line_value(line, station, LINE.sin), scene.lanes[b]
    )


@scalar
def _neighbour(
    roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int, side: int
) -> tuple[int, float, float]:
    """The route's lane on that side if the ego could stay in it, else NONE; the arc length there, and its offset."""
    own, half_width = scene.own[b], roads.measures[lane, MEASURE.half_width]
    station, offset = own[OWN.station] + own[OWN.centre], side * clip(2 * half_width, _NARROWEST_LANE, _WIDEST_LANE)
    other, arc, cosine = _lane_cosine(roads, map_index, scene, b, station, offset)
    first_lane = roads.grids[map_index, GRID.first_lane]
    if (
        other == NONE
        or other == lane
        or cosine < _ALONG_COSINE
        or not can_stay_in(route, other - first_lane, arc, own[OWN.speed])
    ):
        return NONE, 0.0, 0.0
    x, y, _ = point_at(roads, other, arc, 0)
    offset = locate(scene.line[b], x, y, station)[1]
    return (other if _NARROWEST_LANE < side * offset < _WIDEST_LANE else NONE), arc, offset


@scalar
def _value(scene: Scene, b: int, gain: float, side: int) -> float:
    return min(_GAIN_VALUE * gain, _MOST_VALUE) + side * scene.wishes[b, WISH.left_bias]


@scalar
def _widest_shift(own: Array, knots: Array, side: int) -> tuple[float, float]:
    """That of the car's centre towards a side, and the centre's station then."""
    widest, at = 0.0, own[OWN.station]
    first, end = shift_range(own)
    for station in range(first, end):
        shift = side * shift_at(own, knots, station, own[OWN.centre])
        if shift > widest:
            widest, at = shift, station + own[OWN.centre]
    return widest, at


@scalar
def _gain_by_passing(scene: Scene, b: int) -> float:
    own = scene.own[b]
    beyond = own[OWN.station]
    for i in range(int(own[OWN.tracked])):
        if scene.objects[b, i, OBJECT.passed]:
            beyond = max(
                beyond, scene.futures[b, 0, i, FUTURE.station] + scene.futures[b, 0, i, FUTURE.half_along] + 0.1
            )
    return _gain(scene, b, _reach(scene, b, beyond, 0.0))


@scalar
def _gain(scene: Scene, b: int, reach: float) -> float:
    """By how much getting that far beats staying behind, less what the driver asks for, as a share of a free road."""
    own = scene.own[b]
    least = _LASTING_GAIN if own[OWN.hindrance] == HINDRANCE.lasting else scene.wishes[b, WISH.least_gain]
    return (reach - _reach(scene, b, own[OWN.station], 0.0)) / max(_reach(scene, b, FAR, 0.0), _LEAST_FREE_RUN) - least


@scalar
def _weigh_pass(roads: Roads, map_index: int, scene: Scene, b: int, side: int) -> float:
    """Offers a way past the blocker on that side, or says why not. Returns the widest shift that it needs."""
    own, memory, knots, option = scene.own[b], scene.memory[b], scene.shaping.knots[b], scene.options[b, _option(side)]
    blocker, is_committed = int(own[OWN.blocker]), memory[MEMORY.manoeuvre] == _passing(side)
    start = _near_ego(own, _start(scene.line[b], own, memory, False))
    bound_by_objects(scene, b, blocker, side)
    room, overhang = solve_shift(own, start, scene.shaping, b)
    (widest, at), now = _widest_shift(own, knots, side), scene.futures[b, 0, blocker]
    fastest = _speed_in(_lane_cosine(roads, map_index, scene, b, at, side * widest)[2])
    is_off_lane = fastest < FAR
    gain, tolerance = _gain_by_passing(scene, b), _TOLERANCE + _SLACK * is_committed
    is_too_sharp = sharpest_bend(own, knots) > min(_TIGHTEST_TURN, _HARDEST_CORNERING / (own[OWN.speed] ** 2 + 1))
    is_level = own[OWN.station] + own[OWN.front] > now[FUTURE.station] - now[FUTURE.half_along]
    is_under_way = is_committed and (is_level or side * start.shift > _POINT_OF_NO_RETURN)
    refusal = REFUSAL.none
    if overhang > tolerance and not (is_committed and is_level):
        refusal = REFUSAL.no_road
    elif is_under_way:
        gain = FAR
    elif is_off_lane and own[OWN.hindrance] != HINDRANCE.lasting:
        refusal = REFUSAL.queue
    elif room < -tolerance or (is_too_sharp and not is_committed):
        refusal = REFUSAL.no_room
    elif gain <= 0 and not is_committed:
        refusal = REFUSAL.no_need
    elif not _has_gap(scene, b, 0.0, fastest, 0.0 if is_committed else scene.wishes[b, WISH.gap_seconds]):
        refusal = REFUSAL.no_gap
    option[OPTION.refusal] = refusal
    if refusal == REFUSAL.none:
        squeeze = _SQUEEZE_COST * clip(1 - room / _AMPLE_ROOM, 0.0, 1.0)
        cost = (
            squeeze
            + _SHIFT_COST * widest
            + _OFF_LANE_COST * is_off_lane
            - _value(scene, b, gain, side)
            - _COMMITMENT * is_committed
        )
        _offer(option, cost, _passing(side), NONE, 0.0)
    return FAR if refusal == REFUSAL.no_road else widest


@scalar
def _weigh_change(roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int, side: int) -> float:
    """Offers a change to the lane on that side, if that gains enough. Returns how far aside it is, or FAR."""
    other, arc, offset = _neighbour(roads, map_index, route, scene, b, lane, side)
    if other == NONE:
        return FAR
    option, gain = scene.options[b, _option(side)], _gain(scene, b, _reach(scene, b, scene.own[b, OWN.station], offset))
    if gain > 0 and _has_gap(scene, b, offset, FAR, scene.wishes[b, WISH.gap_seconds]):
        _offer(option, _SHIFT_COST * _WIDE_SHIFT - _value(scene, b, gain, side), _changing(side), other, arc)
    elif option[OPTION.cost] == FAR:
        option[OPTION.refusal] = REFUSAL.no_gap if gain > 0 else REFUSAL.no_need
    return abs(offset)


@scalar
def _find_blocker(scene: Scene, b: int, side: int) -> int:
    """The first object in the lane. While passing on a side, also one that stands between the lane and the ego."""
    own = scene.own[b]
    rear = own[OWN.station] + 2 * own[OWN.centre] - own[OWN.front]
    blocker = first_ahead(scene, b, rear, 0.0)
    beside = first_ahead(scene, b, rear, own[OWN.offset] - 2 * side * own[OWN.half_width]) if side else NONE
    if beside == NONE or scene.objects[b, beside, OBJECT.moving]:
        return blocker
    now = scene.futures[b, 0, beside]
    is_between = 0 < side * now[FUTURE.offset] < side * own[OWN.offset]
    is_near = now[FUTURE.station] - now[FUTURE.half_along] < own[OWN.station] + 2 * own[OWN.front]
    return beside if is_between and is_near else blocker


@scalar
def _passing(side: int) -> int:
    return MANOEUVRE.pass_left if side > 0 else MANOEUVRE.pass_right


@scalar
def _changing(side: int) -> int:
    return MANOEUVRE.change_left if side > 0 else MANOEUVRE.change_right


@scalar
def _offer(option: Array, cost: float, manoeuvre: int, lane: int, arc: float) -> None:
    option[OPTION.cost], option[OPTION.manoeuvre], option[OPTION.lane], option[OPTION.arc] = cost, manoeuvre, lane, arc
    option[OPTION.refusal] = REFUSAL.none if cost < FAR else REFUSAL.no_need


@scalar
def weigh_options(roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int) -> None:
    """Fills `scene.options`, given the unshifted line of that lane."""
    line, own, memory, options = scene.line[b], scene.own[b], scene.memory[b], scene.options[b]
    was = memory[MEMORY.manoeuvre]
    passing, changing = (
        int(was == _passing(1)) - int(was == _passing(-1)),
        int(was == _changing(1)) - int(was == _changing(-1)),
    )
    changing *= abs(_start(line, own, memory, False).shift) > _CHANGED_SHIFT
    for option in range(OPTIONS):
        _offer(
            options[option], FAR if option != STAY else 0.0, int(was) if changing else MANOEUVRE.keep_lane, NONE, 0.0
        )
    blocker = NONE if lane == NONE else _find_blocker(scene, b, passing)
    hindrance = HINDRANCE.none if blocker == NONE else classify(roads, map_index, scene, b, blocker)
    own[OWN.blocker], own[OWN.hindrance] = blocker, hindrance
    if changing and lane != NONE:
        other, arc, offset = _neighbour(roads, map_index, route, scene, b, lane, -changing)
        if other != NONE and -changing * own[OWN.offset] > abs(offset) / 2:
            _offer(options[_option(-changing)], _TURNING_BACK, _changing(-changing), other, arc)
        return
    if blocker == NONE:
        memory[MEMORY.leader_moved] = memory[MEMORY.leader_excused] = NONE
        return
    first, end = shift_range(own)
    is_far = scene.futures[b, 0, blocker, FUTURE.station] > first + _LOOKOUT * (end - first)
    if not passing and (is_far or _gain(scene, b, _reach(scene, b, FAR, 0.0)) <= 0):
        return
    options[_option(1), OPTION.refusal] = options[_option(-1), OPTION.refusal] = REFUSAL.queue
    if not passing and hindrance == HINDRANCE.none:
        return
    may_pass = passing != 0 or hindrance != HINDRANCE.traffic
    if may_pass:
        bound_by_road(roads, map_index, scene, b)
        place_body(line, own, scene.shaping.body[b])
    narrowest = FAR
    for side in (1, -1):
        widest = _weigh_pass(roads, map_index, scene, b, side) if may_pass and passing != -side else FAR
        if not passing and not (widest < _WIDE_SHIFT and hindrance == HINDRANCE.lasting):
            widest = min(widest, _weigh_change(roads, map_index, route, scene, b, lane, side))
        narrowest = min(narrowest, widest)
    if narrowest < FAR and hindrance != HINDRANCE.traffic and not scene.objects[b, blocker, OBJECT.moving]:
        room = _ROOM_TO_LEAVE * math.sqrt(min(narrowest / _WIDE_SHIFT, 1.0))
        scene.objects[b, blocker, OBJECT.gap] = max(scene.objects[b, blocker, OBJECT.gap], own[OWN.front] + room)
        own[OWN.waiting_place] = (
            scene.futures[b, 0, blocker, FUTURE.station] - scene.futures[b, 0, blocker, FUTURE.half_along] - room
        )


@scalar
def _option(side: int) -> int:
    return 1 + (side < 0)


@scalar
def _has_tight_bend(line: Array, own: Array) -> bool:
    first, end = shift_range(own)
    for station in range(first, first + int(_LOOKOUT * (end - first))):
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
        if is_pass and abs(shift) > _IN_LANE_SHIFT and station >= own[OWN.station] - 1:
            centre = shift_at(own, knots, station, own[OWN.centre])
            cosine = _lane_cosine(
                roads, map_index, scene, b, station + own[OWN.centre], centre + math.copysign(_MOST_SHIFT_ERROR, centre)
            )[2]
            line[station, LINE.ceiling] = _speed_in(cosine)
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
    start = _start(line, own, memory, is_change)
    is_settled = abs(start.shift) < _SETTLED_SHIFT and abs(start.slope) < _SETTLED_SLOPE
    if own[OWN.lost] or (option == STAY and is_settled and not _has_tight_bend(line, own)):
        memory[MEMORY.manoeuvre] = NONE
        return
    if side == 0:
        bound_by_road(roads, map_index, scene, b)
        place_body(line, own, scene.shaping.body[b])
    if option != STAY or abs(start.shift) > _IN_LANE_SHIFT:
        start = _near_ego(own, start)
    if (
        own[OWN.manoeuvre] == MANOEUVRE.keep_lane
        and abs(start.shift) > _IN_LANE_SHIFT
        and memory[MEMORY.manoeuvre] > MANOEUVRE.keep_lane
    ):
        own[OWN.manoeuvre] = MANOEUVRE.rejoin
    bound_by_objects(scene, b, int(own[OWN.blocker]), side)
    room = solve_shift(own, start, scene.shaping, b)[0]
    _remember(line, own, scene.shaping.knots[b], memory)
    for station in range(STATIONS):
        line[station, LINE.ceiling] = FAR
    passed_speed = settled_speed(scene, b, int(own[OWN.blocker])) if side else 0.0
    _apply_shift(roads, map_index, scene, b, side, passed_speed + _SQUEEZE_SPEED + _SQUEEZE_PER_METRE * max(room, 0.0))
    place_ego(ego, line, own)
    place_forecasts(scene, b)
    if option != STAY and own[OWN.blocker] != NONE:
        scene.objects[b, int(own[OWN.blocker]), OBJECT.gap] = own[OWN.front] + _BUMPER_GAP
        own[OWN.waiting_place] = FAR
