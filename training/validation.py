"""Chooses weights by how they drive, not by their loss."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from torch import nn

from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.model.compact import CompactBackbone
from nuplan_mdiff_planner.model.heads import BASE
from nuplan_mdiff_planner.policy import Policy, Sampling
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import Episode
from simulator_accel.simulation import TRAFFIC_MODES


def unchecked(model: CompactBackbone, style: Style = BASE) -> Policy:
    return Policy(model, Sampling(safety_check=False), style)


class BestModel(nn.Module):
    """The weights with the best unchecked score so far, over both kinds of traffic."""

    def __init__(self, model: CompactBackbone) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).requires_grad_(False)
        self.score = nn.Parameter(torch.tensor(-1.0), requires_grad=False)

    def consider(
        self, model: CompactBackbone, episodes: Sequence[Episode], device: str | torch.device
    ) -> dict[str, float]:
        scores = {
            traffic: evaluate(episodes, unchecked(model), traffic, device).scores.mean() for traffic in TRAFFIC_MODES
        }
        mean = sum(scores.values()) / len(scores)
        if mean > self.score:
            self.score.fill_(mean)
            self.model.load_state_dict(model.state_dict())
        return {f"validation/{traffic}": score for traffic, score in scores.items()}

    def result(self) -> CompactBackbone:
        self.model.heads.tie()
        return self.model
