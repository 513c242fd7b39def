"""The plots over time that the page and the pictures share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simulator_accel import COMFORT_BOUNDS, EGO, LEAST_TIME_TO_COLLISION, LONGEST_TIME_TO_COLLISION, Fault

from .trace import Trace

_ON_ACCELERATION = ("ego_is_comfortable",)
_ON_TIME_TO_COLLISION = ("no_ego_at_fault_collisions", "time_to_collision_within_bound")


class Plot(NamedTuple):
    title: str
    values: np.ndarray  # for each snapshot
    low: float
    high: float
    faults: list[Fault]
    bounds: tuple[float, ...] = ()
    expert: np.ndarray | None = None


def plots_of(trace: Trace) -> list[Plot]:
    """Each fault is marked on one of them."""
    review, expert, bounds = trace.review, trace.expert[:, EGO.speed], COMFORT_BOUNDS["acceleration"]
    rough = [fault for fault in review.faults if fault.metric in _ON_ACCELERATION]
    close = [fault for fault in review.faults if fault.metric in _ON_TIME_TO_COLLISION]
    others = [fault for fault in review.faults if fault not in rough + close]
    low, high = min(review.acceleration.min(), bounds[0]) - 0.6, max(review.acceleration.max(), bounds[1]) + 0.6
    longest = LONGEST_TIME_TO_COLLISION + 0.1
    times = np.fmin(review.time_to_collision, LONGEST_TIME_TO_COLLISION)
    return [
        Plot("Speed (m/s)", trace.speeds, -0.3, max(trace.speeds.max(), expert.max()) + 3, others, expert=expert),
        Plot("Acceleration (m/s²)", review.acceleration, low, high, rough, bounds),
        Plot(
            f"Time to collision, up to {LONGEST_TIME_TO_COLLISION:g} s",
            times,
            -0.05,
            longest,
            close,
            (LEAST_TIME_TO_COLLISION,),
        ),
    ]
