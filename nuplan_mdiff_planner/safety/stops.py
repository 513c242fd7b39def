"""A plan that brings the car to a true stop.

nuPlan's tracker closes on a standing plan exponentially, so the car creeps on for seconds, and a creeping car is to
blame for whatever touches it. This plan asks for a little reversing instead, just enough to stop without overshoot.
"""

from __future__ import annotations

import math

from torch import Tensor

from simulator_accel import EGO, PLAN_POSES, STEP_SECONDS
from simulator_accel.kernel_api import LOOK_AHEAD, Array, Kernel, lagged_acceleration, scalar, speed_gain

from ..scene.context import SceneContext

_SPEED_FEEDBACK, _ACCELERATION_FEEDBACK = 4.5, 0.9  # critically damped, given the vehicle's lag
_FIRM_BRAKING = 3.7  # m/s2


@scalar
def plan_firm_stop(ego: Array, plan: Array) -> None:
    """Fills `plan` [poses, 3] along the ego's heading."""
    speed, acceleration, travel = ego[EGO.speed], ego[EGO.acceleration], 0.0
    for step in range(len(plan)):
        plan[step, 0] = ego[EGO.x] + travel * math.cos(ego[EGO.heading])
        plan[step, 1] = ego[EGO.y] + travel * math.sin(ego[EGO.heading])
        plan[step, 2] = ego[EGO.heading]
        # The tracker reads each speed LOOK_AHEAD steps early, so the car's own state is followed that much later.
        command = -_SPEED_FEEDBACK * speed - _ACCELERATION_FEEDBACK * acceleration
        command = max(command, min(-_FIRM_BRAKING, -speed * speed_gain(speed, 0.0)))
        travel += (speed + command / speed_gain(speed, 0.0) * min(step / LOOK_AHEAD, 1.0)) * STEP_SECONDS
        if step >= LOOK_AHEAD:
            acceleration = lagged_acceleration(acceleration, command, STEP_SECONDS)
            speed += acceleration * STEP_SECONDS


@Kernel
def plan_firm_stops(b: int, egos: Array, plans: Array) -> None:
    plan_firm_stop(egos[b], plans[b, 0])


def firm_stop(context: SceneContext) -> Tensor:
    """Plans [B, 1, PLAN_POSES, 3]."""
    plans = context.empty(1, PLAN_POSES, 3)
    plan_firm_stops(len(context), context.seen.ego, plans)
    return plans
