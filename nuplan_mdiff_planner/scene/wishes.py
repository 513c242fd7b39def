"""What the driver wants of a reference line: how readily it overtakes, which gaps it takes, and its orders."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..strategy import Style


class _Order(NamedTuple):
    none: int = 0
    change_left: int = 1
    change_right: int = 2
    overtake: int = 3
    pull_over: int = 4
    stop: int = 5
    keep_lane: int = 6


ORDER = _Order()


class Wishes(NamedTuple):
    """The columns of `Scene.wishes`, or their values."""

    least_gain: Any = 0.36  # the share of a free road's distance that overtaking a moving vehicle must gain
    gap_seconds: Any = 1.0  # that other traffic must be left behind the ego in a lane that it enters
    left_bias: Any = 0.0  # in metres of progress; it settles a tie between the two sides
    speed: Any = 0.0  # m/s to drive at, or 0
    is_cap: Any = False  # whether that speed may only lower the one that the car would choose
    gap: Any = 0.0  # m to keep behind the vehicle ahead
    headway: Any = 0.0  # s more, for each m/s
    order: Any = ORDER.none
    kerb: Any = -1.0  # the side to pull over to; 1 is the left


WISH = Wishes(*range(len(Wishes._fields)))
# A head of the user's own decides as base does.
_BY_STRATEGY = {
    "aggressive": Wishes(least_gain=0.12, gap_seconds=0.6),
    "comfortable": Wishes(least_gain=0.5, gap_seconds=1.3),
    "conservative": Wishes(least_gain=0.64, gap_seconds=1.6),
}
_WIDEST_BIAS = 0.5


def wishes_for(style: Style, seed: int) -> Wishes:
    base, own = np.array(Wishes()), np.array(_BY_STRATEGY.get(style.strategy, Wishes()))
    bias = np.random.default_rng(seed).uniform(-_WIDEST_BIAS, _WIDEST_BIAS)
    return Wishes(*(base + style.intensity * (own - base)).tolist())._replace(left_bias=bias)
