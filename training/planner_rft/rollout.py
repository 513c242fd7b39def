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
from simulator_accel import EGO, METRIC, has_crashed

from ..cluster import Metrics, mean_metrics, mixed_precision
from ..groups import group_advantages
from ..training_set import TrainingSet
from ..validation import unchecked
from .chains import Chain, draw_noise, run_chain
from .exploration import ExplorationPolicy, draw_beta, shifts_for
from .grpo import Groups
from .ppo import Experience, generalised_advantages
from .recipe import RftRecipe
from .rewards import diversity, group_rewards, tracked_terms

_DIVERSITY_GROUPS = 4  # measured at each decision; polygon unions are slow


class Networks(NamedTuple):
    reference: Backbone
    tuned: Backbone
    explorer: ExplorationPolicy


class Batch(NamedTuple):
    experience: Experience
    advantages: Tensor  # PPO's
    groups: Groups
    metrics: Metrics


class _State(NamedTuple):
    """What the frozen networks make of the present. No update changes it, so it carries over between iterations."""

    context: SceneContext
    encoding: Encoding
    reference: Chain

    @property
    def planned(self) -> Tensor:
        return self.reference.predictions[:, -1, -1]


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Tensor):
        return torch.cat(list(parts))
    return parts[0]._make(_concatenate(fields) for fields in zip(*parts))


class Rollout:
    """Each decision draws a group and scores it. One of its plans is then driven for `group_every` steps."""

    def __init__(
        self, networks: Networks, recipe: RftRecipe, data: TrainingSet, rows: int, generator: torch.Generator
    ) -> None:
        self.networks, self.data, self.recipe, self.generator = networks, data, recipe, generator
        self.env = data.environment(rows, recipe.reactive_share, generator)
        data.spread_out(self.env, unchecked(networks.tuned))
        self.engine_seconds = 0.0
        self._state = self._observe()

    @contextmanager
    def _engine_time(self) -> Iterator[None]:
        began = self._clock()
        yield
        self.engine_seconds += self._clock() - began

    def _clock(self) -> float:
        if self.data.device.type == "cuda":  # or queued work would be billed to whatever waits next
            torch.cuda.synchronize(self.data.device)
        return time.perf_counter()

    @torch.no_grad()
    def _observe(self) -> _State:
        reference = self.networks.reference
        with self._engine_time():
            context = self.data.read(self.env.simulation)
            features = reference.features(context)
        noise = draw_noise(reference, len(context), 1, self.recipe, self.generator)
        with mixed_precision(context.device, self.recipe.bfloat16):
            encoding = reference.encode(features)
            chain = run_chain(reference, encoding, noise, self.recipe)
        return _State(context, Encoding(*(part.float() for part in encoding)), chain)

    def _act(self, state: _State) -> tuple[Experience, Chain]:
        """The chains of a group, and the experience of its first candidate. All are drawn alike, so any would do."""
        recipe, model, generator, context = self.recipe, self.networks.tuned, self.generator, state.context
        distribution, value = self.networks.explorer(state.encoding, state.planned)
        actions = draw_beta(distribution, recipe.group_size, generator)
        if recipe.exploration == "uniform":
            actions = torch.rand(actions.shape, generator=generator, device=generator.device).clamp(1e-4, 1 - 1e-4)
        shifts = None if recipe.exploration == "none" else shifts_for(actions, context.seen.ego[:, EGO.speed], recipe)
        noise = draw_noise(model, len(context), 1 + recipe.group_size, recipe, generator)
        with mixed_precision(context.device, recipe.bfloat16):
            chain = run_chain(model, state.encoding, noise, recipe, shifts)
        log_density = distribution.log_prob(actions[:, 0]).sum(-1)
        return Experience(state.encoding, state.planned, actions[:, 0], log_density, value), chain

    def _score(self, state: _State, chain: Chain, plans: Tensor) -> tuple[Groups, Metrics]:
        recipe = self.recipe
        with self._engine_time():
            terms = tracked_terms(self.env.simulation, plans, recipe.reward_steps)
            rewards, shaped = group_rewards(state.context, plans, terms, recipe)
        some = plans[:: max(len(plans) // _DIVERSITY_GROUPS, 1), :, : recipe.reward_steps + 1]
        metrics = {
            "grpo/reward": rewards.mean().item(),
            "grpo/reward_deviation": rewards.std(1).mean().item(),
            "grpo/diversity": diversity(some),
        }
        advantages = group_advantages(shaped, recipe.advantage_floor)
        return Groups(state.encoding, chain.samples, state.reference, advantages), metrics

    def _drive(self, plans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean step reward, whether each row crashed, and whether it ended. Rows that ended start again."""
        with self._engine_time():
            terms = self.env.simulation.scored_step(plans, self.recipe.group_every)
            crashed = has_crashed(terms).any(1)
            ended = crashed | self.env.simulation.over
            self.env.restart(ended.nonzero()[:, 0])
        return terms[..., METRIC.score].mean(1).float(), crashed, ended

    @torch.no_grad()
    def collect(self) -> Batch:
        self.engine_seconds, decisions = 0.0, []
        for _ in range(self.recipe.decisions):
            state = self._state
            experience, chain = self._act(state)
            with self._engine_time():
                plans = self.networks.tuned.plans(state.context, chain.result)[:, 1:].contiguous()
            decisions.append((experience, *self._score(state, chain, plans), *self._drive(plans[:, 0])))
            self._state = self._observe()
        experiences, groups, reports, *columns = zip(*decisions)
        rewards, crashed, ended = map(torch.stack, columns)
        last_value = self.networks.explorer(self._state.encoding, self._state.planned)[1]
        values = torch.stack([*(seen.value for seen in experiences), last_value])
        # Where only the log has ended, the drive would have gone on, worth about what it was a moment before.
        next_values = torch.where(ended, values[:-1], values[1:]) * ~crashed
        advantages = generalised_advantages(rewards, values[:-1], next_values, ended, self.recipe)
        metrics = {**mean_metrics(reports), "ppo/reward": rewards.mean().item()}
        return Batch(_concatenate(experiences), advantages.flatten(), _concatenate(groups), metrics)
