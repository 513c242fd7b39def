"""The PlannerRFT loop."""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint
from nuplan_mdiff_planner.backbones.interface import Backbone
from simulator_accel import Cache

from ..cluster import ALONE, Cluster, mean_metrics
from ..groups import windowed_iterations
from ..run_folder import RunFolder
from ..validation import BestModel
from .exploration import ExplorationPolicy
from .grpo import Grpo
from .ppo import Ppo
from .recipe import RftRecipe
from .rollout import Networks, Rollout
from .selection import select_scenarios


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
        self._ppo, self._grpo = Ppo(self.explorer, recipe, cluster), Grpo(self.model, recipe, cluster)
        self.optimisers = [self._ppo.optimiser, self._grpo.optimiser]

    def iterate(self, index: int, rollouts: Sequence[Rollout]) -> dict[str, float]:
        recipe, began = self.recipe, time.perf_counter()
        batches = [rollout.collect() for rollout in rollouts]
        reports = [batch.metrics for batch in batches]
        if recipe.exploration == "learned":
            reports += self._ppo.update(index, [(batch.experience, batch.advantages) for batch in batches])
        reports += self._grpo.update(index, [batch.groups for batch in batches], [own.generator for own in rollouts])
        seconds = time.perf_counter() - began
        return {
            **mean_metrics(reports),
            "speed/steps_per_second": recipe.environments * recipe.decisions * recipe.group_every / seconds,
            "speed/engine_share": sum(rollout.engine_seconds for rollout in rollouts) / seconds,
        }


def fine_tune(
    start: Checkpoint, cache: Cache, validation: Cache, recipe: RftRecipe, folder: Path, cluster: Cluster = ALONE
) -> Checkpoint:
    """Returns the weights that validated best, the start included, without the reference or the exploration policy."""
    run = RunFolder(folder, "rft", recipe, [cache, validation], start, cluster)
    tuner = Tuner(start.model, recipe, cluster)
    chosen = select_scenarios(
        cache, tuner.networks.reference, recipe.selection, folder / "selection" / run.key, cluster
    )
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
