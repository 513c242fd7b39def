"""Chooses weights by how they drive, not by their loss."""

from __future__ import annotations

import copy

import numpy as np
import torch
from torch import nn

from nuplan_mdiff_planner.backbones.heads import BASE
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.policy import Policy, Sampling
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import TRAFFIC_MODES, Cache

from .cluster import Cluster


def unchecked(model: Backbone, style: Style = BASE) -> Policy:
    return Policy(model, Sampling(safety_check=False), style)


class BestModel(nn.Module):
    """The weights with the best unchecked score so far, over both kinds of traffic."""

    def __init__(self, model: Backbone) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).requires_grad_(False)
        self.score = nn.Parameter(torch.tensor(-1.0), requires_grad=False)

    def consider(self, model: Backbone, cache: Cache, cluster: Cluster) -> dict[str, float]:
        episodes, scores = cache.select(cluster.share(len(cache))), {}
        for traffic in TRAFFIC_MODES:
            outcome = evaluate(episodes, unchecked(model), traffic, cluster.device)
            scores[f"validation/{traffic}"] = float(np.concatenate(cluster.gather(outcome.scores)).mean())
        mean = sum(scores.values()) / len(scores)
        if mean > self.score:
            self.score.fill_(mean)
            self.model.load_state_dict(model.state_dict())
        return scores

    def result(self) -> Backbone:
        self.model.heads.tie()
        return self.model
