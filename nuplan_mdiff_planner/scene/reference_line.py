"""Lays the reference line along the route, lists its lights and signs, and gives it a ceiling speed."""

from __future__ import annotations

import math

from simulator_accel import BOX, COLOUR, EGO, KIND, STATUS, Observation
from simulator_accel.kernel_api import (
    FAR,
    GRID,
    LANE,
    MARKING,
    MEASURE,
    NONE,
    PAINT,
    Array,
    Roads,
    clip,
    distance_off_road,
    light_colour,
    norm,
    point_at,
    scalar,
    to_frame,
    vehicle_rectangle,
    wrap,
)

from .frenet import line_value, locate, stretch
from .lane_choice import next_lane, step_back
from .layout import CONTROL, CONTROLS, LINE, OWN, STATIONS, STATIONS_BEHIND, STOP, Scene, vehicle_of
from .memory import held_colour
from .right_of_way import PULLING_AWAY

CRUISE_SPEED = 13.4  # m/s where the map has no limit and nobody nearby is faster
_CORNERING = 3.4  # m/s2
_TURN_RATE = 0.8  # rad/s
_EASY_BRAKING = 2.1  # m/s2
_EASY_JERK, _FIRM_BRAKING = 2.0, 3.3  # m/s3 and m/s2 with which a speed over the ceiling is shed
_EASED_EXCESS, _LEAST_EASED_SPEED = 0.5, 2.0  # m/s; a smaller excess or speed needs no easing
_STOP_SHORT = 1.0  # m before a stop line at which the bumper should come to rest
_ROAD_END_MARGIN = 0.5  # m


@scalar
def _add_control(scene: Scene, b: int, station: float, kind: int, name: float, colour: int, marking: int) -> None:
    count = int(scene.own[b, OWN.controls])
    if count < CONTROLS and station > STATIONS_BEHIND - scene.own[b, OWN.front]:
        row = scene.controls[b, count]
        row[CONTROL.station], row[CONTROL.kind], row[CONTROL.name] = station, kind, name
        row[CONTROL.colour], row[CONTROL.marking] = colour, marking
        scene.own[b, OWN.controls] += 1


@scalar
def _note_controls(roads: Roads, seen: Observation, scene: Scene, b: int, lane: int, start: float) -> None:
    """Lists the light, signs and crosswalks of a lane that begins at station `start`."""
    if roads.lanes[lane, LANE.is_connector]:
        lights = seen.lights[b, : seen.status[b, STATUS.lights]]
        colour = held_colour(scene.memory[b], lane, light_colour(roads, seen.status[b, STATUS.map], lights, lane))
        if colour != COLOUR.unknown or roads.lanes[lane, LANE.has_signal]:
            _add_control(scene, b, start, STOP.red_light, lane, colour, NONE)
    for row in range(roads.lanes[lane, LANE.first_marking], roads.lanes[lane, LANE.end_marking]):
        paint, area = roads.markings[row, MARKING.paint], roads.markings[row, MARKING.area]
        kind = (
            STOP.stop_sign
            if paint == PAINT.stop_sign
            else STOP.crosswalk
            if paint == PAINT.crosswalk
            else STOP.priority
        )
        # An area that lies on two lanes in a row begins on the first.
        is_known = False
        for control in range(int(scene.own[b, OWN.controls])):
            is_known = is_known or scene.controls[b, control, CONTROL.name] == len(roads.lanes) + area
        if not is_known:
            _add_control(scene, b, start + roads.markings[row, MARKING.arc], kind, len(roads.lanes) + area, 0, row)


@scalar
def _trace_lanes(roads: Roads, seen: Observation, route: Array, scene: Scene, b: int, lane: int, arc: float) -> None:
    """Fills the line's points, limits and controls from a lane, on which the ego's centre is at that arc length."""
    line, own, lanes, map_index = scene.line[b], scene.own[b], scene.lanes[b], seen.status[b, STATUS.map]
    box, first_lane = vehicle_rectangle(seen.ego[b], vehicle_of(own)), roads.grids[map_index, GRID.first_lane]
    own[OWN.lost], own[OWN.road_end], own[OWN.controls] = lane == NONE, FAR, 0
    if lane == NONE:
        for i in range(STATIONS):
            line[i, LINE.x] = box.x + (i - STATIONS_BEHIND) * box.cos
            line[i, LINE.y] = box.y + (i - STATIONS_BEHIND) * box.sin
            line[i, LINE.limit] = 0.0
        return
    lane, arc = step_back(roads, first_lane, route, lane, arc - STATIONS_BEHIND, box)
    _note_controls(roads, seen, scene, b, lane, -arc)
    vertex, dead_end = 0, False
    lanes[0] = 0
    for i in range(STATIONS):
        for _ in range(8):  # lanes may be shorter than a station
            if dead_end or arc <= roads.measures[lane, MEASURE.length]:
                break
            successor = next_lane(roads, first_lane, route, lane)
            dead_end = successor == NONE
            if not dead_end:
                lane, arc = successor, arc - roads.measures[lane, MEASURE.length]
                _note_controls(roads, seen, scene, b, lane, i - arc)
        x, y, vertex = point_at(roads, lane, arc, vertex)
        line[i, LINE.x], line[i, LINE.y], line[i, LINE.limit] = x, y, roads.measures[lane, MEASURE.scored_limit]
        may_end = dead_end and own[OWN.road_end] == FAR and i > STATIONS_BEHIND
        if may_end and distance_off_road(roads, map_index, x, y, lanes) > 0:
            own[OWN.road_end] = i - 1.0
        arc += 1.0


@scalar
def _smooth(line: Array, column: int) -> None:
    """Three box filters. Besides removing kinks, they cut corners about as much as the rear axle should."""
    for _ in range(3):
        second_before, before = line[0, column], line[1, column]
        for i in range(2, STATIONS - 2):
            here = line[i, column]
            line[i, column] = (second_before + before + here + line[i + 1, column] + line[i + 2, column]) / 5
            second_before, before = before, here


@scalar
def add_directions(line: Array) -> None:
    for i in range(STATIONS):
        before, after = max(i - 1, 0), min(i + 1, STATIONS - 1)
        dx, dy = line[after, LINE.x] - line[before, LINE.x], line[after, LINE.y] - line[before, LINE.y]
        length = max(norm(dx, dy), 1e-3)
        line[i, LINE.cos], line[i, LINE.sin], line[i, LINE.spacing] = (
            dx / length,
            dy / length,
            length / (after - before),
        )
        heading = math.atan2(dy, dx)
        line[i, LINE.heading] = (
            heading if i == 0 else line[i - 1, LINE.heading] + wrap(heading - line[i - 1, LINE.heading])
        )
    for i in range(STATIONS):
        before, after = max(i - 1, 0), min(i + 1, STATIONS - 1)
        line[i, LINE.curvature] = (line[after, LINE.heading] - line[before, LINE.heading]) / (2 * line[i, LINE.spacing])


@scalar
def cruise_speed(ego: Array, boxes: Array) -> float:
    """The speed for a road without a limit: keep up with the two fastest vehicles going the same way."""
    cos, sin = math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    fastest = second = 0.0
    for slot in range(len(boxes)):
        if boxes[slot, BOX.present] and boxes[slot, BOX.kind] == KIND.vehicle:
            forward, left = to_frame(boxes[slot, BOX.x] - ego[EGO.x], boxes[slot, BOX.y] - ego[EGO.y], cos, sin)
            if abs(left) < 9 and abs(forward) < 70:
                speed = boxes[slot, BOX.vx] * cos + boxes[slot, BOX.vy] * sin
                fastest, second = max(fastest, speed), max(second, min(fastest, speed))
    return min(max(max(CRUISE_SPEED, ego[EGO.speed]), (fastest + second) / 2 + 1), 36.0)


@scalar
def _ease_down(line: Array, own: Array) -> None:
    """Raises the speeds that `add_ceiling` keeps in LINE.arrival to those that smooth braking can get down to.

    This matters when the planner takes over a car that is too fast for the limit or for a bend.
    """
    speed, acceleration = own[OWN.speed], min(own[OWN.acceleration], 0.5)
    for i in range(int(clip(own[OWN.station], 0.0, STATIONS - 1.0)), STATIONS):
        if speed <= _LEAST_EASED_SPEED:
            return
        if speed > line[i, LINE.arrival] + _EASED_EXCESS:
            line[i, LINE.arrival] = speed - _EASED_EXCESS
            line[i, LINE.limit] = max(line[i, LINE.limit], speed - _EASED_EXCESS) * (line[i, LINE.limit] > 0)
        acceleration = max(acceleration - _EASY_JERK / speed, -_FIRM_BRAKING)
        speed = math.sqrt(max(speed * speed + 2 * acceleration, 0.0))


@scalar
def add_ceiling(ego: Array, boxes: Array, line: Array, own: Array) -> None:
    """The highest sensible speed at each station, given the limits, the bends and where the ego must stop.

    It only lowers a ceiling that the line has. Arrival times leave out the stop.
    """
    cruise = cruise_speed(ego, boxes)
    stop = (
        min(own[OWN.stop_line] - _STOP_SHORT, own[OWN.road_end] - _ROAD_END_MARGIN, own[OWN.waiting_place])
        - own[OWN.front]
    )
    after = FAR
    for i in range(STATIONS - 1, -1, -1):
        bend = abs(line[i, LINE.curvature]) + 1e-6
        ceiling = min(line[i, LINE.limit] - 0.05 if line[i, LINE.limit] > 0 else cruise, line[i, LINE.ceiling])
        ceiling = min(
            min(ceiling, _TURN_RATE / bend), math.sqrt(min(_CORNERING / bend, after * after + 2 * _EASY_BRAKING))
        )
        after = line[i, LINE.arrival] = ceiling
    _ease_down(line, own)
    seconds, speed = 0.0, own[OWN.speed]
    for i in range(STATIONS):
        ceiling, metres = line[i, LINE.arrival], clip(i - own[OWN.station], 0.0, 1.0)
        # The tracker closes on a stop exponentially, so the last metres are taken in proportion to their distance.
        line[i, LINE.ceiling] = min(ceiling, math.sqrt(1 + 2 * _EASY_BRAKING * max(stop - i, 0.0)) - 1)
        reached = min(ceiling, math.sqrt(speed * speed + 2 * PULLING_AWAY * metres)) if metres > 0 else speed
        seconds, speed = seconds + 2 * metres / (speed + reached + 1e-3), reached
        line[i, LINE.arrival] = seconds


@scalar
def lay_reference_line(
    roads: Roads, seen: Observation, route: Array, scene: Scene, b: int, lane: int, arc: float
) -> None:
    """Everything but the ceiling, and the ego's place against it."""
    line, own, ego = scene.line[b], scene.own[b], seen.ego[b]
    _trace_lanes(roads, seen, route, scene, b, lane, arc)
    _smooth(line, LINE.x)
    _smooth(line, LINE.y)
    add_directions(line)
    for i in range(STATIONS):
        line[i, LINE.shift], line[i, LINE.ceiling], line[i, LINE.arrival] = 0.0, FAR, 0.0
    own[OWN.waiting_place] = FAR
    place_ego(ego, line, own)


@scalar
def place_ego(ego: Array, line: Array, own: Array) -> None:
    station, offset = locate(line, ego[EGO.x], ego[EGO.y], STATIONS_BEHIND - own[OWN.centre])
    angle = clip(wrap(ego[EGO.heading] - line_value(line, station, LINE.heading)), -1.3, 1.3)
    own[OWN.station], own[OWN.offset] = station, offset
    own[OWN.slope] = math.tan(angle) * stretch(line, station, offset)
    own[OWN.speed], own[OWN.acceleration] = max(ego[EGO.speed], 0.0), ego[EGO.acceleration]
