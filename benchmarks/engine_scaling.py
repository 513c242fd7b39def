"""How the engine's cost moves with threads, map size, agents, scenarios and device."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import synthetic
from benchmarks.engine import spread, time_engine
from benchmarks.peers import data_root
from simulator_accel import Cache, Dataset, Episode, RoadMap, Scenarios, Simulation, map_arrays
from simulator_accel.files.cache import write_episode
from simulator_accel.simulation import TRAFFIC_MODES

_CITY_LANES = 10_000  # and connectors
_WIDE_STREET = 14  # lanes, so that 300 vehicles fit within the 100 m in which they react


@functools.cache
def _episodes() -> list[Episode]:
    dataset = Dataset(data_root())
    return [dataset.episode(key) for key in spread(dataset.tagged_scenarios(), 100)]


def _crowd(vehicles: int, road_map: RoadMap, scattered: bool = False) -> Scenarios:
    """Vehicles that fill the lanes beside the ego one by one, or are scattered over all of them."""
    places, lanes = np.meshgrid(np.linspace(-80, 80, 22), np.arange(1, _WIDE_STREET + 1))
    chosen = (np.random.default_rng(0).permutation(lanes.size) if scattered else np.arange(lanes.size))[:vehicles]
    actors = [synthetic.Actor(places.flat[i], -synthetic.LANE_WIDTH * lanes.flat[i], 3.0) for i in chosen]
    return Scenarios([synthetic.episode(actors, road_map, 3.0, 40, (0.0, 0.0, 0.0))])


def _both_modes(name: str, small: Scenarios, large: Scenarios) -> dict[str, float]:
    measured = {}
    for traffic in TRAFFIC_MODES:
        before, after = (time_engine(scenarios, traffic, 64, repeats=3)[0] for scenarios in (small, large))
        measured |= {f"{traffic}_us": before, f"{traffic}_{name}_us": after, f"{traffic}_growth": after / before}
    return measured


def map_size() -> dict[str, float]:
    street = synthetic.street(_WIDE_STREET + 1)
    return _both_modes("100_times_larger", _crowd(30, street), _crowd(30, synthetic.tiled(street, 100)))


def agents() -> dict[str, float]:
    """From 30 to 300: in queues of the same density, and on the same stretch of road, which gets ten times denser."""
    street = synthetic.street(_WIDE_STREET + 1)
    measured = _both_modes("300_agents", _crowd(30, street), _crowd(300, street))
    sparse = time_engine(_crowd(30, street, scattered=True), "reactive", 64, repeats=3)[0]
    return {**measured, "reactive_growth_from_scattered": measured["reactive_300_agents_us"] / sparse}


def threads() -> dict[str, float]:
    """By the wall clock, so it needs two idle cores."""
    scenarios, measured = Scenarios(_episodes()), {}
    for traffic in TRAFFIC_MODES:
        for count in (2, 1):
            torch.set_num_threads(count)
            measured[f"{traffic}_{count}_threads_us"] = time_engine(scenarios, traffic, 1024, time.perf_counter, 1)[0]
        measured[f"{traffic}_speed_up"] = measured[f"{traffic}_1_threads_us"] / measured[f"{traffic}_2_threads_us"]
    return measured


def memory() -> dict[str, float]:
    """Of the arrays that 1,000 running reactive scenarios hold. They repeat the data's, but share only maps."""
    episodes = [_episodes()[i % len(_episodes())] for i in range(1000)]
    simulation = Simulation(Scenarios(episodes), "reactive")
    sizes = {
        "episodes": sum(episode.boxes.nbytes + episode.expert.nbytes + episode.lights.nbytes for episode in episodes)
    }
    for name, arrays in (
        ("roads", simulation.scenarios.roads),
        ("logs", simulation.scenarios.logs),
        ("state", simulation.state),
    ):
        held: list[torch.Tensor] = []
        map_arrays(held.append, arrays)
        sizes[name] = sum(array.numel() * array.element_size() for array in held)
    return {f"{name}_mb": size / 1e6 for name, size in {**sizes, "total": sum(sizes.values())}.items()}


def city_map() -> dict[str, float]:
    """The data's largest map, repeated to a city's size, read from a cache and indexed."""
    episode = max(_episodes(), key=lambda episode: len(episode.road_map.lane_ids))
    city = synthetic.tiled(episode.road_map, -(-_CITY_LANES // len(episode.road_map.lane_ids)))
    with tempfile.TemporaryDirectory() as folder:
        write_episode(Path(folder), dataclasses.replace(episode, road_map=city))
        began = time.process_time()
        city = Cache(folder)[0].road_map
    read = time.process_time()
    size = sum(array.nbytes for array in city.roads)
    indexing = time.process_time() - read
    return {"lanes": len(city.lane_ids), "reading_s": read - began, "indexing_s": indexing, "index_mb": size / 1e6}


def cuda() -> dict[str, float]:
    if not torch.cuda.is_available():
        raise FileNotFoundError("there is no CUDA device")

    def clock() -> float:
        torch.cuda.synchronize()
        return time.perf_counter()

    scenarios = Scenarios(_episodes(), "cuda")
    return {f"{mode}_steps_per_s": 1e6 / time_engine(scenarios, mode, 32768, clock, 1)[0] for mode in TRAFFIC_MODES}
