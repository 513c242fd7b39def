"""PlannerRFT's variants, and more imitation, from the same weights and with the same number of scored states."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from nuplan_mdiff_planner.evaluation import confidence_interval, evaluate
from nuplan_mdiff_planner.model.checkpoint import bundled_checkpoint, load_checkpoint
from nuplan_mdiff_planner.training.imitation import ImitationRecipe, imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.rollout import Rollout
from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner
from nuplan_mdiff_planner.training.run_folder import read_tensors
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import Cache

VARIANTS = {
    "learned": {},
    "none": {"exploration": "none"},
    "uniform": {"exploration": "uniform"},
    "fixed": {"exploration": "fixed"},
    "terminal": {"reward": "terminal"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path, help="a cache")
    parser.add_argument("test", type=Path, help="a cache, driven unchecked with reactive traffic")
    parser.add_argument("--iterations", type=int, default=6)
    options = parser.parse_args()
    cache, test = Cache(options.training), Cache(options.test).episodes()
    start = load_checkpoint(bundled_checkpoint("imitation"))
    before = evaluate(test, unchecked(start.model), "reactive").scores
    print(f"{'variant':12}{'score':>7}{'gain':>16}{'diversity':>11}\n{'start':12}{before.mean():7.2f}", flush=True)
    recipe = RftRecipe(iterations=options.iterations)
    data = TrainingSet.window(cache, recipe.window, 0, torch.Generator().manual_seed(0))
    for name in (*VARIANTS, "imitation"):
        if name == "imitation":
            states = recipe.iterations * recipe.environments * recipe.steps // recipe.group_every
            updates = recipe.iterations * recipe.grpo_updates
            more = ImitationRecipe(rounds=1, first_round_states=states, updates_per_round=updates, learning_rate=2.5e-4)
            with tempfile.TemporaryDirectory() as folder:  # the last weights are wanted, even if the start is better
                model, diversity = imitate(cache, cache.select([0]), more, Path(folder), start).model, ""
                state = read_tensors(Path(folder) / "state.safetensors")
                model.load_state_dict({name: state[f"module/average.{name}"] for name in model.state_dict()})
        else:
            tuner = Tuner(start.model, recipe.model_copy(update=VARIANTS[name]))
            rollout = Rollout(tuner.networks, tuner.recipe, data, recipe.environments, torch.Generator().manual_seed(0))
            reports = [tuner.iterate(i, [rollout]) for i in range(recipe.iterations)]
            model, diversity = tuner.model, f"{np.mean([report['grpo/diversity'] for report in reports]):.1%}"
        after = evaluate(test, unchecked(model), "reactive").scores
        gain = f"{(after - before).mean():+.2f} +/- {confidence_interval(after - before):.2f}"
        print(f"{name:12}{after.mean():7.2f}{gain:>16}{diversity:>11}", flush=True)


if __name__ == "__main__":
    main()
