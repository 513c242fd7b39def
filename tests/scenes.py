"""Helpers for the tests of the planner and its trainers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, new_model
from nuplan_mdiff_planner.backbones.compact.backbone import CompactArchitecture
from nuplan_mdiff_planner.backbones.diffusion_planner.architecture import DiffusionPlannerArchitecture
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.policy import Driver
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.sources import DEMO_SCENES
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import Cache, Episode, Scenarios, Simulation
from simulator_accel.files.cache import write_episode

__all__ = [
    "DEMO_SCENES",
    "TINY",
    "TINY_WAYPOINTS",
    "cached",
    "cruising_checkpoint",
    "drive",
    "first_context",
    "idle_checkpoint",
    "scrambled_waypoints",
]

TINY = CompactArchitecture(width=32, attention_heads=2, mixer_width=8, encoder_depth=1, decoder_depth=1, neighbours=2)
TINY_WAYPOINTS = DiffusionPlannerArchitecture(
    width=32,
    attention_heads=2,
    encoder_depth=1,
    decoder_depth=1,
    neighbours=2,
    agents=3,
    statics=2,
    lanes=4,
    route_lanes=3,
)


def first_context(episodes: Sequence[Episode], device: str = "cpu") -> SceneContext:
    data = TrainingSet(episodes, device)
    return data.read(Simulation(data.scenarios))


def drive(episodes: Sequence[Episode], driver: Driver, traffic: str = "replay") -> tuple[np.ndarray, np.ndarray]:
    """The egos [B, steps, EGO] and the metrics of whole drives."""
    simulation = Simulation(Scenarios(episodes), traffic)
    egos = [simulation.observation.ego.numpy().copy() for _ in closed_loop(simulation, driver)]
    return np.stack(egos, 1), simulation.metrics().numpy()


def cached(episodes: Sequence[Episode], folder: Path) -> Cache:
    for number, episode in enumerate(episodes):
        write_episode(folder, dataclasses.replace(episode, token=f"{number:016}"))
    return Cache(folder)


def idle_checkpoint() -> Checkpoint:
    """A small untrained network that holds its speed on the reference line."""
    model = new_model(TINY)
    for parameter in model.heads["base"].fc2.parameters():
        torch.nn.init.zeros_(parameter)
    model.heads.tie()
    return Checkpoint(model, ())


def cruising_checkpoint(speed: float = 10.0) -> Checkpoint:
    """Diffusion Planner's backbone, small and untrained, which plans straight ahead at one speed."""
    model = new_model(TINY_WAYPOINTS)
    poses = torch.tensor([[0.1 * step * speed, 0, 1, 0] for step in range(1, 81)])
    model.heads["base"].bias.data = model.scale("ego_future")(poses).flatten()
    model.heads.tie()
    return Checkpoint(model, ())


def scrambled_waypoints() -> Backbone:
    """Diffusion Planner's backbone, small, with no layer that is zero."""
    model, generator = new_model(TINY_WAYPOINTS), torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    return model
