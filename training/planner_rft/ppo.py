"""PPO on the exploration policy: its experience, advantages, loss and update."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.interface import Encoding

from ..cluster import Cluster, Gradients, Metrics, stop_if_diverged
from ..groups import clipped_gain, cosine_rate
from .exploration import ExplorationPolicy
from .recipe import GRADIENT_NORM, RftRecipe

_DIVERGED_KL = 10.0  # in one iteration; the clip holds a sound one near 0.01


class Experience(NamedTuple):
    """What the policy saw, did and expected at each decision of the closed loop."""

    encoding: Encoding
    reference: Tensor
    action: Tensor  # [N, 2] in (0, 1)
    log_density: Tensor
    value: Tensor


def generalised_advantages(
    rewards: Tensor, values: Tensor, next_values: Tensor, ended: Tensor, recipe: RftRecipe
) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016), as in PlannerRFT, Table A1.

        A_t = delta_t + gamma lambda A_(t+1),    delta_t = (1 - gamma) r_t + gamma V_(t+1) - V_t

    t counts decisions, so gamma and lambda are the recipe's to the power of `group_every`. The factor 1 - gamma makes
    the value V a mean of step rewards r, in [0, 1]. All arguments are [decisions, B]. `next_values` is 0 after a crash.
    """
    gamma, decay = recipe.discount**recipe.group_every, recipe.gae_lambda**recipe.group_every
    errors = (1 - gamma) * rewards + gamma * next_values - values
    advantages, carried = torch.empty_like(errors), torch.zeros_like(errors[0])
    for step in reversed(range(len(errors))):
        advantages[step] = carried = errors[step] + gamma * decay * carried * ~ended[step]
    return advantages


def ppo_loss(
    policy: ExplorationPolicy, seen: Experience, advantages: Tensor, recipe: RftRecipe
) -> tuple[Tensor, dict[str, float]]:
    """The PPO loss of PlannerRFT, Appendix B.

        L = -mean min(rho A, clip(rho) A) + c_v mean (V - R)^2 - c_e H

    rho is an action's density now over its density when it was taken, and A its standardised advantage. V is the
    value, R the return and H the policy's entropy. c_v is `value_weight`, and c_e is `entropy_weight`.
    """
    distribution, value = policy(seen.encoding, seen.reference)
    log_ratio = distribution.log_prob(seen.action).sum(-1) - seen.log_density
    ratio, entropy = log_ratio.exp(), distribution.entropy().sum(-1).mean()
    scaled = (advantages - advantages.mean()) / (advantages.std(unbiased=False) + 1e-8)
    gain, clip_fraction = clipped_gain(ratio, scaled, recipe.clip)
    value_error = (value - seen.value - advantages).square().mean()
    metrics = {
        "ppo/kl": (ratio - 1 - log_ratio).mean(),
        "ppo/entropy": entropy,
        "ppo/clip_fraction": clip_fraction,
        "ppo/value_error": value_error,
    }
    loss = recipe.value_weight * value_error - gain - recipe.entropy_weight * entropy
    return loss, {name: metric.item() for name, metric in metrics.items()}


class Ppo:
    def __init__(self, policy: ExplorationPolicy, recipe: RftRecipe, cluster: Cluster) -> None:
        self._policy, self._recipe = policy, recipe
        self.optimiser = torch.optim.Adam(policy.parameters())
        self._gradients = Gradients(policy, cluster, GRADIENT_NORM)

    def update(self, iteration: int, shards: Sequence[tuple[Experience, Tensor]]) -> list[Metrics]:
        """Each epoch is one step on all of the shards' experience and advantages."""
        recipe, reports = self._recipe, []
        self.optimiser.param_groups[0]["lr"] = cosine_rate(recipe.ppo_learning_rate, iteration, recipe.iterations)
        losses = [functools.partial(ppo_loss, self._policy, *shard, recipe) for shard in shards]
        for _ in range(recipe.ppo_epochs):
            reports.append(self._gradients.compute(losses))
            self.optimiser.step()
        with torch.no_grad():
            stop_if_diverged("the exploration policy's KL divergence", losses[0]()[1]["ppo/kl"], _DIVERGED_KL)
        return reports
