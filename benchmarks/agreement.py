"""Reports how closely the engine repeats drives made by the devkit. Exits with 1 if it is not close enough."""

from __future__ import annotations

import argparse
import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.drivers import bad_course
from benchmarks.drives import Agreement, Drive, compare, load_drives, save_drives
from benchmarks.peers import use_checkout
from simulator_accel import NUPLAN_METRICS, Dataset
from simulator_accel.files.logs import ScenarioKey
from simulator_accel.simulation import TRAFFIC_MODES

MOST_EGO_DISTANCE = 0.01  # m
LEAST_AGREEMENT = 0.99


def bad_drives(dataset: Dataset, keys: Iterable[ScenarioKey], modes: Sequence[str] = TRAFFIC_MODES) -> Iterator[Drive]:
    """Runs the bad driver in the devkit."""
    from benchmarks.devkit_loop import CoursePlanner, open_scenario, simulate, to_drive

    for key in keys:
        scenario, episode = open_scenario(key, dataset.maps_root), dataset.episode(key)
        planner = CoursePlanner(bad_course(episode), episode.road_map.origin, stride=5)
        for traffic in modes:
            outcome = simulate(scenario, traffic, planner)
            yield to_drive("BadDriver", traffic, episode, outcome.history, outcome.metrics)


def report(results: Sequence[tuple[Drive, Agreement]]) -> bool:
    """Prints a block for each planner and traffic mode, and returns whether all of them pass."""
    passes = True
    for group in dict.fromkeys((drive.planner, drive.traffic) for drive, _ in results):
        drives, agreements = zip(*(pair for pair in results if (pair[0].planner, pair[0].traffic) == group))
        farthest = max(agreement.ego_distance for agreement in agreements)
        theirs = np.array([drive.metrics for drive in drives])
        errors = np.abs([agreement.metrics[: len(NUPLAN_METRICS)] for agreement in agreements] - theirs)
        differs = np.array([agreement.differs for agreement in agreements])
        print(f"{group[0]}, {group[1]} traffic, {len(drives)} scenarios: ego within {farthest * 1000:.3f} mm")
        for column, name in enumerate(NUPLAN_METRICS):
            wrong = [drives[row].log_name for row in np.flatnonzero(differs[:, column])]
            print(
                f"  {name:32} agrees on {len(drives) - len(wrong):3}, largest error {errors[:, column].max():.4f},",
                f"under 1 in the devkit on {(theirs[:, column] < 1).sum():3}",
                *wrong,
            )
        strays = np.concatenate([agreement.strays for agreement in agreements])
        if len(strays):
            print(
                f"  reactive vehicles: median {np.median(strays) * 1000:.1f} mm astray,",
                f"{(strays < 0.1).mean():.2%} within 0.1 m, {(strays < 1).mean():.2%} within 1 m",
            )
        passes &= farthest <= MOST_EGO_DISTANCE and (1 - differs.mean(axis=0)).min() >= LEAST_AGREEMENT
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("runs", type=Path, nargs="*", help="output folders of run_simulation.py, or files of --save")
    parser.add_argument("--bad", type=int, default=0, metavar="N", help="also run a bad driver on N scenarios")
    parser.add_argument("--save", type=Path, metavar="FILE.npz", help="keep the drives, to compare them again quickly")
    options = parser.parse_args()
    if not options.runs and options.bad < 1:
        parser.error("give a run or --bad")
    torch.set_num_threads(1)
    dataset = Dataset(options.data_root)
    keys = {(key.log.stem, key.token): key for key in dataset.tagged_scenarios()}
    episode_of = functools.cache(lambda *name: dataset.episode(keys[name]))

    drives = [drive for run in options.runs if run.is_file() for drive in load_drives(run)]
    folders = [run for run in options.runs if not run.is_file()]
    if folders or options.bad:
        use_checkout("devkit")
        with contextlib.suppress(FileNotFoundError):
            use_checkout("tuplan_garage")  # logs hold their planner, so those of PDM-Closed need it
        from benchmarks.devkit_loop import read_run

        drives += [drive for folder in folders for drive in read_run(folder, episode_of)]
        drives += bad_drives(dataset, list(keys.values())[: options.bad])
    if options.save:
        save_drives(options.save, drives)
    return 0 if report([(drive, compare(drive, episode_of(drive.log_name, drive.token))) for drive in drives]) else 1


if __name__ == "__main__":
    sys.exit(main())
