"""nuPlan's LQR tracker and kinematic bicycle model.

A plan is an array of rear-axle poses (x, y, heading), 0.1 s apart and starting at the present.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .columns import EGO, STEP_SECONDS, WHEELBASE
from .geometry import clip, to_frame, wrap
from .launch import Array, scalar

LOOK_AHEAD = 10  # steps
_STOPPING_SPEED = 0.2
ACCELERATION_LAG = 0.2  # s
_STEERING_LAG = 0.05  # s
_SMALL_TURN = 0.1  # rad


class _Profile(NamedTuple):
    """Rows of the tracker's fit to a plan, with a column for each plan step. The last two are working space."""

    speed: int = 0
    curvature: int = 1
    upper: int = 2
    second_upper: int = 3


PROFILE = _Profile()


@scalar
def _turned_forward(forward: float, left: float, turn: float) -> float:
    """A vector's forward part after a small turn. The series is good to 2e-11, and far cheaper than cos and sin."""
    square = turn * turn
    cos = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720)))
    return forward * cos + left * turn * (1 - square * (1 / 6 - square * (1 / 120)))


@scalar
def _fit_speeds(plan: Array, profile: Array, steps: int) -> None:
    """nuPlan's jerk penalty of 1e-4 comes to (I + D2' D2) v = displacement / dt, solved here by banded LDL'."""
    near = far = far_before = pivot = pivot_before = value = value_before = 0.0
    anchor, cos, sin = 0.0, 1.0, 0.0
    for i in range(steps):
        # Which of the three second differences that could hold sample i exist.
        starts, centres, ends = 1.0 * (i < steps - 2), 1.0 * (0 < i < steps - 1), 1.0 * (i > 1)
        if abs(plan[i, 2] - anchor) > _SMALL_TURN:
            anchor, cos, sin = plan[i, 2], math.cos(plan[i, 2]), math.sin(plan[i, 2])
        forward, left = to_frame(plan[i + 1, 0] - plan[i, 0], plan[i + 1, 1] - plan[i, 1], cos, sin)
        along = _turned_forward(forward, left, plan[i, 2] - anchor)
        diagonal = 1 + starts + 4 * centres + ends - near * near * pivot - far_before * far_before * pivot_before
        value, value_before = along / STEP_SECONDS - near * value - far_before * value_before, value
        inverse = 1 / diagonal
        near = (-2 * (starts + centres) - far * near * pivot) * inverse
        far, far_before = starts * inverse, far
        pivot, pivot_before = diagonal, pivot
        profile[PROFILE.speed, i] = value * inverse
        profile[PROFILE.upper, i] = near
        profile[PROFILE.second_upper, i] = far
    after = second_after = 0.0
    for i in range(steps - 1, -1, -1):
        speed = profile[PROFILE.speed, i] - profile[PROFILE.second_upper, i] * second_after
        after, second_after = speed - profile[PROFILE.upper, i] * after, after
        profile[PROFILE.speed, i] = after


@scalar
def _fit_curvatures(plan: Array, profile: Array, steps: int) -> None:
    """The rate penalty of 1e-2 comes to a unit weight on curvature differences, so the system is tridiagonal."""
    stiffness, value = 1e-10, 0.0
    for i in range(steps):
        travel = profile[PROFILE.speed, i] * STEP_SECONDS
        stiffness += travel * travel
        inverse = 1 / (stiffness + 1.0 * (i < steps - 1))
        value = (travel * wrap(plan[i + 1, 2] - plan[i, 2]) + value) * inverse
        stiffness *= inverse
        profile[PROFILE.curvature, i] = value
        profile[PROFILE.upper, i] = inverse
    for i in range(steps - 2, -1, -1):
        profile[PROFILE.curvature, i] += profile[PROFILE.upper, i] * profile[PROFILE.curvature, i + 1]


@scalar
def fit_plan(plan: Array, profile: Array) -> None:
    _fit_speeds(plan, profile, len(plan) - 1)
    _fit_curvatures(plan, profile, len(plan) - 1)


@scalar
def _steering_rate(ego: Array, plan: Array, profile: Array, elapsed: int, acceleration: float) -> float:
    heading = plan[elapsed, 2]
    dx, dy = ego[EGO.x] - plan[elapsed, 0], ego[EGO.y] - plan[elapsed, 1]
    offset = to_frame(dx, dy, math.cos(heading), math.sin(heading))[1]
    angle = wrap(ego[EGO.heading] - heading)
    offset_gain = angle_gain = 0.0  # the response to a unit steering rate
    for k in range(LOOK_AHEAD):
        travel = (ego[EGO.speed] + k * acceleration * STEP_SECONDS) * STEP_SECONDS
        offset += travel * angle
        angle += travel * (
            ego[EGO.steering] * (1 / WHEELBASE) - profile[PROFILE.curvature, min(elapsed + k, len(plan) - 2)]
        )
        offset_gain += travel * angle_gain
        angle_gain += travel * k * (STEP_SECONDS / WHEELBASE)
    return -(offset_gain * offset + 10 * angle_gain * wrap(angle)) / (offset_gain**2 + 10 * angle_gain**2 + 1)


@scalar
def _is_stopping(speed: float, wanted: float) -> bool:
    return wanted <= _STOPPING_SPEED and speed <= _STOPPING_SPEED


@scalar
def speed_gain(speed: float, wanted: float) -> float:
    """The acceleration that the tracker commands for each m/s of error."""
    return 0.5 if _is_stopping(speed, wanted) else 10 / 11


@scalar
def lagged_acceleration(acceleration: float, command: float, seconds: float) -> float:
    return acceleration + (command - acceleration) * seconds / (seconds + ACCELERATION_LAG)


@scalar
def track_plan(ego: Array, plan: Array, profile: Array, elapsed: int, seconds: float, wheelbase: float) -> None:
    """Advances the ego in place along a fitted plan that was made `elapsed` steps ago.

    As in nuPlan, the tracker assumes the Pacifica's wheelbase, whatever the vehicle's is.
    """
    speed = ego[EGO.speed]
    wanted = profile[PROFILE.speed, min(elapsed + LOOK_AHEAD, len(plan) - 2)]
    command = speed_gain(speed, wanted) * (wanted - speed)
    steering_rate = 0.0 if _is_stopping(speed, wanted) else _steering_rate(ego, plan, profile, elapsed, command)

    ego[EGO.x] += speed * math.cos(ego[EGO.heading]) * seconds
    ego[EGO.y] += speed * math.sin(ego[EGO.heading]) * seconds
    ego[EGO.heading] = wrap(ego[EGO.heading] + speed * math.tan(ego[EGO.steering]) / wheelbase * seconds)
    ego[EGO.acceleration] = lagged_acceleration(ego[EGO.acceleration], command, seconds)
    ego[EGO.speed] += ego[EGO.acceleration] * seconds
    steering = ego[EGO.steering] + steering_rate * seconds * seconds / (seconds + _STEERING_LAG)
    ego[EGO.steering] = clip(steering, -math.pi / 3, math.pi / 3)
    yaw_rate = ego[EGO.speed] * math.tan(ego[EGO.steering]) / wheelbase
    ego[EGO.yaw_acceleration] = (yaw_rate - ego[EGO.yaw_rate]) / seconds
    ego[EGO.yaw_rate] = yaw_rate
    ego[EGO.side_speed] = 0.0
    ego[EGO.side_acceleration] = 0.0
