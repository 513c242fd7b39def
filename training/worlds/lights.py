"""Traffic lights: their colours through a cycle, and what a log reports of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

GREEN, AMBER, RED, UNKNOWN, UNREPORTED = range(5)
STATUS_NAMES = np.array(["green", "yellow", "red", "unknown"])
_GAP_SECONDS = (0.3, 2.5)


@dataclass(frozen=True)
class Signal:
    cycle: np.ndarray  # the colour in each second

    def colours(self, times: np.ndarray) -> np.ndarray:
        return self.cycle[times.astype(int) % len(self.cycle)]


def without_amber(colours: np.ndarray) -> np.ndarray:
    """As in nuPlan's own logs, which know only red and green."""
    return np.where(colours == AMBER, RED, colours)


def with_gaps(
    rng: np.random.Generator, colours: np.ndarray, period: float, start: int, likely: np.ndarray
) -> np.ndarray:
    """Blanks out short stretches of the (frames, connectors) colours of one approach, which are seen or lost together.

    One gap begins in a `likely` frame, if there is any. None hides the `start` frame or the end of a green, because no
    driver could make up for that.
    """
    reported = colours.copy()
    green = colours == GREEN
    keep = np.append(False, (green[:-1] & ~green[1:]).any(axis=1))
    keep[start] = True
    beginnings = [*rng.permutation(np.flatnonzero(likely))[:1], *rng.integers(1, len(colours), rng.poisson(1.0))]
    margin = round(_GAP_SECONDS[0] / period)
    for first in beginnings:
        last = first + round(rng.uniform(*_GAP_SECONDS) / period)
        around = slice(max(first - margin, 0), last + margin)
        if last < len(colours) and not keep[around].any():
            reported[first:last] = UNREPORTED if rng.random() < 0.6 else UNKNOWN
            keep[first:last] = True
    return reported
