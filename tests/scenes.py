"""Helpers for the tests of the planner and its trainers."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from nuplan_mdiff_planner.commands.drive import DEMO_SCENES
from nuplan_mdiff_planner.model.checkpoint import Checkpoint
from nuplan_mdiff_planner.model.compact import Architecture, CompactBackbone
from nuplan_mdiff_planner.scene.reading import Reading
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import Episode, Simulation

__all__ = ["DEMO_SCENES", "TINY", "first_reading", "idle_checkpoint"]

TINY = Architecture(width=32, attention_heads=2, mixer_width=8, encoder_depth=1, decoder_depth=1, neighbours=2)


def first_reading(episodes: Sequence[Episode], device: str = "cpu") -> Reading:
    data = TrainingSet(episodes, device)
    return data.read(Simulation(data.scenarios))


def idle_checkpoint() -> Checkpoint:
    """A small untrained network that holds its speed on the guide line."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = CompactBackbone(TINY)
        for parameter in model.heads["base"].fc2.parameters():
            parameter.zero_()
    model.heads.tie()
    return Checkpoint(model, ())
