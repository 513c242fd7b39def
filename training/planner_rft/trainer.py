"""The PlannerRFT loop."""

from __future__ import annotations

import copy
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.model.checkpoint import Checkpoint
from nuplan_mdiff_planner.model.compact import CompactBackbone, Context
from nuplan_mdiff_planner.scene.reading import Reading
from simulator_accel import EGO, METRIC, Episode
from simulator_accel.env import has_crashed
from simulator_accel.launch import map_arrays

from ..groups import cosine_rate, group_advantages
from ..run_folder import RunFolder, read_tensors, write_tensors
from ..training_set import TrainingSet, as_module
from ..validation import BestModel, unchecked
from .chains import Chain, Groups, draw_noise, grpo_loss, run_chain
from .exploration import Experience, ExplorationPolicy, draw_beta, generalised_advantages, ppo_loss
from .recipe import RftRecipe
from .rewards import REWARDS, check_costs, diversity

_GRADIENT_NORM = 0.5
_LEAST_GUIDED_SPEED = 3.0  # m/s; a share of a standing car's speed would explore nothing


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Tensor):
        return torch.cat(list(parts))
    return parts[0]._make(_concatenate(fields) for fields in zip(*parts))


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], _GRADIENT_NORM)
    optimiser.param_groups[0]["lr"] = rate
    optimiser.step()


class Tuner(nn.Module):
    """Everything that changes during a run."""

    def __init__(self, start: CompactBackbone, data: TrainingSet, recipe: RftRecipe) -> None:
        super().__init__()
        self.data, self.recipe = data, recipe
        self.reference, self.model = (copy.deepcopy(start).to(data.device).requires_grad_(False) for _ in range(2))
        with torch.random.fork_rng([]):
            torch.manual_seed(recipe.seed)
            self.explorer = ExplorationPolicy(start).to(data.device)
        self.best = BestModel(self.model)
        self.env = data.environment(recipe.environments, recipe.reactive_share)
        self.worlds = as_module(self.env.simulation)
        tuned = nn.ModuleList([self.model.time, self.model.embed, self.model.decoder, self.model.heads["base"]])
        self.optimisers = [torch.optim.Adam(part.requires_grad_().parameters()) for part in (self.explorer, tuned)]
        self.report: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def _engine_time(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.report["engine"].append(time.perf_counter() - began)

    def _consult_reference(self, reading: Reading, generator: torch.Generator) -> tuple[Context, Chain]:
        with self._engine_time():
            features = self.reference.features(reading)
        context, noise = (
            self.reference.encode(features),
            draw_noise(self.reference, len(reading), 1, self.recipe, generator),
        )
        return context, run_chain(self.reference, context, noise, self.recipe)

    def _value(self, reading: Reading, generator: torch.Generator) -> Tensor:
        context, reference = self._consult_reference(reading, generator)
        return self.explorer(context, reference.predictions[:, -1, -1])[1]

    def _act(
        self, reading: Reading, count: int, generator: torch.Generator
    ) -> tuple[Experience, Chain, Chain, Chain, Tensor]:
        """Draws `count` guided plans for each row. The experience is that of the first."""
        recipe = self.recipe
        context, reference = self._consult_reference(reading, generator)
        planned = reference.predictions[:, -1, -1]
        distribution, value = self.explorer(context, planned)
        actions = draw_beta(distribution, count, generator)
        if recipe.exploration == "uniform":
            actions = torch.rand(actions.shape, generator=generator, device=generator.device).clamp(1e-4, 1 - 1e-4)
        ranges = actions.new_tensor([recipe.lateral_range, recipe.longitudinal_range]).repeat(len(reading), 1)
        ranges[:, 1] *= reading.seen.ego[:, EGO.speed].clamp(min=_LEAST_GUIDED_SPEED)
        shifts = None if recipe.exploration == "none" else (2 * actions - 1) * ranges[:, None]
        noise = draw_noise(self.model, len(reading), count, recipe, generator)
        # Around the reference's plan instead, the rewards would never show what the updates have done.
        anchor = run_chain(self.model, context, noise[:, :, : self.model.neighbours + 1], recipe)
        chain = run_chain(self.model, context, noise, recipe, anchor, shifts)
        experience = Experience(context, planned, actions[:, 0], distribution.log_prob(actions[:, 0]).sum(-1), value)
        with self._engine_time():
            return experience, reference, anchor, chain, self.model.plans(reading, chain.result)

    @torch.no_grad()
    def roll_out(self, generator: torch.Generator) -> tuple[Experience, Tensor, Groups]:
        """Returns PPO's experience with its advantages, and GRPO's groups."""
        recipe, steps, groups = self.recipe, [], []
        for step in range(recipe.steps):
            grouped = step % recipe.group_every == 0
            with self._engine_time():
                reading = self.data.read(self.env.simulation)
            experience, reference, anchor, chain, plans = self._act(
                reading, recipe.group_size if grouped else 1, generator
            )
            if grouped:
                with self._engine_time():
                    rewards = REWARDS[recipe.reward](self.env.score_candidates(plans, recipe.reward_steps))
                    shaped = rewards - recipe.shaping_weight * check_costs(reading, plans)
                groups.append(
                    Groups(
                        experience.context,
                        chain.samples,
                        anchor.samples,
                        reference,
                        group_advantages(shaped, recipe.advantage_floor),
                    )
                )
                self.report["grpo/reward"].append(rewards.mean().item())
                self.report["grpo/reward_deviation"].append(rewards.std(1).mean().item())
                self.report["grpo/diversity"].append(diversity(plans[:4, :, : recipe.reward_steps + 1]))
            with self._engine_time():  # candidates are drawn alike, so the first is a random one
                _, reward, terminated, truncated, info = self.env.step(plans[:, 0])
            last_value = torch.zeros_like(reward)
            if recipe.exploration == "learned" and truncated.any():
                final = Reading(self.data.scenarios.roads, info["final_obs"], self.data.routes[info["final_episodes"]])
                last_value[info["final_rows"]] = self._value(final, generator)
            steps.append((experience, reward, terminated | truncated, last_value * truncated))
        experiences, *columns = zip(*steps)
        rewards, ended, last_values = map(torch.stack, columns)
        values = torch.stack(
            [*(seen.value for seen in experiences), self._value(self.data.read(self.env.simulation), generator)]
        )
        advantages = generalised_advantages(
            rewards, values[:-1], torch.where(ended, last_values, values[1:]), ended, recipe
        )
        self.report["ppo/reward"].append(rewards.mean().item())
        return _concatenate(experiences), advantages.flatten(), _concatenate(groups)

    def iterate(self, index: int, generator: torch.Generator) -> dict[str, float]:
        recipe, began = self.recipe, time.perf_counter()
        self.report.clear()
        self.env.generator.manual_seed(generator.initial_seed())
        experience, advantages, groups = self.roll_out(generator)
        for _ in range(recipe.ppo_epochs if recipe.exploration == "learned" else 0):
            loss, figures = ppo_loss(self.explorer, experience, advantages, recipe)
            _descend(self.optimisers[0], loss, cosine_rate(recipe.ppo_learning_rate, index, recipe.iterations))
            for name, figure in figures.items():
                self.report[name].append(figure)
        for rows in torch.randperm(len(groups.guided), generator=generator, device=generator.device).chunk(
            recipe.grpo_updates
        ):
            loss, divergence = grpo_loss(self.model, map_arrays(lambda array, rows=rows: array[rows], groups), recipe)  # type: ignore[misc]
            _descend(self.optimisers[1], loss, cosine_rate(recipe.grpo_learning_rate, index, recipe.iterations))
            self.report["grpo/kl"].append(divergence.item())
        seconds = time.perf_counter() - began
        speed = {
            "speed/steps_per_second": len(advantages) / seconds,
            "speed/engine_share": sum(self.report.pop("engine")) / seconds,
        }
        return {**{name: float(np.mean(figures)) for name, figures in self.report.items()}, **speed}


def select_episodes(
    episodes: Sequence[Episode], model: CompactBackbone, selection: str, device: str, record: Path
) -> list[Episode]:
    """By the starting model's unchecked drives with reactive traffic, whose metrics are kept in `record`."""
    if selection == "all":
        return list(episodes)
    if not record.exists():
        outcome = evaluate(episodes, unchecked(model.to(device)), "reactive", device, progress=True)
        write_tensors(record, {"metrics": torch.from_numpy(outcome.metrics)})
    metrics = read_tensors(record)["metrics"]
    wanted = has_crashed(metrics) if selection == "fail" else metrics[:, METRIC.score] < 0.9
    if not wanted.any():
        raise ValueError(f"the selection {selection!r} leaves no scenario to train on")
    return [episode for episode, kept in zip(episodes, wanted.tolist()) if kept]


def fine_tune(
    start: Checkpoint,
    episodes: Sequence[Episode],
    validation: Sequence[Episode],
    recipe: RftRecipe,
    folder: Path,
    device: str = "cpu",
) -> Checkpoint:
    """Returns the weights that validated best, the start included, without the reference or the exploration policy."""
    run = RunFolder(folder, "rft", recipe, [*episodes, *validation], start)
    chosen = select_episodes(episodes, start.model, recipe.selection, device, folder / "selection.safetensors")
    tuner = Tuner(start.model, TrainingSet(chosen, device), recipe)
    done = run.resume(tuner, tuner.optimisers)
    if done == 0:
        run.log(-1, tuner.best.consider(tuner.model, validation, device))
    with tqdm(range(done, recipe.iterations), "Fine-tuning", recipe.iterations, initial=done, unit="iteration") as bar:
        for index in bar:
            report = tuner.iterate(index, run.generator(index, device))
            if (recipe.iterations - 1 - index) % recipe.validate_every == 0:
                report.update(tuner.best.consider(tuner.model, validation, device))
            run.log(index, report)
            run.save(index + 1, tuner, tuner.optimisers)
            bar.set_postfix(
                {name: report[name] for name in report if name.startswith(("validation", "grpo"))}, refresh=False
            )
    return Checkpoint(tuner.best.result(), (*start.stages, run.stage))
