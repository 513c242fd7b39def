"""Scenarios with their repaired routes, as every trainer needs them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn

from nuplan_mdiff_planner.scene.reading import Reading
from nuplan_mdiff_planner.scene.routes import episode_routes
from simulator_accel import DrivingEnv, Episode, Scenarios, Simulation
from simulator_accel.launch import map_arrays


class TrainingSet:
    def __init__(self, episodes: Sequence[Episode], device: str | torch.device = "cpu") -> None:
        self.scenarios = Scenarios(episodes, device)
        self.device = self.scenarios.device
        self.routes = torch.from_numpy(episode_routes(episodes)).to(self.device)

    def read(self, simulation: Simulation) -> Reading:
        return Reading(self.scenarios.roads, simulation.observation, self.routes[simulation.episodes])

    def environment(self, count: int, reactive_share: float) -> DrivingEnv:
        """Its first rows have reactive traffic, and the rest replayed."""
        env = DrivingEnv(self.scenarios, count, "reactive")
        env.simulation.state.reactive[round(count * reactive_share) :] = 0
        env.reset()
        return env


def as_module(simulation: Simulation) -> nn.Module:
    """The simulation's live arrays as buffers, so that they are saved and restored with a run."""
    module = nn.Module()
    map_arrays(lambda array: module.register_buffer(f"array{len(list(module.buffers()))}", array), simulation.state)
    return module
