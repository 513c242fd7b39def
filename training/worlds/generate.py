"""Generates scenarios, and lays them out as nuPlan lays out its data."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nuplan_mdiff_planner.workers import parallel_map

from .city import draw_bundled_city, read_city
from .district import district
from .drivers import Scripted
from .log_file import write_log
from .map_file import write_index, write_map
from .sites import CITY_SITES
from .situations import KINDS, MIX, Kind, apportion
from .world import World, build_world

_MAX_BATCH, _MAX_SCRIPTED_BATCH = 25, 8  # scenarios from one world
_MIN_WORLDS = 25
_MAX_BARREN_WORLDS = 100  # in a row
_LEFT_HAND_SHARE = 0.25


@dataclass(frozen=True)
class _Batch:
    """Scenarios that share a world, unless it yields too few. They depend only on the batch's name."""

    out: Path
    name: str
    kind: str
    size: int
    network: Path | None

    def log_path(self, number: int) -> Path:
        return self.out / "nuplan-v1.1" / "splits" / "mini" / f"{self.name}_{number:02d}.db"


def generate(
    out: Path,
    scenarios: int,
    seed: int,
    *,
    workers: int = 1,
    signalised: bool = False,
    situation: str = MIX,
    network: Path | None = None,
) -> None:
    """Writes `scenarios` logs and their maps under `out`, skipping those that an earlier run finished.

    The result depends on the seed and not on the number of workers. `signalised` is short for the situation "signals".
    With a `network`, the roads are districts of that SUMO network file.
    """
    if scenarios < 1 or workers < 1 or seed < 0:
        raise ValueError(f"Expected scenarios >= 1, workers >= 1 and seed >= 0, got {scenarios}, {workers} and {seed}")
    if signalised and situation not in (MIX, "signals"):
        raise ValueError(f"Signalised scenarios are a situation of their own: ask for them or for {situation}")
    counts = apportion("signals" if signalised else situation, scenarios, on_own_network=network is not None)
    place = read_city(network).name if network else "world"
    batches = []
    for kind, count in counts.items():
        most = _MAX_SCRIPTED_BATCH if isinstance(KINDS[kind].driver, Scripted) else _MAX_BATCH
        size = min(max(scenarios // _MIN_WORLDS, 1), most)
        batches += [
            _Batch(out, f"{place}-{seed}-{index:04d}-{kind}", kind, min(size, count - first), network)
            for index, first in enumerate(range(0, count, size))
        ]
    with tqdm(total=scenarios, unit="scenario", desc="Generating") as progress:
        for count in parallel_map(_write_batch, batches, workers):
            progress.update(count)
    write_index(out / "maps")


def draw_world(rng: np.random.Generator, kind: Kind, network: Path | None = None) -> World | None:
    if network:
        return build_world(rng, district(rng, read_city(network)), replace(kind.setting, speed_limit_share=1.0))
    layout = district(rng, draw_bundled_city(rng)) if rng.random() < kind.real_road_share else kind.layout(rng)
    layout.keeps_left = rng.random() < _LEFT_HAND_SHARE
    return build_world(rng, layout, kind.setting)


def _write_batch(batch: _Batch) -> int:
    if all(batch.log_path(number).exists() for number in range(batch.size)):
        return batch.size
    kind, written, attempt, barren = KINDS[batch.kind], 0, 0, 0
    while written < batch.size:
        rng = np.random.default_rng([attempt, *batch.name.encode()])
        site = list(CITY_SITES.values())[rng.integers(len(CITY_SITES))]
        world = draw_world(rng, kind, batch.network)
        scenarios = list(itertools.islice(kind.driver.scenarios(rng, world), batch.size - written)) if world else []
        map_name = f"{batch.name}-{attempt}"
        if world and scenarios:
            write_map(batch.out / "maps", map_name, world.road_map, site, world.has_speed_limits)
        for scenario in scenarios:
            write_log(batch.log_path(written), scenario, map_name, site)
            written += 1
        attempt, barren = attempt + 1, 0 if scenarios else barren + 1
        if barren == _MAX_BARREN_WORLDS:
            places = f"districts of {batch.network}" if batch.network else "worlds"
            raise ValueError(f"{barren} {places} gave no {batch.kind} scenario: their roads are too short or lack it")
    return written
