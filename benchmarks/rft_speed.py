"""Candidates that PlannerRFT scores and learns from in a second of one core, with its default recipe.

It times the iterations of the `rft` command, and throws the weights away. `--against` runs this same file under another
installed version as well.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

_ITERATIONS = 4


def candidates_per_second(data_root: Path) -> float:
    """Over whole iterations, by the process's CPU time. The first loads the kernels, and is left out."""
    from nuplan_mdiff_planner.training.cli import main as train
    from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner
    from nuplan_mdiff_planner.training.validation import BestModel

    iterate, rates = Tuner.iterate, []

    def timed(tuner: Tuner, *arguments: object) -> dict[str, float]:
        began, recipe = time.process_time(), tuner.recipe
        metrics = iterate(tuner, *arguments)
        candidates = recipe.environments * recipe.steps // recipe.group_every * recipe.group_size
        rates.append(candidates / (time.process_time() - began))
        return metrics

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Tuner, "iterate", timed):
        cache, recipe = f"{folder}/cache", Path(folder, "recipe.yaml")
        recipe.write_text(json.dumps({"selection": "all", "iterations": _ITERATIONS}))
        with mock.patch.object(BestModel, "consider", return_value={}):
            failed = train(["cache", str(data_root), cache, "--workers", "1"]) or train(
                ["rft", cache, "--validation", cache, "--recipe", str(recipe), "--out", f"{folder}/run"]
            )
    if failed:
        sys.exit(failed)
    return len(rates[1:]) / sum(1 / rate for rate in rates[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, help="generated scenarios")
    parser.add_argument("--against", metavar="PYTHON", help="the interpreter of another installed version")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    measured = {"candidates_per_s": candidates_per_second(options.data_root)}
    if options.against:
        printed = subprocess.check_output([options.against, __file__, options.data_root], text=True)
        other = json.loads(printed.splitlines()[-1])["candidates_per_s"]
        measured |= {"other_candidates_per_s": other, "ratio": measured["candidates_per_s"] / other}
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
