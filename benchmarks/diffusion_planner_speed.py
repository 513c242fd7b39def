"""Our planning step and our preprocessing beside Diffusion Planner's, on the same scenarios."""

from __future__ import annotations

import contextlib
import io
import logging
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import torch

from benchmarks.diffusion_planner_peer import (
    PUBLISHED_SIZES,
    our_planner,
    their_planner,
    use_peer,
    write_random_weights,
)
from benchmarks.engine import spread
from benchmarks.peers import data_root
from nuplan_mdiff_planner.backbones.checkpoint import new_model
from nuplan_mdiff_planner.backbones.diffusion_planner.architecture import DiffusionPlannerArchitecture
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.training.imitation import samples
from nuplan_mdiff_planner.training.run_folder import write_tensors
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import Cache, Dataset, RoadMap
from simulator_accel.columns import PLAN_POSES
from simulator_accel.files.cache import write_episode
from simulator_accel.files.logs import ScenarioKey, read_episode

_STEP_SCENARIOS, _STEPS = 8, 8
_PAPER_STRIDE = 16
_CACHE_SCENARIOS = 66


def step() -> dict[str, float]:
    """Whole `compute_trajectory` calls on logged inputs, in turn, with the same weights and 11 network calls."""
    use_peer()
    from benchmarks.devkit_loop import logged_inputs, open_scenario

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)  # random weights are never safe
    dataset = Dataset(data_root())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_random_weights(folder)
        planners = {
            "ours": our_planner(folder),
            "ours_checked": our_planner(folder, True),
            "theirs": their_planner(folder),
        }
        seconds: dict[str, list[float]] = {name: [] for name in planners}
        for key in spread(dataset.tagged_scenarios(), _STEP_SCENARIOS):
            scenario = open_scenario(key, dataset.maps_root)
            starts, inputs = zip(*(logged_inputs(scenario, number) for number in range(_STEPS)))
            for name, planner in planners.items():
                planner.initialize(starts[0])
                for current in inputs:
                    planner.compute_trajectory(current)
                seconds[name] += planner.generate_planner_report().compute_trajectory_runtimes
    measured = {f"{name}_median_ms": 1e3 * statistics.median(times) for name, times in seconds.items()}
    return {**measured, "ratio": measured["theirs_median_ms"] / measured["ours_median_ms"]}


def _our_samples(maps: dict[ScenarioKey, RoadMap], model: Backbone, folder: Path, stride: int) -> tuple[int, float]:
    """From the logs, through the cache, to a file of distinct frames' samples. Returns their count and the seconds."""
    began = time.process_time()
    for key, road_map in maps.items():
        write_episode(folder, read_episode(key, road_map))
    cache = Cache(folder)
    cache._road_map = {road_map.name: road_map for road_map in maps.values()}.get
    data = TrainingSet(cache.episodes())
    states = sum(len(range(samples.LEAST_LOGGED_STEPS, scene.steps + 2, stride)) for scene in data.scenarios.episodes)
    labelled = samples.from_log(data, model, samples.Drives(states, stride, 0.5), torch.Generator().manual_seed(0))
    arrays = samples.collect(labelled, states)
    write_tensors(folder / "samples", {str(i): array for i, array in enumerate(arrays)})
    return len(arrays[0]), time.process_time() - began


def _their_sample(dataset: Dataset, key: ScenarioKey, folder: Path) -> float:
    from diffusion_planner.data_process.data_processor import DataProcessor

    from benchmarks.devkit_loop import open_scenario

    began = time.process_time()
    DataProcessor(SimpleNamespace(**PUBLISHED_SIZES, save_path=folder)).work([open_scenario(key, dataset.maps_root)])
    return time.process_time() - began


def preprocessing() -> dict[str, float]:
    """CPU time for each sample, when every frame is one. Both sides have their maps loaded already."""
    use_peer()
    warnings.simplefilter("ignore")
    dataset, model = Dataset(data_root()), new_model(DiffusionPlannerArchitecture())
    maps = {key: dataset.road_map(key.map_name) for key in spread(dataset.tagged_scenarios(), _CACHE_SCENARIOS)}
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stderr(io.StringIO()):
        _, every, sparse = (
            _our_samples(maps, model, Path(name), stride) for stride in (_PAPER_STRIDE, 1, _PAPER_STRIDE)
        )
        long_enough = [key for key, road_map in maps.items() if read_episode(key, road_map).steps >= PLAN_POSES]
        theirs = [[_their_sample(dataset, key, Path(name)) for _ in range(2)][1] for key in spread(long_enough, 24)]
    measured = {
        "our_samples": every[0],
        "ours_ms": 1e3 * every[1] / every[0],
        "ours_at_the_paper_recipes_stride_ms": 1e3 * sparse[1] / sparse[0],
        "theirs_ms": 1e3 * statistics.mean(theirs),
    }
    return {**measured, "ratio": measured["theirs_ms"] / measured["ours_ms"]}
