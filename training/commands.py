"""What each `mdiff-train` command does."""

from __future__ import annotations

import argparse
from pathlib import Path

from nuplan_mdiff_planner.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from nuplan_mdiff_planner.scenario_filter import choose_scenarios
from nuplan_mdiff_planner.yaml_files import Model, read_yaml, validated
from simulator_accel import Cache, Dataset

from .caching import build_cache
from .imitation import ImitationRecipe, imitate
from .training_set import TrainingSet

RESULT = "model.safetensors"


def _recipe(kind: type[Model], path: Path | None) -> Model:
    return validated(kind, read_yaml(path) if path else {}, path)


def _refuse_to_overwrite(folder: Path) -> None:
    if (folder / RESULT).exists():
        raise FileExistsError(f"{folder / RESULT} exists already; remove it, or choose another --out")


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
    validation = Cache(args.validation).episodes()
    _keep(
        args.out, imitate(TrainingSet(Cache(args.cache).episodes(), args.device), validation, recipe, args.out, start)
    )
