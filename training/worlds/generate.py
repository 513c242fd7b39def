"""Generates scenarios, and lays them out as nuPlan lays out its data."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..workers import parallel_map
from .log_file import write_log
from .map_file import write_index, write_map
from .scenario import draw_scenarios
from .sites import CITY_SITES
from .situations import MIX, SITUATIONS
from .world import build_world

_MAX_BATCH = 25  # scenarios from one world
_MIN_WORLDS = 25
_HIGHWAY_PERIOD = 8
_MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class _Batch:
    """Scenarios that share a world, unless it yields too few. They depend on no other batch."""

    out: Path
    seed: int
    index: int
    size: int
    situation: str

    @property
    def name(self) -> str:
        return f"{'world' if self.situation == MIX else self.situation}-{self.seed}-{self.index:04d}"

    def log_path(self, number: int) -> Path:
        return self.out / "nuplan-v1.1" / "splits" / "mini" / f"{self.name}_{number:02d}.db"


def generate(
    out: Path, scenarios: int, seed: int, *, workers: int = 1, signalised: bool = False, situation: str = MIX
) -> None:
    """Writes `scenarios` logs and their maps under `out`, skipping those that an earlier run finished.

    The result depends on the seed and not on the number of workers. `signalised` is short for the situation
    "signals".
    """
    if scenarios < 1 or workers < 1 or seed < 0:
        raise ValueError(f"Expected scenarios >= 1, workers >= 1 and seed >= 0, got {scenarios}, {workers} and {seed}")
    if signalised and situation not in (MIX, "signals"):
        raise ValueError(f"Signalised scenarios are a situation of their own: ask for them or for {situation}")
    situation = "signals" if signalised else situation
    if situation not in SITUATIONS:
        raise ValueError(f"There is no situation {situation!r}: choose from {', '.join(SITUATIONS)}")
    size = min(max(scenarios // _MIN_WORLDS, 1), _MAX_BATCH)
    batches = [
        _Batch(out, seed, index, min(size, scenarios - first), situation)
        for index, first in enumerate(range(0, scenarios, size))
    ]
    with tqdm(total=scenarios, unit="scenario", desc="Generating") as progress:
        for count in parallel_map(_write_batch, batches, workers):
            progress.update(count)
    write_index(out / "maps")


def _write_batch(batch: _Batch) -> int:
    if all(batch.log_path(number).exists() for number in range(batch.size)):
        return batch.size
    highway = batch.situation == MIX and batch.index % _HIGHWAY_PERIOD == _HIGHWAY_PERIOD // 2
    situation, written = SITUATIONS[batch.situation], 0
    for attempt in range(_MAX_ATTEMPTS):
        rng = np.random.default_rng([batch.seed, batch.index, attempt, *batch.situation.encode()])
        world = build_world(rng, situation, highway=highway)
        if world is None:
            continue
        map_name = f"{batch.name}-{attempt}"
        site = list(CITY_SITES.values())[rng.integers(len(CITY_SITES))]
        scenarios = list(itertools.islice(draw_scenarios(rng, world, situation.event_shares), batch.size - written))
        if scenarios:
            write_map(batch.out / "maps", map_name, world.road_map, site, world.has_speed_limits)
        for scenario in scenarios:
            write_log(batch.log_path(written), scenario, map_name, site)
            written += 1
        if written == batch.size:
            return written
    raise RuntimeError(f"{_MAX_ATTEMPTS} worlds gave only {written} of the {batch.size} scenarios of {batch.name}")
