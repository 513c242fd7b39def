"""GRPO on one output head, with everything else frozen.

The head's policy is a Gaussian around its prediction in the sampler's last step. The states are those that the head
itself reaches in closed loop.
"""

from __future__ import annotations

import copy
import functools
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from tqdm import tqdm

from nuplan_mdiff_planner.model.checkpoint import Checkpoint
from nuplan_mdiff_planner.model.compact import CompactBackbone
from nuplan_mdiff_planner.model.heads import BASE
from nuplan_mdiff_planner.model.samplers import dpm_solver
from nuplan_mdiff_planner.model.schedule import sampling_times
from nuplan_mdiff_planner.policy import NOISE_SCALE, Sampling
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION
from nuplan_mdiff_planner.scene.reading import Reading
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import Simulation
from simulator_accel.env import has_crashed

from .groups import clipped_gain, cosine_rate, gaussian_kl, gaussian_log_density, group_advantages
from .run_folder import RunFolder
from .style_reward import StyleReward
from .training_set import TrainingSet, as_module

_DEVIATIONS = (0.2, 0.05)  # of acceleration in m/s2, and of offset in m
_STEPS_BETWEEN_GROUPS = 6


class GrpoRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    iterations: int = Field(default=50, ge=1)
    environments: int = Field(default=128, ge=1)
    groups: int = Field(default=8, ge=1)  # for each environment in an iteration
    group_size: int = Field(default=16, ge=2, multiple_of=2)  # drawn in mirrored pairs
    reactive_share: float = Field(default=0.5, ge=0, le=1)
    epochs: int = Field(default=4, ge=1)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=2e-3, gt=0)
    clip: float = Field(default=0.3, gt=0)
    kl_weight: float = Field(default=0.01, ge=0)
    advantage_floor: float = Field(default=0.5, gt=0)
    seed: int = Field(default=0, ge=0)


class _Groups(NamedTuple):
    hidden: Tensor  # [N, width]
    motions: Tensor  # [N, K, KNOTS, MOTION]
    rewards: Tensor  # [N, K]


def _last_hidden(model: CompactBackbone, reading: Reading, style: Style, generator: torch.Generator) -> Tensor:
    context, layers = model.encode(model.features(reading)), []

    def denoise(sample: Tensor, t: float) -> Tensor:
        layers.append(model.hidden(context, sample, t))
        return model.predict(layers[-1], style)

    noise = torch.randn(
        len(reading), model.neighbours + 1, *model.trajectory_shape, generator=generator, device=generator.device
    )
    dpm_solver(
        denoise, NOISE_SCALE * noise, sampling_times(Sampling().sampling_steps), functools.partial(model.pin, context)
    )
    return layers[-1][:, -1]


def _mean(head: nn.Module, hidden: Tensor) -> Tensor:
    return head(hidden).view(-1, 1, KNOTS, len(MOTION))


@torch.no_grad()
def _draw_groups(
    model: CompactBackbone,
    data: TrainingSet,
    simulation: Simulation,
    reward: StyleReward,
    size: int,
    generator: torch.Generator,
) -> _Groups:
    """One group for each row. The rows then drive on with the head's own plan."""
    reading = data.read(simulation)
    hidden = _last_hidden(model, reading, Style(strategy=reward.name), generator)
    mean = _mean(model.heads[reward.name], hidden)
    noise = torch.randn(len(mean), size // 2, *mean.shape[2:], generator=generator, device=generator.device)
    motions = mean + torch.cat([noise, -noise], 1) * mean.new_tensor(_DEVIATIONS)
    rewards = reward(reading, reading.expand(motions))
    terms = simulation.scored_step(reading.expand(mean)[:, 0], _STEPS_BETWEEN_GROUPS)[:, -1]
    # Some rows restart early, so that they do not all reach the same moment of a scenario together.
    restless = torch.rand(len(mean), generator=generator, device=generator.device) < 0.04
    ended = (simulation.over | has_crashed(terms) | restless).nonzero()[:, 0]
    simulation.reset(
        ended, torch.randint(len(data.scenarios), ended.shape, generator=generator, device=generator.device)
    )
    return _Groups(hidden, motions, rewards)


def _improve(
    head: nn.Module,
    base: nn.Module,
    groups: _Groups,
    optimiser: torch.optim.Optimizer,
    recipe: GrpoRecipe,
    generator: torch.Generator,
) -> dict[str, float]:
    deviation = groups.hidden.new_tensor(_DEVIATIONS)
    advantages = group_advantages(groups.rewards, recipe.advantage_floor)
    with torch.no_grad():
        before, anchor = (
            gaussian_log_density(groups.motions, _mean(head, groups.hidden), deviation),
            _mean(base, groups.hidden),
        )
    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(advantages), generator=generator, device=generator.device).split(
            recipe.batch_size
        ):
            mean = _mean(head, groups.hidden[rows])
            ratio = (gaussian_log_density(groups.motions[rows], mean, deviation) - before[rows]).clamp(max=2).exp()
            gain, clip_fraction = clipped_gain(ratio, advantages[rows], recipe.clip)
            divergence = gaussian_kl(mean, anchor[rows], deviation).mean()
            optimiser.zero_grad()
            (recipe.kl_weight * divergence - gain).backward()
            optimiser.step()
    return {"reward": groups.rewards.median().item(), "kl": divergence.item(), "clip_fraction": clip_fraction.item()}


def tune_style(
    start: Checkpoint, data: TrainingSet, reward: StyleReward, recipe: GrpoRecipe, folder: Path
) -> Checkpoint:
    """Returns the checkpoint with the named head, new or not, tuned afresh from the base head."""
    run = RunFolder(folder, "grpo", recipe, data.scenarios.episodes, start, style=reward.model_dump())
    model = copy.deepcopy(start.model).to(data.device)
    model.heads.copy_base(reward.name)
    head = model.requires_grad_(False).heads[reward.name].requires_grad_()
    optimiser = torch.optim.Adam(head.parameters())
    simulation = data.environment(recipe.environments, recipe.reactive_share).simulation
    changing = nn.ModuleList([head, as_module(simulation)])
    done = run.resume(changing, [optimiser])
    with tqdm(
        range(done, recipe.iterations), f"Tuning {reward.name}", recipe.iterations, initial=done, unit="iteration"
    ) as bar:
        for index in bar:
            generator = run.generator(index, data.device)
            drawn = [
                _draw_groups(model, data, simulation, reward, recipe.group_size, generator)
                for _ in range(recipe.groups)
            ]
            optimiser.param_groups[0]["lr"] = cosine_rate(recipe.learning_rate, index, recipe.iterations)
            report = _improve(
                head, model.heads[BASE.strategy], _Groups(*map(torch.cat, zip(*drawn))), optimiser, recipe, generator
            )
            run.log(index, report)
            run.save(index + 1, changing, [optimiser])
            bar.set_postfix(report, refresh=False)
    earlier = (stage for stage in start.stages if stage.recipe.get("style", {}).get("name") != reward.name)
    return Checkpoint(model, (*earlier, run.stage))
