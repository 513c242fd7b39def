"""The reference lines that are open to the ego: its lane, and on each side a lane change or a way past a blockage.

Each option has a cost for what lies beyond the safety check's five seconds. A line that leaves the lane is the lane's
own line shifted sideways, so the network sees every manoeuvre as a road to follow.
"""

from __future__ import annotations

import math

from simulator_accel.kernel_api import FAR, GRID, MEASURE, NONE, Array, Roads, clip, distance_off_road, point_at, scalar

from .blockage import HINDRANCE, blocker_gap, classify, first_ahead
from .corridor import bound_by_objects, bound_by_road
from .frenet import line_point, locate
from .gaps import has_gap, reach_at
from .lane_choice import can_stay_in
from .layout import FUTURE, MANOEUVRE, OBJECT, OPTION, OPTIONS, OWN, REFUSAL, STAY, Scene
from .memory import MEMORY
from .shift import place_body, sharpest_bend, shift_at, shift_range, solve_shift
from .shifted_line import (
    ALONG_COSINE,
    LOOKOUT,
    NARROWEST_LANE,
    WIDEST_LANE,
    carried_start,
    lane_beside,
    near_ego,
    speed_in_lane,
)
from .wishes import ORDER, WISH

_LEAST_FREE_RUN = 30.0  # m, so that a gain is not a share of nearly nothing
_LASTING_GAIN = 0.05  # that every style finds worth passing a lasting blockage for
# Costs, in metres of progress.
_GAIN_VALUE, _MOST_VALUE = 60.0, 20.0  # of the whole of a free road's distance; capped, so that hazards outweigh it
ORDER_VALUE = 22.0  # of a manoeuvre that the passenger has asked for
_SHIFT_COST = 1.0  # for each metre of the widest shift
_OFF_LANE_COST = 4.0  # of using the opposite lane or the shoulder
_COMMITMENT = 14.0  # by which a manoeuvre under way is preferred
_TURNING_BACK = 40.0  # of abandoning a lane change
_WIDE_SHIFT = 2.0  # m; a wider way round might as well be a lane change
_NUDGE = 1.0  # m; a narrower one counts as keeping the lane
_POINT_OF_NO_RETURN = 1.3  # m of shift from which a pass is carried through
_TOLERANCE = 0.1  # m by which a way round may miss its bounds
_SLACK = 0.15  # m more once it is under way; the safety check has the last word
_TIGHTEST_TURN = 0.4  # 1/m that it may need
_HARDEST_CORNERING = 4.0  # m/s2 that it may need at the present speed
_ROOM_TO_LEAVE = 7.0  # m from the bumper to a blockage at which the ego waits, for a shift of a whole lane
_ROOM_TO_CHANGE = 12.0  # m; nearer to a blockage, only a line that is fitted round it is sharp enough
_SQUEEZE_COST = 8.0  # of having no room to spare, falling to nothing at _AMPLE_ROOM
_AMPLE_ROOM = 0.25  # m
_WIDEST_SEAM = 0.1  # m from the middle of a gap between two lanes to its edge; a wider one is a gore or a kerb
_CHANGED_SHIFT = 0.5  # m from the new lane's centre at which a change is done


@scalar
def neighbour(roads: Roads, map_index: int, scene: Scene, b: int, lane: int, side: int) -> tuple[int, float, float]:
    """The lane on that side if it runs the ego's way, else NONE; the arc length there, and its offset."""
    own, half_width = scene.own[b], roads.measures[lane, MEASURE.half_width]
    station, offset = own[OWN.station] + own[OWN.centre], side * clip(2 * half_width, NARROWEST_LANE, WIDEST_LANE)
    other, arc, cosine = lane_beside(roads, map_index, scene, b, station, offset)
    if other == NONE or other == lane or cosine < ALONG_COSINE:
        return NONE, 0.0, 0.0
    x, y, _ = point_at(roads, other, arc, 0)
    offset = locate(scene.line[b], x, y, station)[1]
    x, y = line_point(scene.line[b], station, offset / 2)
    scene.lanes[b, 0] = 0
    is_joined = distance_off_road(roads, map_index, x, y, scene.lanes[b]) < _WIDEST_SEAM
    return (other if is_joined and NARROWEST_LANE < side * offset < WIDEST_LANE else NONE), arc, offset


@scalar
def _route_neighbour(
    roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int, side: int
) -> tuple[int, float, float]:
    """The same, if the ego could stay in that lane."""
    other, arc, offset = neighbour(roads, map_index, scene, b, lane, side)
    in_map = other - roads.grids[map_index, GRID.first_lane]
    return (other if other != NONE and can_stay_in(route, in_map, arc, scene.own[b, OWN.speed]) else NONE), arc, offset


@scalar
def _must_keep_lane(scene: Scene, b: int) -> bool:
    order = scene.wishes[b, WISH.order]
    return order == ORDER.keep_lane or order == ORDER.stop or scene.memory[b, MEMORY.halt_order] == order


@scalar
def _value(scene: Scene, b: int, gain: float, side: int) -> float:
    value = ORDER_VALUE if scene.wishes[b, WISH.order] == ORDER.overtake else min(_GAIN_VALUE * gain, _MOST_VALUE)
    return value + side * scene.wishes[b, WISH.left_bias]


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
    return _gain(scene, b, reach_at(scene, b, beyond, 0.0))


@scalar
def _gain(scene: Scene, b: int, reach: float) -> float:
    """By how much getting that far beats staying behind, less what the driver asks for, as a share of a free road."""
    own = scene.own[b]
    least = _LASTING_GAIN if own[OWN.hindrance] == HINDRANCE.lasting else scene.wishes[b, WISH.least_gain]
    return (reach - reach_at(scene, b, own[OWN.station], 0.0)) / max(
        reach_at(scene, b, FAR, 0.0), _LEAST_FREE_RUN
    ) - least


@scalar
def _weigh_pass(roads: Roads, map_index: int, scene: Scene, b: int, side: int) -> float:
    """Offers a way past the blocker on that side, or says why not. Returns the widest shift that it needs."""
    own, memory, knots = scene.own[b], scene.memory[b], scene.shaping.knots[b]
    option = scene.options[b, option_on(side)]
    blocker, is_committed = int(own[OWN.blocker]), memory[MEMORY.manoeuvre] == _passing(side)
    start = near_ego(own, carried_start(scene.line[b], own, memory, False))
    bound_by_objects(scene, b, blocker, side)
    room, overhang = solve_shift(own, start, scene.shaping, b)
    (widest, at), now = _widest_shift(own, knots, side), scene.futures[b, 0, blocker]
    fastest = speed_in_lane(lane_beside(roads, map_index, scene, b, at, side * widest)[2])
    is_off_lane = fastest < FAR
    is_out = is_committed or side * start.shift > _POINT_OF_NO_RETURN  # as after a pass that it broke off
    gain, tolerance = _gain_by_passing(scene, b), _TOLERANCE + _SLACK * is_out
    is_too_sharp = sharpest_bend(own, knots) > min(_TIGHTEST_TURN, _HARDEST_CORNERING / (own[OWN.speed] ** 2 + 1))
    is_level = own[OWN.station] + own[OWN.front] > now[FUTURE.station] - now[FUTURE.half_along]
    is_under_way = is_committed and (is_level or side * start.shift > _POINT_OF_NO_RETURN)
    refusal = REFUSAL.none
    if overhang > tolerance and not (is_committed and is_level):
        refusal = REFUSAL.no_road
    elif is_under_way:
        gain = FAR
    elif widest > _NUDGE and _must_keep_lane(scene, b):
        refusal = REFUSAL.ordered
    elif is_off_lane and own[OWN.hindrance] != HINDRANCE.lasting:
        refusal = REFUSAL.queue
    elif room < -tolerance or (is_too_sharp and not is_out):
        refusal = REFUSAL.no_room
    elif gain <= 0 and not is_committed:
        refusal = REFUSAL.no_need
    elif not has_gap(scene, b, 0.0, fastest, 0.0 if is_committed else scene.wishes[b, WISH.gap_seconds]):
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
    other, arc, offset = _route_neighbour(roads, map_index, route, scene, b, lane, side)
    order = scene.wishes[b, WISH.order]
    if other == NONE or (order != ORDER.none and order != ORDER.overtake):
        return FAR
    option, gain = (
        scene.options[b, option_on(side)],
        _gain(scene, b, reach_at(scene, b, scene.own[b, OWN.station], offset)),
    )
    if gain > 0 and has_gap(scene, b, offset, FAR, scene.wishes[b, WISH.gap_seconds]):
        offer_change(option, -_value(scene, b, gain, side), side, other, arc)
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
def offer_change(option: Array, cost: float, side: int, lane: int, arc: float) -> None:
    _offer(option, _SHIFT_COST * _WIDE_SHIFT + cost, _changing(side), lane, arc)


@scalar
def weigh_options(roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int) -> None:
    """Fills `scene.options`, given the unshifted line of that lane."""
    line, own, memory, options = scene.line[b], scene.own[b], scene.memory[b], scene.options[b]
    was = memory[MEMORY.manoeuvre]
    passing, changing = (
        int(was == _passing(1)) - int(was == _passing(-1)),
        int(was == _changing(1)) - int(was == _changing(-1)),
    )
    changing *= abs(carried_start(line, own, memory, False).shift) > _CHANGED_SHIFT
    for option in range(OPTIONS):
        _offer(
            options[option], FAR if option != STAY else 0.0, int(was) if changing else MANOEUVRE.keep_lane, NONE, 0.0
        )
    blocker = NONE if lane == NONE else _find_blocker(scene, b, passing)
    hindrance = HINDRANCE.none if blocker == NONE else classify(roads, map_index, scene, b, blocker)
    own[OWN.blocker], own[OWN.hindrance] = blocker, hindrance
    if changing and lane != NONE:
        other, arc, offset = _route_neighbour(roads, map_index, route, scene, b, lane, -changing)
        if other != NONE and -changing * own[OWN.offset] > abs(offset) / 2:
            _offer(options[option_on(-changing)], _TURNING_BACK, _changing(-changing), other, arc)
        return
    if blocker == NONE:
        memory[MEMORY.leader_moved] = memory[MEMORY.leader_excused] = NONE
        return
    first, end = shift_range(own)
    is_far = scene.futures[b, 0, blocker, FUTURE.station] > first + LOOKOUT * (end - first)
    if not passing and (is_far or _gain(scene, b, reach_at(scene, b, FAR, 0.0)) <= 0):
        return
    if not passing:
        options[option_on(1), OPTION.refusal] = options[option_on(-1), OPTION.refusal] = REFUSAL.queue
        if hindrance == HINDRANCE.none:
            return
    may_pass = passing != 0 or hindrance != HINDRANCE.traffic
    if may_pass:
        bound_by_road(roads, map_index, scene, b)
        place_body(line, own, scene.shaping.body[b])
    narrowest = FAR
    for side in (1, -1):
        widest = _weigh_pass(roads, map_index, scene, b, side) if may_pass and passing != -side else FAR
        is_slight = widest < _WIDE_SHIFT and hindrance == HINDRANCE.lasting
        is_close = options[option_on(side), OPTION.cost] < FAR and blocker_gap(scene, b) < _ROOM_TO_CHANGE
        if not (passing or is_slight or is_close):
            widest = min(widest, _weigh_change(roads, map_index, route, scene, b, lane, side))
        narrowest = min(narrowest, widest)
    if narrowest < FAR and hindrance != HINDRANCE.traffic and not scene.objects[b, blocker, OBJECT.moving]:
        room = _ROOM_TO_LEAVE * math.sqrt(min(narrowest / _WIDE_SHIFT, 1.0))
        scene.objects[b, blocker, OBJECT.gap] = max(scene.objects[b, blocker, OBJECT.gap], own[OWN.front] + room)
        own[OWN.waiting_place] = (
            scene.futures[b, 0, blocker, FUTURE.station] - scene.futures[b, 0, blocker, FUTURE.half_along] - room
        )


@scalar
def option_on(side: int) -> int:
    return 1 + (side < 0)
