"""Wall time and peak memory of every command and of the Python interface, each in a new process on one thread.

Each has a small input and one ten times larger. The sentence encoder is already on disk, and so are the kernels
except for `drive_compiling`.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.engine import spread
from benchmarks.peers import data_root, use_checkout
from simulator_accel import Dataset

_BIN = Path(sys.executable).parent
_SIZES = {"small": 1, "large": 10}
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_PLANNER_LOOP = """
import sys
from benchmarks.peers import data_root, use_checkout
use_checkout("devkit")
from benchmarks.devkit_loop import logged_inputs, open_scenario
from nuplan_mdiff_planner.planner import MDiffPlanner
from simulator_accel import Dataset
dataset = Dataset(data_root())
scenes = [logged_inputs(open_scenario(key, dataset.maps_root)) for key in dataset.tagged_scenarios()[::4][:20]]
planners = [MDiffPlanner() for _ in range(int(sys.argv[1]))]  # the devkit keeps them all until its run ends
for number, planner in enumerate(planners):
    start, current = scenes[number // 5 % len(scenes)]
    planner.initialize(start)
    planner.compute_trajectory(current)
    planner.generate_planner_report()
"""
_ENVIRONMENT_LOOP = """
import sys
from nuplan_mdiff_planner.sources import DEMO_SCENES
from simulator_accel import Cache, DrivingEnv, Scenarios
from benchmarks.synthetic import straight_plans
env = DrivingEnv(Scenarios(Cache(DEMO_SCENES).episodes()), int(sys.argv[1]), "reactive")
for _ in range(500):
    env.step(straight_plans(env.simulation.observation.ego, 5.0))
"""


@functools.cache
def _scratch() -> Any:
    return tempfile.TemporaryDirectory()


def _path(name: object) -> Path:
    return Path(_scratch().name) / str(name)


def _written(name: str, content: dict[str, Any]) -> Path:
    _path(name).write_text(json.dumps(content))
    return _path(name)


def _run(name: str, program: str, *arguments: object) -> dict[str, float]:
    command = [sys.executable, "-c", _MEASURE, _BIN / program, *map(str, arguments)]
    finished = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if finished.returncode:
        raise ChildProcessError(f"{name} failed: {finished.stderr[-2000:]}")
    seconds, kilobytes = map(float, finished.stdout.split())
    return {f"{name}_s": seconds, f"{name}_mb": kilobytes / 1e3}


def _some(count: int) -> list[object]:
    tokens = [key.token for key in spread(Dataset(data_root()).tagged_scenarios(), count)]
    return [data_root(), "--filter", _written("filter.yaml", {"scenario_tokens": tokens})]


def driving() -> dict[str, float]:
    measured = _run("help", "mdiff", "--help") | _run("train_help", "mdiff-train", "--help")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(_path("kernels"))):
        measured |= _run("drive_compiling", "mdiff", "drive", "--out", _path("drive.gif"))
    for name, options in (("drive_one", ["--scene", 1]), ("drive", []), ("drive_all_styles", ["--all-styles"])):
        measured |= _run(name, "mdiff", "drive", "--out", _path("drive.gif"), *options)
    for size, scale in _SIZES.items():
        texts = [f"I have {minutes} minutes to catch my train" for minutes in range(10 * scale)]
        measured |= _run(f"interpret_{size}", "mdiff", "interpret", *texts)
        measured |= _run(f"environment_{size}", "python", "-c", _ENVIRONMENT_LOOP, 30 * scale)
    return measured


def scoring() -> dict[str, float]:
    use_checkout("devkit")
    measured: dict[str, float] = {}
    for size, scale in _SIZES.items():
        measured |= _run(f"evaluate_{size}", "mdiff", "evaluate", *_some(6 * scale))
        measured |= _run(f"simulate_{size}", "mdiff", "simulate", *_some(2 * scale), "--workers", 1)
        measured |= _run(f"planners_{size}", "python", "-c", _PLANNER_LOOP, 100 * scale)
    return measured


def importing() -> dict[str, float]:
    from benchmarks.diffusion_planner_peer import write_random_weights

    measured: dict[str, float] = {}
    for size, sizes in (("small", {}), ("large", {"hidden_dim": 576, "encoder_depth": 4, "decoder_depth": 5})):
        _path(size).mkdir()
        write_random_weights(_path(size), **sizes)
        files = _path(size) / "latest.pth", "--out", _path(size) / "out"
        measured |= _run(f"import_{size}", "mdiff", "import-checkpoint", *files)
    return measured


def training() -> dict[str, float]:
    """The trainers do the same work on both caches, so that only the size of the data differs."""
    loop = {"iterations": 2, "environments": 16, "window": 10}
    recipe = {
        "imitate": {
            "rounds": 2,
            "first_round_states": 600,
            "states_per_round": 600,
            "updates_per_round": 10,
            "window": 10,
        },
        "rft": {**loop, "selection": "all", "bfloat16": False},
        "grpo": loop,
    }
    measured: dict[str, float] = {}
    for size, scale in _SIZES.items():
        worlds, cache, settings = _path(f"worlds-{size}"), _path(f"cache-{size}"), _written("recipe.yaml", recipe)
        measured |= _run(
            f"generate_{size}", "mdiff-train", "generate", worlds, "--scenarios", 10 * scale, "--workers", 1
        )
        measured |= _run(f"cache_{size}", "mdiff-train", "cache", worlds, cache, "--workers", 1)
        for stage in recipe:
            own = ["--style", "aggressive"] if stage == "grpo" else ["--validation", _path("cache-small")]
            files = "--recipe", settings, "--out", _path(f"{stage}-{size}")
            measured |= _run(f"{stage}_{size}", "mdiff-train", stage, cache, *own, *files)
        settings = _written("all.yaml", {**recipe, "training_scenarios": 4 * scale, "validation_scenarios": 4})
        measured |= _run(
            f"all_{size}", "mdiff-train", "all", "--recipe", settings, "--out", _path(f"all-{size}"), "--workers", 1
        )
    return measured
