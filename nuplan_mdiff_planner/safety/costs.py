"""The cost terms by which plans are ranked.

To add one, name it in `Terms`, weigh it in `WEIGHTS`, list it in `PREFERENCES` unless it is a hazard, and add to it in
`add_step_costs` or `add_frame_costs`. Costs are in metres of progress, and each is a discounted integral over time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from simulator_accel import EGO, STEP_SECONDS
from simulator_accel.kernel_api import Array, Rectangle, Roads, clip, corner, distance_off_road, scalar

from ..scene.frenet import aligned_lane, following_speed, line_value
from ..scene.layout import FORECAST_SECONDS, LINE, OWN, STOP_LINE_OVERHANG, WRONG_WAY_SPEED, Scene
from .encounters import CLOSE_CALL_FAULT, excess, meet_objects


class Terms(NamedTuple):
    """The columns of a plan's terms, or their weights."""

    collision: Any  # the first one that would be the ego's fault
    close_call: Any  # a short time to collision
    clearance: Any  # passing too near or too fast
    off_road: Any
    wrong_way: Any  # driving against a lane, across it or on none
    stop_line: Any  # metres past it
    speeding: Any  # m/s over the limit
    discomfort: Any  # motion near nuPlan's comfort bounds
    tailgating: Any  # m/s over the speed from which the ego could stop behind its leader
    progress: Any  # metres along the reference line
    overspeed: Any  # m/s over the ceiling speed
    acceleration: Any  # squared
    jerk: Any  # squared
    offset: Any  # from the reference line
    swerve: Any  # squared yaw acceleration
    unsafe: Any  # 1 rejects the plan whenever another is safe; 2 is a collision too soon for a later plan to avoid


TERM = Terms(*range(len(Terms._fields)))
WEIGHTS = Terms(
    collision=200.0,
    close_call=45.0,
    clearance=3.0,
    off_road=40.0,
    wrong_way=1.0,
    stop_line=60.0,
    speeding=3.0,
    discomfort=0.5,
    tailgating=1.0,
    progress=-1.0,
    overspeed=1.0,
    acceleration=0.175,
    jerk=0.125,
    offset=0.5,
    swerve=0.5,
    unsafe=0.0,
)
# A style may replace these with its own preferences. The other terms are hazards, which always count in full.
PREFERENCES = ("progress", "overspeed", "acceleration", "jerk", "offset", "swerve")

HAZARD_WEIGHTS = WEIGHTS._replace(**dict.fromkeys(PREFERENCES, 0.0))
PREFERENCE_WEIGHTS = Terms(*(weight - hazard for weight, hazard in zip(WEIGHTS, HAZARD_WEIGHTS)))
SAFETY_FIRST = WEIGHTS._replace(unsafe=1e6)

# For each frame. Costs that rest on forecasts fade sooner, because forecasts grow wrong.
DISCOUNT = math.exp(-FORECAST_SECONDS / 4.0)
FORECAST_DISCOUNT = math.exp(-FORECAST_SECONDS / 2.2)
_CLOSE_CALL_FADING = math.exp(-FORECAST_SECONDS / 2.2)  # on top of that, since a later plan can still slow down for one

_CERTAIN_FRAMES = 15  # a collision or leaving the road within these 3 s makes a plan unsafe
_UNAVOIDABLE_FRAMES = 8  # a collision within these 1.6 s is worse than any other fault
_IMMINENT_FRAMES = 4  # a time to collision under nuPlan's bound within these 0.8 s makes a plan unsafe too

# Where discomfort begins. Each lies inside nuPlan's bound, which holds for a filtered signal.
_COMFORTABLE_ACCELERATION = 2.15  # m/s2; nuPlan allows 2.4
_COMFORTABLE_BRAKING = 3.5  # m/s2; 4.05
_COMFORTABLE_JERK = 2.0  # m/s3; 4.13
_COMFORTABLE_YAW_RATE = 0.8  # rad/s; 0.95
_COMFORTABLE_YAW_ACCELERATION = 1.0  # rad/s2; 1.93
_COMFORTABLE_CORNERING = 4.0  # m/s2; 4.89
# The cost of a squared unit beyond each, roughly in inverse proportion to the square of the room that is left.
_ACCELERATION_STIFFNESS, _JERK_STIFFNESS, _YAW_RATE_STIFFNESS, _CORNERING_STIFFNESS = 40, 5, 200, 2
_HARDEST_BRAKING, _HARD_BRAKING_COST = 3.85, 150  # m/s2, and for each beyond, which no preference outweighs
_JERK_KNEE = 3  # m/s3 beyond which the cost grows only linearly, so that it never outweighs an emergency
_HANDOVER_STEPS, _HANDOVER_FACTOR = 8, 40  # nuPlan's filter does not smooth the jerk at a drive's start
_MOST_DISCOMFORT = 30.0  # that counts against an unsafe plan: about one second of a close call
_SWERVE_AT_REST, _SWERVE_PER_SPEED = 2, 0.15  # per (m/s)2: a passenger feels yaw times speed

_IN_LANE_OFFSET = 0.4  # m within which all of the car is in a lane of usual width
_OUT_OF_LANE_OFFSET = 1.0  # m beyond which its centre may be in another lane
_ROAD_MARGIN = 0.05  # m added to each side of the car
_ROAD_TOLERANCE = 0.35  # m: nuPlan's 0.3 m and that margin
_ALONG_COSINE, _AGAINST_COSINE = 0.7, -0.3  # to a lane's direction; between them, the ego is across it
_ACROSS_COST, _ACROSS_PER_SPEED = 3, 0.5  # for a second, and for each m/s
_AGAINST_COST, _AGAINST_PER_SPEED = 8, 4
_PASSING_PER_SPEED = 30  # for each m/s over WRONG_WAY_SPEED
_PASSING_FRAMES = 8  # in which that counts; a later plan can mend what comes after
_STOP_LINE_MARGIN = 0.3  # m before the line at which the bumper begins to cost
_FARTHEST_OVERRUN = 4.0  # m; by then the line has been crossed, and more changes nothing
_BUMPER_LEVER = 2.5  # m ahead of the rear axle: the point whose offset decides what is in the way
_EXCESS_SPEED_COST = 1.3  # for each m/s; over 1, or the progress would pay for it
_TAILGATING_GROWTH, _OVERSPEED_GROWTH = 0.4, 0.6  # for each (m/s)2
_CENTRING_COST, _OFFSET_COST = 1.6, 0.25  # the first levels off after a metre; the second is for each metre


class Frame(NamedTuple):
    """The simulated ego at one forecast frame."""

    number: int
    box: Rectangle
    speed: float
    station: float
    offset: float
    advance: float  # stations since the frame before
    weight: float  # discounted seconds
    forecast_weight: float


@scalar
def jerk_between(before: float, acceleration: float, seconds: float) -> float:
    return (acceleration - before) / seconds


@scalar
def overspeed(line: Array, station: float, speed: float) -> float:
    return excess(speed, line_value(line, station, LINE.ceiling))


@scalar
def add_motion_costs(acceleration: float, jerk: float, weight: float, terms: Array, columns: tuple[int, int]) -> None:
    """Adds the squared acceleration and jerk to those two columns."""
    terms[columns[0]] += weight * acceleration * acceleration
    terms[columns[1]] += weight * jerk * jerk


@scalar
def add_step_costs(
    ego: Array, acceleration_before: float, forward: float, step: int, weight: float, terms: Array
) -> None:
    """Costs of the motion at one of the scenario's steps. `forward` is the box centre's smoothed acceleration."""
    speed, yaw_rate, yaw_acceleration = ego[EGO.speed], ego[EGO.yaw_rate], ego[EGO.yaw_acceleration]
    jerk = jerk_between(acceleration_before, ego[EGO.acceleration], STEP_SECONDS)
    add_motion_costs(ego[EGO.acceleration], jerk, weight, terms, (TERM.acceleration, TERM.jerk))
    terms[TERM.swerve] += weight * yaw_acceleration**2 * (_SWERVE_AT_REST + _SWERVE_PER_SPEED * speed**2)
    braking, jerking = excess(-forward, _COMFORTABLE_BRAKING), excess(abs(jerk), _COMFORTABLE_JERK)
    terms[TERM.discomfort] += weight * (
        _ACCELERATION_STIFFNESS * excess(forward, _COMFORTABLE_ACCELERATION) ** 2
        + _ACCELERATION_STIFFNESS * braking**2 / (1 + braking)
        + _HARD_BRAKING_COST * excess(-forward, _HARDEST_BRAKING)
        + _JERK_STIFFNESS
        * (_HANDOVER_FACTOR if step < _HANDOVER_STEPS else 1)
        * jerking**2
        / (1 + jerking / _JERK_KNEE)
        + _YAW_RATE_STIFFNESS * excess(abs(yaw_rate), _COMFORTABLE_YAW_RATE) ** 2
        + _ACCELERATION_STIFFNESS * excess(abs(yaw_acceleration), _COMFORTABLE_YAW_ACCELERATION) ** 2
        + _CORNERING_STIFFNESS * excess(abs(yaw_rate * speed), _COMFORTABLE_CORNERING) ** 2
    )


@scalar
def _off_road(roads: Roads, map_index: int, box: Rectangle, lanes: Array) -> float:
    """How far the worst corner is off the road. It is 1 at nuPlan's tolerance."""
    lanes[0] = 0
    worst, wider = 0.0, Rectangle(box.x, box.y, box.cos, box.sin, box.half_length, box.half_width + _ROAD_MARGIN)
    for i in range(4):
        x, y = corner(wider, i)
        worst = max(worst, distance_off_road(roads, map_index, x, y, lanes))
    return worst / _ROAD_TOLERANCE


@scalar
def _wrong_way(roads: Roads, map_index: int, box: Rectangle, speed: float, is_planned: bool, lanes: Array) -> float:
    """A line that itself leaves the lane has paid for that, and only too high a speed costs more."""
    cosine = aligned_lane(roads, map_index, box.x, box.y, box.cos, box.sin, lanes)[2]
    if cosine > _ALONG_COSINE or is_planned:
        return _PASSING_PER_SPEED * excess(speed, WRONG_WAY_SPEED) * (cosine < _AGAINST_COSINE)
    return (
        _ACROSS_COST + _ACROSS_PER_SPEED * speed
        if cosine > _AGAINST_COSINE
        else _AGAINST_COST + _AGAINST_PER_SPEED * speed
    )


@scalar
def add_frame_costs(roads: Roads, map_index: int, scene: Scene, b: int, now: Frame, lanes: Array, terms: Array) -> bool:
    """Costs of where the ego is at one frame. Returns whether it has collided, which ends the plan."""
    line, own, objects = scene.line[b], scene.own[b], scene.objects[b]
    box, speed, station, offset, weight = now.box, now.speed, now.station, now.offset, now.weight
    others, certain = scene.futures[b, now.number, : int(own[OWN.tracked])], now.number <= _CERTAIN_FRAMES
    shift = line_value(line, station, LINE.shift)

    collision, close_call, clearance = meet_objects(
        objects, others, box, own[OWN.centre], speed, abs(offset + shift) < _IN_LANE_OFFSET
    )
    if collision > 0:
        terms[TERM.collision] = collision * now.forecast_weight / FORECAST_SECONDS
        terms[TERM.unsafe] = max(terms[TERM.unsafe], 1.0 * certain + (now.number <= _UNAVOIDABLE_FRAMES))
        return True
    off_road = _off_road(roads, map_index, box, lanes)
    overrun = station + own[OWN.front] - own[OWN.stop_line]
    too_close = now.number <= _IMMINENT_FRAMES and close_call > CLOSE_CALL_FAULT
    if (certain and off_road >= 1) or overrun > STOP_LINE_OVERHANG - 0.1 or too_close:
        terms[TERM.unsafe] = 1.0
    terms[TERM.close_call] += now.forecast_weight * _CLOSE_CALL_FADING**now.number * close_call
    terms[TERM.clearance] += now.forecast_weight * clearance
    terms[TERM.off_road] += now.forecast_weight * off_road * off_road * (1 + off_road)
    terms[TERM.stop_line] += weight * clip(overrun + _STOP_LINE_MARGIN, 0.0, _FARTHEST_OVERRUN)
    if abs(offset + shift) > _OUT_OF_LANE_OFFSET:
        is_planned = abs(shift) > _IN_LANE_OFFSET
        if not is_planned or now.number <= _PASSING_FRAMES:
            terms[TERM.wrong_way] += weight * _wrong_way(roads, map_index, box, speed, is_planned, lanes)
    limit = line[int(clip(station + own[OWN.centre], 0.0, len(line) - 1.0)), LINE.limit]
    terms[TERM.speeding] += weight * excess(speed, limit) * (limit > 0)
    slant = box.sin * line_value(line, station, LINE.cos) - box.cos * line_value(line, station, LINE.sin)
    too_fast = excess(speed, following_speed(objects, others, 0.0, station, offset + _BUMPER_LEVER * slant))
    terms[TERM.tailgating] += weight * too_fast * (_EXCESS_SPEED_COST + _TAILGATING_GROWTH * too_fast)

    terms[TERM.progress] += weight * own[OWN.urgency] * now.advance / FORECAST_SECONDS
    too_fast = overspeed(line, station, speed)
    terms[TERM.overspeed] += weight * too_fast * (_EXCESS_SPEED_COST + _OVERSPEED_GROWTH * too_fast)
    terms[TERM.offset] += weight * (
        _CENTRING_COST * offset * offset / (1 + offset * offset) + _OFFSET_COST * abs(offset)
    )
    return False


@scalar
def put_safety_first(terms: Array) -> None:
    """Finishes a plan's terms. Among plans that are all unsafe, comfort must not soften the braking."""
    if terms[TERM.unsafe] > 0:
        terms[TERM.discomfort] = min(terms[TERM.discomfort], _MOST_DISCOMFORT) * (terms[TERM.collision] == 0)
        terms[TERM.acceleration] = terms[TERM.jerk] = 0.0
