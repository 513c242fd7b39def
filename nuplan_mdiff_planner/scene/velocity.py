"""Checks a box's reported velocity against its own movement. Some sources report zero for people who walk."""

from __future__ import annotations

import numpy as np

from simulator_accel import BOX, STEP_SECONDS, Observation
from simulator_accel.kernel_api import ago, norm, scalar

_LEG_STEPS = 2
_LEGS = 2  # one leg alone could be a jump in perception
_LEAST_ERROR = 0.7  # m/s; a smaller one is within the noise of positions
_LEAST_SHARE = 0.5  # of the greater speed; errors in timestamps stay under it
_STEADINESS = 0.3  # share of the error by which the legs may differ


@scalar
def believed_velocity(seen: Observation, b: int, slot: int, age: int) -> tuple[float, float]:
    """That of the box which was in the slot `age` steps ago: as reported, unless it has steadily moved otherwise."""
    box = seen.boxes[ago(seen, b, age)][slot]
    vx, vy = np.float64(box[BOX.vx]), np.float64(box[BOX.vy])
    later, error_x, error_y, unsteadiness = box, 0.0, 0.0, 0.0
    for leg in range(_LEGS):
        earlier = seen.boxes[ago(seen, b, age + (leg + 1) * _LEG_STEPS)][slot]
        if not earlier[BOX.present] or earlier[BOX.track] != box[BOX.track]:
            return vx, vy
        seconds = _LEG_STEPS * STEP_SECONDS
        leg_x = np.float64(later[BOX.x] - earlier[BOX.x]) / seconds - (later[BOX.vx] + earlier[BOX.vx]) / 2
        leg_y = np.float64(later[BOX.y] - earlier[BOX.y]) / seconds - (later[BOX.vy] + earlier[BOX.vy]) / 2
        if leg > 0:
            unsteadiness = max(unsteadiness, norm(leg_x - error_x / leg, leg_y - error_y / leg))
        later, error_x, error_y = earlier, error_x + leg_x, error_y + leg_y
    error_x, error_y = error_x / _LEGS, error_y / _LEGS
    error, fastest = norm(error_x, error_y), max(norm(vx, vy), norm(vx + error_x, vy + error_y))
    if error < max(_LEAST_ERROR, _LEAST_SHARE * fastest) or unsteadiness > _STEADINESS * error:
        return vx, vy
    return vx + error_x, vy + error_y
