"""Scenarios with their repaired routes, as every trainer needs them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from nuplan_mdiff_planner.scene.reading import Reading
from nuplan_mdiff_planner.scene.routes import episode_routes
from simulator_accel import Episode, Scenarios, Simulation


class TrainingSet:
    def __init__(self, episodes: Sequence[Episode], device: str | torch.device = "cpu") -> None:
        self.scenarios = Scenarios(episodes, device)
        self.device = self.scenarios.device
        self.routes = torch.from_numpy(episode_routes(episodes)).to(self.device)

    def read(self, simulation: Simulation) -> Reading:
        return Reading(self.scenarios.roads, simulation.observation, self.routes[simulation.episodes])
