"""Copies scenarios from nuPlan files into a cache."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from nuplan_mdiff_planner.errors import describe
from simulator_accel import Dataset
from simulator_accel.files import BrokenScenario, ScenarioKey, episode_path, read_episode, write_episode

from .workers import parallel_map

_JOB = 25  # scenarios
_dataset = functools.lru_cache(maxsize=1)(Dataset)  # a worker keeps its maps


def _cache_scenarios(root: Path, split: str, cache: Path, keys: list[ScenarioKey]) -> list[str]:
    """Returns what became of each."""
    outcomes = []
    for key in keys:
        road_map = _dataset(root, split).road_map(key.map_name)
        try:
            write_episode(cache, read_episode(key, road_map))
            outcomes.append("cached")
        except BrokenScenario as error:
            outcomes.append(f"skipped: the scenario {error.reason}")
        except ValueError as error:
            outcomes.append(f"skipped: {describe(error)}")
    return outcomes


def build_cache(dataset: Dataset, keys: list[ScenarioKey], cache: Path, workers: int) -> Counter[str]:
    """Counts the scenarios cached, found there already, and skipped for each reason."""
    wanted = [key for key in keys if not episode_path(cache, key.log.stem, key.token).exists()]
    outcomes = Counter({"already cached": len(keys) - len(wanted)})
    jobs = [wanted[first : first + _JOB] for first in range(0, len(wanted), _JOB)]
    work = functools.partial(_cache_scenarios, dataset.root, dataset.log_folder.name, cache)
    done = itertools.chain.from_iterable(parallel_map(work, jobs, workers))
    outcomes.update(tqdm(done, total=len(wanted), desc="Caching", unit="scenario", disable=None))
    return +outcomes
