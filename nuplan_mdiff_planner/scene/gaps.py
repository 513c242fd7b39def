"""How far the ego would get in a lane, and whether other traffic leaves it a gap there."""

from __future__ import annotations

from simulator_accel import KIND
from simulator_accel.kernel_api import FAR, NONE, clip, scalar

from .blockage import first_ahead, settled_speed
from .frenet import line_value
from .layout import FORECAST_FRAMES, FORECAST_SECONDS, FUTURE, LINE, OBJECT, OWN, STATIONS, Scene
from .shift import shift_at, shift_range

_HORIZON = 11.0  # s over which lanes are compared
IN_LANE_SHIFT = 0.6  # m; a narrower one takes no room from other traffic
_CHANGE_SECONDS = 4.5  # for which the gap in a new lane must hold
_TRAIL_SECONDS = 0.4  # that the ego leaves behind other traffic
_ONCOMING_FACTOR = 1.5  # on the style's gap, for traffic that comes the other way
_YIELDING_RANGE = 30.0  # m behind, from which traffic has time to slow down for a car that is already passing
BUMPER_GAP, _SIDE_GAP = 1.0, 0.4  # m
_OUT_OF_LANE_SHIFT = 1.2  # m from which the ego must keep to the speed of another lane


@scalar
def reach_at(scene: Scene, b: int, station: float, offset: float) -> float:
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
    apart = min(abs(then[FUTURE.offset] - offset), abs(now[FUTURE.offset] - offset) if speed < 0 < gap_seconds else FAR)
    if apart > then[FUTURE.half_across] + own[OWN.half_width] + _SIDE_GAP * min(gap_seconds, 1.0):
        return False
    there = then[FUTURE.station] + speed * (seconds - frame * FORECAST_SECONDS) - station - own[OWN.centre]
    before = there - speed * (_TRAIL_SECONDS + gap_seconds * (speed < 0))
    after = there + speed * (delay + gap_seconds * (_ONCOMING_FACTOR if speed < 0 else 1.0))
    reach = now[FUTURE.half_along] + own[OWN.front] - own[OWN.centre] + BUMPER_GAP
    return min(before, after) < reach and max(before, after) > -reach


@scalar
def has_gap(scene: Scene, b: int, lane_offset: float, fastest: float, gap_seconds: float) -> bool:
    """Whether other traffic leaves room for a change to the lane at that offset, or with none, for the solved shift.

    Outside its lane, the ego keeps under the speed `fastest`. With no `gap_seconds`, it is committed: only what
    would meet it counts, and traffic far behind must wait. People are left to the safety check.
    """
    line, own, objects = scene.line[b], scene.own[b], scene.objects[b]
    (first, end), delay = shift_range(own), 0.0
    for station in range(first, end):
        offset = lane_offset or shift_at(own, scene.shaping.knots[b], station, own[OWN.centre])
        seconds = line[station, LINE.arrival]
        if lane_offset and seconds > _CHANGE_SECONDS:
            break
        if abs(offset) < IN_LANE_SHIFT:
            continue
        if abs(offset) > _OUT_OF_LANE_SHIFT:
            delay += max(1 / fastest - (seconds - line[station - 1, LINE.arrival]), 0.0)
        for i in range(int(own[OWN.tracked])):
            now = scene.futures[b, 0, i]
            is_traffic = objects[i, OBJECT.moving] and objects[i, OBJECT.kind] != KIND.pedestrian
            is_behind = now[FUTURE.station] + now[FUTURE.half_along] < own[OWN.station] - _YIELDING_RANGE
            # Whatever is in the ego's own lane is to be followed, or follows.
            is_other = is_traffic and not objects[i, OBJECT.passed] and abs(now[FUTURE.offset]) > 1.0
            is_other = is_other and (gap_seconds > 0 or not is_behind)
            if is_other and _meets_traffic(scene, b, i, station, offset, delay, gap_seconds):
                return False
    return True
