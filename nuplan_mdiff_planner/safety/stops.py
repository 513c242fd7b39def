"""Plans that bring the car to a true stop.

nuPlan's tracker brakes in proportion to the difference between the car's speed and the plan's speed one second ahead.
With a standing plan, braking therefore fades as the car slows, and the car creeps on for seconds. These plans give the
car's own course for their first half second, and then ask for as much reversing as makes the tracker brake properly.
The car itself does not reverse, because it is given a new plan at every step.
"""

from __future__ import annotations

import math

from torch import Tensor

from simulator_accel import EGO, PLAN_POSES, STEP_SECONDS
from simulator_accel.kernel_api import (
    ACCELERATION_LAG,
    LOOK_AHEAD,
    Array,
    Kernel,
    lagged_acceleration,
    scalar,
    speed_gain,
)

from ..scene.context import SceneContext
from ..scene.frenet import line_value
from ..scene.layout import LINE, OWN, Scene

# The most braking that is asked for in m/s2, and how fast the speed is then taken away in 1/s.
_STOPS = ((3.7, 4.5), (8.0, 8.0))
FIRM, HARD = range(len(_STOPS))  # the first is within nuPlan's comfort bound, and the second is for emergencies
_TRUE_STEPS = 6  # the tracker's fit of the speed at LOOK_AHEAD hardly depends on these


@scalar
def _brake(speed: float, acceleration: float, stop: int) -> tuple[float, float, float]:
    """The speed that a plan must ask for, and the speed and acceleration that the car has a step later."""
    braking, rate = _STOPS[stop]
    gain = speed_gain(speed, 0.0)
    settling = speed + ACCELERATION_LAG * acceleration  # the speed that is left once the present braking has faded
    command = max(-rate * settling, min(-braking, -speed * gain))
    acceleration = lagged_acceleration(acceleration, command, STEP_SECONDS)
    return speed + command / gain, speed + acceleration * STEP_SECONDS, acceleration


@Kernel
def plan_each_stop(i: int, egos: Array, scene: Scene, plans: Array) -> None:
    """Along an arc that leaves from the ego's pose and bends as the reference line does there."""
    b, stop = i // len(_STOPS), i % len(_STOPS)
    ego, plan = egos[b], plans[b, stop]
    x, y, heading = ego[EGO.x], ego[EGO.y], ego[EGO.heading]
    curvature = line_value(scene.line[b], scene.own[b, OWN.station], LINE.curvature)
    speed, acceleration = ego[EGO.speed], ego[EGO.acceleration]
    for step in range(len(plan)):
        plan[step, 0], plan[step, 1], plan[step, 2] = x, y, heading
        if step == _TRUE_STEPS:  # the tracker reads each speed LOOK_AHEAD steps early, so the stop begins again
            speed, acceleration = ego[EGO.speed], ego[EGO.acceleration]
        asked, next_speed, next_acceleration = _brake(speed, acceleration, stop)
        travel = (speed if step < _TRUE_STEPS else asked) * STEP_SECONDS
        x, y, heading = x + travel * math.cos(heading), y + travel * math.sin(heading), heading + travel * curvature
        if step < _TRUE_STEPS or step >= LOOK_AHEAD:
            speed, acceleration = next_speed, next_acceleration


def aimed_speeds(plans: Tensor) -> Tensor:
    """nuPlan's tracker closes on a plan's speed at LOOK_AHEAD, so the car stays under a bound that this does."""
    return (plans[:, LOOK_AHEAD + 1, :2] - plans[:, LOOK_AHEAD, :2]).norm(dim=-1) / STEP_SECONDS


def stopping_plans(context: SceneContext) -> Tensor:
    """[B, 2, PLAN_POSES, 3]: the FIRM stop and the HARD one."""
    plans = context.empty(len(_STOPS), PLAN_POSES, 3)
    plan_each_stop(len(context) * len(_STOPS), context.seen.ego, context.scene, plans)
    return plans
