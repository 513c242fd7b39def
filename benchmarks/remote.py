"""Has the devkit's RemotePlanner drive the submission's entry point on 127.0.0.1 through some scenarios.

python -m benchmarks.remote DATA_ROOT [--traffic reactive | --open-loop] [--filter FILE] [--json] [KEY=VALUE...]
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from benchmarks.peers import use_checkout
from nuplan_mdiff_planner.analysis.results import OPEN_LOOP
from nuplan_mdiff_planner.commands.options import add_scenario_arguments
from nuplan_mdiff_planner.devkit.run_folder import OPEN_LOOP_METRICS, metric_names
from nuplan_mdiff_planner.devkit.simulate import long_enough, open_loop_seconds
from nuplan_mdiff_planner.devkit.submission import import_protocol
from nuplan_mdiff_planner.scenario_filter import choose_scenarios
from simulator_accel import Dataset
from simulator_accel.files import ScenarioKey, find_maps_root
from simulator_accel.metrics.score import weighted_terms

_WEIGHTED = (
    "ego_progress_along_expert_route",
    "time_to_collision_within_bound",
    "speed_limit_compliance",
    "ego_is_comfortable",
)


@contextlib.contextmanager
def entry_point(data_root: Path, arguments: Sequence[str] = (), **variables: str) -> Iterator[int]:
    """Runs the server in a process of its own, and gives its port as soon as it listens."""
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(use_checkout("devkit"))]))
    environment = {**os.environ, "PYTHONPATH": paths, "NUPLAN_DATA_ROOT": str(data_root), "NUPLAN_DATA_STORE": "local"}
    environment |= {"NUPLAN_MAPS_ROOT": str(find_maps_root(data_root)), "SUBMISSION_CONTAINER_PORT": "0", **variables}
    command = [sys.executable, "-m", "nuplan_mdiff_planner.devkit.submission", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            if not line.startswith("Listening on 127.0.0.1:"):
                raise ChildProcessError("the entry point is not listening on 127.0.0.1")
            yield int(line.rpartition(":")[2])
        finally:
            server.terminate()


def remote_planner(port: int) -> Any:
    import_protocol()
    from nuplan.planning.simulation.planner.remote_planner import RemotePlanner

    logging.getLogger(RemotePlanner.__module__).setLevel(logging.WARNING)
    planner = RemotePlanner()
    planner.port = port
    return planner


def _score(metrics: dict[str, float]) -> float:
    if tuple(metrics) == OPEN_LOOP_METRICS:
        few_misses, *errors = metrics.values()
        return float(100 * few_misses * np.average(errors, weights=(1, 1, 2, 2)))  # positions, then headings
    gates = [value for name, value in metrics.items() if name not in _WEIGHTED]
    return float(100 * np.prod(gates) * weighted_terms(*(metrics[name] for name in _WEIGHTED)))


def drive(key: ScenarioKey, maps_root: Path, traffic: str, port: int) -> dict[str, Any]:
    """A failed call ends the scenario with a score of 0, as it does on the leaderboard."""
    import grpc

    from benchmarks.devkit_loop import open_scenario, simulate

    planner, result = remote_planner(port), {"log_name": key.log.stem, "token": key.token, "score": 0.0, "error": None}
    seconds = min(open_loop_seconds(key), 15) if traffic == OPEN_LOOP else 15
    gc.collect()
    gc.disable()  # or this process's own collections would be timed as part of a step
    try:
        outcome = simulate(open_scenario(key, maps_root, seconds), traffic, planner)
    except grpc.RpcError as error:
        result["error"] = error.code().name
    except TimeoutError:
        result["error"] = "NOT_INITIALISED"
    else:
        metrics = dict(zip(metric_names(traffic), outcome.metrics.tolist()))
        result |= {"score": _score(metrics), "metrics": metrics}
    finally:
        gc.enable()
    return {**result, "step_seconds": planner.generate_planner_report().compute_trajectory_runtimes}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_scenario_arguments(parser)
    parser.add_argument("--traffic", choices=("replay", "reactive"), default="replay")
    parser.add_argument("--open-loop", dest="traffic", action="store_const", const=OPEN_LOOP)
    parser.add_argument("--json", action="store_true", help="print one JSON object, with each scenario's result")
    args, passed_on = parser.parse_known_args()
    if args.data_root and "=" in args.data_root and not Path(args.data_root).exists():  # DATA_ROOT was left out
        args.data_root, passed_on = None, [args.data_root, *passed_on]
    dataset = Dataset(args.data_root, args.split)
    keys = choose_scenarios(dataset, args.filter, scored=True)
    with entry_point(dataset.root, passed_on) as port:
        keys = tqdm(
            long_enough(keys) if args.traffic == OPEN_LOOP else keys, unit="scenario", disable=None, leave=False
        )
        results = [drive(key, dataset.maps_root, args.traffic, port) for key in keys]
    milliseconds = [1e3 * seconds for result in results for seconds in result.pop("step_seconds")] or [np.nan]
    measured = {
        "score": float(np.mean([result["score"] for result in results])),
        "driven": len(results),
        "failed": sum(result["error"] is not None for result in results),
        "missed_deadlines": sum(result["error"] == "DEADLINE_EXCEEDED" for result in results),
        "median_step_ms": float(np.median(milliseconds)),
        "longest_step_ms": max(milliseconds),
    }
    text = "\n".join(f"{name:18}{round(value, 1)}" for name, value in measured.items())
    print(json.dumps({**measured, "scenarios": results}) if args.json else text)
    return int(measured["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
