"""What the policy-gradient trainers share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Callable, TypeVar

import torch
from pydantic import Field
from torch import Tensor

from simulator_accel import Cache

from .run_folder import RunFolder, StageRecipe
from .training_set import TrainingSet

_Shard = TypeVar("_Shard")


class ClosedLoopRecipe(StageRecipe):
    iterations: int = Field(ge=1, description="Each drives for a while, and then learns from what it saw.")
    window: int = Field(default=250, ge=1, description="Scenarios that a shard holds in memory at once.")
    window_iterations: int = Field(default=10, ge=1, description="Iterations between saves, and for each window.")
    environments: int = Field(default=128, ge=1, description="Drives that run side by side.")
    reactive_share: float = Field(default=0.5, ge=0, le=1, description="Of the drives, those with reactive traffic.")

    def closes_window(self, index: int) -> bool:
        return (index + 1) % self.window_iterations == 0 or index + 1 == self.iterations


def windowed_iterations(
    run: RunFolder,
    steps: Iterable[int],
    cache: Cache,
    recipe: ClosedLoopRecipe,
    open_shard: Callable[[TrainingSet, int, torch.Generator], _Shard],
) -> Iterator[tuple[int, list[_Shard]]]:
    """Each iteration's index and this process's shards, which are opened afresh on every window."""
    shards: list[_Shard] = []
    for index in steps:
        turn, within = divmod(index, recipe.window_iterations)
        if within == 0:
            shards.clear()  # so that two windows are never held together
            for shard in run.shards:
                rows = run.per_shard(recipe.environments)
                shards.append(open_shard(run.window(cache, turn, shard), rows, run.generator(index, shard)))
        yield index, shards


def shuffled_rows(count: int, batches: int, generator: torch.Generator) -> list[Tensor]:
    return list(torch.randperm(count, generator=generator, device=generator.device).chunk(batches))


def group_advantages(rewards: Tensor, floor: float) -> Tensor:
    """The group-relative advantage of M-Diffusion Planner, which our PlannerRFT uses too.

        A_i = (r_i - mu) / (sigma + epsilon)

    mu and sigma are the mean and deviation of a group's rewards r [..., K]. epsilon is `floor`, which is large enough
    that a small difference does not weigh as much as a crash.
    """
    return (rewards - rewards.mean(-1, keepdim=True)) / (rewards.std(-1, keepdim=True) + floor)


def gaussian_log_density(value: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Summed over the last two axes, which are one trajectory."""
    return (-((value - mean) / deviation).square() / 2 - deviation.log() - math.log(2 * math.pi) / 2).sum((-2, -1))


def gaussian_kl(mean: Tensor, other: Tensor, deviation: Tensor) -> Tensor:
    """Between two Gaussians of the same deviation, summed over the last two axes."""
    return ((mean - other) / deviation).square().sum((-2, -1)) / 2


def clipped_gain(ratio: Tensor, advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """PPO's objective, mean min(rho A, clip(rho, 1 - clip, 1 + clip) A), and the share of ratios rho it clipped."""
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return torch.minimum(ratio * advantages, clipped * advantages).mean(), (ratio != clipped).float().mean()


def cosine_rate(peak: float, done: int, total: int) -> float:
    return peak * (1 + math.cos(math.pi * done / total)) / 2
