"""The paired difference between two results, B less A, on the scenarios that both have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from simulator_accel.files import UNTAGGED

from ..evaluation import confidence_interval
from .report import MOST_LISTED, interval_text, losses, measures, printable, table
from .results import Result, ScenarioResult

_LEAST_CHANGE = 0.05  # points; less would be shown as none


def _difference(pairs: Sequence[tuple[float, float]]) -> dict[str, float]:
    a, b = np.array(pairs).T
    means = {"a": float(a.mean()), "b": float(b.mean())}
    return {"difference": float((b - a).mean()), "interval": confidence_interval(b - a), **means, "count": len(pairs)}


def _by_scenario(result: Result, side: str) -> dict[tuple[str, str], ScenarioResult]:
    rows = {(row.log_name, row.token): row for row in result.scenarios}
    if len(rows) < len(result.scenarios):
        raise ValueError(f"{side} lists a scenario twice")
    return rows


def _change(a: ScenarioResult, b: ScenarioResult) -> dict[str, Any]:
    scenario_type = b.scenario_type if a.scenario_type == UNTAGGED else a.scenario_type
    names = {"log_name": a.log_name, "token": a.token, "scenario_type": scenario_type}
    scores = {"difference": b.score - a.score, "a": a.score, "b": b.score}
    return {**names, **scores, "a_lost": losses(a), "b_lost": losses(b)}


def compare(a: Result, b: Result) -> dict[str, Any]:
    """The JSON of `mdiff compare`. Its scenarios are sorted by how much they changed."""
    rows_a, rows_b = _by_scenario(a, "A"), _by_scenario(b, "B")
    pairs = [(row, rows_b[key]) for key, row in rows_a.items() if key in rows_b]
    if not pairs:
        raise ValueError("the two results have no scenario in common")
    if not any(first.metrics.keys() & second.metrics.keys() for first, second in pairs):
        raise ValueError("the two results have no metric in common: an open-loop score is not a closed-loop one")
    changes = [_change(*pair) for pair in pairs]
    types: dict[str, list[tuple[float, float]]] = {}
    for change in changes:
        types.setdefault(change["scenario_type"], []).append((change["a"], change["b"]))
    metrics: dict[str, list[tuple[float, float]]] = {}
    for first, second in (map(measures, pair) for pair in pairs):
        for name in filter(second.__contains__, first):
            metrics.setdefault(name, []).append((first[name], second[name]))
    return {
        **_difference([(change["a"], change["b"]) for change in changes]),
        "planners": [a.planner, b.planner],
        "challenges": [a.challenge, b.challenge],
        "failed": [sum(row.error is not None for row in side) for side in zip(*pairs)],
        "by_type": {name: _difference(types[name]) for name in sorted(types)},
        "by_metric": {name: _difference(values) for name, values in metrics.items()},
        "only_in_a": [{"log_name": log, "token": token} for log, token in rows_a if (log, token) not in rows_b],
        "only_in_b": [{"log_name": log, "token": token} for log, token in rows_b if (log, token) not in rows_a],
        "scenarios": sorted(changes, key=lambda change: -abs(change["difference"])),
    }


def _cells(row: dict[str, Any], digits: int) -> list[str]:
    return [f"{row['a']:.{digits}f}", f"{row['b']:.{digits}f}", f"{row['difference']:+.{digits}f}"]


def _verdict(comparison: dict[str, Any]) -> str:
    if comparison["count"] < 2 or abs(comparison["difference"]) <= comparison["interval"]:
        return "These scenarios do not show that either is better"
    return "B is better" if comparison["difference"] > 0 else "A is better"


def as_text(comparison: dict[str, Any], sources: Sequence[str]) -> str:
    lines = []
    for side, source, *about, failed in zip(
        "ab", sources, comparison["planners"], comparison["challenges"], comparison["failed"]
    ):
        notes = filter(None, [source, *about, failed and f"{failed} failed"])
        lines.append(printable(f"{side.upper()} {comparison[side]:5.1f}  {', '.join(notes)}"))
    difference = f"{comparison['difference']:+.1f} +/- {comparison['interval']:.1f} (95%)"
    lines.append(f"B - A is {difference} on {comparison['count']} scenarios. {_verdict(comparison)}.")
    types = [
        [name, row["count"], *_cells(row, 1), interval_text(row["interval"], row["count"])]
        for name, row in comparison["by_type"].items()
    ]
    metrics = [[name, *_cells(row, 3), f"{row['interval']:.3f}"] for name, row in comparison["by_metric"].items()]
    lines += ["", table(["Type", "Scenarios", "A", "B", "B - A", "+/-"], "<>>>>>", types)]
    lines += ["", table(["Metric", "A", "B", "B - A", "+/-"], "<>>>>", metrics)]
    changed = [
        [row["token"], row["log_name"], *_cells(row, 1), row["b_lost" if row["difference"] < 0 else "a_lost"]]
        for row in comparison["scenarios"][:MOST_LISTED]
        if abs(row["difference"]) >= _LEAST_CHANGE
    ]
    if changed:
        lines += ["", table(["Changed most", "Log", "A", "B", "B - A", "The worse one lost"], "<<>>><", changed)]
    for side in "ab":
        alone = comparison[f"only_in_{side}"]
        if alone:
            lines += ["", f"Left out {len(alone)} that only {side.upper()} has:"]
            lines += [printable(f"  {row['token']}  {row['log_name']}") for row in alone[:MOST_LISTED]]
            lines += [f"  and {len(alone) - MOST_LISTED} more, which --json lists"] * (len(alone) > MOST_LISTED)
    return "\n".join(lines)
