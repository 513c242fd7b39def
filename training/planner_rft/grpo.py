"""GRPO on the DiT: its groups, loss and update."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nuplan_mdiff_planner.backbones.heads import BASE
from nuplan_mdiff_planner.backbones.interface import Backbone, Encoding
from simulator_accel import map_arrays

from ..cluster import Cluster, Gradients, Metrics, stop_if_diverged
from ..groups import cosine_rate, gaussian_kl, gaussian_log_density, shuffled_rows
from .chains import Chain, denoising_steps
from .recipe import GRADIENT_NORM, RftRecipe

_DIVERGED_KL = 50.0  # for each number in a trajectory: every one of them is ten deviations from the reference's


class Groups(NamedTuple):
    encoding: Encoding
    guided: Tensor  # the samples of the guided chains
    anchor: Tensor  # and of the tuned DiT's unguided chain, around which they were guided
    reference: Chain
    advantages: Tensor  # [N, K] from `group_advantages`


def grpo_loss(model: Backbone, groups: Groups, recipe: RftRecipe) -> tuple[Tensor, Metrics]:
    """The GRPO loss of PlannerRFT, Appendix B, and the KL divergence from the reference for a whole chain.

        L = -mean_(k,s) gamma^(s-1) A_k log pi(x_(s-1) | x_s) - c_b mean_s log pi(y_(s-1) | y_s)

    pi is the Gaussian DDIM step, and s = 1 is the last of them. x is the chain of candidate k, A_k its advantage, and y
    the reference DiT's chain. gamma is `denoising_discount`, and c_b is `cloning_weight`.

    Each guided step is scored under the Gaussian of the unguided DiT, which is what will drive, with the prediction
    that it makes on its own chain. Predictions on the guided chains would let it tell good candidates from bad ones,
    and push the bad ones away without bound. Behaviour cloning is the expected log-density of the reference's steps,
    which for Gaussians is their KL divergence less a constant.
    """
    shared, steps = model.neighbours, denoising_steps(recipe)
    guided = groups.guided[:, :, shared:, 1:]
    gain = divergence = torch.zeros((), device=guided.device)
    for i, (t, step) in enumerate(steps):
        # Two calls, because the ego attends to its neighbours, and each chain has its own.
        on_anchor, on_reference = (
            model.denoise(groups.encoding, samples[:, i], t)[:, shared, 1:]
            for samples in (groups.anchor, groups.reference.samples)
        )
        deviation = guided.new_tensor(step.deviation)
        mean = step.keep * guided[:, i] + step.gain * on_anchor[:, None]
        log_density = gaussian_log_density(guided[:, i + 1], mean, deviation)
        gain = gain + recipe.denoising_discount ** (len(steps) - 1 - i) * (groups.advantages * log_density).mean()
        cloned = groups.reference.predictions[:, i, shared, 1:]
        divergence = divergence + gaussian_kl(step.gain * on_reference, step.gain * cloned, deviation).mean()
    return (recipe.cloning_weight * divergence - gain) / len(steps), {"grpo/kl": divergence.item()}


class Grpo:
    """Tunes the DiT and its base head. The encoder stays frozen."""

    def __init__(self, model: Backbone, recipe: RftRecipe, cluster: Cluster) -> None:
        self._model, self._recipe = model, recipe
        tuned = nn.ModuleList([*model.denoising_layers(), model.heads[BASE.strategy]]).requires_grad_()
        self.optimiser = torch.optim.Adam(tuned.parameters())
        self._gradients = Gradients(tuned, cluster, GRADIENT_NORM, recipe.bfloat16)

    def _loss(self, groups: Groups, rows: Tensor) -> tuple[Tensor, Metrics]:
        return grpo_loss(self._model, map_arrays(lambda array: array[rows], groups), self._recipe)

    def update(self, iteration: int, shards: Sequence[Groups], generators: Sequence[torch.Generator]) -> list[Metrics]:
        """One pass through the shards' groups, in random batches."""
        recipe, reports = self._recipe, []
        self.optimiser.param_groups[0]["lr"] = cosine_rate(recipe.grpo_learning_rate, iteration, recipe.iterations)
        for rows in zip(*(shuffled_rows(len(shards[0].advantages), recipe.grpo_updates, own) for own in generators)):
            reports.append(self._gradients.compute([functools.partial(self._loss, *own) for own in zip(shards, rows)]))
            self.optimiser.step()
        with torch.no_grad():
            divergence = self._loss(shards[0], rows[0])[1]["grpo/kl"]
        limit = _DIVERGED_KL * math.prod(self._model.trajectory_shape)
        stop_if_diverged("the KL divergence from the reference", divergence, limit)
        return reports
