"""How the simulated ego meets the forecast objects at one frame: collisions, close calls and clearance."""

from __future__ import annotations

from simulator_accel import KIND
from simulator_accel.kernel_api import (
    AHEAD_COSINE,
    STOPPED_SPEED,
    Array,
    Rectangle,
    bearing_cosine,
    contact_interval,
    load_rectangle,
    scalar,
    separation,
    to_frame,
)

from ..scene.layout import FUTURE, OBJECT

CLOSE_CALL_FAULT = 2.0  # the close call at which the time to collision falls under nuPlan's bound
_CLOSE_CALL_SECONDS = 1.4  # a longer time to collision costs nothing
_STANDING_SECONDS = 1.15  # the same for an object that stands, whose forecast is surer
_NUPLAN_SECONDS = 0.95  # nuPlan's bound
_NEAR_MISS_WIDTH = 0.45  # m by which a moving object is also tried wider, since its heading is uncertain
_EXACT_SHARE, _NEAR_MISS_SHARE = 0.7, 0.3
_SIDE_SHARE = 0.4  # of a close call beside an ego that keeps its lane, which nuPlan does not count
_ONCOMING_COSINE = -0.5
_NEAR = 2.2  # m; a wider gap costs nothing

# The gap that is kept from an object: metres at rest, metres more for each m/s, and the most.
_PERSON_MARGIN = (0.7, 0.07, 1.5)
_MOVING_MARGIN = (0.55, 0.03, 0.9)
_STANDING_MARGIN = (0.3, 0.03, 0.65)
_CROWDING_AT_REST, _CROWDING_PER_SPEED = 0.5, 0.25  # the cost of having no margin left
# The speed at which it may be passed, in case it moves out: m/s with no gap, and m/s more for each metre.
_PAST_PERSON = (3.0, 3.5)
_PAST_TRAFFIC = (2.5, 3.0)  # that goes our way, and so may change lane
_PAST_OTHERS = (6.0, 7.0)
_PASSING_COST = 0.25  # for each m/s too fast

# Contacts for which nuPlan blames the other driver are still to be avoided.
_BEING_HIT, _BEING_SIDESWIPED = 3.0, 8.0
_SEVERE_SPEED = 8  # m/s of own and closing speed that double a collision's cost


@scalar
def excess(value: float, bound: float) -> float:
    return max(value - bound, 0.0)


@scalar
def _nearness(ego: Rectangle, speed: float, other: Rectangle, other_speed: float, onset: float) -> float:
    """Rises to 1 as the time to collision falls to nuPlan's bound, and then jumps to CLOSE_CALL_FAULT."""
    first, last = contact_interval(ego, speed, other, other_speed)
    if first > last or not 0 < first < onset:
        return 0.0
    nearness = (onset - first) / (onset - _NUPLAN_SECONDS)
    return nearness * nearness if nearness < 1 else 1 + nearness


@scalar
def _crowding(about: Array, gap: float, speed: float, passing: float, cosine: float) -> float:
    """Being too near an object, or going past it too fast to react if it should move out."""
    if about[OBJECT.kind] == KIND.pedestrian or about[OBJECT.kind] == KIND.bicycle:
        margins, speeds = _PERSON_MARGIN, _PAST_PERSON
    elif about[OBJECT.moving]:
        margins, speeds = _MOVING_MARGIN, (_PAST_TRAFFIC if cosine > 0 else _PAST_OTHERS)
    else:
        margins, speeds = _STANDING_MARGIN, _PAST_OTHERS
    (at_rest, per_speed, widest), (slowest, per_metre) = margins, speeds
    intrusion = excess(1 - gap / min(at_rest + per_speed * speed, widest), 0.0)
    too_fast = excess(passing, slowest + per_metre * gap) * (gap < _NEAR)
    return intrusion**2 * (_CROWDING_AT_REST + _CROWDING_PER_SPEED * speed) + _PASSING_COST * too_fast


@scalar
def meet_objects(
    objects: Array, frame: Array, ego: Rectangle, centre: float, speed: float, in_lane: bool
) -> tuple[float, float, float]:
    """The severity of a collision that would be the ego's fault, of close calls, and of passing too near."""
    collision = close_call = clearance = 0.0
    for i in range(len(frame)):
        forward, left = to_frame(frame[i, FUTURE.x] - ego.x, frame[i, FUTURE.y] - ego.y, ego.cos, ego.sin)
        cos, sin = to_frame(frame[i, FUTURE.cos], frame[i, FUTURE.sin], ego.cos, ego.sin)
        other_speed = frame[i, FUTURE.speed]
        aside = abs(left) - ego.half_width - frame[i, FUTURE.half_width] - abs(sin) * frame[i, FUTURE.half_length]
        if aside > _NEAR + other_speed * abs(sin) * _CLOSE_CALL_SECONDS or objects[i, OBJECT.ignored]:
            continue
        apart = abs(forward) - ego.half_length - frame[i, FUTURE.half_length] - frame[i, FUTURE.half_width]
        closing = abs(speed - other_speed * cos)
        if apart > _NEAR + closing * _CLOSE_CALL_SECONDS:
            continue
        other = load_rectangle(frame[i], 0)
        gap, bearing = separation(ego, other), bearing_cosine(ego, centre, other.x, other.y)
        if gap <= 0:
            if speed <= STOPPED_SPEED or (other_speed > STOPPED_SPEED and bearing < -AHEAD_COSINE):
                clearance += _BEING_HIT
            elif in_lane and other_speed > STOPPED_SPEED and bearing < AHEAD_COSINE:
                clearance += _BEING_SIDESWIPED
            else:
                collision = max(collision, 1 + (closing + speed) / _SEVERE_SPEED)
            continue
        passing = speed - max(other_speed * cos, 0.0)
        clearance += _crowding(objects[i], gap, speed, passing, cos)
        if speed > STOPPED_SPEED and bearing >= -AHEAD_COSINE:
            onset = _CLOSE_CALL_SECONDS if objects[i, OBJECT.moving] else _STANDING_SECONDS
            nearness = _nearness(ego, speed, other, other_speed, onset)
            if objects[i, OBJECT.moving]:
                half_width = other.half_width + min(_NEAR_MISS_WIDTH, gap / 2)
                wider = Rectangle(other.x, other.y, other.cos, other.sin, other.half_length, half_width)
                nearness = _EXACT_SHARE * nearness + _NEAR_MISS_SHARE * _nearness(ego, speed, wider, other_speed, onset)
            if objects[i, OBJECT.moving] and cos < _ONCOMING_COSINE:
                # On a bend, oncoming traffic points at the ego as it goes by. That is no reason for an emergency stop.
                nearness = min(nearness, CLOSE_CALL_FAULT)
            close_call = max(close_call, nearness * (1.0 if bearing > AHEAD_COSINE or not in_lane else _SIDE_SHARE))
    return collision, close_call, clearance
