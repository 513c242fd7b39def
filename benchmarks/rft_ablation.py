"""PlannerRFT's variants, and more imitation, from the same weights and with the same number of scored states."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import torch

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.evaluation import confidence_interval, evaluate
from nuplan_mdiff_planner.training.imitation.recipe import ImitationRecipe
from nuplan_mdiff_planner.training.imitation.trainer import imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.rollout import Rollout
from nuplan_mdiff_planner.training.planner_rft.selection import select_scenarios
from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner
from nuplan_mdiff_planner.training.run_folder import read_tensors
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import Cache

# The bonus and the shaping are dense, so they would hide the difference between the two rewards.
_UNSHAPED = {"progress_weight": 0.0, "shaping_weight": 0.0}
VARIANTS = {
    "none": {"exploration": "none"},
    "uniform": {"exploration": "uniform"},
    "fixed": {"exploration": "fixed"},
    "learned": {},
    "survival": _UNSHAPED,
    "terminal": {**_UNSHAPED, "reward": "terminal"},
}


def imitate_more(start: Checkpoint, cache: Cache, recipe: RftRecipe) -> Backbone:
    """With a label for each of the recipe's groups, and as many updates. Its last weights, even if worse."""
    states = recipe.iterations * recipe.environments * recipe.decisions
    updates = recipe.iterations * recipe.grpo_updates
    more = ImitationRecipe(rounds=1, first_round_states=states, updates_per_round=updates, window=len(cache))
    with tempfile.TemporaryDirectory() as folder:
        model = imitate(cache, cache.select([0]), more, Path(folder), start).model
        state = read_tensors(Path(folder) / "state.safetensors")
        model.load_state_dict({name: state[f"module/average.{name}"] for name in model.state_dict()})
    return model


def rollout_of(tuner: Tuner, data: TrainingSet) -> Rollout:
    return Rollout(tuner.networks, tuner.recipe, data, tuner.recipe.environments, torch.Generator().manual_seed(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path, help="a cache, from which the recipe selects one window")
    parser.add_argument("test", type=Path, help="a cache, driven unchecked with reactive traffic")
    parser.add_argument("--iterations", type=int, default=12)
    parser.add_argument("--selection", type=Path, help="the folder under selection/ of an rft run on the same cache")
    options = parser.parse_args()
    start, test = load_checkpoint(bundled_checkpoint("imitation")), Cache(options.test).episodes()
    recipe = RftRecipe(iterations=options.iterations, bfloat16=False)
    with tempfile.TemporaryDirectory() as folder:
        selection = options.selection or Path(folder)
        chosen = select_scenarios(Cache(options.training), start.model, recipe.selection, selection)
    chosen = chosen.select(range(0, len(chosen), max(len(chosen) // recipe.window, 1))[: recipe.window])
    data, before = TrainingSet(chosen.episodes()), None
    print(f"{'variant':12}{'score':>7}{'gain':>16}{'diversity':>11}")
    for name in ("start", *VARIANTS, "imitation"):
        if name in VARIANTS:
            tuner = Tuner(start.model, recipe.model_copy(update=VARIANTS[name]))
            rollout = rollout_of(tuner, data)
            for index in range(recipe.iterations):
                tuner.iterate(index, [rollout])
        else:
            model = start.model if name == "start" else imitate_more(start, chosen, recipe)
            tuner = Tuner(model, recipe.model_copy(update=VARIANTS["none"]))
        diversity = rollout_of(tuner, data).collect().metrics["grpo/diversity"]
        scores = evaluate(test, unchecked(tuner.model), "reactive").scores
        before = scores if before is None else before
        gain = f"{(scores - before).mean():+.2f} +/- {confidence_interval(scores - before):.2f}"
        print(f"{name:12}{scores.mean():7.2f}{gain:>16}{diversity:11.1%}", flush=True)


if __name__ == "__main__":
    main()
