"""The wall time of whole `compute_trajectory` calls in the devkit's closed loop, ours and PDM-Closed's."""

from __future__ import annotations

import dataclasses
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

from benchmarks import synthetic
from benchmarks.engine import spread
from benchmarks.peers import data_root, use_checkout
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.settings import PlannerConfig
from simulator_accel import Dataset, Scenarios, Simulation

_SCENARIOS = 6
_CITY_LANES = 10_000


def _planner(name: str) -> Any:
    if name == "ours":
        from nuplan_mdiff_planner.planner import MDiffPlanner

        return MDiffPlanner()
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    folder = use_checkout("tuplan_garage") / "tuplan_garage/planning/script/config/simulation/planner"
    return instantiate(OmegaConf.load(folder / "pdm_closed_planner.yaml").pdm_closed_planner)


def _step_seconds(name: str) -> list[float]:
    use_checkout("devkit")
    from benchmarks.devkit_loop import open_scenario, simulate

    warnings.simplefilter("ignore")
    dataset, seconds = Dataset(data_root()), []
    for key in spread(dataset.tagged_scenarios(), _SCENARIOS):
        planner = _planner(name)
        simulate(open_scenario(key, dataset.maps_root), "replay", planner)
        seconds += planner.generate_planner_report().compute_trajectory_runtimes
    return seconds


def _percentiles(name: str, seconds: list[float]) -> dict[str, float]:
    milliseconds = 1e3 * np.percentile(seconds, [50, 99, 100])
    return dict(zip((f"{name}_median_ms", f"{name}_p99_ms", f"{name}_longest_ms"), milliseconds.tolist()))


def against_pdm_closed() -> dict[str, float]:
    """Each runs in a fresh process: PDM-Closed turns garbage collection off, and our first step must be a cold one."""
    use_checkout("devkit"), use_checkout("tuplan_garage"), data_root()
    measured: dict[str, float] = {}
    for name in ("ours", "pdm_closed"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            measured |= _percentiles(name, process.submit(_step_seconds, name).result())
    return {**measured, "ratio": measured["pdm_closed_median_ms"] / measured["ours_median_ms"]}


def on_a_city_map() -> dict[str, float]:
    """The policy alone, without the devkit's objects, on a scenario's own map and on that map repeated to city size."""
    torch.set_num_threads(1)
    dataset = Dataset(data_root())
    episodes = [dataset.episode(key) for key in spread(dataset.tagged_scenarios(), _SCENARIOS)]
    episode = max(episodes, key=lambda episode: len(episode.road_map.lane_ids))
    episode = dataclasses.replace(episode, light_bounds=0 * episode.light_bounds)  # tiling renumbers connectors
    city = synthetic.tiled(episode.road_map, -(-_CITY_LANES // len(episode.road_map.lane_ids)))
    policy, measured = PlannerConfig().policy(), {}
    for name, road_map in (("own_map", episode.road_map),) * 2 + (("city", city),):  # the first loads the kernels
        simulation = Simulation(Scenarios([dataclasses.replace(episode, road_map=road_map)]))
        times = [time.perf_counter(), *(time.perf_counter() for _ in closed_loop(simulation, policy))]
        measured |= _percentiles(name, np.diff(times).tolist())
    return measured
