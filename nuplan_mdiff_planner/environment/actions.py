"""Turns pedal and steering actions into the plans that nuPlan's tracker follows."""

from __future__ import annotations

import numpy as np

from simulator_accel import EGO, STEP_SECONDS
from simulator_accel.kernel_api import LOOK_AHEAD

_FULL_THROTTLE, _FULL_BRAKING = 2.5, 5.0  # m/s2
_TIGHTEST_TURN = 0.25  # 1/m
_FULL_CORNERING = 5.0  # m/s2; it narrows the steering at speed, so that one scale suits a car park and a highway


def plans_for(actions: np.ndarray, egos: np.ndarray, steps: int) -> np.ndarray:
    """Arcs [B, poses, 3] of constant acceleration, long enough to track for `steps`, from actions [B, 2] in [-1, 1]."""
    pedal, steering = actions[:, :1], actions[:, 1:]
    speed = egos[:, [EGO.speed]].clip(min=0)
    acceleration = pedal * np.where(pedal > 0, _FULL_THROTTLE, _FULL_BRAKING)
    curvature = steering * _FULL_CORNERING / np.maximum(speed**2, _FULL_CORNERING / _TIGHTEST_TURN)
    seconds = np.arange(LOOK_AHEAD + steps + 1) * STEP_SECONDS
    travel = (speed + acceleration * seconds).clip(min=0) * STEP_SECONDS
    heading = egos[:, [EGO.heading]] + curvature * (travel.cumsum(1) - travel)
    moves = travel[..., None] * np.stack([np.cos(heading), np.sin(heading)], -1)
    return np.concatenate([egos[:, None, :2] + moves.cumsum(1) - moves, heading[..., None]], -1)
