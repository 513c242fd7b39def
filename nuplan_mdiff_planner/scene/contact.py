"""What the ego may do about an object that it already touches."""

from __future__ import annotations

from simulator_accel import KIND
from simulator_accel.kernel_api import Array, Rectangle, scalar, separation, to_frame

from .layout import FUTURE, OBJECT

_PROBE = 0.1  # m of driving on
_LEAST_OPENING = 0.003  # m by which that must part them: an angle of about 2 degrees
_SAME_WAY_COSINE = 0.7
_IN_LINE = 1.7  # m between their centre lines
_LEAVING_SPEED = 0.3  # m/s by which a vehicle ahead must be the faster


@scalar
def is_pushing(ego: Rectangle, speed: float, about: Array, state: Array, was_pushing: bool) -> bool:
    """Whether it is a vehicle that ran into the ego from behind. A replayed one drives on through the ego."""
    forward, left = to_frame(state[FUTURE.x] - ego.x, state[FUTURE.y] - ego.y, ego.cos, ego.sin)
    cosine = to_frame(state[FUTURE.cos], state[FUTURE.sin], ego.cos, ego.sin)[0]
    if was_pushing:
        return forward < ego.half_length or about[OBJECT.moving] > 0
    in_line = about[OBJECT.kind] == KIND.vehicle and cosine > _SAME_WAY_COSINE and abs(left) < _IN_LINE
    from_behind = about[OBJECT.kind] == KIND.vehicle and about[OBJECT.moving] > 0 and forward < -ego.half_length
    return from_behind or (in_line and (forward < 0 or state[FUTURE.speed] * cosine > speed + _LEAVING_SPEED))


@scalar
def holds_ego(ego: Rectangle, other: Rectangle) -> bool:
    """False only if driving on moves away from it."""
    forward, left = to_frame(other.x - ego.x, other.y - ego.y, ego.cos, ego.sin)
    if abs(forward) < ego.half_length and abs(left) < ego.half_width:  # it is under the car
        return True
    moved = Rectangle(
        ego.x + _PROBE * ego.cos, ego.y + _PROBE * ego.sin, ego.cos, ego.sin, ego.half_length, ego.half_width
    )
    return separation(moved, other) - separation(ego, other) < _LEAST_OPENING
