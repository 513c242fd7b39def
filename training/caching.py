"""Copies scenarios from nuPlan files into a cache."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from nuplan_mdiff_planner.errors import describe
from nuplan_mdiff_planner.workers import parallel_map
from simulator_accel import Dataset
from simulator_accel.files import (
    MAP_INDEX,
    BrokenScenario,
    ScenarioKey,
    episode_path,
    map_path,
    read_episode,
    write_episode,
    write_map,
)

_JOB = 25  # scenarios or maps
_dataset = functools.lru_cache(maxsize=1)(Dataset)  # a worker keeps its maps


def _jobs(items: list) -> list[list]:
    return [items[first : first + _JOB] for first in range(0, len(items), _JOB)]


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


def _check_maps(root: Path, split: str, cache: Path, names: list[str]) -> None:
    for name in names:
        write_map(cache, _dataset(root, split).road_map(name))


def _is_cached(cache: Path, key: ScenarioKey) -> bool:
    path = episode_path(cache, key.log.stem, key.token)
    return path.exists() and path.stat().st_mtime_ns >= key.log.stat().st_mtime_ns


def build_cache(dataset: Dataset, keys: list[ScenarioKey], cache: Path, workers: int) -> Counter[str]:
    """Counts the scenarios cached, found there already, and skipped for each reason. Edited logs are read again."""
    if (cache / "maps" / MAP_INDEX).exists() or (cache / "nuplan-v1.1").exists():
        raise ValueError(f"{cache} is a data root; name a folder of its own for the cache")
    _dataset.cache_clear()
    source = dataset.root, dataset.log_folder.name, cache
    known = [name for name in sorted({key.map_name for key in keys}) if map_path(cache, name).exists()]
    list(parallel_map(functools.partial(_check_maps, *source), _jobs(known), workers))
    wanted = [key for key in keys if not _is_cached(cache, key)]
    outcomes = Counter({"already cached": len(keys) - len(wanted)})
    done = itertools.chain.from_iterable(
        parallel_map(functools.partial(_cache_scenarios, *source), _jobs(wanted), workers)
    )
    outcomes.update(tqdm(done, total=len(wanted), desc="Caching", unit="scenario", disable=None))
    return +outcomes
