"""Stochastic DDIM chains, guided or not, and the GRPO loss on their steps."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.interface import Backbone, Encoding
from nuplan_mdiff_planner.diffusion.guidance import guide
from nuplan_mdiff_planner.diffusion.samplers import Transition, ddim_transition
from nuplan_mdiff_planner.diffusion.schedule import even_times
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION

from ..cluster import Metrics
from ..groups import gaussian_kl, gaussian_log_density
from .recipe import RftRecipe


class Chain(NamedTuple):
    samples: Tensor  # [B, steps + 1, tokens, ...] from noise to the result
    predictions: Tensor  # [B, steps, tokens, ...] the clean sample at each step, after any guidance

    @property
    def result(self) -> Tensor:
        return self.samples[:, -1]


def denoising_steps(recipe: RftRecipe) -> list[tuple[float, Transition]]:
    times = even_times(recipe.denoising_steps)
    steps = [(t, ddim_transition(t, t_next, eta=1.0)) for t, t_next in zip(times, [*times[1:], 0.0])]
    return [(t, step._replace(deviation=max(step.deviation, recipe.least_deviation))) for t, step in steps]


def draw_noise(model: Backbone, rows: int, candidates: int, recipe: RftRecipe, generator: torch.Generator) -> Tensor:
    shape = rows, recipe.denoising_steps + 1, model.neighbours + candidates, *model.trajectory_shape
    return torch.randn(shape, generator=generator, device=generator.device)


@torch.no_grad()
def run_chain(
    model: Backbone,
    encoding: Encoding,
    noise: Tensor,
    recipe: RftRecipe,
    reference: Chain | None = None,
    shifts: Tensor | None = None,
) -> Chain:
    """With `shifts` [B, K, 2], each step's prediction is guided to that distance from the reference chain's."""
    shared, steps = model.neighbours, denoising_steps(recipe)
    samples, predictions = [model.pin(encoding, noise[:, 0])], []
    for i, (t, step) in enumerate(steps):
        clean, step_noise = model.denoise(encoding, samples[-1], t), step.deviation * noise[:, i + 1]
        if reference is not None and shifts is not None:
            clean[:, shared:] = guide(clean[:, shared:], model.guidance(reference.predictions[:, i, shared:], shifts))
        if i == len(steps) - 1:  # this noise is driven, so it must leave the plan smooth
            step_noise[:, shared:] = model.displacement(
                clean[:, shared:], step_noise[:, shared:, 1 : 1 + KNOTS, : len(MOTION)]
            )
        predictions.append(clean)
        samples.append(model.pin(encoding, step.keep * samples[-1] + step.gain * clean + step_noise))
    return Chain(torch.stack(samples, 1), torch.stack(predictions, 1))


class Groups(NamedTuple):
    encoding: Encoding
    guided: Tensor  # the samples of the guided chains
    anchor: Tensor  # and of the tuned DiT's unguided chain, around which they were guided
    reference: Chain
    advantages: Tensor  # [N, K]


def grpo_loss(model: Backbone, groups: Groups, recipe: RftRecipe) -> tuple[Tensor, Metrics]:
    """The loss, and the KL divergence from the reference for a whole chain.

    Each guided step is scored under the Gaussian of the unguided DiT, which is what will drive, with the prediction
    that it makes on its own chain. Predictions on the guided chains would let it tell good candidates from bad ones,
    and push the bad ones away without bound. Behaviour cloning is the expected log-density of the reference's steps,
    which for Gaussians is their KL divergence less a constant.
    """
    shared, steps = model.neighbours, denoising_steps(recipe)
    guided = groups.guided[:, :, shared:, 1:]
    gain = divergence = torch.zeros((), device=guided.device)
    for i, (t, step) in enumerate(steps):
        both = torch.cat([groups.anchor[:, i], groups.reference.samples[:, i, shared:]], 1)
        on_anchor, on_reference = model.denoise(groups.encoding, both, t)[:, shared:, 1:].unbind(1)
        deviation = guided.new_tensor(step.deviation)
        mean = step.keep * guided[:, i] + step.gain * on_anchor[:, None]
        log_density = gaussian_log_density(guided[:, i + 1], mean, deviation)
        gain = gain + recipe.denoising_discount ** (len(steps) - 1 - i) * (groups.advantages * log_density).mean()
        cloned = groups.reference.predictions[:, i, shared, 1:]
        divergence = divergence + gaussian_kl(step.gain * on_reference, step.gain * cloned, deviation).mean()
    return (recipe.cloning_weight * divergence - gain) / len(steps), {"grpo/kl": divergence.item()}
