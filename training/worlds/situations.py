"""The kinds of scenario, and the situations that users choose among. A situation is a mix of kinds."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable

import numpy as np

from . import layout, scripts, turning_layouts
from .demand import Demand
from .drivers import Scripted, Simulated
from .layout import Layout, TownStyle
from .scripts import Way
from .world import Setting


@dataclass(frozen=True)
class Kind:
    layout: Callable[[np.random.Generator], Layout]
    driver: Simulated | Scripted
    setting: Setting = field(default_factory=Setting)
    real_road_share: float = 0.0  # of its worlds, which are districts of SUMO's own networks
    fits_any_network: bool = True


def _town(**style: Any) -> Callable[[np.random.Generator], Layout]:
    return partial(layout.town, style=TownStyle(**style))


def _wide_road(rng: np.random.Generator, highway_share: float, **style: Any) -> Layout:
    return layout.highway(rng) if rng.random() < highway_share else _town(lanes=(0, 0.55, 0.35, 0.1), **style)(rng)


def _queue(event: str, demand: Demand, **style: Any) -> Kind:
    setting = Setting(crosswalk_share=1.0 if demand.crossing_share else 0.5, blocked_lanes=False)
    return Kind(_town(lanes=(0.85, 0.15), one_way=0.05, **style), Simulated({event: 1.0}, demand), setting)


def _blockage(way: Way, real_road_share: float, **style: Any) -> Kind:
    script = Scripted(partial(scripts.blockage, way=way))
    return Kind(_town(extra_length=120.0, **style), script, _CLEAR_LANES, real_road_share)


def _lane_change(headways: tuple[float, float]) -> Kind:
    roads = partial(_wide_road, highway_share=0.25, signals=0.2, stop_signs=0.3, extra_length=60.0)
    return Kind(roads, Scripted(partial(scripts.forced_lane_change, headways=headways)), _CLEAR_LANES, 0.15)


_CLEAR_LANES = Setting(blocked_lanes=False)
_EVERYDAY = Simulated(
    {"turn": 0.39, "lane_change": 0.11, "passing": 0.15, "start": 0.06, "stop": 0.04, "junction": 0.07}
    | {"amber": 0.04, "red": 0.03, "stop_sign": 0.04, "roundabout": 0.1, "cruise": 0.06, "wait": 0.01}
)
_NO_SIGNALS = {"signals": -1.0}
_CROSSING = Demand((0.08, 0.16), halts=False, crossing_share=0.35)

KINDS = {
    "town": Kind(_town(), _EVERYDAY),
    "highway": Kind(layout.highway, _EVERYDAY, fits_any_network=False),
    "real_roads": Kind(_town(), _EVERYDAY, real_road_share=1.0, fits_any_network=False),
    "signals": Kind(_town(signals=2.0), Simulated({"amber": 0.4, "red": 0.35, "green": 0.25}), Setting(1.0)),
    "stop_sign": Kind(
        _town(lanes=(0.65, 0.35), stop_signs=1.0, **_NO_SIGNALS), Simulated({"stop_sign": 1.0}, Demand((0.05, 0.11)))
    ),
    "crossing": _queue("crossing", _CROSSING, stop_signs=0.0, **_NO_SIGNALS),
    "queue_light": _queue("queue_light", Demand((0.08, 0.16), halts=False), signals=2.0),
    "queue_sign": _queue("queue_sign", Demand((0.07, 0.13), halts=False), stop_signs=1.0, **_NO_SIGNALS),
    "queue_crossing": _queue("queue_crossing", _CROSSING, stop_signs=0.0, **_NO_SIGNALS),
    "blockage_next_lane": _blockage(Way.NEXT_LANE, 0.2, lanes=(0, 0.65, 0.35)),
    "blockage_shoulder": _blockage(Way.SHOULDER, 0.0, lanes=(1.0,), one_way=0.5, wide_shoulders=True),
    "blockage_opposite": _blockage(Way.OPPOSITE, 0.3, lanes=(1.0,), one_way=0.0),
    "slow_leader": Kind(
        partial(_wide_road, highway_share=0.35, extra_length=220.0),
        Scripted(scripts.slow_leader),
        Setting(speed_limit_share=1.0, blocked_lanes=False),
    ),
    "lane_change_light": _lane_change((5.0, 12.0)),
    "lane_change_medium": _lane_change((2.4, 4.5)),
    "lane_change_dense": _lane_change((1.3, 2.2)),
    "roundabout": Kind(turning_layouts.roundabout, Simulated({"roundabout": 1.0}, Demand((0.04, 0.11)))),
    "u_turn": Kind(turning_layouts.median_gap, Scripted(scripts.u_turn), _CLEAR_LANES, fits_any_network=False),
    "single_track_one_way": Kind(
        _town(lanes=(1.0,), one_way=0.7, narrow=True, signals=0.2),
        Simulated({"turn": 0.8, "passing": 0.2}),
        fits_any_network=False,
    ),
    "single_track_parked": _blockage(Way.SINGLE_TRACK, 0.2, lanes=(1.0,), one_way=0.0, narrow=True),
    "off_lane_forecourt": Kind(
        _town(extra_length=80.0), Scripted(scripts.leave_forecourt), Setting(blocked_lanes=False, forecourts=True), 0.15
    ),
    "off_lane_askew": Kind(_town(extra_length=80.0), Scripted(scripts.start_askew), _CLEAR_LANES, 0.25),
}

# The kinds in each situation, with their weights. These are also their percentages in the default mix.
_GROUPS = {
    "ordinary": {"town": 30.0, "highway": 8.0, "real_roads": 18.0},
    "signals": {"signals": 3.0},
    "stop_sign": {"stop_sign": 2.0},
    "crossing": {"crossing": 2.0},
    "queue": {"queue_light": 2.0, "queue_sign": 1.5, "queue_crossing": 1.5},
    "blockage": {"blockage_next_lane": 4.0, "blockage_shoulder": 2.0, "blockage_opposite": 5.0},
    "slow_leader": {"slow_leader": 3.5},
    "lane_change": {"lane_change_light": 1.5, "lane_change_medium": 1.5, "lane_change_dense": 1.5},
    "roundabout": {"roundabout": 3.0},
    "u_turn": {"u_turn": 2.0},
    "single_track": {"single_track_one_way": 2.0, "single_track_parked": 2.0},
    "off_lane": {"off_lane_forecourt": 3.0, "off_lane_askew": 1.0},
}
MIX = "mix"
SITUATIONS = {MIX: {kind: weight for group in _GROUPS.values() for kind, weight in group.items()}, **_GROUPS}


def apportion(situation: str, scenarios: int, on_own_network: bool) -> dict[str, int]:
    """The number of scenarios of each kind in a situation. The name of a kind stands for that kind alone."""
    if situation not in SITUATIONS and situation not in KINDS:
        raise ValueError(f"There is no situation {situation!r}: choose from {', '.join(SITUATIONS)}")
    weights = SITUATIONS.get(situation, {situation: 1.0})
    if on_own_network:
        # No network can be relied on to hold everything in the mix.
        weights = SITUATIONS["ordinary"] if situation == MIX else weights
        weights = {kind: weight for kind, weight in weights.items() if KINDS[kind].fits_any_network}
        if not weights:
            raise ValueError(f"The situation {situation} has roads of its own, and cannot be set on a given network")
    counts = dict.fromkeys(weights, 0)
    for _ in range(scenarios):  # by highest averages, so that a larger set never has fewer of a kind
        counts[max(weights, key=lambda kind: weights[kind] / (counts[kind] + 0.5))] += 1
    return {kind: count for kind, count in counts.items() if count}
