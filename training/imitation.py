"""Imitation of the teacher, in rounds: drive, let the teacher label the states reached, and fit all labels so far."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from nuplan_mdiff_planner.model.checkpoint import Checkpoint
from nuplan_mdiff_planner.model.compact import Architecture, CompactBackbone
from nuplan_mdiff_planner.model.schedule import add_noise
from simulator_accel import Episode

from .muon import Muon
from .run_folder import RunFolder, read_tensors, write_tensors
from .samples import Samples, collect_samples, samples_from_arrays, samples_to_arrays
from .training_set import TrainingSet
from .validation import BestModel, unchecked

# The tracker acts on the first second, and the check on the first five. Columns are acceleration and offset.
_KNOT_WEIGHTS = ((3.0, 5.0), (1.5, 3.0), (1.0, 1.5), (0.7, 1.0), (0.5, 0.5), (0.3, 0.3), (0.2, 0.2), (0.2, 0.2))
_NOISE_DRAWS = 2  # of the ego's motion for each scene; they share the encoder's work
_EARLIEST_TIME = 0.03


class ImitationRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Architecture = Architecture()
    rounds: int = Field(default=14, ge=1)
    states_per_round: int = Field(default=16_000, ge=1)
    first_round_states: int = Field(default=40_000, ge=1)
    updates_per_round: int = Field(default=500, ge=1)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    ego_weight: float = Field(default=10.0, gt=0)  # alpha in loss = neighbours + alpha * ego
    ema_decay: float = Field(default=0.995, ge=0, lt=1)
    jolt_rate: float = Field(default=0.06, ge=0, le=1)  # share of labelled states whose pose is perturbed
    validate_every: int = Field(default=4, ge=1)
    bfloat16: bool = True
    seed: int = Field(default=0, ge=0)


def denoising_losses(model: CompactBackbone, batch: Samples, t: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The neighbours' and the ego's error in the clean trajectory. It is Huber's, which keeps to one of two modes."""
    shared = model.neighbours
    clean = torch.cat([batch.futures[:, :shared], batch.futures[:, shared:].expand(-1, _NOISE_DRAWS, -1, -1)], 1)
    context = model.encode(batch.features)
    noisy = model.pin(context, add_noise(functional.pad(clean, (0, 0, 1, 0)), noise, t[..., None, None]))
    errors = functional.smooth_l1_loss(
        model.denoise(context, noisy, t)[:, :, 1:].float(), clean, reduction="none", beta=0.15
    )
    neighbours = (errors[:, :shared].mean(-1) * batch.known).sum() / batch.known.sum().clamp(min=1)
    return neighbours, (errors[:, shared:] * errors.new_tensor(_KNOT_WEIGHTS)).mean()


def _draw_batch(shards: list[list[Tensor]], size: int, generator: torch.Generator) -> Samples:
    """From a few shards in proportion to their size; the newest counts double, since it has been seen least."""
    weights = torch.tensor([float(len(shard[0])) for shard in shards])
    weights[-1] *= 2
    parts = []
    for index in torch.multinomial(weights, 4, replacement=True, generator=generator).tolist():
        rows = torch.randint(len(shards[index][0]), (-(-size // 4),), generator=generator)
        parts.append([array[rows.to(array.device)] for array in shards[index]])
    return samples_from_arrays([torch.cat(arrays).float() for arrays in zip(*parts)])


class _Learner(nn.Module):
    """The weights being fitted, their moving average, and the best average so far."""

    def __init__(self, model: CompactBackbone, recipe: ImitationRecipe) -> None:
        super().__init__()
        self.recipe, self.model = recipe, model
        self.average, self.best = copy.deepcopy(model).requires_grad_(False), BestModel(model)
        for strategy in model.heads.strategies[1:]:
            model.heads[strategy].requires_grad_(False)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        is_matrix = [parameter.ndim == 2 and min(parameter.shape) >= 24 for parameter in trained]
        dtype = torch.bfloat16 if recipe.bfloat16 else torch.float32
        self.optimisers = [
            Muon([p for p, matrix in zip(trained, is_matrix) if matrix], 0.0, recipe.weight_decay, dtype),
            torch.optim.AdamW(
                [p for p, matrix in zip(trained, is_matrix) if not matrix], 0.0, (0.9, 0.99), weight_decay=0
            ),
        ]

    def update(self, batch: Samples, index: int, generator: torch.Generator) -> tuple[float, float]:
        recipe, model, device = self.recipe, self.model, batch.futures.device
        size, shared = len(batch.futures), model.neighbours
        # One draw from each part of the time range; the neighbours share the last draw's time.
        shares = (torch.arange(_NOISE_DRAWS) + torch.rand(size, _NOISE_DRAWS, generator=generator)) / _NOISE_DRAWS
        pick = torch.randint(_NOISE_DRAWS, (size, 1), generator=generator)
        t = _EARLIEST_TIME + (1 - _EARLIEST_TIME) * torch.cat([shares.gather(1, pick).expand(-1, shared), shares], 1)
        noise = torch.randn(*t.shape, *model.trajectory_shape, generator=generator)
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.bfloat16):
            neighbours, ego = denoising_losses(model, batch, t.to(device), noise.to(device))
        model.zero_grad()
        (neighbours + recipe.ego_weight * ego).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        remaining = 1 - index / (recipe.rounds * recipe.updates_per_round)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min((index + 1) / 100, 1, 0.02 + remaining / 0.7)
            optimiser.step()
        with torch.no_grad():
            for average, parameter in zip(self.average.parameters(), model.parameters()):
                average.lerp_(parameter, max(1 - recipe.ema_decay, 1 / (1 + index / 10)))
        return neighbours.item(), ego.item()


def imitate(
    data: TrainingSet,
    validation: Sequence[Episode],
    recipe: ImitationRecipe,
    folder: Path,
    start: Checkpoint | None = None,
) -> Checkpoint:
    """Returns the moving average with the best unchecked closed-loop score, over both kinds of traffic."""
    history = start.stages if start else ()
    if start:
        recipe = recipe.model_copy(update={"architecture": start.model.architecture})
    run = RunFolder(folder, "imitate", recipe, [*data.scenarios.episodes, *validation], start)
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        model = copy.deepcopy(start.model) if start else CompactBackbone(recipe.architecture)
    learner = _Learner(model.to(data.device).requires_grad_(), recipe)
    done = run.resume(learner, learner.optimisers)
    shards: list[list[Tensor]] = []
    bar = tqdm(total=recipe.rounds, initial=done, desc="Imitating", unit="round")
    for index in range(recipe.rounds if done < recipe.rounds else 0):
        path, began = folder / f"samples-{index:03}.safetensors", time.perf_counter()
        if not path.exists():
            student = unchecked(learner.average) if index or start else None
            count = recipe.states_per_round if index else recipe.first_round_states
            samples = collect_samples(
                data, student, model.neighbours, count, recipe.jolt_rate, run.generator(2 * index)
            )
            write_tensors(path, {f"{i:02}": array for i, array in enumerate(samples_to_arrays(samples))})
        shards.append([array.to(data.device) for _, array in sorted(read_tensors(path).items())])
        if index < done:
            continue
        generator, collected = run.generator(2 * index + 1), time.perf_counter()
        updates = range(index * recipe.updates_per_round, (index + 1) * recipe.updates_per_round)
        losses = [learner.update(_draw_batch(shards, recipe.batch_size, generator), i, generator) for i in updates]
        report = dict(zip(("loss/neighbours", "loss/ego"), np.mean(losses, axis=0).tolist()))
        report.update({"seconds/collect": collected - began, "seconds/fit": time.perf_counter() - collected})
        if (recipe.rounds - 1 - index) % recipe.validate_every == 0:
            report.update(learner.best.consider(learner.average, validation, data.device))
        run.log(index, report)
        run.save(index + 1, learner, learner.optimisers)
        bar.set_postfix(report, refresh=False)
        bar.update()
    bar.close()
    return Checkpoint(learner.best.result(), (*history, run.stage))
