"""`mdiff evaluate` and `mdiff simulate`."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from tqdm import tqdm

from simulator_accel import METRIC, NUPLAN_METRICS, Dataset
from simulator_accel.files import ScenarioKey, read_episode

from ..analysis.report import ScenarioResult, as_text, summarise
from ..devkit.simulate import simulate as simulate_in_devkit
from ..errors import describe
from ..evaluation import batch_size
from ..evaluation import evaluate as evaluate_in_engine
from ..policy import Driver
from ..scenario_filter import choose_scenarios
from ..settings import PlannerConfig
from ..yaml_files import validated


def planner_config(args: argparse.Namespace) -> PlannerConfig:
    given = {key: value for key, value in vars(args).items() if key in PlannerConfig.model_fields and value is not None}
    return validated(PlannerConfig, given, "options")


def _finish(results: list[ScenarioResult], as_json: bool) -> int:
    for result in results:
        if result.error:
            print(f"{result.log_name} {result.token} failed: {result.error}", file=sys.stderr)
    print(json.dumps(summarise(results)) if as_json else as_text(results))
    return int(any(result.error for result in results))


def _evaluate_batch(
    dataset: Dataset, keys: list[ScenarioKey], driver: Driver, traffic: str, device: str
) -> list[ScenarioResult]:
    results, episodes = {}, {}
    for key in keys:
        road_map = dataset.road_map(key.map_name)  # a bad map stops the run; a bad scenario only fails itself
        try:
            episodes[key] = read_episode(key, road_map)
        except ValueError as error:
            results[key] = ScenarioResult(key.log.stem, key.token, error=describe(error))
    if episodes:
        outcome = evaluate_in_engine(list(episodes.values()), driver, traffic, device)
        for key, row, fallback_steps, steps in zip(episodes, *(array.tolist() for array in outcome[:3])):
            figures = 100 * row[METRIC.score], row[METRIC.mean_speed], row[METRIC.mean_jerk]
            results[key] = ScenarioResult(
                key.log.stem, key.token, *figures, dict(zip(NUPLAN_METRICS, row)), steps, fallback_steps
            )
    return [results[key] for key in keys]


def evaluate(args: argparse.Namespace) -> int:
    config = planner_config(args)
    policy, dataset = config.policy(), Dataset(args.data_root, args.split)
    keys = choose_scenarios(dataset, args.filter)
    size = batch_size(config.device)
    results = []
    for first in tqdm(range(0, len(keys), size), desc="Evaluating", unit="batch", disable=None, leave=False):
        results += _evaluate_batch(dataset, keys[first : first + size], policy, args.traffic, config.device)
    return _finish(results, args.json)


def simulate(args: argparse.Namespace) -> int:
    config = planner_config(args)
    config.policy()
    dataset = Dataset(args.data_root, args.split)
    keys = choose_scenarios(dataset, args.filter)
    # The devkit's process pool forks, which CUDA does not survive.
    workers = min(args.workers or torch.get_num_threads(), len(keys)) if config.device == "cpu" else 1
    with tempfile.TemporaryDirectory(prefix="mdiff-") as scratch:
        results = simulate_in_devkit(
            dataset, keys, config, args.traffic, args.out or Path(scratch), workers, bool(args.out)
        )
    return _finish(results, args.json)
