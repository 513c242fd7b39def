"""Imitation, in rounds: label the states of some more drives, then fit all labels so far."""

from __future__ import annotations

import copy
import functools
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, new_model
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.backbones.labels import Samples
from nuplan_mdiff_planner.policy import Driver
from simulator_accel import Cache

from ..cluster import ALONE, Cluster, Gradients, Metrics, has_bfloat16, mean_metrics, stop_if_diverged
from ..run_folder import RunFolder, read_tensors, write_tensors
from ..validation import BestModel, unchecked
from . import samples
from .loss import vp_sde_loss
from .muon import Muon
from .recipe import ImitationRecipe

_FILES_PER_BATCH = 4
_DIVERGED = 5.0  # times the ego's first error, or times 1, the scale of a label, if that is more


class _SampleFiles:
    """One shard's samples, which stay in their files."""

    def __init__(self, folder: Path, run: RunFolder, shard: int, cache: Cache, recipe: ImitationRecipe) -> None:
        self._folder, self._run, self._shard, self._cache, self._recipe = folder, run, shard, cache, recipe
        self._files: list[list[Tensor]] = []

    def add_round(self, index: int, model: Backbone, student: Driver | None) -> None:
        recipe = self._recipe
        states = self._run.per_shard(recipe.states_per_round if index else recipe.first_round_states)
        parts = -(-states * recipe.label_every // (samples.STEPS_PER_SCENARIO * recipe.window))  # one window each
        for part in range(parts):
            path = self._folder / "samples" / self._run.key / f"{index:03}-{self._shard}-{part}.safetensors"
            if not path.exists():
                generator = self._run.generator(index, self._shard, part)
                data = self._run.window(self._cache, len(self._files), self._shard)
                drives = samples.Drives(-(-states // parts), recipe.label_every, recipe.perturbation_rate)
                if recipe.labels == "log":
                    labelled = samples.from_log(data, model, drives, generator)
                else:
                    labelled = samples.from_teacher(data, model, student, drives, generator)
                arrays = samples.collect(labelled, drives.states)
                write_tensors(path, {f"{i:02}": array for i, array in enumerate(arrays)})
            self._files.append([array for _, array in sorted(read_tensors(path).items())])

    def draw_batch(self, generator: torch.Generator) -> list[Tensor]:
        """From a few files in proportion to their size; the newest counts double, since it has been seen least."""
        device, size = generator.device, -(-self._run.per_shard(self._recipe.batch_size) // _FILES_PER_BATCH)
        weights = torch.tensor([float(len(arrays[0])) for arrays in self._files], device=device)
        weights[-1] *= 2
        parts = []
        for index in torch.multinomial(weights, _FILES_PER_BATCH, replacement=True, generator=generator).tolist():
            rows = torch.randint(len(self._files[index][0]), (size,), generator=generator, device=device).cpu()
            parts.append([array[rows].to(device).float() for array in self._files[index]])
        return [torch.cat(arrays) for arrays in zip(*parts)]


class _Learner(nn.Module):
    """The weights being fitted, their moving average, and the best average so far."""

    def __init__(self, model: Backbone, recipe: ImitationRecipe) -> None:
        super().__init__()
        self.recipe, self.model = recipe, model
        self.average, self.best = copy.deepcopy(model).requires_grad_(False), BestModel(model)
        for strategy in model.heads.strategies[1:]:
            model.heads[strategy].requires_grad_(False)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        is_matrix = [parameter.ndim == 2 and min(parameter.shape) >= 24 for parameter in trained]
        matrices, others = (
            [p for p, matrix in zip(trained, is_matrix) if matrix == wanted] for wanted in (True, False)
        )
        is_mixed = recipe.bfloat16 and has_bfloat16(trained[0].device)
        self.optimisers = [
            Muon(matrices, 0.0, recipe.weight_decay, torch.bfloat16 if is_mixed else torch.float32)
            if recipe.optimiser == "muon"
            else torch.optim.AdamW(matrices, 0.0, weight_decay=recipe.weight_decay),
            torch.optim.AdamW(others, 0.0, (0.9, 0.99), weight_decay=0),
        ]

    def loss(self, files: _SampleFiles, generator: torch.Generator) -> tuple[Tensor, Metrics]:
        *features, futures, known = files.draw_batch(generator)
        batch = Samples(self.model.feature_type(*features), futures, known)
        return vp_sde_loss(self.model, batch, self.recipe.ego_weight, generator)

    def descend(self, index: int) -> None:
        recipe = self.recipe
        remaining = 1 - index / (recipe.rounds * recipe.updates_per_round)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min((index + 1) / 100, 1, 0.02 + remaining / 0.7)
            optimiser.step()
        with torch.no_grad():
            for average, parameter in zip(self.average.parameters(), self.model.parameters()):
                average.lerp_(parameter, max(1 - recipe.ema_decay, 1 / (1 + index / 10)))


def imitate(
    cache: Cache,
    validation: Cache,
    recipe: ImitationRecipe,
    folder: Path,
    start: Checkpoint | None = None,
    cluster: Cluster = ALONE,
) -> Checkpoint:
    """Returns the moving average that validated best, or the start if none beat it."""
    if start:
        recipe = recipe.model_copy(update={"architecture": start.model.architecture})
    run = RunFolder(folder, "imitate", recipe, [cache, validation], start, cluster)
    model = copy.deepcopy(start.model) if start else new_model(recipe.architecture, seed=recipe.seed)
    learner = _Learner(model.to(cluster.device).requires_grad_(), recipe)
    done = run.resume(learner, learner.optimisers)
    if start and done == 0:
        run.log(-1, learner.best.consider(model, validation, cluster))
    gradients = Gradients(model, cluster, 5.0, recipe.bfloat16)
    shards = [_SampleFiles(folder, run, shard, cache, recipe) for shard in run.shards]
    rounds_added, limit = 0, 0.0
    for index in run.progress("Imitating", done, recipe.rounds, "round"):
        began, student = time.perf_counter(), unchecked(learner.average) if index or start else None
        for files in shards:
            for earlier in range(rounds_added, index + 1):  # a resumed run finds the files of earlier rounds
                files.add_round(earlier, model, student)
        rounds_added, collected, reports = index + 1, time.perf_counter(), []
        generators = [run.generator(index, shard) for shard in run.shards]
        for update in range(index * recipe.updates_per_round, (index + 1) * recipe.updates_per_round):
            reports.append(
                gradients.compute([functools.partial(learner.loss, *own) for own in zip(shards, generators)])
            )
            limit = limit or _DIVERGED * max(reports[0]["loss/ego"], 1.0)
            stop_if_diverged("the ego's error", reports[-1]["loss/ego"], limit)
            learner.descend(update)
        with torch.no_grad():  # no loss has yet shown what the last update did
            stop_if_diverged("the ego's error", learner.loss(shards[0], generators[0])[1]["loss/ego"], limit)
        report = mean_metrics(reports)
        report.update({"seconds/collect": collected - began, "seconds/fit": time.perf_counter() - collected})
        if (recipe.rounds - 1 - index) % recipe.validate_every == 0:
            report.update(learner.best.consider(learner.average, validation, cluster))
        run.log(index, report, shown=("loss", "validation"))
        run.save(index + 1, learner, learner.optimisers)
    return Checkpoint(learner.best.result(), (*(start.stages if start else ()), run.stage))
