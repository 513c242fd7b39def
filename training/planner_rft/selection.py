"""Chooses the scenarios to fine-tune on, by the starting model's unchecked drives with reactive traffic."""

from __future__ import annotations

from pathlib import Path

import torch
from tqdm import tqdm

from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.evaluation import evaluate
from simulator_accel import METRIC, Cache, has_crashed

from ..cluster import ALONE, Cluster
from ..run_folder import read_tensors, write_tensors
from ..validation import unchecked

_PART = 500  # scenarios whose metrics share a file


def select_scenarios(cache: Cache, model: Backbone, selection: str, folder: Path, cluster: Cluster = ALONE) -> Cache:
    """The drives' metrics are kept in `folder`, where a resumed run finds them."""
    if selection == "all":
        return cache
    paths = [folder / f"{first}.safetensors" for first in range(0, len(cache), _PART)]
    for part in tqdm(cluster.share(len(paths)), "Selecting", unit="batch", disable=cluster.rank > 0):
        if not paths[part].exists():
            episodes = cache.select(range(len(cache))[part * _PART : (part + 1) * _PART])
            outcome = evaluate(episodes, unchecked(model), "reactive", cluster.device)
            write_tensors(paths[part], {"metrics": torch.from_numpy(outcome.metrics)})
    cluster.gather(None)
    metrics = torch.cat([read_tensors(path)["metrics"] for path in paths])
    wanted = has_crashed(metrics) if selection == "fail" else metrics[:, METRIC.score] < 0.9
    if not wanted.any():
        raise ValueError(f"the selection {selection!r} leaves no scenario to train on")
    return cache.select(wanted.nonzero()[:, 0].tolist())
