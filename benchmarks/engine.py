"""The cost of a closed-loop step in the engine and in the devkit.

A step tracks a fresh 8 s plan, moves the ego and the traffic, and bears its share of the reset and of the score.
Making the plan and reading files are left out on both sides.
"""

from __future__ import annotations

import functools
import statistics
import time
import warnings
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

import numpy as np
import torch

from benchmarks.drivers import logged_course, plans_along
from benchmarks.peers import data_root, use_checkout
from simulator_accel import NUPLAN_METRICS, Dataset, Episode, Scenarios, Simulation

SCENARIOS = 8
ROWS = 250


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` of them, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _gather(plans: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Stands in for the planner. With NumPy on a CPU, so that torch's threads are not left spinning into the step."""
    return plans[rows] if plans.is_cuda else torch.from_numpy(plans.numpy()[rows.numpy()]).contiguous()


def time_engine(
    scenarios: Scenarios, traffic: str, rows: int, clock: Callable[[], float] = time.process_time, repeats: int = 5
) -> tuple[float, torch.Tensor]:
    """The median microseconds for a step when `rows` drives share the scenarios in turn, and their metrics."""
    episodes = torch.arange(rows) % len(scenarios)
    plans = plans_along([logged_course(episode) for episode in scenarios.episodes]).to(scenarios.device)
    steps = sum(scenarios.episodes[index].steps for index in episodes.tolist())
    simulation, timings = Simulation(scenarios, traffic, episodes), []
    for _ in range(1 + repeats):  # the first loads the kernels
        began = clock()
        simulation.reset(torch.arange(rows), episodes)
        for step_plans in plans:
            paused = clock()
            fresh = _gather(step_plans, simulation.episodes)
            began += clock() - paused
            simulation.step(fresh)
        metrics = simulation.metrics()
        timings.append((clock() - began) / steps * 1e6)
    return statistics.median(timings[1:]), metrics


class _Loaded(NamedTuple):
    episodes: list[Episode]
    devkit_scenarios: list[Any]
    engine_seconds: float
    first_devkit_seconds: float  # of a first run with replayed traffic, which reads the files


@functools.cache
def _load() -> _Loaded:
    dataset = Dataset(data_root())
    use_checkout("devkit")
    from benchmarks.devkit_loop import open_scenario

    keys = spread(dataset.tagged_scenarios(), SCENARIOS)
    began = time.process_time()
    episodes = [dataset.episode(key) for key in keys]
    for episode in episodes:
        episode.road_map.roads  # noqa: B018 (builds the index)
    read = time.process_time()
    theirs = [open_scenario(key, dataset.maps_root) for key in keys]
    opening = time.process_time() - read
    return _Loaded(episodes, theirs, read - began, opening + sum(_time_devkit(theirs, episodes, "replay")[:2]))


def _time_devkit(scenarios: Sequence[Any], episodes: Sequence[Episode], traffic: str) -> tuple[float, float, Any]:
    from benchmarks.devkit_loop import CoursePlanner, simulate

    stepping, scoring, metrics = 0.0, 0.0, []
    for scenario, episode in zip(scenarios, episodes):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # its map queries cast NULL to int
            outcome = simulate(scenario, traffic, CoursePlanner(logged_course(episode), episode.road_map.origin))
        stepping, scoring = stepping + outcome.stepping_seconds, scoring + outcome.scoring_seconds
        metrics.append(outcome.metrics)
    return stepping, scoring, np.array(metrics)


def _against_devkit(traffic: str) -> dict[str, float]:
    loaded = _load()
    stepping, scoring, their_metrics = _time_devkit(loaded.devkit_scenarios, loaded.episodes, traffic)
    steps, scenarios = sum(episode.steps for episode in loaded.episodes), Scenarios(loaded.episodes)
    theirs = (stepping + scoring) / steps * 1e6
    ours, metrics = time_engine(scenarios, traffic, ROWS // len(scenarios) * len(scenarios))
    alone = [time_engine(Scenarios([episode]), traffic, 1, repeats=1)[0] * episode.steps for episode in loaded.episodes]
    differences = np.abs(metrics[: len(scenarios), : len(NUPLAN_METRICS)].numpy() - their_metrics)
    measured = {
        "ratio": theirs / ours,
        "engine_step_us": ours,
        "devkit_step_us": theirs,
        "devkit_scoring_share": scoring / (stepping + scoring),
        "engine_unbatched_step_us": sum(alone) / steps,
        "ratio_unbatched": theirs * steps / sum(alone),
        "largest_metric_difference": float(differences.max()),
        "scenarios": len(scenarios),
        "engine_rows": len(metrics),
    }
    if traffic == "replay":
        measured["engine_loading_s_per_scenario"] = loaded.engine_seconds / len(scenarios)
        measured["devkit_loading_s_per_scenario"] = (loaded.first_devkit_seconds - stepping - scoring) / len(scenarios)
    return measured


replay = functools.partial(_against_devkit, "replay")
reactive = functools.partial(_against_devkit, "reactive")
