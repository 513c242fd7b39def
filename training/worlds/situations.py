"""The kinds of scenario that can be asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

from .layout import Controls

MIX = "mix"


@dataclass(frozen=True)
class Situation:
    event_shares: dict[str, float]  # a world that lacks an event gives its share to the others
    controls: Controls = field(default_factory=Controls)
    needs_speed_limits: bool = False


SITUATIONS = {
    MIX: Situation(
        {"turn": 0.39, "lane_change": 0.11, "passing": 0.15, "start": 0.06, "stop": 0.04, "junction": 0.07}
        | {"amber": 0.04, "red": 0.03, "stop_sign": 0.04, "cruise": 0.06, "wait": 0.01}
    ),
    "signals": Situation({"amber": 0.4, "red": 0.35, "green": 0.25}, Controls(signals=2.0), needs_speed_limits=True),
    "stop_sign": Situation({"stop_sign": 1.0}, Controls(signals=-1.0, stop_signs=1.0)),
}
