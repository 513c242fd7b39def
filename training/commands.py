"""What each `mdiff-train` command does."""

from __future__ import annotations

import argparse
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt

from nuplan_mdiff_planner.model.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint, save_checkpoint
from nuplan_mdiff_planner.scenario_filter import choose_scenarios
from nuplan_mdiff_planner.yaml_files import Model, read_yaml, validated
from simulator_accel import Cache, Dataset, Episode
from simulator_accel.launch import resolve_device

from .caching import build_cache
from .grpo import GrpoRecipe, tune_style
from .imitation import ImitationRecipe, imitate
from .planner_rft.recipe import RftRecipe
from .planner_rft.trainer import fine_tune
from .style_reward import read_style
from .training_set import TrainingSet

RESULT = "model.safetensors"


class FullRecipe(BaseModel):
    """The defaults are those of the bundled weights."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    training_scenarios: PositiveInt = 3000
    validation_scenarios: PositiveInt = 400
    imitate: ImitationRecipe = ImitationRecipe()
    rft: RftRecipe = RftRecipe()
    grpo: GrpoRecipe = GrpoRecipe()
    styles: tuple[str, ...] = ("aggressive", "conservative", "comfortable")


def _recipe(kind: type[Model], path: Path | None) -> Model:
    return validated(kind, read_yaml(path) if path else {}, path)


def _refuse_to_overwrite(folder: Path) -> None:
    if (folder / RESULT).exists():
        raise FileExistsError(f"{folder / RESULT} exists already; remove it, or choose another --out")


def _note_tied_heads(start: Checkpoint | None) -> None:
    if start and any(stage.name == "grpo" for stage in start.stages):
        print("Style heads will equal base in the result; run `mdiff-train grpo` on it to tune them again")


def _keep(folder: Path, checkpoint: Checkpoint) -> None:
    save_checkpoint(folder / RESULT, *checkpoint)
    print(f"Wrote {folder / RESULT}")


def run_generate(args: argparse.Namespace) -> None:
    from .worlds.generate import generate

    generate(args.out, args.scenarios, args.seed, workers=args.workers, signalised=args.signalised)


def run_cache(args: argparse.Namespace) -> None:
    dataset = Dataset(args.data_root, args.split)
    for outcome, count in build_cache(dataset, choose_scenarios(dataset, args.filter), args.out, args.workers).items():
        print(f"{count} {outcome}")


def run_imitate(args: argparse.Namespace) -> None:
    _refuse_to_overwrite(args.out)
    recipe, start = _recipe(ImitationRecipe, args.recipe), args.checkpoint and load_checkpoint(args.checkpoint)
    _note_tied_heads(start)
    validation = Cache(args.validation).episodes()
    _keep(
        args.out, imitate(TrainingSet(Cache(args.cache).episodes(), args.device), validation, recipe, args.out, start)
    )


def run_rft(args: argparse.Namespace) -> None:
    _refuse_to_overwrite(args.out)
    recipe, start = _recipe(RftRecipe, args.recipe), load_checkpoint(args.checkpoint or bundled_checkpoint("imitation"))
    resolve_device(args.device)
    _note_tied_heads(start)
    validation = Cache(args.validation).episodes()
    _keep(args.out, fine_tune(start, Cache(args.cache).episodes(), validation, recipe, args.out, args.device))


def run_grpo(args: argparse.Namespace) -> None:
    _refuse_to_overwrite(args.out)
    recipe, reward = _recipe(GrpoRecipe, args.recipe), read_style(args.style)
    start = load_checkpoint(args.checkpoint or bundled_checkpoint())
    _keep(args.out, tune_style(start, TrainingSet(Cache(args.cache).episodes(), args.device), reward, recipe, args.out))


def _generated_episodes(folder: Path, count: int, seed: int, workers: int) -> list[Episode]:
    from .worlds.generate import generate

    generate(folder / "worlds", count, seed, workers=workers)
    dataset = Dataset(folder / "worlds")
    build_cache(dataset, dataset.tagged_scenarios(), folder / "cache", workers)
    return Cache(folder / "cache").episodes()


def run_all(args: argparse.Namespace) -> None:
    """Each stage has a folder of its own, and finds its work done if it has run before."""
    _refuse_to_overwrite(args.out)
    recipe, out = _recipe(FullRecipe, args.recipe), args.out
    rewards = [read_style(style) for style in recipe.styles]
    resolve_device(args.device)
    episodes = _generated_episodes(out / "training", recipe.training_scenarios, 1, args.workers)
    validation = _generated_episodes(out / "validation", recipe.validation_scenarios, 2, args.workers)
    validation = validation[3::4] or validation  # a quarter, over all of the maps
    data = TrainingSet(episodes, args.device)
    checkpoint = imitate(data, validation, recipe.imitate, out / "imitate")
    _keep(out / "imitate", checkpoint)
    checkpoint = fine_tune(checkpoint, episodes, validation, recipe.rft, out / "rft", args.device)
    for reward in rewards:
        checkpoint = tune_style(checkpoint, data, reward, recipe.grpo, out / reward.name)
    _keep(out, checkpoint)
