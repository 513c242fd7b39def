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

_CLONED_SHARE = 0.25  # of a batch's rows. Cloning is in closed form, so it is far less noisy than the policy term
_DIVERGED_KL = 50.0  # for each number in a trajectory: every one of them is ten deviations from the reference's


class Groups(NamedTuple):
    encoding: Encoding
    samples: Tensor  # of the tuned DiT's chain: the neighbours, the unguided anchor, and K guided candidates
    reference: Chain
    advantages: Tensor  # [N, K] from `group_advantages`


def grpo_loss(model: Backbone, groups: Groups, recipe: RftRecipe) -> tuple[Tensor, Metrics]:
    """The GRPO loss of PlannerRFT, Appendix B, and the KL divergence from the reference for a whole chain.

        L = -mean_(k,s) gamma^(s-1) A_k log pi(x_(s-1) | x_s) - c_b mean_s log pi(y_(s-1) | y_s)

    pi is the Gaussian DDIM step, and s = 1 is the last of them. x is the chain of candidate k, A_k its advantage, and y
    the reference DiT's chain. gamma is `denoising_discount`, and c_b is `cloning_weight`.

    We depart from it in the first term. Each guided step is scored with the prediction on the unguided chain, which is
    what will drive, and not with that on its own chain. A group's advantages add up to zero, so the term is then linear
    in that one prediction, and pulls it towards the better candidates. The exact term needs a pass over every
    candidate, and learns no faster in `benchmarks/likelihoods.py`.

    Cloning is the expected log-density of the reference's steps, which is their KL divergence less a constant.
    """
    shared, steps = model.neighbours, denoising_steps(recipe)
    guided, rows = groups.samples[:, :, shared + 1 :, 1:], math.ceil(_CLONED_SHARE * len(groups.samples))
    cloned = map_arrays(lambda array: array[:rows], groups)
    gain = divergence = torch.zeros((), device=guided.device)
    for i, (t, step) in enumerate(steps):
        deviation = guided.new_tensor(step.deviation)
        on_anchor = model.denoise(groups.encoding, groups.samples[:, i, : shared + 1], t)[:, shared:, 1:]
        log_density = gaussian_log_density(
            guided[:, i + 1], step.keep * guided[:, i] + step.gain * on_anchor, deviation
        )
        gain = gain + recipe.denoising_discount ** (len(steps) - 1 - i) * (groups.advantages * log_density).mean()
        # A call of its own, because the ego attends to its neighbours, and the reference's chain has other ones.
        on_reference = model.denoise(cloned.encoding, cloned.reference.samples[:, i], t)[:, shared, 1:]
        wanted = cloned.reference.predictions[:, i, shared, 1:]
        divergence = divergence + gaussian_kl(step.gain * on_reference, step.gain * wanted, deviation).mean()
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
