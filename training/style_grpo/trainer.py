"""GRPO on one output head, with everything else frozen.

The head's policy is a Gaussian around its prediction in the sampler's last step. The states are those that the head
itself reaches in closed loop.
"""

from __future__ import annotations

import copy
import functools
import math
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint
from nuplan_mdiff_planner.backbones.heads import BASE
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.diffusion.samplers import dpm_solver
from nuplan_mdiff_planner.policy import NOISE_SCALE
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION, MOTION_DEVIATIONS
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import Cache, map_arrays

from ..cluster import ALONE, Cluster, Gradients, Metrics, mixed_precision, stop_if_diverged
from ..groups import (
    ClosedLoopRecipe,
    clipped_gain,
    cosine_rate,
    gaussian_kl,
    gaussian_log_density,
    group_advantages,
    shuffled_rows,
    windowed_iterations,
)
from ..run_folder import RunFolder
from ..training_set import TrainingSet, drive_on
from ..validation import unchecked
from .reward import StyleReward

_STEPS_BETWEEN_GROUPS = 6
_DIVERGED_KL = 500.0  # for each number in a trajectory: every one is 30 deviations from the base head's, as 6 m/s2 is


class GrpoRecipe(ClosedLoopRecipe):
    iterations: int = Field(
        default=50, ge=1, description="Each draws groups in closed loop, and then learns from them."
    )
    groups: int = Field(default=8, ge=1, description="For each environment in an iteration.")
    group_size: int = Field(default=16, ge=2, multiple_of=2, description="Plans in a group, drawn in mirrored pairs.")
    epochs: int = Field(default=4, ge=1, description="Passes over an iteration's groups.")
    batch_size: int = Field(default=256, ge=1, description="Groups in an update.")
    learning_rate: float = Field(default=2e-3, gt=0, description="At the start; it falls to zero along a cosine.")
    clip: float = Field(default=0.3, gt=0, description="How far a likelihood ratio may move from 1 and still gain.")
    kl_weight: float = Field(default=0.01, ge=0, description="Beta, the weight of the divergence from the base head.")
    advantage_floor: float = Field(default=0.5, gt=0, description="Epsilon, added to a group's reward deviation.")


class _Groups(NamedTuple):
    hidden: Tensor  # [N, 1, width]
    drawn_around: Tensor  # [N, 1, ...] the head's prediction then
    candidates: Tensor  # [N, K, ...]
    rewards: Tensor  # [N, K]


def _last_layer(
    model: Backbone, context: SceneContext, style: Style, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """What the heads read in the sampler's last step, and their prediction."""
    encoding, layers = model.encode(model.features(context)), []

    def denoise(sample: Tensor, t: float) -> Tensor:
        layers.append(model.hidden(encoding, sample, t))
        return model.predict(layers[-1], style)

    shape = len(context), model.neighbours + 1, *model.trajectory_shape
    noise = NOISE_SCALE * torch.randn(shape, generator=generator, device=generator.device)
    dpm_solver(denoise, noise, model.solver_times(model.network_calls), functools.partial(model.pin, encoding))
    return layers[-1].float(), model.predict(layers[-1], style)


class _Shard:
    """Drives on one window of the cache."""

    def __init__(
        self,
        model: Backbone,
        reward: StyleReward,
        recipe: GrpoRecipe,
        data: TrainingSet,
        rows: int,
        generator: torch.Generator,
    ) -> None:
        self.model, self.reward, self.recipe, self.generator = model, reward, recipe, generator
        self.style, self.data = Style(strategy=reward.name), data
        self.env = self.data.environment(rows, recipe.reactive_share, generator)
        self.data.spread_out(self.env, unchecked(model, self.style))

    @torch.no_grad()
    def draw_groups(self) -> _Groups:
        return _Groups(*map(torch.cat, zip(*(self._draw_group() for _ in range(self.recipe.groups)))))

    def _draw_group(self) -> _Groups:
        """One for each row. The rows then drive on with the head's own plan."""
        model, context = self.model, self.data.read(self.env.simulation)
        with mixed_precision(context.device, self.recipe.bfloat16):
            hidden, sample = _last_layer(model, context, self.style, self.generator)
        shape, mean = (len(context), self.recipe.group_size // 2, KNOTS, len(MOTION)), sample[:, -1:]
        noise = torch.randn(shape, generator=self.generator, device=context.device) * mean.new_tensor(MOTION_DEVIATIONS)
        candidates = mean + model.displacement(mean, torch.cat([noise, -noise], 1))
        plans = model.plans(context, torch.cat([sample, candidates], 1))
        rewards = self.reward(context, plans[:, 1:].contiguous())
        drive_on(self.env, plans[:, 0], _STEPS_BETWEEN_GROUPS)
        return _Groups(hidden[:, -1:], mean, candidates, rewards)


def style_grpo_loss(
    model: Backbone, head: nn.Module, groups: _Groups, rows: Tensor, recipe: GrpoRecipe
) -> tuple[Tensor, Metrics]:
    """The GRPO loss of M-Diffusion Planner, on some rows of the groups.

        L = -mean_i min(rho_i A_i, clip(rho_i) A_i) + beta KL(pi || pi_base)

    pi is the head's Gaussian policy, A_i the advantage of candidate i, and rho_i its density under pi over its density
    when it was drawn. The paper's loss is sum_i A_i log pi_i + beta log sigma. Our first term has the same direction of
    steepest gain before the first update, and our second is the KL divergence that the paper says it means.
    clip keeps rho within `recipe.clip` of 1, and beta is the recipe's weight of the KL term.

    Candidates differ by a smooth motion of 16 numbers. For a backbone that predicts motions, pi is their exact density.
    For waypoints it is not: pi treats all 320 numbers as independent. Its gradient stays among the smooth motions, and
    learns faster in `benchmarks/likelihoods.py` than that of the exact density.
    """
    hidden, drawn_around, candidates, rewards = map_arrays(lambda array: array[rows], groups)
    mean, base = (model.as_trajectories(layer(hidden)) for layer in (head, model.heads[BASE.strategy]))
    deviation = hidden.new_tensor(model.style_deviations)
    after, before = (gaussian_log_density(candidates, centre, deviation) for centre in (mean, drawn_around))
    advantages = group_advantages(rewards, recipe.advantage_floor)
    gain, clip_fraction = clipped_gain((after - before).clamp(max=2).exp(), advantages, recipe.clip)
    divergence = gaussian_kl(mean, base, deviation).mean()
    metrics = {"reward": rewards.median().item(), "kl": divergence.item(), "clip_fraction": clip_fraction.item()}
    return recipe.kl_weight * divergence - gain, metrics


def tune_style(
    start: Checkpoint, cache: Cache, reward: StyleReward, recipe: GrpoRecipe, folder: Path, cluster: Cluster = ALONE
) -> Checkpoint:
    """Returns the checkpoint with the named head, new or not, tuned afresh from the base head."""
    run = RunFolder(folder, "grpo", recipe, [cache], start, cluster, style=reward.model_dump())
    model = copy.deepcopy(start.model).to(cluster.device)
    model.heads.copy_base(reward.name)
    head = model.requires_grad_(False).heads[reward.name].requires_grad_()
    optimiser = model.style_optimiser(head.parameters())
    done = run.resume(head, [optimiser])
    gradients, rows = Gradients(head, cluster, 1.0), run.per_shard(recipe.environments)
    batches = -(-recipe.environments * recipe.groups // recipe.batch_size)
    steps = run.progress(f"Tuning {reward.name}", done, recipe.iterations, "iteration")
    open_shard = functools.partial(_Shard, model, reward, recipe)
    for index, shards in windowed_iterations(run, steps, cache, recipe, open_shard):
        drawn = [shard.draw_groups() for shard in shards]
        optimiser.param_groups[0]["lr"] = cosine_rate(recipe.learning_rate, index, recipe.iterations)
        for _ in range(recipe.epochs):
            for batch in zip(*(shuffled_rows(rows * recipe.groups, batches, shard.generator) for shard in shards)):
                report = gradients.compute(
                    [functools.partial(style_grpo_loss, model, head, *own, recipe) for own in zip(drawn, batch)]
                )
                optimiser.step()
        with torch.no_grad():
            divergence = style_grpo_loss(model, head, drawn[0], batch[0], recipe)[1]["kl"]
        limit = _DIVERGED_KL * math.prod(model.trajectory_shape)
        stop_if_diverged("the KL divergence from the base head", divergence, limit)
        run.log(index, report, shown=("reward", "kl"))
        if recipe.closes_window(index):
            run.save(index + 1, head, [optimiser])
    earlier = (stage for stage in start.stages if stage.recipe.get("style", {}).get("name") != reward.name)
    return Checkpoint(model, (*earlier, run.stage))
