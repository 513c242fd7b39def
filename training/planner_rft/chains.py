"""Stochastic DDIM chains, guided or not."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.interface import Backbone, Encoding
from nuplan_mdiff_planner.diffusion.guidance import guide
from nuplan_mdiff_planner.diffusion.samplers import Transition, ddim_transition
from nuplan_mdiff_planner.diffusion.schedule import even_times
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION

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
    model: Backbone, encoding: Encoding, noise: Tensor, recipe: RftRecipe, shifts: Tensor | None = None
) -> Chain:
    """The first ego, the anchor, is never guided. With `shifts` [B, K, 2], K more are guided to that distance from it.

    The paper guides around the frozen reference's plan. Then the rewards would never show what the updates have done.
    """
    shared, steps = model.neighbours, denoising_steps(recipe)
    samples, predictions = [model.pin(encoding, noise[:, 0])], []
    for i, (t, step) in enumerate(steps):
        clean, step_noise = model.denoise(encoding, samples[-1], t), step.deviation * noise[:, i + 1]
        if shifts is not None:
            clean[:, shared + 1 :] = guide(clean[:, shared + 1 :], model.guidance(clean[:, shared, None], shifts))
        if i == len(steps) - 1:  # this noise is driven, so it must leave the plan smooth
            step_noise[:, shared:] = model.displacement(
                clean[:, shared:], step_noise[:, shared:, 1 : 1 + KNOTS, : len(MOTION)]
            )
        predictions.append(clean)
        samples.append(model.pin(encoding, step.keep * samples[-1] + step.gain * clean + step_noise))
    return Chain(torch.stack(samples, 1), torch.stack(predictions, 1))
