"""Times this project and its peers on the same scenarios, one thread each.

Scenarios come from NUPLAN_DATA_ROOT, and peers from NUPLAN_DEVKIT_ROOT, TUPLAN_GARAGE_ROOT and DIFFUSION_PLANNER_ROOT.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

# Each is "module.function" in this folder. The function takes no arguments and returns a dict of measurements; its
# "ratio", if any, is the peer's time over ours. It raises FileNotFoundError when a peer or the data is missing.
BENCHMARKS = {
    "engine_replay": "engine.replay",
    "engine_reactive": "engine.reactive",
    "step_vs_pdm_closed": "planner_step.against_pdm_closed",
    "step_vs_diffusion_planner": "diffusion_planner_speed.step",
    "cache_vs_diffusion_planner": "diffusion_planner_speed.preprocessing",
    "step_city_map": "planner_step.on_a_city_map",
    "engine_threads": "engine_scaling.threads",
    "engine_map_size": "engine_scaling.map_size",
    "engine_agents": "engine_scaling.agents",
    "engine_memory": "engine_scaling.memory",
    "engine_city_map": "engine_scaling.city_map",
    "engine_cuda": "engine_scaling.cuda",
    "commands_driving": "commands.driving",
    "commands_scoring": "commands.scoring",
    "commands_importing": "commands.importing",
    "commands_training": "commands.training",
}


def measure(names: list[str]) -> dict[str, Any]:
    results: dict[str, Any] = {"ratios": {}, "timings": {}, "skipped": {}}
    for name in names:
        module, function = BENCHMARKS[name].split(".")
        try:
            measured = getattr(importlib.import_module(f"benchmarks.{module}"), function)()
        except FileNotFoundError as error:
            results["skipped"][name] = str(error)
            continue
        if "ratio" in measured:
            results["ratios"][name] = measured["ratio"]
        results["timings"][name] = measured
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, metavar="NAME", help=", ".join(BENCHMARKS))
    options = parser.parse_args()
    # The numerical libraries read these when they are first imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with contextlib.redirect_stdout(sys.stderr):
        results = measure(options.only or list(BENCHMARKS))
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        for name, measured in results["timings"].items():
            print(name, *(f"  {key:40} {value:,.2f}" for key, value in measured.items()), sep="\n")
    for name, reason in results["skipped"].items():
        print(f"skipped {name}: {reason}", file=sys.stderr)
    return 1 if options.only and results["skipped"] else 0


if __name__ == "__main__":
    sys.exit(main())
