"""Picks the objects that matter and forecasts them: along their lanes if they are following one, else straight on."""

from __future__ import annotations

import math

import numpy as np

from simulator_accel import BOX, EGO, KIND, STATUS, STEP_SECONDS, Observation
from simulator_accel.kernel_api import (
    FAR,
    MEASURE,
    NONE,
    POINT,
    Array,
    Rectangle,
    Roads,
    ago,
    box_rectangle,
    clip,
    lanes_at,
    load_rectangle,
    norm,
    point_at,
    project,
    scalar,
    separation,
    store_rectangle,
    to_frame,
    vehicle_rectangle,
    wrap,
)

from .contact import holds_ego, is_pushing
from .frenet import line_value, locate, nearest_station, straightest_successor
from .layout import FORECAST_FRAMES, FORECAST_SECONDS, FUTURE, LINE, OBJECT, OWN, STATIONS, TRACKED, Scene, vehicle_of
from .memory import MEMORY
from .velocity import believed_velocity

_MEMORY_STEPS = 3  # a box that flickers out is carried on for this long
_PERSON_MEMORY_STEPS = 8  # people are small, and are lost for longer
_TREND_STEPS = 5
_LEAST_SPEED = 0.35  # m/s; below it, velocity is taken for noise
_RANGE = 130.0  # m
_FOLLOWER_ASIDE = 1.7  # m within which a vehicle behind the ego follows it, and must keep its own distance
_JOINING_OFFSET, _JOINING_ASIDE = 1.0, 0.9  # the same while the ego is that far from the lane that it joins
_SIDE_MARGIN = 0.15  # m beside the ego within which an object is in its way
STANDING_GAP = 2.0  # m that it stops behind one
HEADWAY = 0.9  # s that it allows for reacting to one


@scalar
def _remoteness(line: Array, own: Array, box: Array, vx: float, vy: float) -> float:
    """How far the object stays from where the ego can get in the next 3 s, with sideways metres counting more."""
    station = nearest_station(line, box[BOX.x], box[BOX.y])
    least = FAR
    for sample in range(4):
        seconds = 1.0 * sample
        station, offset = locate(line, box[BOX.x] + seconds * vx, box[BOX.y] + seconds * vy, station)
        aside = max(min(abs(offset), abs(offset - own[OWN.offset])) - box[BOX.width] / 2 - 1.0, 0.0)
        ahead = station - own[OWN.station] - own[OWN.centre]
        along = max(ahead - (own[OWN.speed] + 2) * seconds, 2 * (own[OWN.speed] * seconds / 2 - ahead))
        least = min(least, 4 * aside + 0.3 * max(along, 0.0) + 0.05 * abs(ahead))
    return least


@scalar
def _select(seen: Observation, b: int, line: Array, own: Array, objects: Array) -> int:
    count = 0
    for slot in range(seen.status[b, STATUS.slots]):
        age = 0
        while age < _PERSON_MEMORY_STEPS and not seen.boxes[ago(seen, b, age)][slot, BOX.present]:
            age += 1
        box = seen.boxes[ago(seen, b, age)][slot]
        if not box[BOX.present] or (age > _MEMORY_STEPS and box[BOX.kind] != KIND.pedestrian):
            continue
        if norm(box[BOX.x] - seen.ego[b, EGO.x], box[BOX.y] - seen.ego[b, EGO.y]) > _RANGE:
            continue
        vx, vy = believed_velocity(seen, b, slot, age)
        remoteness = _remoteness(line, own, box, vx, vy)
        row = count
        while row > 0 and objects[row - 1, OBJECT.remoteness] > remoteness:
            row -= 1
        if row == TRACKED or remoteness > 60:
            continue
        count = min(count + 1, TRACKED)
        for moved in range(count - 1, row, -1):
            for column in range(OBJECT.vy + 1):
                objects[moved, column] = objects[moved - 1, column]
        objects[row, OBJECT.remoteness], objects[row, OBJECT.slot], objects[row, OBJECT.age] = remoteness, slot, age
        objects[row, OBJECT.vx], objects[row, OBJECT.vy] = vx, vy
    return count


@scalar
def _trend(box: Array, earlier: Array) -> tuple[float, float]:
    """Acceleration and yaw rate over the last half second."""
    if not earlier[BOX.present] or earlier[BOX.track] != box[BOX.track]:
        return 0.0, 0.0
    seconds = _TREND_STEPS * STEP_SECONDS
    speed = norm(np.float64(box[BOX.vx]), np.float64(box[BOX.vy]))
    acceleration = (speed - norm(np.float64(earlier[BOX.vx]), np.float64(earlier[BOX.vy]))) / seconds
    return clip(acceleration, -5.0, 2.0), clip(
        wrap(np.float64(box[BOX.heading]) - earlier[BOX.heading]) / seconds, -0.6, 0.6
    )


@scalar
def _followed_lane(
    roads: Roads, map_index: int, box: Rectangle, speed: float, yaw_rate: float, lanes: Array
) -> tuple[int, float]:
    """The lane that best explains the vehicle's position, heading and turning, or NONE."""
    lanes_at(roads, map_index, box.x, box.y, lanes)
    heading, soon = math.atan2(box.sin, box.cos), clip(speed, 2.0, 6.0)
    best, best_arc, least = NONE, 0.0, FAR
    for i in range(1, lanes[0] + 1):
        arc, distance, vertex = project(roads, lanes[i], box.x, box.y)
        now = abs(wrap(roads.points[vertex, POINT.heading] - heading))
        vertex = point_at(roads, lanes[i], arc + soon, vertex)[2]
        later = abs(wrap(roads.points[vertex, POINT.heading] - heading - yaw_rate * soon / max(speed, 2.0)))
        if now < 0.55 and now + later + 0.15 * distance < least:
            best, best_arc, least = lanes[i], arc, now + later + 0.15 * distance
    return best, best_arc


@scalar
def _forecast_moving(
    roads: Roads, map_index: int, box: Array, earlier: Array, about: Array, future: Array, lanes: Array
) -> None:
    """Fills the rectangles and speeds of `future` [frames, FUTURE]."""
    x, y, cos, sin, half_length, half_width = box_rectangle(box)
    vx, vy, late = about[OBJECT.vx], about[OBJECT.vy], about[OBJECT.age] * STEP_SECONDS
    x, y, speed = x + late * vx, y + late * vy, norm(vx, vy)
    acceleration = yaw_rate = arc = offset = drift = angle = 0.0
    lane, vertex = NONE, 0
    if box[BOX.kind] == KIND.pedestrian:
        cos, sin = vx / speed, vy / speed  # a person's box may face any way
    else:
        acceleration, yaw_rate = _trend(box, earlier)
        if vx * cos + vy * sin > 0.7 * speed:
            lane, arc = _followed_lane(
                roads, map_index, Rectangle(x, y, cos, sin, half_length, half_width), speed, yaw_rate, lanes
            )
    if lane != NONE:
        centre_x, centre_y, vertex = point_at(roads, lane, arc, 0)
        lane_cos, lane_sin = roads.points[vertex, POINT.cos], roads.points[vertex, POINT.sin]
        offset = to_frame(x - centre_x, y - centre_y, lane_cos, lane_sin)[1]
        angle = wrap(box[BOX.heading] - roads.points[vertex, POINT.heading])
        # On a bend, the angle to one short segment says little about a lane change.
        drift = to_frame(vx, vy, lane_cos, lane_sin)[1] / (1 + 10 * abs(yaw_rate))
    along_x, along_y = float(vx / speed), float(vy / speed)
    for frame in range(FORECAST_FRAMES):
        store_rectangle(future[frame], 0, Rectangle(x, y, cos, sin, half_length, half_width))
        future[frame, FUTURE.speed] = speed
        travel = max(speed + acceleration * FORECAST_SECONDS / 2, 0.0) * FORECAST_SECONDS
        speed = max(speed + acceleration * FORECAST_SECONDS, 0.0)
        acceleration *= 0.92 if acceleration < -0.7 else 0.85  # firm braking lasts
        if lane == NONE:
            x, y, turn = x + travel * along_x, y + travel * along_y, yaw_rate * min(FORECAST_SECONDS, travel / 2)
            along_x, along_y = to_frame(along_x, along_y, math.cos(turn), -math.sin(turn))
            cos, sin = to_frame(cos, sin, math.cos(turn), -math.sin(turn))
            yaw_rate *= 0.8
            continue
        arc += travel
        for _ in range(8):  # lanes may be shorter than a frame's travel
            successor = straightest_successor(roads, lane) if arc > roads.measures[lane, MEASURE.length] else NONE
            if successor == NONE:
                break
            lane, arc = successor, arc - roads.measures[lane, MEASURE.length]
        offset += clip(drift * FORECAST_SECONDS, -travel, travel)
        drift *= 0.86
        angle *= 1 - min(0.2, travel / 3)
        x, y, vertex = point_at(roads, lane, arc, vertex)
        x, y = x - offset * roads.points[vertex, POINT.sin], y + offset * roads.points[vertex, POINT.cos]
        cos, sin = (
            math.cos(roads.points[vertex, POINT.heading] + angle),
            math.sin(roads.points[vertex, POINT.heading] + angle),
        )


@scalar
def place_on_line(line: Array, state: Array, near: float) -> None:
    """Fills the reference-line columns of one FUTURE row."""
    station, offset = locate(line, state[FUTURE.x], state[FUTURE.y], near)
    index = int(clip(station + 0.5, 0.0, STATIONS - 1.0))
    cos, sin = to_frame(state[FUTURE.cos], state[FUTURE.sin], line[index, LINE.cos], line[index, LINE.sin])
    state[FUTURE.station], state[FUTURE.offset], state[FUTURE.speed_along] = station, offset, state[FUTURE.speed] * cos
    state[FUTURE.half_along] = state[FUTURE.half_length] * abs(cos) + state[FUTURE.half_width] * abs(sin)
    state[FUTURE.half_across] = state[FUTURE.half_length] * abs(sin) + state[FUTURE.half_width] * abs(cos)


@scalar
def _place_forecast(line: Array, future: Array, moving: bool) -> None:
    place_on_line(line, future[0], nearest_station(line, future[0, FUTURE.x], future[0, FUTURE.y]))
    for frame in range(1, FORECAST_FRAMES):
        if moving:
            place_on_line(line, future[frame], future[frame - 1, FUTURE.station])
        else:
            for column in range(len(FUTURE)):
                future[frame, column] = future[0, column]


@scalar
def place_forecasts(scene: Scene, b: int) -> None:
    """Measures them again, against a line that has changed."""
    for i in range(int(scene.own[b, OWN.tracked])):
        _place_forecast(scene.line[b], scene.futures[b, :, i], scene.objects[b, i, OBJECT.moving] > 0)


@scalar
def forecast(roads: Roads, seen: Observation, scene: Scene, b: int) -> None:
    line, own, objects = scene.line[b], scene.own[b], scene.objects[b]
    count = _select(seen, b, line, own, objects)
    own[OWN.tracked], own[OWN.held_by] = count, NONE
    pusher, scene.memory[b, MEMORY.pusher] = scene.memory[b, MEMORY.pusher], NONE
    ego = vehicle_rectangle(seen.ego[b], vehicle_of(own))
    for i in range(count):
        slot, age, future = int(objects[i, OBJECT.slot]), int(objects[i, OBJECT.age]), scene.futures[b, :, i]
        box = seen.boxes[ago(seen, b, age)][slot]
        moving = norm(objects[i, OBJECT.vx], objects[i, OBJECT.vy]) > _LEAST_SPEED
        if moving:
            earlier = seen.boxes[ago(seen, b, age + _TREND_STEPS)][slot]
            _forecast_moving(roads, seen.status[b, STATUS.map], box, earlier, objects[i], future, scene.lanes[b])
        else:
            store_rectangle(future[0], 0, box_rectangle(box))
            future[0, FUTURE.speed] = 0.0
        objects[i, OBJECT.kind], objects[i, OBJECT.moving], objects[i, OBJECT.passed] = box[BOX.kind], moving, False
        _place_forecast(line, future, moving)
        station = future[0, FUTURE.station]
        behind = station + future[0, FUTURE.half_along] < own[OWN.station]
        same_way = (
            future[0, FUTURE.cos] * line_value(line, station, LINE.cos)
            + future[0, FUTURE.sin] * line_value(line, station, LINE.sin)
            > 0.7
        )
        in_line = _FOLLOWER_ASIDE if abs(own[OWN.offset]) < _JOINING_OFFSET else _JOINING_ASIDE
        follows = behind and same_way and abs(future[0, FUTURE.offset] - own[OWN.offset]) < in_line
        touches = separation(ego, load_rectangle(future[0], 0)) <= 0
        if touches and is_pushing(ego, own[OWN.speed], objects[i], future[0], box[BOX.track] == pusher):
            scene.memory[b, MEMORY.pusher] = box[BOX.track]
        elif touches and holds_ego(ego, load_rectangle(future[0], 0)):
            own[OWN.held_by] = i
        objects[i, OBJECT.ignored] = follows or touches
        objects[i, OBJECT.reach], objects[i, OBJECT.gap] = ego.half_width + _SIDE_MARGIN, own[OWN.front] + STANDING_GAP
        objects[i, OBJECT.headway] = HEADWAY
