"""The exploration policy, which chooses how to guide the DiT."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.distributions import Beta
from torch.nn import functional

from nuplan_mdiff_planner.backbones.interface import Backbone, Encoding
from nuplan_mdiff_planner.backbones.layers import Mixer, Mlp, attend, normalise, split_heads

from .recipe import RftRecipe


class ExplorationPolicy(nn.Module):
    """The reference plan becomes one token, which attends to the frozen encoder's scene."""

    def __init__(self, model: Backbone) -> None:
        super().__init__()
        width, self.heads = model.architecture.width, model.architecture.attention_heads
        self.plan = Mixer(model.trajectory_shape[0], model.trajectory_shape[1], 16, width)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.guidance, self.value = Mlp(width, width, 4), Mlp(width, width, 1)
        # Equal concentrations, so that guidance starts with zero mean.
        nn.init.zeros_(self.guidance.fc2.weight)
        nn.init.zeros_(self.guidance.fc2.bias)

    def forward(self, encoding: Encoding, reference: Tensor) -> tuple[Beta, Tensor]:
        """Distributions [B, 2] over (eta + 1) / 2, lateral then longitudinal, and the value as a mean step reward."""
        x = (self.plan(reference) + encoding.tokens[:, 0])[:, None]
        (query,), (key, value) = (
            split_heads(self.query(normalise(x)), 1, self.heads),
            split_heads(encoding.scene[..., : 2 * x.shape[-1]], 2, self.heads),
        )
        x = normalise(x + self.out(attend(query, key, value, encoding.bias[:, None, None])))[:, 0]
        # Concentrations above 1 keep the density finite at both ends.
        concentrations = 1 + functional.softplus(self.guidance(x))
        return Beta(concentrations[:, :2], concentrations[:, 2:], validate_args=False), torch.sigmoid(
            self.value(x)[:, 0] + 2
        )


def draw_beta(distribution: Beta, count: int, generator: torch.Generator) -> Tensor:
    """[B, count, 2]. torch's Beta takes no generator, so the global one is seeded from it and put back."""
    device = distribution.mean.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(int(torch.randint(2**62, (), generator=generator, device=generator.device)))
        return distribution.sample((count,)).transpose(0, 1).clamp(1e-4, 1 - 1e-4)


def shifts_for(actions: Tensor, speeds: Tensor, recipe: RftRecipe) -> Tensor:
    """Metres left and m/s faster [B, K, 2] for actions in (0, 1). One half asks for no change on either axis."""
    faster = recipe.longitudinal_range * speeds.clamp(min=recipe.least_guided_speed).float()
    return (2 * actions - 1) * torch.stack([torch.full_like(faster, recipe.lateral_range), faster], -1)[:, None]
