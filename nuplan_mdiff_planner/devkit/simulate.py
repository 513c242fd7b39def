"""Runs the devkit's unmodified `run_simulation.py` on chosen scenarios, and reads its results."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simulator_accel import NUPLAN_METRICS, Dataset
from simulator_accel.files import ScenarioKey

from ..analysis.report import ScenarioResult
from ..settings import PlannerConfig

CHALLENGES = {"replay": "closed_loop_nonreactive_agents", "reactive": "closed_loop_reactive_agents"}
_SCRIPT = Path("nuplan/planning/script/run_simulation.py")


def devkit_root() -> Path:
    """NUPLAN_DEVKIT_ROOT, or else the checkout that Python imports, or else ~/nuplan-devkit."""
    installed = importlib.util.find_spec("nuplan")
    default = Path(installed.origin).parents[1] if installed and installed.origin else Path.home() / "nuplan-devkit"
    root = Path(os.environ.get("NUPLAN_DEVKIT_ROOT", default)).resolve()
    if not (root / _SCRIPT).is_file():
        raise FileNotFoundError(f"there is no nuplan-devkit checkout at {root}: set NUPLAN_DEVKIT_ROOT")
    if not all(importlib.util.find_spec(module) for module in ("hydra", "pandas")):
        raise FileNotFoundError("the devkit's dependencies are missing: install this package with its nuplan extra")
    return root


def _write_config(folder: Path, group: str, content: dict[str, Any]) -> None:
    (folder / group).mkdir(parents=True, exist_ok=True)
    (folder / group / "mdiff_run.yaml").write_text(yaml.safe_dump(content, default_style="'"))


def simulate(
    dataset: Dataset,
    keys: Sequence[ScenarioKey],
    config: PlannerConfig,
    traffic: str,
    folder: Path,
    workers: int,
    logs: bool,
) -> list[ScenarioResult]:
    """Writes the devkit's output under `folder`, which must be new."""
    root = devkit_root()
    output = folder.resolve() / CHALLENGES[traffic]  # the devkit aggregates only under a folder of that name
    if output.exists():
        raise FileExistsError(f"{output} holds an earlier run; choose another output folder")
    configs = output / "mdiff_config"
    chosen = {"scenario_tokens": [key.token for key in keys], "log_names": sorted({key.log.stem for key in keys})}
    _write_config(configs, "scenario_filter", {"defaults": ["all_scenarios", "_self_"], **chosen})
    summary = {"_target_": f"{__package__}.callback.DriveSummaryCallback", "folder": "${output_dir}/mdiff_summary"}
    _write_config(configs, "callback", {"mdiff_summary": summary})

    # Users' paths and names reach Hydra through the environment, where it does not parse them.
    texts = {
        "output_dir": output,
        "scenario_builder.data_root": dataset.log_folder,
        "planner.mdiff_planner.strategy": config.strategy,
    }
    if config.checkpoint:
        texts["planner.mdiff_planner.checkpoint"] = config.checkpoint.resolve()
    numbers = config.model_dump(
        include={"intensity", "safety_check", "seed", "device", "sampler", "sampling_steps"}, exclude_none=True
    )
    pool = ["worker=single_machine_thread_pool", "worker.use_process_pool=true", f"worker.max_workers={workers}"]
    # Sending a simulation to a process adds 0.1 s to its history, and the devkit fails if that reaches a log's start.
    pool.append("simulation_history_buffer_duration=1.9")
    command = [
        *(sys.executable, str(root / _SCRIPT), "--config-dir", str(configs)),
        *(
            f"+simulation={CHALLENGES[traffic]}",
            "planner=mdiff_planner",
            "scenario_builder=nuplan_mini",
            "scenario_filter=mdiff_run",
        ),
        "callback=[simulation_log_callback,mdiff_run]" if logs else "callback=[mdiff_run]",
        "main_callback=[time_callback,metric_file_callback,metric_aggregator_callback]",
        *(pool if workers > 1 else ["worker=sequential"]),
        *(f"{key}=${{oc.env:MDIFF_TEXT_{i}}}" for i, key in enumerate(texts)),
        *(f"planner.mdiff_planner.{key}={value}" for key, value in numbers.items()),
    ]
    environment = {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        **{name: value for name, value in os.environ.items() if name != "NUPLAN_DATA_STORE"},
        **{f"MDIFF_TEXT_{i}": str(text) for i, text in enumerate(texts.values())},
        "AWS_EC2_METADATA_DISABLED": "true",
        "NUPLAN_DATA_ROOT": str(dataset.root),
        "NUPLAN_MAPS_ROOT": str(dataset.maps_root),
        "NUPLAN_EXP_ROOT": str(output),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")])),
    }
    status = subprocess.run(command, env=environment, stdout=2, check=False).returncode
    if status:
        raise ChildProcessError(f"run_simulation.py stopped with status {status}; its output is above")
    return _read_results(output, keys)


def _read_results(output: Path, keys: Sequence[ScenarioKey]) -> list[ScenarioResult]:
    """The devkit exits 0 and drops failed scenarios from its score, so every key is looked for."""
    import pandas as pd

    def rows(pattern: str, index: str) -> dict[str, Any]:
        return {row[index]: row for path in output.glob(pattern) for row in pd.read_parquet(path).to_dict("records")}

    runs, scores = rows("runner_report.parquet", "scenario_name"), rows("aggregator_metric/*.parquet", "scenario")
    jerks = rows("metrics/ego_jerk.parquet", "scenario_name")
    results = []
    for key in keys:
        run = runs.get(key.token, {"succeeded": False, "error_message": "the devkit did not list it"})
        if not run["succeeded"] or key.token not in scores:
            reason = (run["error_message"] or "the devkit gave it no score").strip().splitlines()[-1]
            results.append(ScenarioResult(key.log.stem, key.token, error=reason))
            continue
        results.append(
            ScenarioResult(
                key.log.stem,
                key.token,
                score=100 * float(scores[key.token]["score"]),
                metrics={name: float(scores[key.token][name]) for name in NUPLAN_METRICS},
                mean_jerk=float(np.abs(jerks[key.token]["time_series_values"]).mean()),
                **json.loads((output / "mdiff_summary" / f"{key.token}.json").read_text()),
            )
        )
    return results
