"""Finds what holds the ego back in its lane, and tells a lasting blockage from a queue."""

from __future__ import annotations

from typing import NamedTuple

from simulator_accel import COLOUR, KIND
from simulator_accel.kernel_api import FAR, LAYER, NONE, Array, Roads, polygon_holds, scalar

from .frenet import line_point
from .layout import CONTROL, FORECAST_SECONDS, FUTURE, OBJECT, OWN, STOP, Scene
from .memory import MEMORY


class _Hindrance(NamedTuple):
    none: int = 0  # or a queue for a light, a sign or a person, which is never passed
    traffic: int = 1  # vehicles that probably wait for something: only a free lane of the route leads past them
    single: int = 2  # one vehicle that is slow, or stands at a junction: any lane that runs the ego's way leads past it
    lasting: int = 3


HINDRANCE = _Hindrance()

GRAZE = 0.3  # m that an object may reach into the ego's path and still be left to the network
_SETTLED_FRAME = round(3.0 / FORECAST_SECONDS)  # by which an object has the speed that it will keep
_DISPLACED = 0.9  # m from the lane's centre beyond which a standing vehicle is parked
_OUT_OF_QUEUE = 1.4  # the same where it has something to wait for
_NO_SQUEEZING = 1.5  # m by which a queuing vehicle counts as wider, or the network would nose up beside it
_SKEWED = 0.35  # m by which its skew widens a vehicle that has crashed
_QUEUE_GAP = 12.0  # m between vehicles that queue together
_RED_RANGE = 50.0  # m from a queue's head to its red light; more of the queue may be unseen
_CONTROL_RANGE = 16.0  # m to any other light or to a sign, and half as far to a crosswalk
_PERSON_RANGE, _PERSON_ASIDE = 14.0, 7.0  # m ahead of the head and beside the lane, to a person that it may wait for
_JUNCTION_PROBES, _JUNCTION_PROBE = 4, 3.0  # and their spacing in m
_LONG_QUEUE = 4  # standing vehicles that are taken for a queue wherever they are
_SIGHT = 55.0  # m; what holds a queue with a farther head may be unseen
_HALT_STEPS = 50  # for which a vehicle that was seen to stop is expected to go on
_PATIENCE_STEPS = 100  # after which one that stands with nothing to wait for is taken to stay
_TRAFFIC_RANGE = 35.0  # m from the head within which it may wait for other traffic


@scalar
def intrusion(own: Array, state: Array, offset: float) -> float:
    """How far an object reaches into the path of an ego at that offset."""
    return state[FUTURE.half_across] + own[OWN.half_width] - abs(state[FUTURE.offset] - offset)


@scalar
def settled_speed(scene: Scene, b: int, i: int) -> float:
    return max(scene.futures[b, _SETTLED_FRAME, i, FUTURE.speed_along], 0.0)


@scalar
def first_ahead(scene: Scene, b: int, station: float, offset: float) -> int:
    """The nearest object whose front is past that station, and which stays in the way at that offset; or NONE."""
    own, first, nearest = scene.own[b], NONE, FAR
    for i in range(int(own[OWN.tracked])):
        now, later = scene.futures[b, 0, i], scene.futures[b, _SETTLED_FRAME, i]
        stays = min(intrusion(own, now, offset), intrusion(own, later, offset)) > GRAZE
        is_ahead = station < now[FUTURE.station] + now[FUTURE.half_along] and now[FUTURE.station] < nearest
        if stays and is_ahead and not scene.objects[b, i, OBJECT.ignored]:
            first, nearest = i, now[FUTURE.station]
    return first


@scalar
def blocker_gap(scene: Scene, b: int) -> float:
    """Metres from the bumper to what stands in the ego's lane, or FAR."""
    own = scene.own[b]
    if own[OWN.blocker] == NONE or scene.objects[b, int(own[OWN.blocker]), OBJECT.moving]:
        return FAR
    now = scene.futures[b, 0, int(own[OWN.blocker])]
    return now[FUTURE.station] - now[FUTURE.half_along] - own[OWN.station] - own[OWN.front]


@scalar
def _queue_head(scene: Scene, b: int, first: int) -> tuple[float, int, bool]:
    """The station of the front of the vehicles that follow each other from `first`, their number, and if any moves."""
    now = scene.futures[b, 0]
    front, count, moves = now[first, FUTURE.station] + now[first, FUTURE.half_along], 1, False
    while True:
        i = first_ahead(scene, b, front + 0.1, 0.0)
        if i == NONE or scene.objects[b, i, OBJECT.kind] != KIND.vehicle:
            return front, count, moves
        if now[i, FUTURE.station] - now[i, FUTURE.half_along] > front + _QUEUE_GAP:
            return front, count, moves
        front, moves = (
            now[i, FUTURE.station] + now[i, FUTURE.half_along],
            moves or scene.objects[b, i, OBJECT.moving] > 0,
        )
        count += abs(now[i, FUTURE.offset]) < _DISPLACED and not _is_skewed(now[i])


@scalar
def _is_skewed(state: Array) -> bool:
    return state[FUTURE.half_across] > state[FUTURE.half_width] + _SKEWED


@scalar
def _must_wait(scene: Scene, b: int, tail: float, head: float) -> bool:
    """Whether a red light or a person holds a queue between those stations."""
    for control in range(int(scene.own[b, OWN.controls])):
        row = scene.controls[b, control]
        if row[CONTROL.colour] >= COLOUR.yellow and tail < row[CONTROL.station] < head + _RED_RANGE:
            return True
    for i in range(int(scene.own[b, OWN.tracked])):
        now, about = scene.futures[b, 0, i], scene.objects[b, i]
        if about[OBJECT.kind] == KIND.pedestrian and tail < now[FUTURE.station] < head + _PERSON_RANGE:
            later = scene.futures[b, _SETTLED_FRAME, i]
            is_crossing = abs(later[FUTURE.offset] - now[FUTURE.offset]) > abs(
                later[FUTURE.station] - now[FUTURE.station]
            )
            is_in_front = now[FUTURE.station] > head and intrusion(scene.own[b], now, 0.0) > -_DISPLACED
            if is_in_front or (is_crossing and abs(now[FUTURE.offset]) < _PERSON_ASIDE):
                return True
    return False


@scalar
def _is_at_control(scene: Scene, b: int, tail: float, head: float, crosswalks: bool) -> bool:
    for control in range(int(scene.own[b, OWN.controls])):
        row = scene.controls[b, control]
        if (row[CONTROL.kind] == STOP.crosswalk) == crosswalks and tail < row[
            CONTROL.station
        ] < head + _CONTROL_RANGE / (1 + crosswalks):
            return True
    return False


@scalar
def _is_at_junction(roads: Roads, map_index: int, line: Array, head: float) -> bool:
    for probe in range(_JUNCTION_PROBES):
        x, y = line_point(line, head + probe * _JUNCTION_PROBE, 0.0)
        if polygon_holds(roads, map_index, LAYER.intersection, NONE, x, y):
            return True
    return False


@scalar
def _has_cross_traffic(scene: Scene, b: int, head: float) -> bool:
    """Whether a vehicle that does not go the ego's way moves near that station."""
    for i in range(int(scene.own[b, OWN.tracked])):
        now = scene.futures[b, 0, i]
        is_near = max(abs(now[FUTURE.station] - head), abs(now[FUTURE.offset])) < _TRAFFIC_RANGE
        is_near = is_near and scene.objects[b, i, OBJECT.kind] != KIND.pedestrian
        if scene.objects[b, i, OBJECT.moving] and is_near and now[FUTURE.speed_along] < now[FUTURE.speed] / 2:
            return True
    return False


@scalar
def is_queuing(scene: Scene, b: int, i: int) -> bool:
    """Whether a standing object is a vehicle in the lane that waits for a light, a sign or a person."""
    now = scene.futures[b, 0, i]
    if scene.objects[b, i, OBJECT.kind] > KIND.bicycle or abs(now[FUTURE.offset]) > _OUT_OF_QUEUE:
        return False
    tail, head = now[FUTURE.station] - now[FUTURE.half_along], _queue_head(scene, b, i)[0]
    return _must_wait(scene, b, tail, head) or _is_at_control(scene, b, tail, head, False)


@scalar
def classify(roads: Roads, map_index: int, scene: Scene, b: int, i: int) -> int:
    """The HINDRANCE that object `i` is. The memory notes when the ego's leader last moved or had a reason to wait."""
    memory, about, now = scene.memory[b], scene.objects[b, i], scene.futures[b, 0, i]
    step, tail = memory[MEMORY.step], now[FUTURE.station] - now[FUTURE.half_along]
    if about[OBJECT.kind] == KIND.pedestrian:
        return HINDRANCE.none
    is_parked = abs(now[FUTURE.offset]) > _DISPLACED or about[OBJECT.kind] > KIND.bicycle
    if is_parked and not about[OBJECT.moving] and not is_queuing(scene, b, i):
        return HINDRANCE.lasting
    head, count, moves = _queue_head(scene, b, i)
    must_wait, at_control = _must_wait(scene, b, tail, head), _is_at_control(scene, b, tail, head, False)
    at_junction = _is_at_junction(roads, map_index, scene.line[b], head) or _is_at_control(scene, b, tail, head, True)
    if about[OBJECT.moving] or moves:
        memory[MEMORY.leader_moved] = step
    if (
        must_wait
        or memory[MEMORY.leader_excused] == NONE
        or ((at_control or at_junction) and _has_cross_traffic(scene, b, head))
    ):
        memory[MEMORY.leader_excused] = step
    is_overdue = step - max(memory[MEMORY.leader_moved], memory[MEMORY.leader_excused]) > _PATIENCE_STEPS
    if must_wait or (at_control and not is_overdue) or now[FUTURE.speed_along] < now[FUTURE.speed] / 2:
        about[OBJECT.reach] += _NO_SQUEEZING * (not about[OBJECT.moving])
        return HINDRANCE.none
    if about[OBJECT.moving]:
        return HINDRANCE.single if count == 1 else HINDRANCE.traffic
    has_halted = memory[MEMORY.leader_moved] != NONE and step - memory[MEMORY.leader_moved] < _HALT_STEPS
    may_queue = count >= _LONG_QUEUE or (count > 1 and (at_junction or head > scene.own[b, OWN.station] + _SIGHT))
    if has_halted or (may_queue and not _is_skewed(now) and not is_overdue):
        return HINDRANCE.traffic
    return HINDRANCE.single if at_junction and not _is_skewed(now) and not is_overdue else HINDRANCE.lasting
