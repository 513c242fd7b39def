"""What the ego may do about an object that it already touches."""

from __future__ import annotations

from simulator_accel import KIND
from simulator_accel.kernel_api import Array, Rectangle, load_rectangle, scalar, separation, to_frame

from .layout import FUTURE, OBJECT

_PROBE = 0.1  # m of driving on
_LEAST_OPENING = 0.003  # m by which that must part them: an angle of about 2 degrees
_SAME_WAY_COSINE = 0.7
_IN_LINE = 1.7  # m between their centre lines
_LEAVING_SPEED = 0.3  # m/s by which a vehicle ahead must be the faster


@scalar
def holds_ego(ego: Rectangle, speed: float, about: Array, state: Array) -> bool:
    """False if driving on moves away from it, or if it is a vehicle that came from behind and does the pushing."""
    other = load_rectangle(state, 0)
    forward, left = to_frame(other.x - ego.x, other.y - ego.y, ego.cos, ego.sin)
    cosine = to_frame(other.cos, other.sin, ego.cos, ego.sin)[0]
    in_line = about[OBJECT.kind] == KIND.vehicle and cosine > _SAME_WAY_COSINE and abs(left) < _IN_LINE
    if in_line and (forward < 0 or state[FUTURE.speed] * cosine > speed + _LEAVING_SPEED):
        return False
    if abs(forward) < ego.half_length and abs(left) < ego.half_width:  # it is under the car
        return True
    moved = Rectangle(
        ego.x + _PROBE * ego.cos, ego.y + _PROBE * ego.sin, ego.cos, ego.sin, ego.half_length, ego.half_width
    )
    return separation(moved, other) - separation(ego, other) < _LEAST_OPENING
