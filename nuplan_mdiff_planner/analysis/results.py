"""What `mdiff evaluate` and `mdiff simulate` find, and the files that hold it."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Optional

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from simulator_accel.files import UNTAGGED, ScenarioKey, atomic_write

from ..evaluation import confidence_interval
from ..yaml_files import validated

OPEN_LOOP = "open_loop"
RESULT_FILE = "result.json"  # in the folder of a run of `mdiff simulate`
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class ScenarioResult(BaseModel):
    """A failed scenario has an error, and counts as 0. What was not measured is None."""

    model_config = ConfigDict(allow_inf_nan=False)

    log_name: str
    token: str
    scenario_type: str = UNTAGGED
    score: float
    mean_speed: Optional[float] = None
    mean_jerk: Optional[float] = None
    metrics: dict[str, float]
    red_light_compliance: Optional[float] = None
    collision_time: Optional[float] = None  # s from the start to the first at-fault collision
    collision_object: Optional[str] = None  # nuPlan's category of what was hit
    steps: int = 0
    fallback_steps: int = 0
    prompts: Optional[list[str]] = None  # what came of each
    error: Optional[str] = None


def identity(key: ScenarioKey) -> dict[str, Any]:
    return {"log_name": key.log.stem, "token": key.token, "scenario_type": key.scenario_type}


def failure(error: str, metrics: Sequence[str], **names: Any) -> ScenarioResult:
    zeros = dict.fromkeys(metrics, 0.0)
    return ScenarioResult(**names, score=0.0, mean_speed=0.0, mean_jerk=0.0, metrics=zeros, error=error)


class Result(BaseModel):
    planner: Optional[str] = None
    challenge: Optional[str] = None  # replay, reactive or OPEN_LOOP
    settings: dict[str, Any] = {}
    scenarios: list[ScenarioResult] = Field(min_length=1)

    def summary(self) -> dict[str, Any]:
        """The JSON that the commands print and save."""
        rows = self.scenarios
        return {
            **mean_score(rows),
            "failed": sum(row.error is not None for row in rows),
            "fallback_share": sum(row.fallback_steps for row in rows) / max(sum(row.steps for row in rows), 1),
            "by_type": {name: mean_score(group) for name, group in by_type(rows).items()},
            **self.model_dump(),
        }


def by_type(rows: Sequence[ScenarioResult]) -> dict[str, list[ScenarioResult]]:
    groups: dict[str, list[ScenarioResult]] = {}
    for row in sorted(rows, key=lambda row: row.scenario_type):
        groups.setdefault(row.scenario_type, []).append(row)
    return groups


def mean_score(rows: Sequence[ScenarioResult]) -> dict[str, float]:
    scores = np.array([row.score for row in rows])
    return {"score": float(scores.mean()), "interval": confidence_interval(scores), "count": len(rows)}


def write_result(path: Path, result: Result) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(result.summary(), indent=1).encode())


def read_result(path: Path) -> Result:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a result in JSON, as `--out` saves or `--json` prints it: {error}") from None
    return validated(Result, content, f"{path} is not a result of evaluate or simulate")


def flat_rows(result: Result) -> list[dict[str, Any]]:
    run = {"planner": result.planner, "challenge": result.challenge, "prompt": result.settings.get("prompt")}
    return [{**row.model_dump(exclude={"metrics", "prompts"}), **row.metrics, **run} for row in result.scenarios]


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """For spreadsheets: text is quoted, and an apostrophe goes before any that they would run as a formula."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value

    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", "backslashreplace"))
