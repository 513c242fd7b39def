"""Scores any number of scenarios in the engine: in batches that are kept as they finish, on many cores and machines."""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import torch
from torch import distributed
from tqdm import tqdm

from simulator_accel import KIND, METRIC, NUPLAN_METRICS, STEP_SECONDS, Dataset, RoadMap
from simulator_accel.files import ScenarioKey, private_folder, read_episode, read_map

from .analysis.results import Result, ScenarioResult, failure, identity, read_result, write_result
from .errors import describe
from .evaluation import Outcome, batch_size, evaluate
from .fingerprint import fingerprint
from .settings import PlannerConfig
from .workers import parallel_map

logger = logging.getLogger(__name__)

_PATIENCE = timedelta(days=1)  # machines finish at their own pace
_held: dict[tuple[Path, str], RoadMap] = {}  # this process's maps, by run and name


class _Batch(NamedTuple):
    keys: Sequence[ScenarioKey]
    path: Path  # holds its results once it is done


def _row(key: ScenarioKey, outcome: Outcome, index: int) -> ScenarioResult:
    metrics = outcome.metrics[index].tolist()
    step, _, kind = outcome.collisions[index].tolist()
    return ScenarioResult(
        **identity(key),
        score=100 * metrics[METRIC.score],
        mean_speed=metrics[METRIC.mean_speed],
        mean_jerk=metrics[METRIC.mean_jerk],
        metrics=dict(zip(NUPLAN_METRICS, metrics)),
        red_light_compliance=metrics[METRIC.red_light_compliance],
        collision_time=round(step * STEP_SECONDS, 2) if step >= 0 else None,
        collision_object=KIND._fields[kind] if step >= 0 else None,
        steps=int(outcome.steps[index]),
        fallback_steps=int(outcome.fallback_steps[index]),
        prompts=outcome.prompts[index] or None,
    )


def _hold_maps(dataset: Dataset, batch: _Batch) -> dict[str, RoadMap]:
    """Batches come map by map, and a city takes hundreds of megabytes, so a worker keeps only what this one needs."""
    wanted = dict.fromkeys((batch.path.parent, key.map_name) for key in batch.keys)
    for unused in _held.keys() - wanted.keys():
        del _held[unused]
        gc.collect()
    for run, name in wanted:
        if (run, name) not in _held:  # a bad map stops the run, whereas a bad scenario only fails itself
            _held[run, name] = read_map(dataset.map_path(name), name)
    return {name: _held[run, name] for run, name in wanted}


def _batches(keys: Sequence[ScenarioKey], length: int, folder: Path) -> list[_Batch]:
    """Small maps share a batch. A map that fills half a batch has its own."""
    counts = Counter(key.map_name for key in keys)
    groups: dict[str | None, list[ScenarioKey]] = defaultdict(list)
    for key in sorted(keys, key=lambda key: key.map_name):
        groups[key.map_name if 2 * counts[key.map_name] >= length else None].append(key)
    parts = [group[at : at + length] for group in groups.values() for at in range(0, len(group), length)]
    return [_Batch(part, folder / f"{number}.json") for number, part in enumerate(parts)]


def _drive(
    root: Path, split: str, config: PlannerConfig, traffic: str, threads: int, batch: _Batch
) -> list[ScenarioResult]:
    torch.set_num_threads(threads)
    maps, rows, episodes = _hold_maps(Dataset(root, split), batch), {}, {}
    for key in batch.keys:
        try:
            episodes[key] = read_episode(key, maps[key.map_name])
        except ValueError as error:
            rows[key] = failure(describe(error), NUPLAN_METRICS, **identity(key))
    if episodes:
        outcome = evaluate(list(episodes.values()), config.policy(), traffic, config.device)
        rows.update({key: _row(key, outcome, index) for index, key in enumerate(episodes)})
    result = Result(scenarios=[rows[key] for key in batch.keys])
    write_result(batch.path, result)
    return result.scenarios


def _drive_share(
    dataset: Dataset, batches: Sequence[_Batch], config: PlannerConfig, traffic: str, workers: int | None
) -> list[ScenarioResult]:
    rows: list[ScenarioResult] = []
    remaining = []
    for batch in batches:
        try:
            rows += read_result(batch.path).scenarios
        except (FileNotFoundError, ValueError):
            remaining.append(batch)
    total = sum(len(batch.keys) for batch in batches)
    if rows:
        logger.warning("Resuming: %d of the %d scenarios are done", len(rows), total)
    cores = torch.get_num_threads()
    workers = max(min(workers or (cores if config.device == "cpu" else 1), len(remaining)), 1)
    drive = functools.partial(_drive, dataset.root, dataset.log_folder.name, config, traffic, max(cores // workers, 1))
    with tqdm(None, "Evaluating", total, False, initial=len(rows), unit="scenario", disable=None) as bar:
        for driven in parallel_map(drive, remaining, workers):
            rows += driven
            bar.update(len(driven))
    return rows


def _gather(value: object, size: int) -> list:
    values = [value] * size
    if size > 1:
        distributed.all_gather_object(values, value)
    return values


def rank_and_size() -> tuple[int, int]:
    """This process's place among those that `torchrun` started."""
    if not distributed.is_torchelastic_launched():
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def evaluate_scenarios(
    dataset: Dataset, keys: Sequence[ScenarioKey], config: PlannerConfig, traffic: str, workers: int | None = None
) -> list[ScenarioResult]:
    """In the order of `keys`. The batches are the same however the work is shared, and so is the result."""
    rank, size = rank_and_size()
    folder = private_folder("evaluations") / fingerprint(dataset, keys, config, traffic)
    length = batch_size(config.device)
    batches = _batches(keys, length, folder)
    if size > 1:
        distributed.init_process_group("gloo", timeout=_PATIENCE)
        if config.device == "cuda":
            config = config.model_copy(update={"device": f"cuda:{os.environ['LOCAL_RANK']}"})
    if len(set(_gather((tuple(key.token for key in keys), length), size))) > 1:
        raise ValueError("the machines have chosen different scenarios: give each the same logs and options")
    share = _drive_share(dataset, batches[rank::size], config, traffic, workers)
    rows = {(row.log_name, row.token): row for part in _gather(share, size) for row in part}
    if size > 1:
        distributed.destroy_process_group()
    _held.clear()
    with contextlib.suppress(OSError):  # another process may be removing it too
        shutil.rmtree(folder)
    return [rows[key.log.stem, key.token] for key in keys]
