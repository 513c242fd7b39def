"""What each `mdiff-train` command does."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict, Field

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint, save_checkpoint
from nuplan_mdiff_planner.backbones.heads import BASE
from nuplan_mdiff_planner.scenario_filter import choose_scenarios
from nuplan_mdiff_planner.yaml_files import Model, bundled_or_own, read_yaml, validated
from simulator_accel import Cache, Dataset

from .caching import build_cache
from .cluster import Cluster, join_cluster
from .imitation.recipe import ImitationRecipe
from .imitation.trainer import imitate
from .planner_rft.recipe import RftRecipe
from .planner_rft.trainer import fine_tune
from .style_grpo.reward import read_style
from .style_grpo.trainer import GrpoRecipe, tune_style

RESULT = "model.safetensors"


class FullRecipe(BaseModel):
    """The defaults rebuild the bundled weights, as far as the model card says."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    training_scenarios: int = Field(default=8000, ge=1, description="To generate and train on.")
    validation_scenarios: int = Field(default=400, ge=1, description="To generate and choose weights on.")
    imitate: ImitationRecipe = Field(default=ImitationRecipe(), description="The first stage.")
    rft: RftRecipe = Field(default=RftRecipe(), description="PlannerRFT, from the result of imitation.")
    grpo: GrpoRecipe = Field(default=GrpoRecipe(), description="The last stage, which runs once for each style.")
    styles: tuple[str, ...] = Field(
        default=("aggressive", "conservative", "comfortable"), description="Names of bundled styles, or style files."
    )


def _recipe(kind: type[Model], source: str | None, stage: str = "") -> Model:
    """`source` is a file or a bundled recipe's name. A file for `all` serves a single stage too."""
    if source is None:
        return kind()
    content = read_yaml(bundled_or_own("recipes", source))
    if stage and content.keys() & {"imitate", "rft", "grpo"}:
        return getattr(validated(FullRecipe, content, source), stage)
    return validated(kind, content, source)


@contextmanager
def _training(args: argparse.Namespace) -> Iterator[Cluster]:
    if (args.out / RESULT).exists():
        raise FileExistsError(f"{args.out / RESULT} exists already; remove it, or choose another --out")
    with join_cluster(args.device) as cluster:
        yield cluster


def _workers(args: argparse.Namespace) -> int:
    return args.workers or torch.get_num_threads()  # which heeds a job's share of the machine


def _note_tied_heads(start: Checkpoint | None, cluster: Cluster) -> None:
    if cluster.rank == 0 and start and any(stage.name == "grpo" for stage in start.stages):
        print("Style heads will equal base in the result; run `mdiff-train grpo` on it to tune them again")


def _keep(folder: Path, checkpoint: Checkpoint, cluster: Cluster, start: Checkpoint | None = None) -> None:
    if cluster.rank == 0:
        bases = [result.model.heads[BASE.strategy].parameters() for result in (checkpoint, start or checkpoint)]
        if start and all(torch.equal(after.cpu(), before.cpu()) for after, before in zip(*bases)):
            print("No trained weights validated better than the start, so the result is the start")
        save_checkpoint(folder / RESULT, *checkpoint)
        print(f"Wrote {folder / RESULT}")


def run_cache(args: argparse.Namespace) -> None:
    dataset = Dataset(args.data_root, args.split)
    keys = choose_scenarios(dataset, args.filter, args.spacing)
    for outcome, count in build_cache(dataset, keys, args.out, _workers(args)).items():
        print(f"{count} {outcome}")


def run_imitate(args: argparse.Namespace) -> None:
    recipe = _recipe(ImitationRecipe, args.recipe, "imitate")
    start = args.checkpoint and load_checkpoint(args.checkpoint)
    with _training(args) as cluster:
        _note_tied_heads(start, cluster)
        _keep(
            args.out,
            imitate(Cache(args.cache), Cache(args.validation), recipe, args.out, start, cluster),
            cluster,
            start,
        )


def run_rft(args: argparse.Namespace) -> None:
    recipe = _recipe(RftRecipe, args.recipe, "rft")
    start = load_checkpoint(args.checkpoint or bundled_checkpoint("imitation"))
    with _training(args) as cluster:
        _note_tied_heads(start, cluster)
        _keep(
            args.out,
            fine_tune(start, Cache(args.cache), Cache(args.validation), recipe, args.out, cluster),
            cluster,
            start,
        )


def run_grpo(args: argparse.Namespace) -> None:
    recipe, reward = _recipe(GrpoRecipe, args.recipe, "grpo"), read_style(args.style)
    start = load_checkpoint(args.checkpoint or bundled_checkpoint())
    with _training(args) as cluster:
        _keep(args.out, tune_style(start, Cache(args.cache), reward, recipe, args.out, cluster), cluster)


def _generated_cache(folder: Path, count: int, seed: int, workers: int, cluster: Cluster) -> Cache:
    from .worlds.generate import generate

    if cluster.rank == 0:
        generate(folder / "worlds", count, seed, workers=workers)
        dataset = Dataset(folder / "worlds")
        build_cache(dataset, dataset.tagged_scenarios(), folder / "cache", workers)
    cluster.gather(None)
    return Cache(folder / "cache")


def run_all(args: argparse.Namespace) -> None:
    """Each stage has a folder of its own, and finds its work done if it has run before."""
    recipe, out = _recipe(FullRecipe, args.recipe), args.out
    rewards = [read_style(style) for style in recipe.styles]
    with _training(args) as cluster:
        cache = _generated_cache(out / "training", recipe.training_scenarios, 1, _workers(args), cluster)
        validation = _generated_cache(out / "validation", recipe.validation_scenarios, 2, _workers(args), cluster)
        quarter = validation.select(range(len(validation))[3::4] or [0])  # over all of the maps
        checkpoint = imitate(cache, quarter, recipe.imitate, out / "imitate", None, cluster)
        _keep(out / "imitate", checkpoint, cluster)
        checkpoint = fine_tune(checkpoint, cache, validation, recipe.rft, out / "rft", cluster)
        for reward in rewards:
            checkpoint = tune_style(checkpoint, cache, reward, recipe.grpo, out / reward.name, cluster)
        _keep(out, checkpoint, cluster)
