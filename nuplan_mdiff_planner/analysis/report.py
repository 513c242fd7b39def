"""A result as text, for people."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

from .results import Result, ScenarioResult, by_type, mean_score

MOST_LISTED = 10  # scenarios
_GOOD_SCORE = 95.0
_WHOLE = 0.95  # of a metric; smaller losses are not worth a mention
_LOSSES = {
    "no_ego_at_fault_collisions": "collision",
    "drivable_area_compliance": "off the road",
    "driving_direction_compliance": "wrong way",
    "ego_is_making_progress": "stuck",
    "ego_progress_along_expert_route": "progress {:.2f}",
    "time_to_collision_within_bound": "time to collision",
    "speed_limit_compliance": "speed limit {:.2f}",
    "ego_is_comfortable": "comfort",
    "planner_miss_rate_within_bound": "too many misses",
    "planner_expert_average_l2_error_within_bound": "average position {:.2f}",
    "planner_expert_final_l2_error_within_bound": "final position {:.2f}",
    "planner_expert_average_heading_error_within_bound": "average heading {:.2f}",
    "planner_expert_final_heading_error_within_bound": "final heading {:.2f}",
}


def printable(text: object) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def table(headers: Sequence[str], alignment: str, rows: Iterable[Sequence[Any]]) -> str:
    """`alignment` has < or > for each column. Cells stay text, since a token may look like a number."""
    sides = ["left" if side == "<" else "right" for side in alignment]
    return tabulate([list(map(printable, row)) for row in rows], headers, disable_numparse=True, colalign=sides)


def interval_text(interval: float, count: int) -> str:
    return f"{interval:.1f}" if count > 1 else ""


def losses(row: ScenarioResult) -> str:
    if row.error:
        return "failed"
    lost = {name: _LOSSES.get(name, name).format(value) for name, value in row.metrics.items() if value < _WHOLE}
    if row.collision_time is not None:
        other = str(row.collision_object).replace("_", " ")
        lost["no_ego_at_fault_collisions"] = f"hit a {other} at {row.collision_time:.1f} s"
    return ", ".join([*lost.values(), *(["red light"] if row.red_light_compliance == 0 else [])])


def measures(row: ScenarioResult) -> dict[str, float]:
    """The score's metrics, and then those outside it that were measured."""
    others = {name: getattr(row, name) for name in ("red_light_compliance", "mean_speed", "mean_jerk")}
    return {**row.metrics, **{name: value for name, value in others.items() if value is not None}}


def _metric_lines(rows: Sequence[ScenarioResult]) -> list[str]:
    measured = [measures(row) for row in rows]
    names = dict.fromkeys(name for row in measured for name in row)
    width = max(map(len, names)) + 3
    return [f"  {name:{width}}{np.mean([row[name] for row in measured if name in row]):.3f}" for name in names]


def _type_table(rows: Sequence[ScenarioResult]) -> str:
    lines = []
    for name, group in by_type(rows).items():
        mean, zeros = mean_score(group), sum(row.score == 0 for row in group)
        lines.append([name, len(group), f"{mean['score']:.1f}", interval_text(mean["interval"], len(group)), zeros])
    return table(["Type", "Scenarios", "Score", "+/-", "Zeros"], "<>>>>", lines)


def as_text(result: Result) -> str:
    summary, rows = result.summary(), result.scenarios
    score = f"{summary['score']:.1f}" + f" +/- {summary['interval']:.1f} (95%)" * (summary["count"] > 1)
    lines = [f"Score {score} on {len(rows)} scenarios, {summary['failed']} failed", *_metric_lines(rows)]
    if any(row.steps for row in rows):
        lines.append(f"The fallback drove {summary['fallback_share']:.1%} of steps")
    lines += ["", _type_table(rows)]
    poor = [row for row in rows if row.score < _GOOD_SCORE or row.red_light_compliance == 0]
    worst = sorted(poor, key=lambda row: row.score)[:MOST_LISTED]
    if worst:
        cells = [[row.token, row.log_name, row.scenario_type, f"{row.score:.1f}", losses(row)] for row in worst]
        lines += ["", table(["Worst scenarios", "Log", "Type", "Score", "Lost"], "<<<><", cells)]
    return "\n".join(lines)
