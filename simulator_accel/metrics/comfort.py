"""nuPlan's comfort bounds, on Savitzky-Golay filtered signals."""

from __future__ import annotations

from typing import NamedTuple

from ..columns import EGO, EGO_CENTRE
from ..geometry import norm, wrap
from ..launch import Array, scalar

JERK_WINDOW = 15


class _Trace(NamedTuple):
    """What is kept of each step of a drive."""

    x: int = 0  # the box centre
    y: int = 1
    heading: int = 2  # unwrapped
    speed: int = 3
    forward: int = 4  # accelerations
    sideways: int = 5
    magnitude: int = 6
    smooth_forward: int = 7  # working space from here on
    smooth_magnitude: int = 8
    lane_gain: int = 9


TRACE = _Trace()


@scalar
def centre_acceleration(ego: Array, centre: float) -> float:
    """As nuPlan defines it, with both rotational terms on the forward axis."""
    return ego[EGO.acceleration] + centre * (ego[EGO.yaw_rate] ** 2 + ego[EGO.yaw_acceleration])


@scalar
def record(ego: Array, x: float, y: float, trace: Array, step: int) -> None:
    before = trace[step - 1, TRACE.heading] if step > 0 else 0.0
    trace[step, TRACE.x], trace[step, TRACE.y] = x, y
    trace[step, TRACE.heading] = before + wrap(ego[EGO.heading] - before)
    trace[step, TRACE.speed] = norm(ego[EGO.speed], ego[EGO.side_speed])
    trace[step, TRACE.forward] = centre_acceleration(ego, EGO_CENTRE)
    trace[step, TRACE.sideways] = ego[EGO.side_acceleration]
    trace[step, TRACE.magnitude] = norm(ego[EGO.acceleration], ego[EGO.side_acceleration])


@scalar
def savitzky_golay(trace: Array, column: int, index: int, window: int, order: int, derivative: int) -> float:
    """One output of SciPy's `savgol_filter` (order 2 or 3, unit spacing), by a fit in orthogonal polynomials."""
    size = min(window, len(trace))
    middle = (size - 1) / 2
    if index < size // 2:
        first, at = 0, index - middle
    elif index >= len(trace) - size // 2:
        first = len(trace) - size
        at = index - first - middle
    else:
        first, at = index - (size - 1) // 2, 0.0
    square = size * size
    shift2, shift3 = (square - 1) / 12, (3 * square - 7) / 20
    constant = linear = quadratic = cubic = 0.0
    for i in range(size):
        t, value = i - middle, trace[first + i, column]
        constant += value
        linear += value * t
        quadratic += value * (t * t - shift2)
        cubic += value * t * (t * t - shift3)
    linear *= 12 / (size * (square - 1)) if size > 1 else 0.0
    quadratic *= 180 / (size * (square - 1) * (square - 4)) if size > 2 else 0.0
    cubic *= 2800 / (size * (square - 1) * (square - 4) * (square - 9)) if order == 3 and size > 3 else 0.0
    if derivative == 0:
        return constant / size + linear * at + quadratic * (at * at - shift2) + cubic * at * (at * at - shift3)
    if derivative == 1:
        return linear + 2 * quadratic * at + cubic * (3 * at * at - shift3)
    return 2 * quadratic + 6 * cubic * at


@scalar
def check_comfort(trace: Array, first: int, seconds: float) -> tuple[bool, float]:
    """Whether every step from `first` on keeps the bounds, and their mean absolute jerk. Steps last `seconds`."""
    for i in range(max(first - JERK_WINDOW, 0), len(trace)):
        trace[i, TRACE.smooth_forward] = savitzky_golay(trace, TRACE.forward, i, 8, 2, 0)
        trace[i, TRACE.smooth_magnitude] = savitzky_golay(trace, TRACE.magnitude, i, 8, 2, 0)
    comfortable, total_jerk = True, 0.0
    for i in range(first, len(trace)):
        jerk = abs(savitzky_golay(trace, TRACE.smooth_magnitude, i, JERK_WINDOW, 2, 1)) / seconds
        total_jerk += jerk
        comfortable = (
            comfortable
            and jerk < 8.37
            and -4.05 < trace[i, TRACE.smooth_forward] < 2.40
            and abs(savitzky_golay(trace, TRACE.sideways, i, 8, 2, 0)) < 4.89
            and abs(savitzky_golay(trace, TRACE.smooth_forward, i, JERK_WINDOW, 2, 1)) < 4.13 * seconds
            and abs(savitzky_golay(trace, TRACE.heading, i, 5, 2, 1)) < 0.95 * seconds
            and abs(savitzky_golay(trace, TRACE.heading, i, 5, 3, 2)) < 1.93 * seconds**2
        )
    return comfortable, total_jerk / (len(trace) - first)
