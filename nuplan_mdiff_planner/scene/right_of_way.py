"""Decides where the ego must stop: for a light, a stop sign, traffic with priority, or people on a crosswalk."""

from __future__ import annotations

import math

from simulator_accel import COLOUR, EGO, KIND
from simulator_accel.kernel_api import (
    FAR,
    MARKING,
    NONE,
    Array,
    Rectangle,
    Roads,
    distance_off_road,
    load_rectangle,
    scalar,
    separation,
    vehicle_rectangle,
)

from .layout import (
    CONTROL,
    FORECAST_FRAMES,
    FORECAST_SECONDS,
    FUTURE,
    OBJECT,
    OWN,
    STOP,
    STOP_LINE_OVERHANG,
    Scene,
    vehicle_of,
)
from .memory import MEMORY

# Seconds to react and m/s2 of braking with which the ego must be able to stop, for it to begin to.
_FOR_RED = (0.3, 3.7)
_FOR_AMBER = (0.45, 3.6)  # a little harder than the red-light metric expects
_FOR_SIGN = (0.0, 5.0)
_FOR_OTHERS = (0.3, 2.8)  # past this, it is the safety check that keeps the ego clear of them
_FOR_APPROACHING = (1.0, 2.0)  # a person who is still far off; a harder stop could end on the crosswalk
_ONCE_DECIDED = (0.0, 6.5)
_FIRM_BRAKING, _WHILE_BRAKING = 1.5, (0.0, 5.0)  # an ego that already brakes by that much needs no time to react

_SIGN_REACH = 3.5  # m from the bumper to the line within which a stop counts
_STANDSTILL = 0.06  # m/s
PULLING_AWAY = 1.3  # m/s2 that are assumed when timing the ego's arrival
_JUNCTION_SPAN = 30.0  # m past a line in which other traffic has priority
_LEAD_SECONDS, _LAG_SECONDS = 1.0, 2.0  # by which another vehicle must pass before the ego, or after it
_PATH_MARGIN = 0.3  # m beside the ego that count as its path

_CROSSWALK_MARGIN = 0.5  # m around a crosswalk that count as on it
_CROSSWALK_SETBACK = 1.2  # m before it that the ego leaves free, since people walk beside the paint too
_CLEARING_STEPS = 6  # for which it must be seen free; people in a group hide each other
_STEPPING_OUT_FRAMES = 8  # a person who will be on it within these 1.6 s counts too
_BESIDE_PATH = 1.0  # m from the ego's side within which anyone on the crosswalk holds it
_STANDING_RANGE = 3.5  # m from its side within which a person who stands on the carriageway does
_WALKING_SECONDS = 4.0  # a person who reaches its path this soon after it would have crossed does
_FREE, _APPROACHED, _OCCUPIED = range(3)

_ROLLING = (0.004, 0.8)  # m/s between which an ego that means to stand still creeps on
_SWEEP_FRAMES, _SWEEP_GAP = 8, 0.9  # in these 1.6 s, and m

_CRAWL = 1.5  # m/s, under which the ego counts as waiting
_IMPATIENT_STEPS, _MOST_URGENCY = 30, 2.5  # after that long a wait, progress counts that many times
_CALMING_STEPS = 2  # of waiting that a step of driving makes up for


@scalar
def _can_stop(room: float, speed: float, effort: tuple[float, float]) -> bool:
    reaction, braking = effort
    return room >= reaction * speed + speed * speed / (2 * braking)


@scalar
def arrival_seconds(speed: float, distance: float) -> float:
    """When the ego gets there if it drives on."""
    return (math.sqrt(speed * speed + 2 * PULLING_AWAY * max(distance, 0.0)) - speed) / PULLING_AWAY


@scalar
def _traffic_has_priority(scene: Scene, b: int, station: float) -> bool:
    """Whether a vehicle that is not yet on the ego's path will enter it, past that station, about when the ego does."""
    own = scene.own[b]
    for i in range(int(own[OWN.tracked])):
        about = scene.objects[b, i]
        if not about[OBJECT.moving] or about[OBJECT.ignored] or about[OBJECT.kind] == KIND.pedestrian:
            continue
        for frame in range(FORECAST_FRAMES):
            other = scene.futures[b, frame, i]
            if abs(other[FUTURE.offset]) > other[FUTURE.half_across] + own[OWN.half_width] + _PATH_MARGIN:
                continue
            if frame == 0 and other[FUTURE.speed_along] > other[FUTURE.speed] / 2:
                break  # it leads
            nearest = other[FUTURE.station] - other[FUTURE.half_along]
            late = frame * FORECAST_SECONDS - arrival_seconds(
                own[OWN.speed], nearest - own[OWN.station] - own[OWN.front]
            )
            if 0 < other[FUTURE.station] - station < _JUNCTION_SPAN and -_LEAD_SECONDS < late < _LAG_SECONDS:
                return True
    return False


@scalar
def _occupation(roads: Roads, map_index: int, scene: Scene, b: int, crosswalk: Rectangle, station: float) -> int:
    """Whether anyone on the crosswalk is in the ego's path, near it, or walking towards it.

    It is only approached by a person who is not yet on the road, and whom the ego would be past in time.
    """
    own, lanes = scene.own[b], scene.lanes[b]
    crossed = arrival_seconds(own[OWN.speed], station - own[OWN.station])
    found = _FREE
    for i in range(int(own[OWN.tracked])):
        if scene.objects[b, i, OBJECT.kind] != KIND.pedestrian:
            continue
        now, soon = scene.futures[b, 0, i], scene.futures[b, _STEPPING_OUT_FRAMES, i]
        apart = min(separation(crosswalk, load_rectangle(now, 0)), separation(crosswalk, load_rectangle(soon, 0)))
        if apart > _CROSSWALK_MARGIN:
            continue
        aside = abs(now[FUTURE.offset]) - own[OWN.half_width]
        nearing = (now[FUTURE.offset] - soon[FUTURE.offset]) * math.copysign(1.0, now[FUTURE.offset])
        nearing /= _STEPPING_OUT_FRAMES * FORECAST_SECONDS
        lanes[0] = 0
        is_on_road = distance_off_road(roads, map_index, now[FUTURE.x], now[FUTURE.y], lanes) == 0
        if scene.objects[b, i, OBJECT.moving]:
            reach = _BESIDE_PATH + max(nearing, 0.0) * crossed
            if aside < reach + max(nearing, 0.0) * _WALKING_SECONDS:
                found = max(found, _OCCUPIED if is_on_road or aside < reach else _APPROACHED)
        elif is_on_road and aside < _STANDING_RANGE and separation(crosswalk, load_rectangle(now, 0)) <= 0:
            found = _OCCUPIED
    return found


@scalar
def _demand(
    roads: Roads, map_index: int, scene: Scene, b: int, control: Array, is_decided: bool
) -> tuple[int, tuple[float, float]]:
    """The reason to stop at a control, if there is one, and the effort that it deserves."""
    own, memory, station = scene.own[b], scene.memory[b], control[CONTROL.station]
    kind, colour = int(control[CONTROL.kind]), control[CONTROL.colour]
    if kind == STOP.red_light:
        if colour == COLOUR.yellow:
            return STOP.amber_light, _FOR_AMBER
        return (STOP.red_light if colour == COLOUR.red else STOP.none), _FOR_RED
    if kind == STOP.crosswalk:
        crosswalk = load_rectangle(roads.markings[int(control[CONTROL.marking])], MARKING.rectangle)
        occupation = _occupation(roads, map_index, scene, b, crosswalk, station)
        if occupation != _FREE:
            memory[MEMORY.crosswalk_step] = memory[MEMORY.step]
            return kind, _FOR_OTHERS if occupation == _OCCUPIED else _FOR_APPROACHING
        is_clearing = is_decided and memory[MEMORY.step] - memory[MEMORY.crosswalk_step] < _CLEARING_STEPS
        return (kind if is_clearing else STOP.none), _FOR_OTHERS
    if kind == STOP.stop_sign and memory[MEMORY.served_sign] != control[CONTROL.name]:
        if station - own[OWN.station] - own[OWN.front] > _SIGN_REACH or own[OWN.speed] > _STANDSTILL:
            return kind, _FOR_SIGN
        memory[MEMORY.served_sign] = control[CONTROL.name]
    return (STOP.priority if _traffic_has_priority(scene, b, station) else STOP.none), _FOR_OTHERS


@scalar
def choose_stop_line(roads: Roads, map_index: int, ego: Array, scene: Scene, b: int) -> None:
    """Takes the first control that demands a stop which the ego can make. Once chosen, it is not given up lightly."""
    own, memory = scene.own[b], scene.memory[b]
    bumper, decided = own[OWN.station] + own[OWN.front], memory[MEMORY.stopping_for]
    own[OWN.stop_line], own[OWN.stop_reason], memory[MEMORY.stopping_for] = FAR, STOP.none, NONE
    if own[OWN.held_by] != NONE:
        own[OWN.stop_line], own[OWN.stop_reason] = bumper, STOP.contact
        return
    for control in range(int(own[OWN.controls])):
        row = scene.controls[b, control]
        station = row[CONTROL.station] - _CROSSWALK_SETBACK * (row[CONTROL.kind] == STOP.crosswalk)
        if station + STOP_LINE_OVERHANG < bumper or station >= own[OWN.stop_line]:
            continue
        reason, effort = _demand(roads, map_index, scene, b, row, row[CONTROL.name] == decided)
        room = station - bumper
        if row[CONTROL.name] == decided:
            room, effort = room + STOP_LINE_OVERHANG, _ONCE_DECIDED
        elif reason == STOP.red_light or reason == STOP.stop_sign:
            room, effort = (
                room + STOP_LINE_OVERHANG,
                _WHILE_BRAKING if ego[EGO.acceleration] < -_FIRM_BRAKING else effort,
            )
        if reason != STOP.none and _can_stop(room, own[OWN.speed], effort):
            own[OWN.stop_line], own[OWN.stop_reason], memory[MEMORY.stopping_for] = station, reason, row[CONTROL.name]


@scalar
def weigh_waiting(own: Array, memory: Array) -> None:
    """Five seconds of cost cannot tell a short wait from an endless one, so progress gains weight in a wait."""
    if own[OWN.speed] > _CRAWL or own[OWN.stop_line] < FAR or memory[MEMORY.free_step] == NONE:
        memory[MEMORY.free_step] = max(
            memory[MEMORY.free_step] + _CALMING_STEPS, memory[MEMORY.step] - _IMPATIENT_STEPS
        )
    if memory[MEMORY.step] == 0 or memory[MEMORY.free_step] > memory[MEMORY.step]:
        memory[MEMORY.free_step] = memory[MEMORY.step]
    waited = min((memory[MEMORY.step] - memory[MEMORY.free_step]) / _IMPATIENT_STEPS, 1.0)
    own[OWN.urgency] = 1 + (_MOST_URGENCY - 1) * waited


@scalar
def note_exposure(ego: Array, scene: Scene, b: int) -> None:
    """A car that creeps when another sweeps past is at fault for any contact. One that stands is not."""
    own = scene.own[b]
    own[OWN.exposed], box = False, vehicle_rectangle(ego, vehicle_of(own))
    for i in range(int(own[OWN.tracked]) if _ROLLING[0] < own[OWN.speed] < _ROLLING[1] else 0):
        about = scene.objects[b, i]
        for frame in range(_SWEEP_FRAMES if about[OBJECT.moving] and not about[OBJECT.ignored] else 0):
            if separation(box, load_rectangle(scene.futures[b, frame, i], 0)) < _SWEEP_GAP:
                own[OWN.exposed] = True


@scalar
def is_at_sign(own: Array) -> bool:
    """Whether the ego has reached a stop sign at which it has yet to stand still. It also takes a batch's columns."""
    return (own[OWN.stop_reason] == STOP.stop_sign) & (
        own[OWN.stop_line] - own[OWN.station] - own[OWN.front] < _SIGN_REACH - 0.5
    )
