"""Turns the orders in `Scene.wishes` into a speed limit, a gap, an open line or a stop line.

These are the network's conditions and the safety check's inputs. An order only tightens what the check enforces.
"""

from __future__ import annotations

import math

from simulator_accel import KIND, STEP_SECONDS
from simulator_accel.kernel_api import (
    FAR,
    GRID,
    LANE,
    LAYER,
    NONE,
    Array,
    Rectangle,
    Roads,
    clip,
    polygon_holds,
    scalar,
)

from .blockage import HINDRANCE, blocker_gap, first_ahead, intrusion
from .frenet import following_speed, line_point
from .gaps import has_gap, reach_at
from .lane_choice import can_stay_in, choose_lane
from .layout import CONTROL, FUTURE, LINE, MANOEUVRE, OBJECT, OPTION, OWN, REFUSAL, STATIONS, STAY, STOP, Scene
from .manoeuvres import ORDER_VALUE, neighbour, offer_change, option_on
from .memory import MEMORY
from .reference_line import cruise_speed
from .shifted_line import ALONG_COSINE, lane_beside
from .wishes import ORDER, WISH

LONGEST_GAP = 100.0  # m; a vehicle much further ahead is not tracked
_FASTEST = 36.0  # m/s where the map has no limit
_SETTLING_SECONDS = 1.3  # in which an error in the gap is to be made up
_RESPONSE_SECONDS = 1.6  # in which the ego takes on a new speed
_FEEDBACK_SECONDS = 1.5  # m/s for each m/s2 by which it accelerates more than that
_CLOSING_BRAKING = 1.2  # m/s2 with which the ego may have to end its approach
_DROPPING_BACK = 3.0  # m/s under the leader's speed, and under the ego's own, by which a gap is opened
_BISECTIONS = 12
_LEAST_RUN, _RUN_SECONDS = 14.0, 2.5  # m, and s at the present speed, that a new lane must be free for
_TURNING_ROOM = 6.0  # m behind a standing object that the ego needs to turn out
_BRIEF_STAY = 50.0  # m by which an ordered lane may leave the route sooner than one that the planner would choose
_REACTION_SECONDS, _STOPPING_MARGIN = 0.5, 1.5  # s and m
_STOP_BRAKING, _KERB_BRAKING = 3.0, 2.4  # m/s2 with which the ego is to stop, and to pull over
_KERB_RUN, _CHANGE_RUN = 12.0, 30.0  # m that it takes at least to get to the kerb, and to the lane beside it first
_KERB_SEARCH, _KERB_STRIDE = 60, 2  # m over which a place to pull over is looked for
_LANE_WIDTH = 3.5  # m
_KERB_CLEARANCE = 1.5  # m beside the ego within which a standing object takes a place
_CROSSWALK_LENGTH = 5.0  # m
_HALTING_SPEED = 0.6  # m/s, under which the ego is brought to rest
ARRIVAL, _QUEUE_RANGE = 4.0, 12.0  # m to the place, and to what keeps the ego from it, at which it has arrived


@scalar
def ordered_lane(
    roads: Roads, map_index: int, route: Array, box: Rectangle, speed: float, scene: Scene, b: int
) -> tuple[int, float]:
    """The lane to follow. A car that pulls over does not leave its lane for the route's sake."""
    lane, arc = choose_lane(roads, map_index, route, box, speed, scene.lanes[b])
    if scene.wishes[b, WISH.order] == ORDER.pull_over:
        nearest, nearest_arc = choose_lane(roads, map_index, route[:0], box, speed, scene.lanes[b])
        if nearest != NONE and not roads.lanes[nearest, LANE.is_connector]:
            return nearest, nearest_arc
    return lane, arc


@scalar
def cap_speed(ego: Array, boxes: Array, line: Array, wishes: Array) -> None:
    """Where the map has no limit, a speed to drive at becomes the limit. A mere cap does so only if it binds."""
    speed = wishes[WISH.speed]
    if speed <= 0:
        return
    is_idle = wishes[WISH.is_cap] and speed > cruise_speed(ego, boxes)
    for station in range(STATIONS):
        limit = line[station, LINE.limit]
        line[station, LINE.limit] = min(speed, limit if limit > 0 else 0.0 if is_idle else _FASTEST)


@scalar
def keep_gap(scene: Scene, b: int) -> None:
    """Notes the gap to the vehicle ahead, and widens its standing gap until following it leads to the ordered one."""
    own, wishes = scene.own[b], scene.wishes[b]
    bumper, own[OWN.leader_gap] = own[OWN.station] + own[OWN.front], FAR
    i = first_ahead(scene, b, bumper, 0.0)
    if i == NONE:
        return
    about, now = scene.objects[b, i], scene.futures[b, 0, i]
    is_traffic = about[OBJECT.kind] == KIND.vehicle or about[OBJECT.kind] == KIND.bicycle
    is_parked = i == own[OWN.blocker] and own[OWN.hindrance] == HINDRANCE.lasting
    if not is_traffic or is_parked or now[FUTURE.speed_along] < now[FUTURE.speed] / 2:
        return
    gap = own[OWN.leader_gap] = now[FUTURE.station] - now[FUTURE.half_along] - bumper
    wanted = min(wishes[WISH.gap] + wishes[WISH.headway] * own[OWN.speed], LONGEST_GAP)
    if wanted <= 0 or wishes[WISH.order] == ORDER.overtake:
        return
    spare = gap - wanted
    closing = clip(spare / _SETTLING_SECONDS, -_DROPPING_BACK, math.sqrt(2 * _CLOSING_BRAKING * max(spare, 0.0)))
    # A change of speed also changes the gap that a headway asks for, so a long headway needs less of one.
    change = (now[FUTURE.speed_along] + closing - own[OWN.speed]) / max(wishes[WISH.headway] / _RESPONSE_SECONDS, 1.0)
    # The network also follows the leader's forecast acceleration, which would carry it past the ordered gap.
    change -= _FEEDBACK_SECONDS * (own[OWN.acceleration] - change / _RESPONSE_SECONDS) * (wishes[WISH.headway] > 0)
    speed = max(own[OWN.speed] + max(change, -_DROPPING_BACK), 0.0)
    objects, frame = scene.objects[b, i : i + 1], scene.futures[b, 0, i : i + 1]
    shortest, longest = about[OBJECT.gap], about[OBJECT.gap] + max(gap, 0.0) + LONGEST_GAP
    for _ in range(_BISECTIONS):
        about[OBJECT.gap] = (shortest + longest) / 2
        if following_speed(objects, frame, 0.0, own[OWN.station], now[FUTURE.offset]) > speed:
            shortest = about[OBJECT.gap]
        else:
            longest = about[OBJECT.gap]
    about[OBJECT.gap] = shortest


@scalar
def _order_change(roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int, side: int) -> int:
    """Offers the lane on that side if it is safe to go there, and else returns the REFUSAL."""
    own, wishes = scene.own[b], scene.wishes[b]
    other, arc, offset = neighbour(roads, map_index, scene, b, lane, side)
    if other == NONE:
        return REFUSAL.no_road
    in_map = other - roads.grids[map_index, GRID.first_lane]
    if wishes[WISH.order] != ORDER.pull_over and not can_stay_in(route, in_map, arc - _BRIEF_STAY, own[OWN.speed]):
        return REFUSAL.off_route
    run = max(_LEAST_RUN, _RUN_SECONDS * own[OWN.speed])
    if reach_at(scene, b, own[OWN.station] - 1, offset) < run or blocker_gap(scene, b) < _TURNING_ROOM:
        return REFUSAL.no_room
    if not has_gap(scene, b, offset, FAR, wishes[WISH.gap_seconds]):
        return REFUSAL.no_gap
    offer_change(scene.options[b, option_on(side)], -ORDER_VALUE, side, other, arc)
    return REFUSAL.none


@scalar
def _is_in_junction(roads: Roads, map_index: int, scene: Scene, b: int, bumper: float) -> bool:
    """Whether an ego with its bumper at that station is in a junction or on a crosswalk."""
    own = scene.own[b]
    length = 2 * (own[OWN.front] - own[OWN.centre])
    for end in range(2):
        x, y = line_point(scene.line[b], bumper - end * length, 0.0)
        if polygon_holds(roads, map_index, LAYER.intersection, NONE, x, y):
            return True
    for control in range(int(own[OWN.controls])):
        row = scene.controls[b, control]
        if row[CONTROL.kind] == STOP.crosswalk and 0 < bumper - row[CONTROL.station] < length + _CROSSWALK_LENGTH:
            return True
    return False


@scalar
def _is_free_kerb(roads: Roads, map_index: int, scene: Scene, b: int, bumper: float) -> bool:
    own, kerb = scene.own[b], scene.wishes[b, WISH.kerb]
    middle = bumper - own[OWN.front] + own[OWN.centre]
    if lane_beside(roads, map_index, scene, b, middle, kerb * _LANE_WIDTH)[2] > ALONG_COSINE:
        return False
    for i in range(int(own[OWN.tracked])):
        now = scene.futures[b, 0, i]
        is_level = abs(now[FUTURE.station] - middle) < now[FUTURE.half_along] + own[OWN.front]
        is_near = kerb * now[FUTURE.offset] > 0 and -_KERB_CLEARANCE < intrusion(own, now, 0.0) < 0
        if is_level and is_near and not scene.objects[b, i, OBJECT.moving]:
            return False
    return not _is_in_junction(roads, map_index, scene, b, bumper)


@scalar
def _stopping_room(own: Array, braking: float) -> float:
    return _STOPPING_MARGIN + own[OWN.speed] * (_REACTION_SECONDS + own[OWN.speed] / (2 * braking))


@scalar
def _room_to_kerb(roads: Roads, map_index: int, scene: Scene, b: int, is_changing: bool) -> float:
    """Metres to the nearest place at which the ego can stand by the kerb, or FAR."""
    own = scene.own[b]
    least = max(_stopping_room(own, _KERB_BRAKING), _CHANGE_RUN if is_changing else _KERB_RUN)
    for further in range(0, _KERB_SEARCH, _KERB_STRIDE):
        if _is_free_kerb(roads, map_index, scene, b, own[OWN.station] + own[OWN.front] + least + further):
            return least + further
    return FAR


@scalar
def _has_pulled_over(roads: Roads, map_index: int, scene: Scene, b: int, room: float, is_changing: bool) -> bool:
    """Whether the ego is at its place, or is held short of it in the lane by the kerb."""
    own = scene.own[b]
    bumper = own[OWN.station] + own[OWN.front]
    is_held = min(blocker_gap(scene, b), own[OWN.stop_line] - bumper) < _QUEUE_RANGE
    return room < ARRIVAL or (is_held and not is_changing and not _is_in_junction(roads, map_index, scene, b, bumper))


@scalar
def weigh_orders(roads: Roads, map_index: int, route: Array, scene: Scene, b: int, lane: int) -> None:
    """Opens the line that an order needs, and chooses where to halt. The options must have been weighed."""
    own, memory, stay, order = scene.own[b], scene.memory[b], scene.options[b, STAY], scene.wishes[b, WISH.order]
    is_changing = stay[OPTION.manoeuvre] != MANOEUVRE.keep_lane
    is_passing = memory[MEMORY.manoeuvre] == MANOEUVRE.pass_left or memory[MEMORY.manoeuvre] == MANOEUVRE.pass_right
    room, is_halting = FAR, False
    if memory[MEMORY.halt_order] == order:
        room = memory[MEMORY.halt_room] - own[OWN.speed] * STEP_SECONDS * (
            memory[MEMORY.step] - memory[MEMORY.halt_step]
        )
        is_halting = memory[MEMORY.halting] > 0
    refusal = REFUSAL.no_road if lane == NONE else REFUSAL.none
    may_begin = lane != NONE and not is_passing
    if order == ORDER.stop and room == FAR:
        room = _stopping_room(own, _STOP_BRAKING)
    elif order == ORDER.pull_over and room == FAR and may_begin:
        kerb = int(scene.wishes[b, WISH.kerb])
        if neighbour(roads, map_index, scene, b, lane, kerb)[0] == NONE:
            room = _room_to_kerb(roads, map_index, scene, b, is_changing)
            refusal = REFUSAL.no_room if room == FAR else REFUSAL.none
        elif not is_changing:
            refusal = _order_change(roads, map_index, route, scene, b, lane, kerb)
    elif (order == ORDER.change_left or order == ORDER.change_right) and may_begin and not is_changing:
        refusal = _order_change(roads, map_index, route, scene, b, lane, 1 if order == ORDER.change_left else -1)
    if room < FAR and own[OWN.speed] < _HALTING_SPEED and not is_halting:
        is_halting = order == ORDER.stop or _has_pulled_over(roads, map_index, scene, b, room, is_changing)
    if room < FAR and order == ORDER.pull_over and not is_changing:
        stay[OPTION.manoeuvre] = MANOEUVRE.pull_over
    memory[MEMORY.halt_order], memory[MEMORY.halt_step] = order if room < FAR else NONE, memory[MEMORY.step]
    memory[MEMORY.halt_room], memory[MEMORY.halting] = room, is_halting
    own[OWN.halt_room], own[OWN.halting], own[OWN.refusal] = room, is_halting, refusal


@scalar
def stop_as_ordered(own: Array) -> None:
    """Makes the place to halt the stop line, unless that is nearer already."""
    station = own[OWN.station] + own[OWN.front] + (0.0 if own[OWN.halting] else max(own[OWN.halt_room], 0.0))
    if own[OWN.halt_room] < FAR and station < own[OWN.stop_line]:
        own[OWN.stop_line], own[OWN.stop_reason] = station, STOP.passenger
