"""Our two GRPO losses against ones with exact likelihoods, in short runs from the same weights and noise."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint, new_model
from nuplan_mdiff_planner.backbones.diffusion_planner.architecture import DiffusionPlannerArchitecture
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION, MOTION_DEVIATIONS
from nuplan_mdiff_planner.strategy import Style
from nuplan_mdiff_planner.training.groups import clipped_gain, gaussian_log_density, group_advantages
from nuplan_mdiff_planner.training.planner_rft import grpo
from nuplan_mdiff_planner.training.planner_rft.chains import denoising_steps
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.rollout import Rollout
from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner
from nuplan_mdiff_planner.training.style_grpo import trainer as style_grpo
from nuplan_mdiff_planner.training.style_grpo.reward import read_style
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import PLAN_POSES, STEP_SECONDS, Cache, Simulation

_RFT = RftRecipe(iterations=30, environments=16, grpo_updates=4)
_OUR_RFT_LOSS, _OUR_STYLE_LOSS = grpo.grpo_loss, style_grpo.style_grpo_loss
_CRUISING_SPEED = 5.0  # m/s


def _exact_rft_loss(model: Backbone, groups: grpo.Groups, recipe: RftRecipe) -> Any:
    """Each step of a candidate is scored under the prediction on that candidate's own chain."""
    loss, metrics = _OUR_RFT_LOSS(model, groups._replace(advantages=0 * groups.advantages), recipe)
    steps, first = denoising_steps(recipe), model.neighbours + 1
    guided = groups.samples[:, :, first:, 1:]
    for i, (t, step) in enumerate(steps):
        clean = model.denoise(groups.encoding, groups.samples[:, i], t)[:, first:, 1:]
        mean, deviation = step.keep * guided[:, i] + step.gain * clean, clean.new_tensor(step.deviation)
        gain = (groups.advantages * gaussian_log_density(guided[:, i + 1], mean, deviation)).mean()
        loss = loss - recipe.denoising_discount ** (len(steps) - 1 - i) * gain / len(steps)
    return loss, metrics


def _exact_style_loss(model: Backbone, head: Any, groups: Any, rows: Tensor, recipe: Any) -> Any:
    """Waypoints are read as the 16 numbers of noise that would give them, by least squares, and scored as those."""
    loss, metrics = _OUR_STYLE_LOSS(model, head, groups._replace(rewards=0 * groups.rewards), rows, recipe)
    hidden, centre, candidates, rewards = (array[rows] for array in groups)
    units = torch.eye(KNOTS * len(MOTION)).unflatten(1, (KNOTS, -1)) * torch.tensor(MOTION_DEVIATIONS)
    to_noise = torch.linalg.pinv(model.displacement(centre, units[None]).flatten(2), rtol=1e-2)
    noise, moved = ((own - centre).flatten(2) @ to_noise for own in (candidates, model.as_trajectories(head(hidden))))
    log_ratio = (noise.square() - (noise - moved).square()).sum(-1) / 2
    advantages = group_advantages(rewards, recipe.advantage_floor)
    return loss - clipped_gain(log_ratio.clamp(max=2).exp(), advantages, recipe.clip)[0], metrics


def planner_rft(cache: Cache) -> None:
    start, data = load_checkpoint(bundled_checkpoint("imitation")).model, TrainingSet(cache.episodes())
    print(f"PlannerRFT, start: unchecked score {evaluate(cache, unchecked(start), 'reactive').scores.mean():.1f}")
    for name, loss in (("ours", _OUR_RFT_LOSS), ("exact", _exact_rft_loss)):
        tuner = Tuner(start, _RFT)
        rollout = Rollout(tuner.networks, _RFT, data, _RFT.environments, torch.Generator().manual_seed(0))
        with mock.patch.object(grpo, "grpo_loss", loss), mock.patch.object(grpo, "stop_if_diverged"):
            divergences = [tuner.iterate(index, [rollout])["grpo/kl"] for index in range(_RFT.iterations)]
        score = evaluate(cache, unchecked(tuner.model), "reactive").scores.mean()
        print(f"PlannerRFT, {name}: unchecked score {score:.1f}, KL", *(f"{kl:.1f}" for kl in divergences[4::5]))


def waypoint_style(cache: Cache) -> None:
    """On a small, untrained Diffusion Planner backbone that drives straight on, too slowly for the aggressive style."""
    sizes = {"encoder_depth": 1, "decoder_depth": 1, "neighbours": 2, "agents": 3, "lanes": 4, "route_lanes": 3}
    model = new_model(DiffusionPlannerArchitecture(width=32, attention_heads=2, **sizes))
    poses = torch.tensor([[STEP_SECONDS * step * _CRUISING_SPEED, 0, 1, 0] for step in range(1, PLAN_POSES)])
    model.heads["base"].bias.data = model.scale("ego_future")(poses).flatten()
    data, reward = TrainingSet(cache.episodes()), read_style("aggressive")
    context = data.read(Simulation(data.scenarios))

    def median_reward(tuned: Backbone, strategy: str) -> float:
        return reward(context, unchecked(tuned, Style(strategy=strategy))(context).candidates).median().item()

    print(f"Style, start: median reward {median_reward(model, 'base'):.0f}")
    for name, loss in (("ours", _OUR_STYLE_LOSS), ("exact", _exact_style_loss)):
        for rate in (2e-4, 2e-3, 2e-2):
            recipe = style_grpo.GrpoRecipe(iterations=10, environments=8, groups=4, learning_rate=rate)
            with tempfile.TemporaryDirectory() as folder, mock.patch.object(style_grpo, "style_grpo_loss", loss):
                tuned = style_grpo.tune_style(Checkpoint(model, ()), cache, reward, recipe, Path(folder)).model
            print(f"Style, {name}, learning rate {rate}: median reward {median_reward(tuned, reward.name):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a few generated scenarios, which are both trained and scored on")
    cache = Cache(parser.parse_args().cache)
    planner_rft(cache)
    waypoint_style(cache)


if __name__ == "__main__":
    main()
