"""Reads the output folder of any run of the devkit's `run_simulation.py`, without importing the devkit."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from simulator_accel import NUPLAN_METRICS

from ..analysis.results import OPEN_LOOP, RESULT_FILE, Result, ScenarioResult, failure, read_result

CHALLENGES = {
    "replay": "closed_loop_nonreactive_agents",
    "reactive": "closed_loop_reactive_agents",
    OPEN_LOOP: "open_loop_boxes",
}
OPEN_LOOP_METRICS = (
    "planner_miss_rate_within_bound",
    "planner_expert_average_l2_error_within_bound",
    "planner_expert_final_l2_error_within_bound",
    "planner_expert_average_heading_error_within_bound",
    "planner_expert_final_heading_error_within_bound",
)
REPORT, SCORES = "runner_report.parquet", "aggregator_metric"


def metric_names(challenge: str | None) -> tuple[str, ...]:
    return OPEN_LOOP_METRICS if challenge == OPEN_LOOP else NUPLAN_METRICS


def find_run(folder: Path) -> Path:
    """The one finished run in or under `folder`."""
    runs = []
    for parent, folders, files in os.walk(folder):
        if REPORT in files or any(Path(parent, SCORES).glob("*.parquet")) or RESULT_FILE in files:
            runs.append(Path(parent))
            folders.clear()
    if not runs:
        raise FileNotFoundError(f"{folder} holds no finished run of `mdiff simulate` or of the devkit")
    if len(runs) > 1:
        raise ValueError(
            f"{folder} holds {len(runs)} runs; name one, such as {' or '.join(map(str, sorted(runs)[:2]))}"
        )
    return runs[0]


def _records(path: Path, *columns: str) -> list[dict[str, Any]]:
    import pandas as pd

    if not path.is_file():
        return []
    try:
        frame = pd.read_parquet(path)
        frame[list(columns)]
    except (ValueError, KeyError, OSError) as error:
        raise ValueError(f"{path} is not a whole table of the devkit's: {error}") from None
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _planner(folder: Path, rows: list[dict[str, Any]], wanted: str | None) -> str:
    names = sorted({row["planner_name"] for row in rows})
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise ValueError(f"{folder} has results for {', '.join(names) or 'no planner'}; name one as FOLDER:PLANNER")


def read_scores(folder: Path, planner: str | None = None) -> Result:
    """The devkit drops failed scenarios from its score. Here they count, as 0."""
    tables = sorted(folder.glob(f"{SCORES}/[!.]*.parquet"))  # their names end with the time
    challenge = next((key for key, name in CHALLENGES.items() if tables and name in tables[-1].name), None)
    scored = _records(tables[-1], "scenario", "log_name", "planner_name", "scenario_type", "score") if tables else []
    runs = _records(folder / REPORT, "scenario_name", "log_name", "planner_name", "succeeded", "error_message")
    if not scored and any(run["succeeded"] for run in runs):
        raise ValueError(f"{folder} has no score: the devkit gives one only if the path holds the challenge's name")
    planner = _planner(folder, scored + runs, planner)
    jerks = {
        row["scenario_name"]: float(np.abs(row["time_series_values"]).mean())
        for row in _records(folder / "metrics" / "ego_jerk.parquet", "scenario_name", "time_series_values")
        if row["planner_name"] == planner
    }
    names, rows = metric_names(challenge), {}
    for row in scored:
        if row["planner_name"] == planner and row["log_name"] is not None:  # the other rows are means
            identity = {"log_name": row["log_name"], "token": row["scenario"], "scenario_type": row["scenario_type"]}
            jerk = jerks.get(row["scenario"], math.nan)
            rows[row["scenario"]] = (
                failure("the devkit's score is not a number", names, **identity)
                if row["score"] is None
                else ScenarioResult(
                    **identity,
                    score=100 * row["score"],
                    metrics={name: row[name] for name in names if row.get(name) is not None},
                    mean_jerk=jerk if math.isfinite(jerk) else None,
                )
            )
    for run in runs:
        if run["planner_name"] == planner and not (run["succeeded"] and run["scenario_name"] in rows):
            reason = (run["error_message"] or "the devkit gave it no score").strip().splitlines()[-1]
            rows[run["scenario_name"]] = failure(reason, names, log_name=run["log_name"], token=run["scenario_name"])
    return Result(planner=planner, challenge=challenge, scenarios=list(rows.values()))


def read_run(folder: Path, planner: str | None = None) -> Result:
    """A run of `mdiff simulate` has saved more than the devkit's tables hold."""
    if planner is None and (folder / RESULT_FILE).is_file():
        return read_result(folder / RESULT_FILE)
    return read_scores(folder, planner)
