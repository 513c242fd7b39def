"""Drives made by the devkit, as plain arrays, and how closely the engine repeats them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from simulator_accel import BOX, KIND, NUPLAN_METRICS, Episode, Scenarios, Simulation
from simulator_accel.columns import HISTORY_FRAMES, PLAN_POSES, STEP_SECONDS

GRADED_TOLERANCE = 0.01  # for progress and speed; the other metrics move in steps of at least 0.5
VEHICLE_PERIOD = 10  # steps between two looks at the traffic


class Drive(NamedTuple):
    """One scenario in the devkit, in the engine's frame."""

    planner: str
    traffic: str
    log_name: str
    token: str
    plan_seconds: np.ndarray  # [steps, samples] from the start of each plan
    plans: np.ndarray  # [steps, samples, 3] as the planner gave them, with unwrapped headings
    egos: np.ndarray  # [steps + 1, EGO]
    vehicles: np.ndarray  # [rows, 3] step, x and y of each reactive vehicle
    metrics: np.ndarray  # [NUPLAN_METRICS]


class Agreement(NamedTuple):
    ego_distance: float  # m; the largest when the engine tracks the same plans
    metrics: np.ndarray  # [METRIC] the engine's, for the devkit's drive
    differs: np.ndarray  # [NUPLAN_METRICS] bool
    strays: np.ndarray  # m from each of the devkit's reactive vehicles to the engine's nearest


def save_drives(path: Path, drives: Sequence[Drive]) -> None:
    arrays = {f"{name}.{i}": value for i, drive in enumerate(drives) for name, value in drive._asdict().items()}
    np.savez_compressed(path, **arrays)


def load_drives(path: Path) -> list[Drive]:
    with np.load(path) as file:
        arrays = {name: array.item() if array.ndim == 0 else array for name, array in file.items()}
    return [Drive(*(arrays[f"{name}.{i}"] for name in Drive._fields)) for i in range(len(arrays) // len(Drive._fields))]


def compare(drive: Drive, episode: Episode) -> Agreement:
    if len(drive.plans) != episode.steps:
        raise ValueError(f"the devkit took {len(drive.plans)} steps in {drive.token}, the engine {episode.steps}")
    scenarios = Scenarios([episode])
    tracking, scoring = Simulation(scenarios), Simulation(scenarios, drive.traffic)
    tracked, strays = [], [np.zeros(0)]
    for step, (seconds, plan) in enumerate(zip(drive.plan_seconds, drive.plans), 1):
        tracking.step(_resample(seconds, plan))
        tracked.append(tracking.observation.ego[0, :2].tolist())
        scoring.place(torch.from_numpy(drive.egos[step : step + 1]))
        theirs = drive.vehicles[drive.vehicles[:, 0] == step, 1:]
        if len(theirs):
            boxes = scoring.observation.boxes[0, step % HISTORY_FRAMES].numpy()
            ours = boxes[(boxes[:, BOX.present] == 1) & (boxes[:, BOX.kind] == KIND.vehicle)][:, [BOX.x, BOX.y]]
            strays.append(np.linalg.norm(theirs[:, None] - ours, axis=2).min(axis=1, initial=np.inf))
    metrics = scoring.metrics()[0].numpy()
    return Agreement(
        float(np.linalg.norm(tracked - drive.egos[1:, :2], axis=1).max()),
        metrics,
        np.abs(metrics[: len(NUPLAN_METRICS)] - drive.metrics) > GRADED_TOLERANCE,
        np.concatenate(strays),
    )


def _resample(seconds: np.ndarray, plan: np.ndarray) -> torch.Tensor:
    wanted = np.arange(PLAN_POSES) * STEP_SECONDS
    wanted = wanted[wanted <= seconds[-1] + 1e-4]
    return torch.from_numpy(np.column_stack([np.interp(wanted, seconds, column) for column in plan.T]))[None]
