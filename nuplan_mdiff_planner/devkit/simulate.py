"""Runs the devkit's unmodified `run_simulation.py` on chosen scenarios, and resumes a run that was stopped."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from simulator_accel import METRIC, Dataset, Scenarios, Simulation
from simulator_accel.files import ScenarioKey, seconds_logged

from ..analysis.results import OPEN_LOOP, RESULT_FILE, Result, ScenarioResult, failure, identity, write_result
from ..fingerprint import fingerprint
from ..settings import PlannerConfig
from .checkout import SCRIPT, devkit_environment, devkit_root
from .overrides import Overrides, literal, merged, planner_overrides
from .run_folder import CHALLENGES, REPORT, SCORES, metric_names, read_scores

logger = logging.getLogger(__name__)

LOG_FILE = "devkit.log"
_STATE = "mdiff_run"  # the folder of our own files within the devkit's
_SCENARIO_METRICS = "metrics/*.pickle.temp"  # one for each scenario, which the devkit joins as it ends
_HORIZON = 8.0  # s of the log that the open-loop metrics compare each plan with


class DevkitRun(NamedTuple):
    dataset: Dataset
    keys: Sequence[ScenarioKey]
    challenge: str
    config: PlannerConfig
    overrides: Overrides
    workers: int
    keep_logs: bool
    seconds: int | None = None  # at which to cut each closed-loop scenario short


def open_loop_seconds(key: ScenarioKey) -> int:
    """The longest scenario whose plans, scored once a second, all end within the log. Under 1 if there is none."""
    return math.floor(seconds_logged(key) - _HORIZON + 0.02) + 1


def long_enough(keys: Sequence[ScenarioKey]) -> list[ScenarioKey]:
    """For the open-loop challenge, in which the devkit fails on a plan that outlasts its log."""
    seconds = {key: open_loop_seconds(key) for key in keys}
    kept = [key for key in keys if seconds[key] >= 1]
    if not kept:
        raise ValueError(
            f"the open-loop challenge needs {_HORIZON:.0f} s of log after a scenario's start, and none has"
        )
    cut = sum(1e6 * seconds[key] < key.window[1] - key.window[0] for key in kept)
    if cut or len(kept) < len(keys):
        message = "Each plan needs %d s of log after it, so %d scenarios end early and %d are left out"
        logger.warning(message, _HORIZON, cut, len(keys) - len(kept))
    return kept


def _command(run: DevkitRun, output: Path) -> list[str]:
    pool = ["worker=single_machine_thread_pool", "worker.use_process_pool=true", f"worker.max_workers={run.workers}"]
    # Sending a simulation to a process adds 0.1 s to its history, and the devkit fails if that reaches a log's start.
    pool.append("simulation_history_buffer_duration=1.9")
    ours = [
        f"+simulation={CHALLENGES[run.challenge]}",
        *planner_overrides(run.overrides, run.config),
        "output_dir=${oc.env:NUPLAN_EXP_ROOT}",
        "scenario_filter=all_scenarios",
        f"scenario_builder._target_={__package__}.scenario_builder.ChosenScenarioBuilder",
        f"scenario_builder.data_root={literal(run.dataset.log_folder)}",
        f"+scenario_builder.chosen={literal(output / _STATE / 'chosen.json')}",
        *([] if run.keep_logs else ["callback=[]"]),
        f"++callback.mdiff._target_={__package__}.callback.DriveSummaryCallback",
        f"++callback.mdiff.folder={literal(output / _STATE / 'drives')}",
        f"++callback.mdiff.closed_loop={run.challenge != OPEN_LOOP}",
        "main_callback=[time_callback,metric_file_callback,metric_aggregator_callback]",
        "main_callback.metric_file_callback.delete_scenario_metric_files=false",  # they let a run resume
        *(pool if run.workers > 1 else ["worker=sequential"]),
    ]
    launcher = [sys.executable, "-m", f"{__package__}.launch"]
    return [*launcher, str(devkit_root() / SCRIPT), *merged(ours, run.overrides.passed_on)]


def _remove(output: Path, *patterns: str) -> None:
    for path in [path for pattern in patterns for path in output.glob(pattern)]:
        path.unlink()


def _resume(run: DevkitRun, output: Path) -> list[ScenarioKey]:
    """Clears away what a stopped run left unfinished, and returns the scenarios that remain."""
    state, stamp = output / _STATE, output / _STATE / "fingerprint"
    wanted = fingerprint(run.dataset, run.keys, run.config, run.challenge, run.overrides)
    scored = {part for path in output.glob(_SCENARIO_METRICS) for part in path.name.split("_")}
    done = {path.stem for path in state.glob("drives/*.done") if path.stem in scored}
    if done and stamp.read_text() != wanted:
        raise FileExistsError(
            f"{output} holds a stopped run with other settings, data or code; remove it, or choose another folder"
        )
    remaining = [key for key in run.keys if key.token not in done] or [run.keys[-1]]  # the devkit needs one
    done -= {key.token for key in remaining}
    for path in [*output.glob(_SCENARIO_METRICS), *state.glob("drives/*")]:
        if not done.intersection([path.stem, *path.name.split("_")]):
            path.unlink()
    _remove(output, "*.nuboard", REPORT, f"{SCORES}/*.parquet", "metrics/*.parquet")
    if done:
        logger.warning("Resuming: %d of the %d scenarios are done", len(done), len(run.keys))
    else:
        shutil.rmtree(output / "simulation_log", ignore_errors=True)
    stamp.write_text(wanted)
    return remaining


def _stop(process: subprocess.Popen) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        devkit = psutil.Process(process.pid)
        devkit.suspend()  # or it could start more workers meanwhile
        for worker in devkit.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
    process.kill()


def _cause(log: Path) -> str:
    """The last thing that the devkit said, less Hydra's hints."""
    lines = log.read_text(errors="replace").splitlines()
    hints = ("Set the environment variable", "full_key:", "Config search path", "To append", "Available options")
    said = [line for line in lines if line[:1].strip() and not line.startswith(hints)]
    return said[-1] if said else "it said nothing"


def _drive(run: DevkitRun, output: Path) -> None:
    environment = {
        **devkit_environment(),
        "NUPLAN_DATA_ROOT": str(run.dataset.root),
        "NUPLAN_MAPS_ROOT": str(run.dataset.maps_root),
        "NUPLAN_EXP_ROOT": str(output),
        "NUPLAN_SIMULATION_ALLOW_ANY_BUILDER": "1",
    }
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((output / LOG_FILE).open("ab"))
        bar = stack.enter_context(tqdm(None, "Simulating", len(run.keys), False, unit="scenario", disable=None))
        process = stack.enter_context(
            subprocess.Popen(_command(run, output), env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log)
        )
        try:
            while process.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                bar.update(len(list(output.glob(f"{_STATE}/drives/*.json"))) - bar.n)
        except BaseException:
            _stop(process)
            raise
    if process.returncode:
        raise ChildProcessError(f"the devkit stopped with status {process.returncode}: {_cause(output / LOG_FILE)}")


def _red_light_compliance(dataset: Dataset, key: ScenarioKey, egos: np.ndarray) -> float | None:
    """The devkit has no such metric, so the engine follows its drive. None if the engine cannot."""
    try:
        episode = dataset.episode(key)
    except ValueError:
        return None
    if not len(episode.lights):
        return 1.0
    if len(egos) != episode.steps + 1 or not np.isfinite(egos).all():
        return None
    egos[:, :2] -= episode.road_map.origin
    simulation = Simulation(Scenarios([episode]))
    for ego in torch.from_numpy(egos[1:]):
        simulation.place(ego[None])
    return simulation.metrics()[0, METRIC.red_light_compliance].item()


def _completed(run: DevkitRun, output: Path, key: ScenarioKey, row: ScenarioResult | None) -> ScenarioResult:
    if row is None or row.error:
        error = row.error if row and row.error else "the devkit did not list it"
        return failure(error, metric_names(run.challenge), **identity(key))
    summary: dict[str, Any] = json.loads((output / _STATE / "drives" / f"{key.token}.json").read_text())
    if "egos" in summary:
        summary["red_light_compliance"] = _red_light_compliance(run.dataset, key, np.array(summary.pop("egos")))
    return row.model_copy(update=summary)


def _finish(run: DevkitRun, output: Path) -> Result:
    scores = read_scores(output)
    rows = {row.token: row for row in scores.scenarios}
    by_map = tqdm(sorted(run.keys, key=lambda key: key.map_name), "Checking lights", leave=False, disable=None)
    completed = {key: _completed(run, output, key, rows.get(key.token)) for key in by_map}
    settings = run.config.model_dump(mode="json") if run.overrides.drives_ours else {}
    result = Result(
        planner=scores.planner,
        challenge=run.challenge,
        settings={**settings, "overrides": run.overrides.passed_on},
        scenarios=[completed[key] for key in run.keys],
    )
    write_result(output / RESULT_FILE, result)
    _remove(output, _SCENARIO_METRICS, f"{_STATE}/drives/*")
    return result


def output_folder(folder: Path, challenge: str) -> Path:
    return folder.resolve() / CHALLENGES[challenge]  # the devkit gives a score only under a folder of that name


def check(run: DevkitRun, output: Path) -> None:
    """`output` must be new, or hold a run that did not finish."""
    planner_overrides(run.overrides, run.config)
    token, count = Counter(key.token for key in run.keys).most_common(1)[0]
    if count > 1:
        logs = " and ".join(key.log.name for key in run.keys if key.token == token)
        raise ValueError(f"{logs} share the token {token}, by which the devkit names its results; keep one of them")
    if (output / RESULT_FILE).exists() or (not (output / _STATE).is_dir() and any(output.glob("*"))):
        raise FileExistsError(f"{output} holds an earlier run; choose another output folder")


def simulate(run: DevkitRun, output: Path) -> Result:
    """Call `check` first."""
    state = output / _STATE
    state.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(state / "lock", timeout=0):
            chosen = [
                [str(key.log), *key[1:5], open_loop_seconds(key) if run.challenge == OPEN_LOOP else run.seconds]
                for key in _resume(run, output)
            ]
            (state / "chosen.json").write_text(json.dumps(chosen))
            _drive(run, output)
            return _finish(run, output)
    except Timeout:
        raise FileExistsError(f"another run is writing to {output}") from None
