"""The PlannerRFT loop."""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint
from nuplan_mdiff_planner.backbones.heads import BASE
from nuplan_mdiff_planner.backbones.interface import Backbone
from simulator_accel import Cache, map_arrays

from ..cluster import ALONE, Cluster, Gradients, Metrics, mean_metrics
from ..groups import cosine_rate, shuffled_rows, windowed_iterations
from ..run_folder import RunFolder
from ..validation import BestModel
from .chains import Groups, grpo_loss
from .exploration import ExplorationPolicy, ppo_loss
from .recipe import RftRecipe
from .rollout import Networks, Rollout
from .selection import select_scenarios

_GRADIENT_NORM = 0.5


class Tuner(nn.Module):
    """Everything that changes during a run."""

    def __init__(self, start: Backbone, recipe: RftRecipe, cluster: Cluster = ALONE) -> None:
        super().__init__()
        self.recipe = recipe
        reference, self.model = (copy.deepcopy(start).to(cluster.device).requires_grad_(False) for _ in range(2))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(recipe.seed)
            self.explorer = ExplorationPolicy(start).to(cluster.device)
        self.networks, self.best = Networks(reference, self.model, self.explorer), BestModel(self.model)
        tuned = nn.ModuleList([*self.model.denoising_layers(), self.model.heads[BASE.strategy]]).requires_grad_()
        self.optimisers = [torch.optim.Adam(part.parameters()) for part in (self.explorer, tuned)]
        self._ppo = Gradients(self.explorer, cluster, _GRADIENT_NORM)
        self._grpo = Gradients(tuned, cluster, _GRADIENT_NORM, recipe.bfloat16)

    def _descend(self, optimiser: torch.optim.Optimizer, peak_rate: float, index: int) -> None:
        optimiser.param_groups[0]["lr"] = cosine_rate(peak_rate, index, self.recipe.iterations)
        optimiser.step()

    def _grpo_loss(self, groups: Groups, rows: Tensor) -> tuple[Tensor, Metrics]:
        return grpo_loss(self.model, map_arrays(lambda array: array[rows], groups), self.recipe)

    def iterate(self, index: int, rollouts: Sequence[Rollout]) -> dict[str, float]:
        recipe, began = self.recipe, time.perf_counter()
        batches = [rollout.collect() for rollout in rollouts]
        reports = [batch.metrics for batch in batches]
        losses = [functools.partial(ppo_loss, self.explorer, own.experience, own.advantages, recipe) for own in batches]
        for _ in range(recipe.ppo_epochs if recipe.exploration == "learned" else 0):
            reports.append(self._ppo.compute(losses))
            self._descend(self.optimisers[0], recipe.ppo_learning_rate, index)
        groups = [batch.groups for batch in batches]
        for rows in zip(
            *(shuffled_rows(len(groups[0].guided), recipe.grpo_updates, own.generator) for own in rollouts)
        ):
            reports.append(self._grpo.compute([functools.partial(self._grpo_loss, *own) for own in zip(groups, rows)]))
            self._descend(self.optimisers[1], recipe.grpo_learning_rate, index)
        seconds = time.perf_counter() - began
        return {
            **mean_metrics(reports),
            "speed/steps_per_second": recipe.environments * recipe.steps / seconds,
            "speed/engine_share": sum(rollout.engine_seconds for rollout in rollouts) / seconds,
        }


def fine_tune(
    start: Checkpoint, cache: Cache, validation: Cache, recipe: RftRecipe, folder: Path, cluster: Cluster = ALONE
) -> Checkpoint:
    """Returns the weights that validated best, the start included, without the reference or the exploration policy."""
    run = RunFolder(folder, "rft", recipe, [cache, validation], start, cluster)
    tuner = Tuner(start.model, recipe, cluster)
    chosen = select_scenarios(cache, tuner.networks.reference, recipe.selection, folder / "selection", cluster)
    done = run.resume(tuner, tuner.optimisers)
    if done == 0:
        run.log(-1, tuner.best.consider(tuner.model, validation, cluster))
    steps = run.progress("Fine-tuning", done, recipe.iterations, "iteration")
    open_shard = functools.partial(Rollout, tuner.networks, recipe)
    for index, rollouts in windowed_iterations(run, steps, chosen, recipe, open_shard):
        report = tuner.iterate(index, rollouts)
        if (recipe.iterations - 1 - index) % recipe.validate_every == 0:
            report.update(tuner.best.consider(tuner.model, validation, cluster))
        run.log(index, report, shown=("validation", "grpo"))
        if recipe.closes_window(index):
            run.save(index + 1, tuner, tuner.optimisers)
    return Checkpoint(tuner.best.result(), (*start.stages, run.stage))
