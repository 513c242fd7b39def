"""The results of `mdiff evaluate` and `mdiff simulate`, for people and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simulator_accel import NUPLAN_METRICS

from ..evaluation import confidence_interval


@dataclass(frozen=True)
class ScenarioResult:
    """A failed scenario has an error, and counts as 0."""

    log_name: str
    token: str
    score: float = 0.0
    mean_speed: float = 0.0
    mean_jerk: float = 0.0
    metrics: dict[str, float] = field(default_factory=lambda: dict.fromkeys(NUPLAN_METRICS, 0.0))
    steps: int = 0
    fallback_steps: int = 0
    error: str | None = None


def summarise(results: Sequence[ScenarioResult]) -> dict[str, Any]:
    shown = ("log_name", "token", "score", "mean_speed", "mean_jerk", "metrics")
    return {
        "score": float(np.mean([result.score for result in results])),
        "failed": sum(result.error is not None for result in results),
        "fallback_share": sum(result.fallback_steps for result in results)
        / max(sum(result.steps for result in results), 1),
        "scenarios": [{name: getattr(result, name) for name in shown} for result in results],
    }


def as_text(results: Sequence[ScenarioResult]) -> str:
    summary, interval = summarise(results), confidence_interval(np.array([result.score for result in results]))
    lines = [
        f"Score {summary['score']:.1f} +/- {interval:.1f} (95%) on {len(results)} scenarios, {summary['failed']} failed"
    ]
    lines += [f"  {name:34}{np.mean([result.metrics[name] for result in results]):.3f}" for name in NUPLAN_METRICS]
    lines += [
        f"  {name:34}{np.mean([getattr(result, name) for result in results]):.3f}"
        for name in ("mean_speed", "mean_jerk")
    ]
    lines.append(f"The fallback drove {summary['fallback_share']:.1%} of steps")
    return "\n".join(lines)
