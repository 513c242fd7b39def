"""One shard's closed-loop drives, which give PPO its experience and GRPO its groups."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nuplan_mdiff_planner.backbones.interface import Backbone, Encoding
from nuplan_mdiff_planner.scene.context import SceneContext
from simulator_accel import EGO

from ..cluster import Metrics, mean_metrics, mixed_precision
from ..groups import group_advantages
from ..training_set import TrainingSet
from ..validation import unchecked
from .chains import Chain, draw_noise, run_chain
from .exploration import ExplorationPolicy, draw_beta, shifts_for
from .grpo import Groups
from .ppo import Experience, generalised_advantages
from .recipe import RftRecipe
from .rewards import diversity, group_rewards

_DIVERSITY_GROUPS = 4  # measured at each step; polygon unions are slow


class Networks(NamedTuple):
    reference: Backbone
    tuned: Backbone
    explorer: ExplorationPolicy


class Batch(NamedTuple):
    experience: Experience
    advantages: Tensor  # PPO's
    groups: Groups
    metrics: Metrics


class _Action(NamedTuple):
    """Guided plans for each row. The experience is that of the first."""

    experience: Experience
    reference: Chain
    anchor: Chain
    guided: Chain


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Tensor):
        return torch.cat(list(parts))
    return parts[0]._make(_concatenate(fields) for fields in zip(*parts))


class Rollout:
    def __init__(
        self, networks: Networks, recipe: RftRecipe, data: TrainingSet, rows: int, generator: torch.Generator
    ) -> None:
        self.networks, self.data, self.recipe, self.generator = networks, data, recipe, generator
        self.env = data.environment(rows, recipe.reactive_share, generator)
        data.spread_out(self.env, unchecked(networks.tuned))
        self.engine_seconds = 0.0

    @contextmanager
    def _engine_time(self) -> Iterator[None]:
        began = self._clock()
        yield
        self.engine_seconds += self._clock() - began

    def _clock(self) -> float:
        if self.data.device.type == "cuda":  # or queued work would be billed to whatever waits next
            torch.cuda.synchronize(self.data.device)
        return time.perf_counter()

    def _read(self) -> SceneContext:
        with self._engine_time():
            return self.data.read(self.env.simulation)

    def _consult_reference(self, context: SceneContext) -> tuple[Encoding, Chain]:
        reference = self.networks.reference
        with self._engine_time():
            features = reference.features(context)
        with mixed_precision(context.device, self.recipe.bfloat16):
            encoding, noise = (
                reference.encode(features),
                draw_noise(reference, len(context), 1, self.recipe, self.generator),
            )
            return Encoding(*(part.float() for part in encoding)), run_chain(reference, encoding, noise, self.recipe)

    def _value(self, context: SceneContext) -> Tensor:
        encoding, reference = self._consult_reference(context)
        return self.networks.explorer(encoding, reference.predictions[:, -1, -1])[1]

    def _act(self, context: SceneContext, count: int) -> _Action:
        recipe, model, generator = self.recipe, self.networks.tuned, self.generator
        encoding, reference = self._consult_reference(context)
        planned = reference.predictions[:, -1, -1]
        distribution, value = self.networks.explorer(encoding, planned)
        actions = draw_beta(distribution, count, generator)
        if recipe.exploration == "uniform":
            actions = torch.rand(actions.shape, generator=generator, device=generator.device).clamp(1e-4, 1 - 1e-4)
        shifts = None if recipe.exploration == "none" else shifts_for(actions, context.seen.ego[:, EGO.speed], recipe)
        noise = draw_noise(model, len(context), count, recipe, generator)
        with mixed_precision(context.device, recipe.bfloat16):
            # Around the reference's plan instead, the rewards would never show what the updates have done.
            anchor = run_chain(model, encoding, noise[:, :, : model.neighbours + 1], recipe)
            guided = run_chain(model, encoding, noise, recipe, anchor, shifts)
        experience = Experience(encoding, planned, actions[:, 0], distribution.log_prob(actions[:, 0]).sum(-1), value)
        return _Action(experience, reference, anchor, guided)

    def _score_group(self, context: SceneContext, action: _Action, plans: Tensor) -> tuple[Groups, Metrics]:
        recipe = self.recipe
        with self._engine_time():
            terms = self.env.score_candidates(plans, recipe.reward_steps)
            rewards, shaped = group_rewards(context, plans, terms, recipe)
        advantages = group_advantages(shaped, recipe.advantage_floor)
        metrics = {
            "grpo/reward": rewards.mean().item(),
            "grpo/reward_deviation": rewards.std(1).mean().item(),
            "grpo/diversity": diversity(
                plans[:: max(len(plans) // _DIVERSITY_GROUPS, 1), :, : recipe.reward_steps + 1]
            ),
        }
        encoding = action.experience.encoding
        return Groups(encoding, action.guided.samples, action.anchor.samples, action.reference, advantages), metrics

    @torch.no_grad()
    def collect(self) -> Batch:
        recipe, steps, scored = self.recipe, [], []
        self.engine_seconds = 0.0
        for step in range(recipe.steps):
            grouped = step % recipe.group_every == 0
            context = self._read()
            action = self._act(context, recipe.group_size if grouped else 1)
            with self._engine_time():
                plans = self.networks.tuned.plans(context, action.guided.result)
            if grouped:
                scored.append(self._score_group(context, action, plans))
            with self._engine_time():  # candidates are drawn alike, so the first is a random one
                _, reward, terminated, truncated, info = self.env.step(plans[:, 0])
            last_value = torch.zeros_like(reward)
            if recipe.exploration == "learned" and truncated.any():
                final = SceneContext(self.data.route_context, info["final_obs"], info["final_episodes"])
                last_value[info["final_rows"]] = self._value(final)
            steps.append((action.experience, reward, terminated | truncated, last_value * truncated))
        experiences, *columns = zip(*steps)
        rewards, ended, last_values = map(torch.stack, columns)
        context = self._read()
        values = torch.stack([*(seen.value for seen in experiences), self._value(context)])
        next_values = torch.where(ended, last_values, values[1:])
        advantages = generalised_advantages(rewards, values[:-1], next_values, ended, recipe)
        groups, reports = zip(*scored)
        metrics = {**mean_metrics(reports), "ppo/reward": rewards.mean().item()}
        return Batch(_concatenate(experiences), advantages.flatten(), _concatenate(groups), metrics)
