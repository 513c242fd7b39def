"""The bounds within which a reference line may be shifted: the road's edges, and the objects on either side."""

from __future__ import annotations

from simulator_accel import KIND
from simulator_accel.kernel_api import FAR, Array, Roads, clip, distance_off_road, scalar

from .blockage import GRAZE, HINDRANCE, intrusion, is_queuing, settled_speed
from .frenet import line_point
from .layout import BOUND, FORECAST_FRAMES, FORECAST_SECONDS, FUTURE, LINE, OBJECT, OWN, STATIONS, Scene
from .shift import shift_range

_LEAST_CLEARANCE = 0.3  # m without which there is no way past an object
# The clearance that a shifted line leaves where there is room: m at rest, m more for each m/s of passing, and the most.
_CLEARANCE, _CLEARANCE_PER_SPEED, _WIDEST_CLEARANCE = 0.55, 0.04, 1.0
_MOVING_CLEARANCE = 0.4  # m more to a person or to anything that moves
_KERB_MARGIN = 0.05  # m
_WIDEST_ROAD = 7.0  # m to either side that are looked at
_PROBE_STEP = 0.5  # m; distances off the road are exact up to this
_PROBE_STRIDE = 2  # stations, on a straight
_TIGHT_CURVATURE = 0.03  # 1/m, above which every station is probed
_END_MARGIN = 1.0  # m before and behind an object
_CUT_IN_SECONDS = 0.7  # more, at a moving object's speed
# The car is out this long before it gets to a blockage, or it would be on a collision course while it turns out.
_LEAD_SECONDS, _LEAST_LEAD_SPEED, _LEAD_SLOPE = 1.0, 3.0, 0.15
_GATHERING_ROUNDS = 3
_GATHERING_RANGE = 6.0  # m along the line within which objects form one blockage


@scalar
def road_width(
    roads: Roads, map_index: int, line: Array, station: float, side: float, widest: float, lanes: Array
) -> float:
    """Drivable metres from the line towards one side, stepping out and then back by the distance overshot."""
    lanes[0] = 0
    offset = 1.0
    while offset < widest:
        x, y = line_point(line, station, side * offset)
        outside = distance_off_road(roads, map_index, x, y, lanes)
        if outside > 0:
            return offset - outside
        offset += _PROBE_STEP
    return widest


@scalar
def bound_by_road(roads: Roads, map_index: int, scene: Scene, b: int) -> None:
    line, own, bounds = scene.line[b], scene.own[b], scene.shaping.bounds[b]
    first, end = shift_range(own)
    for half in range(2):
        width = FAR
        for station in range(first, STATIONS):
            if station > min(end + own[OWN.front], own[OWN.road_end]):
                width = FAR
            elif (station - first) % _PROBE_STRIDE == 0 or abs(line[station, LINE.curvature]) > _TIGHT_CURVATURE:
                width = road_width(roads, map_index, line, station, 1.0 - 2 * half, _WIDEST_ROAD, scene.lanes[b])
                width = (
                    width - _KERB_MARGIN if width > 1.0 - _PROBE_STEP else FAR
                )  # else the line is off the road itself
            bounds[station, half, BOUND.road] = width


@scalar
def _bound_by_object(scene: Scene, b: int, i: int, side: int) -> None:
    """Keeps the car on one side of an object (1 is its left), at the stations where the two are level."""
    line, own, bounds, now = scene.line[b], scene.own[b], scene.shaping.bounds[b], scene.futures[b, 0, i]
    about, speed, half = scene.objects[b, i], settled_speed(scene, b, i), (1 + side) // 2
    clearance = min(_CLEARANCE + _CLEARANCE_PER_SPEED * abs(own[OWN.speed] - speed), _WIDEST_CLEARANCE)
    clearance += _MOVING_CLEARANCE * (about[OBJECT.moving] > 0 or about[OBJECT.kind] == KIND.pedestrian)
    reach = now[FUTURE.half_along] + _END_MARGIN + _CUT_IN_SECONDS * speed
    lead = _LEAD_SECONDS * max(own[OWN.speed] - speed, _LEAST_LEAD_SPEED) * about[OBJECT.passed]
    first, end = shift_range(own)
    for station in range(first, min(end + int(own[OWN.front]), STATIONS)):
        seconds = line[int(clip(station - own[OWN.centre], 0.0, STATIONS - 1.0)), LINE.arrival]
        ahead = now[FUTURE.station] + speed * seconds - station
        if -reach < ahead < reach + lead:
            then = scene.futures[b, min(int(seconds / FORECAST_SECONDS), FORECAST_FRAMES - 1), i]
            contact, limits = -side * then[FUTURE.offset] - then[FUTURE.half_across], bounds[station, half]
            taper = max(ahead - reach, 0.0) * _LEAD_SLOPE
            limits[BOUND.objects] = min(limits[BOUND.objects], contact - clearance + taper)
            if abs(ahead) < now[FUTURE.half_along] + 0.5:  # stations are a metre apart
                limits[BOUND.contact] = min(limits[BOUND.contact], contact - _LEAST_CLEARANCE)


@scalar
def _joins_blockage(scene: Scene, b: int, i: int, side: int) -> bool:
    """Whether the car cannot get between an object and those that it is already to pass."""
    own, now = scene.own[b], scene.futures[b, 0]
    for j in range(int(own[OWN.tracked])):
        if scene.objects[b, j, OBJECT.passed]:
            along = (
                abs(now[i, FUTURE.station] - now[j, FUTURE.station])
                - now[i, FUTURE.half_along]
                - now[j, FUTURE.half_along]
            )
            across = (
                side * (now[i, FUTURE.offset] - now[j, FUTURE.offset])
                - now[i, FUTURE.half_across]
                - now[j, FUTURE.half_across]
            )
            if along < _GATHERING_RANGE and across < 2 * (own[OWN.half_width] + _LEAST_CLEARANCE):
                return True
    return False


@scalar
def bound_by_objects(scene: Scene, b: int, blocker: int, side: int) -> None:
    """With a side, the blocker and what stands with it are passed on that side. Other standing objects keep theirs."""
    own, objects, now, count = scene.own[b], scene.objects[b], scene.futures[b, 0], int(scene.own[b, OWN.tracked])
    for station in range(STATIONS):
        for half in range(2):
            limits = scene.shaping.bounds[b, station, half]
            limits[BOUND.objects] = limits[BOUND.contact] = FAR
    for i in range(count):
        is_level = now[i, FUTURE.station] - now[i, FUTURE.half_along] < own[OWN.station] + own[OWN.front]
        # A pass that meets the tail of a queue ends there.
        objects[i, OBJECT.passed] = side != 0 and i == blocker and (is_level or own[OWN.hindrance] != HINDRANCE.none)
    for _ in range(_GATHERING_ROUNDS if side != 0 else 0):
        for i in range(count):
            if not objects[i, OBJECT.moving] and not objects[i, OBJECT.passed]:
                is_obstacle = objects[i, OBJECT.kind] > KIND.bicycle and intrusion(own, now[i], 0.0) > GRAZE
                objects[i, OBJECT.passed] = is_obstacle or (
                    _joins_blockage(scene, b, i, side) and not is_queuing(scene, b, i)
                )
    for i in range(count):
        if objects[i, OBJECT.passed]:
            _bound_by_object(scene, b, i, side)
        elif not objects[i, OBJECT.moving] and not objects[i, OBJECT.ignored] and intrusion(own, now[i], 0.0) <= GRAZE:
            _bound_by_object(scene, b, i, -1 if now[i, FUTURE.offset] > 0 else 1)
