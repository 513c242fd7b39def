"""Drives a plan for 5 s with nuPlan's tracker and vehicle model, among the forecast objects, and prices the result."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from simulator_accel.columns import EGO, EGO_CENTRE, EGO_FRONT, EGO_HALF_LENGTH, KIND, STEP_SECONDS
from simulator_accel.geometry import (
    Rectangle,
    clip,
    contact_interval,
    corner,
    ego_rectangle,
    load_rectangle,
    separation,
    to_frame,
)
from simulator_accel.launch import Array, scalar
from simulator_accel.metrics.collisions import AHEAD_COSINE, STOPPED_SPEED, bearing_cosine
from simulator_accel.metrics.comfort import centre_acceleration
from simulator_accel.road_map import Roads
from simulator_accel.road_queries import LANE_SET_SIZE, distance_off_road
from simulator_accel.vehicle import LOOK_AHEAD, PROFILE, fit_plan, track_plan

from .frenet import aligned_lane, following_speed, line_value, locate
from .layout import FORECAST_FRAMES, FORECAST_SECONDS, FUTURE, LINE, OBJECT, OWN, RED_LIGHT_OVERHANG, Scene

_STEPS_PER_FRAME = round(FORECAST_SECONDS / STEP_SECONDS)
JUDGED_POSES = (FORECAST_FRAMES - 1) * _STEPS_PER_FRAME + LOOK_AHEAD + 1
_CERTAIN_FRAMES = 15  # a fault within these 3 s makes a plan unsafe
_TASTE_DISCOUNT = math.exp(-FORECAST_SECONDS / 4.0)
_HAZARD_DISCOUNT = math.exp(-FORECAST_SECONDS / 2.2)
_CLOSE_CALL_SECONDS = 1.4
_NEAR = 2.2  # m


class Terms(NamedTuple):
    """Columns or weights of discounted costs. Those before `progress` are hazards, the rest matters of taste."""

    collision: Any
    close_call: Any
    clearance: Any
    off_road: Any
    wrong_way: Any
    red_light: Any
    speeding: Any
    discomfort: Any
    tailgating: Any
    progress: Any  # metres
    overspeed: Any
    acceleration: Any
    jerk: Any
    offset: Any
    swerve: Any
    unsafe: Any  # 0 or 1


TERM = Terms(*range(len(Terms._fields)))

# In metres of progress.
WEIGHTS = Terms(
    collision=250.0,
    close_call=25.0,
    clearance=6.0,
    off_road=80.0,
    wrong_way=1.0,
    red_light=60.0,
    speeding=3.0,
    discomfort=1.0,
    tailgating=1.0,
    progress=-1.0,
    overspeed=1.0,
    acceleration=0.35,
    jerk=0.25,
    offset=1.0,
    swerve=1.0,
    unsafe=0.0,
)


SAFETY_FIRST = WEIGHTS._replace(unsafe=1e6)


class Workspace(NamedTuple):
    """Room for one rollout in each row."""

    ego: Array
    profile: Array
    lanes: Array
    plan: Array


def allocate_workspace(count: int, device: torch.device) -> Workspace:
    shapes = (len(EGO),), (len(PROFILE), JUDGED_POSES), (JUDGED_POSES, 3)
    ego, profile, plan = (torch.empty(count, *shape, dtype=torch.float64, device=device) for shape in shapes)
    return Workspace(ego, profile, torch.zeros(count, LANE_SET_SIZE, dtype=torch.int32, device=device), plan)


@scalar
def _over(value: float, bound: float) -> float:
    return max(value - bound, 0.0)


@scalar
def _nearness(ego: Rectangle, speed: float, other: Rectangle, other_speed: float) -> float:
    """Rises as the time to collision falls, and is 1 at nuPlan's bound."""
    first, last = contact_interval(ego, speed, other, other_speed)
    if first > last or not 0 < first < _CLOSE_CALL_SECONDS:
        return 0.0
    nearness = (_CLOSE_CALL_SECONDS - first) / (_CLOSE_CALL_SECONDS - 0.95)
    return nearness * nearness if nearness < 1 else 1 + nearness


@scalar
def _crowding(about: Array, gap: float, speed: float, passing: float, cosine: float) -> float:
    """Being too near an object, or going past it too fast to react if it should move out."""
    if about[OBJECT.kind] == KIND.pedestrian or about[OBJECT.kind] == KIND.bicycle:
        margin, safe_passing = min(0.7 + 0.07 * speed, 1.5), 3.0 + 3.5 * gap
    elif about[OBJECT.moving]:
        margin, safe_passing = min(0.55 + 0.03 * speed, 0.9), (2.5 + 3.0 * gap if cosine > 0 else 6.0 + 7.0 * gap)
    else:
        margin, safe_passing = min(0.3 + 0.03 * speed, 0.65), 6.0 + 7.0 * gap
    return _over(1 - gap / margin, 0.0) ** 2 * (0.5 + speed / 4) + 0.25 * _over(passing, safe_passing) * (gap < _NEAR)


@scalar
def _meet_objects(
    objects: Array, frame: Array, ego: Rectangle, speed: float, in_lane: bool
) -> tuple[float, float, float]:
    """The severity of a collision that would be the ego's fault, of close calls, and of passing too near."""
    collision = close_call = clearance = 0.0
    for i in range(len(frame)):
        forward, left = to_frame(frame[i, FUTURE.x] - ego[0], frame[i, FUTURE.y] - ego[1], ego[2], ego[3])
        cos, sin = to_frame(frame[i, FUTURE.cos], frame[i, FUTURE.sin], ego[2], ego[3])
        other_speed = frame[i, FUTURE.speed]
        aside = abs(left) - ego[5] - frame[i, FUTURE.half_width] - abs(sin) * frame[i, FUTURE.half_length]
        if aside > _NEAR + other_speed * abs(sin) * _CLOSE_CALL_SECONDS or objects[i, OBJECT.ignored]:
            continue
        apart = abs(forward) - EGO_HALF_LENGTH - frame[i, FUTURE.half_length] - frame[i, FUTURE.half_width]
        closing = abs(speed - other_speed * cos)
        if apart > _NEAR + closing * _CLOSE_CALL_SECONDS:
            continue
        other = load_rectangle(frame[i], 0)
        gap, bearing = separation(ego, other), bearing_cosine(ego, other[0], other[1])
        if gap <= 0:
            if speed <= STOPPED_SPEED or (other_speed > STOPPED_SPEED and bearing < -AHEAD_COSINE):
                clearance += 3.0
            elif in_lane and other_speed > STOPPED_SPEED and bearing < AHEAD_COSINE:
                clearance += 8.0  # nuPlan blames the other driver, but it is still to be avoided
            else:
                collision = max(collision, 1 + (closing + speed) / 8)
            continue
        passing = speed - max(other_speed * cos, 0.0)
        clearance += _crowding(objects[i], gap, speed, passing, cos)
        if speed > STOPPED_SPEED and bearing >= -AHEAD_COSINE:
            nearness = _nearness(ego, speed, other, other_speed)
            if objects[i, OBJECT.moving]:  # its heading is uncertain, so a near miss counts too
                wider = other[0], other[1], other[2], other[3], other[4], other[5] + min(0.45, gap / 2)
                nearness = 0.7 * nearness + 0.3 * _nearness(ego, speed, wider, other_speed)
            close_call = max(close_call, nearness * (1.0 if bearing > AHEAD_COSINE or not in_lane else 0.4))
    return collision, close_call, clearance


@scalar
def _off_road(roads: Roads, map_index: int, ego: Rectangle, lanes: Array) -> float:
    """How far the worst corner of a slightly wider car is off the road, against nuPlan's tolerance."""
    lanes[0] = 0
    worst = 0.0
    for i in range(4):
        x, y = corner((ego[0], ego[1], ego[2], ego[3], ego[4], ego[5] + 0.05), i)
        worst = max(worst, distance_off_road(roads, map_index, x, y, lanes))
    return worst / 0.35


@scalar
def _feel_step(ego: Array, acceleration_before: float, forward: float, weight: float, terms: Array) -> None:
    """Costs of one step's motion. The bounds lie inside nuPlan's, which hold for filtered signals."""
    jerk = (ego[EGO.acceleration] - acceleration_before) / STEP_SECONDS
    terms[TERM.acceleration] += weight * ego[EGO.acceleration] ** 2
    terms[TERM.jerk] += weight * jerk * jerk
    terms[TERM.swerve] += weight * ego[EGO.yaw_acceleration] ** 2 * (2 + 0.15 * ego[EGO.speed] ** 2)
    terms[TERM.discomfort] += weight * (
        40 * _over(forward, 1.9) ** 2
        + 40 * _over(-forward, 3.5) ** 2 / (1 + _over(-forward, 3.5))
        + 5 * _over(abs(jerk), 2.0) ** 2 / (1 + _over(abs(jerk), 2.0) / 3)
        + 200 * _over(abs(ego[EGO.yaw_rate]), 0.8) ** 2
        + 40 * _over(abs(ego[EGO.yaw_acceleration]), 1.0) ** 2
        + 2 * _over(abs(ego[EGO.yaw_rate] * ego[EGO.speed]), 3.5) ** 2
    )


@scalar
def judge_plan(
    roads: Roads,
    map_index: int,
    start: Array,
    scene: Scene,
    b: int,
    plan: Array,
    work: Workspace,
    row: int,
    terms: Array,
) -> None:
    """Fills `terms` [TERM] for a plan of JUDGED_POSES poses, using one row of the workspace."""
    line, own, count = scene.line[b], scene.own[b], int(scene.own[b, OWN.tracked])
    ego, profile, lanes, objects = work.ego[row], work.profile[row], work.lanes[row], scene.objects[b]
    for column in range(len(EGO)):
        ego[column] = start[column]
    for column in range(len(TERM)):
        terms[column] = 0.0
    fit_plan(plan, profile)
    station, forward = own[OWN.station], centre_acceleration(ego)
    taste = hazard = FORECAST_SECONDS
    for frame in range(1, FORECAST_FRAMES):
        for step in range((frame - 1) * _STEPS_PER_FRAME, frame * _STEPS_PER_FRAME):
            acceleration = ego[EGO.acceleration]
            track_plan(ego, plan, profile, step, STEP_SECONDS)
            forward += 0.5 * (centre_acceleration(ego) - forward)
            _feel_step(ego, acceleration, forward, taste / _STEPS_PER_FRAME, terms)
        box, speed, before = ego_rectangle(ego), max(ego[EGO.speed], 0.0), station
        station, offset = locate(line, ego[EGO.x], ego[EGO.y], station + speed * FORECAST_SECONDS)
        others, certain = scene.futures[b, frame, :count], frame <= _CERTAIN_FRAMES

        collision, close_call, clearance = _meet_objects(objects, others, box, speed, abs(offset) < 0.4)
        if collision > 0:
            terms[TERM.collision] = collision * hazard / FORECAST_SECONDS
            terms[TERM.unsafe] = max(terms[TERM.unsafe], 1.0 * certain)
            return
        off_road = _off_road(roads, map_index, box, lanes)
        overrun = station + EGO_FRONT - own[OWN.red_light]
        if (certain and off_road >= 1) or overrun > RED_LIGHT_OVERHANG - 0.1 or (frame <= 4 and close_call > 2):
            terms[TERM.unsafe] = 1.0
        terms[TERM.close_call] += hazard * close_call
        terms[TERM.clearance] += hazard * clearance
        terms[TERM.off_road] += hazard * off_road * off_road * (1 + off_road)
        terms[TERM.red_light] += taste * clip(overrun + 0.3, 0.0, 4.0)
        if abs(offset) > 1.0:
            cosine = aligned_lane(roads, map_index, box[0], box[1], box[2], box[3], lanes)[2]
            terms[TERM.wrong_way] += taste * (
                0.0 if cosine > 0.7 else 3 + speed / 2 if cosine > -0.3 else 8 + 4 * speed
            )
        limit = line[int(clip(station + EGO_CENTRE, 0.0, len(line) - 1.0)), LINE.limit]
        terms[TERM.speeding] += taste * _over(speed, limit) * (limit > 0)
        # The bumper's offset decides what is in the way.
        front_offset = offset + 2.5 * (
            box[3] * line_value(line, station, LINE.cos) - box[2] * line_value(line, station, LINE.sin)
        )
        excess = _over(speed, following_speed(objects, others, 0.0, station, front_offset))
        terms[TERM.tailgating] += taste * excess * (1.3 + 0.4 * excess)

        terms[TERM.progress] += taste * (station - before) / FORECAST_SECONDS
        excess = _over(speed, line_value(line, station, LINE.ceiling))
        terms[TERM.overspeed] += taste * excess * (1.3 + 0.6 * excess)
        terms[TERM.offset] += taste * (1.6 * offset * offset / (1 + offset * offset) + 0.25 * abs(offset))
        taste *= _TASTE_DISCOUNT
        hazard *= _HAZARD_DISCOUNT
