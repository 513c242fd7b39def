"""Turns the later seconds of a plan into a forecast, for the devkit's logs and its open-loop challenge.

A plan is replaced ten times a second, and the tracker reads only its first second. The rest shows how fast the car may
go, whereas drivers mostly keep their pace. Keeping the first seconds and forecasting the rest is PDM-Hybrid's idea
(Dauner et al., 2023). Here the path stays the checked one, and the car is never further along it than was checked.
"""

from __future__ import annotations

import numpy as np

from simulator_accel import EGO, PLAN_POSES, STEP_SECONDS

from ..safety.check import CHECKED_POSES
from ..scene.layout import LINE

KEPT_SECONDS = 2.0
_BLEND_SECONDS = 1.0
_FADING_SECONDS = 2.0  # in which the present acceleration falls to 1/e
_SHARE = 0.3  # of the plan's lead over the present pace that the forecast keeps
_TOWN_SPEED = 5.0  # m/s; up to this, drivers do speed up as the plan does
_BRAKING = 3.0  # m/s2

_TIMES = STEP_SECONDS * np.arange(PLAN_POSES - 1)
_BLEND = ((_TIMES - KEPT_SECONDS) / _BLEND_SECONDS).clip(0, 1)
_SPEED_GAINED = _FADING_SECONDS * (1 - np.exp(-_TIMES / _FADING_SECONDS))  # for each m/s2 at present


def _keep_under_ceiling(speeds: np.ndarray, arcs: np.ndarray, plan: np.ndarray, line: np.ndarray) -> None:
    """Slows the unchecked seconds for the limits, bends and stop lines on the reference line."""
    arc = STEP_SECONDS * speeds[: CHECKED_POSES - 1].sum()
    ahead = slice(max(int(np.searchsorted(arcs, arc)) - 1, 0), None)
    nearest = np.square(plan[ahead, None, :2] - line[:, [LINE.x, LINE.y]]).sum(axis=2).argmin(axis=1)
    ceilings = line[nearest, LINE.ceiling]
    for step in range(CHECKED_POSES - 1, len(speeds)):
        ceiling = np.interp(arc, arcs[ahead], ceilings)
        speeds[step] = min(speeds[step], max(ceiling, speeds[step - 1] - _BRAKING * STEP_SECONDS, 0))
        arc += STEP_SECONDS * speeds[step]


def with_forecast(plan: np.ndarray, ego: np.ndarray, line: np.ndarray) -> np.ndarray:
    """`plan` is [PLAN_POSES, 3], `ego` is [EGO] and `line` is the reference line [STATIONS, LINE], in one frame."""
    planned = np.linalg.norm(np.diff(plan[:, :2], axis=0), axis=1) / STEP_SECONDS
    arcs = STEP_SECONDS * np.append(0, planned.cumsum())
    pace = np.maximum(ego[EGO.speed] + ego[EGO.acceleration] * _SPEED_GAINED, 0)
    likely = np.minimum(planned, np.maximum(pace + _SHARE * (planned - pace), _TOWN_SPEED))
    speeds = planned + _BLEND * (likely - planned)
    _keep_under_ceiling(speeds, arcs, plan, line)
    slowed = np.append(False, np.cumsum(speeds < planned) > 0)
    reached = STEP_SECONDS * np.append(0, speeds.cumsum())[slowed]
    forecast = plan.copy()
    for column, values in enumerate([plan[:, 0], plan[:, 1], np.unwrap(plan[:, 2])]):
        forecast[slowed, column] = np.interp(reached, arcs, values)
    return forecast
