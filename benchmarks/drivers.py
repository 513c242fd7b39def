"""Scripted drivers. A course is rear-axle poses [steps + PLAN_POSES, 3], 0.1 s apart; each plan is a slice of it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np
import torch

from simulator_accel import EGO, Episode
from simulator_accel.columns import PLAN_POSES, STEP_SECONDS

FAULTS = ("weaves", "speeds", "brakes", "drifts", "crosses_over", "reverses", "dawdles", "ignores_traffic")
_RUN_OUT = 800.0  # m of straight path added to either end of the logged one


def logged_course(episode: Episode) -> np.ndarray:
    """The logged drive, continued straight at its last speed."""
    logged = episode.expert[episode.start :]
    heading = logged[-1, EGO.heading]
    travel = np.arange(1, PLAN_POSES - 1)[:, None] * STEP_SECONDS * logged[-1, EGO.speed]
    return np.vstack([logged[:, :3], logged[-1, :3] + travel * [np.cos(heading), np.sin(heading), 0]])


def bad_course(episode: Episode, faults: Sequence[str] | None = None) -> np.ndarray:
    """The logged drive spoilt by `faults`; by default, by one or two that the scenario's token picks."""
    rng = np.random.default_rng(zlib.crc32(episode.token.encode()))
    drawn = rng.choice(FAULTS, rng.integers(1, 3), replace=False).tolist()
    faults = drawn if faults is None else faults
    logged = logged_course(episode)
    seconds = np.arange(len(logged)) * STEP_SECONDS
    speeds = np.linalg.norm(np.gradient(logged[:, :2], STEP_SECONDS, axis=0), axis=1)
    late = seconds > rng.uniform(1, 4)
    if "ignores_traffic" in faults:
        speeds[:] = max(speeds.max(), 8.0)
    if "speeds" in faults:
        speeds += np.minimum(seconds * rng.uniform(0.5, 3), rng.uniform(2, 10))
    if "dawdles" in faults:
        speeds *= np.exp(-seconds * rng.uniform(0.2, 1.5))
    if "brakes" in faults:
        speeds[late & (seconds % 6 < 4)] = 0
    if "reverses" in faults:
        speeds[late] = -rng.uniform(1, 8)

    arcs = np.arange(-_RUN_OUT, _RUN_OUT, 0.5)
    ramp = (1 - np.cos(np.pi * np.clip(arcs / 30, 0, 1))) / 2
    offsets = np.zeros_like(arcs)
    if "weaves" in faults:
        offsets += ramp * rng.uniform(0.3, 2) * np.sin(arcs / rng.uniform(3, 9))
    if "drifts" in faults:
        offsets -= ramp * rng.uniform(0.5, 6)
    if "crosses_over" in faults:
        offsets += ramp * rng.uniform(2, 9)
    x, y, heading = _path_at(logged, arcs)
    x, y = x - offsets * np.sin(heading), y + offsets * np.cos(heading)
    heading = heading + np.arctan(np.gradient(offsets, arcs))
    travelled = (np.cumsum(speeds) - speeds) * STEP_SECONDS
    return np.column_stack([np.interp(travelled, arcs, column) for column in (x, y, heading)])


def _path_at(course: np.ndarray, arcs: np.ndarray) -> list[np.ndarray]:
    ends = [
        pose + way * _RUN_OUT * np.array([np.cos(pose[2]), np.sin(pose[2]), 0])
        for pose, way in zip(course[[0, -1]], (-1, 1))
    ]
    poses = np.vstack([ends[0], course, ends[1]])
    poses[:, 2] = np.unwrap(poses[:, 2])
    known = np.cumsum(np.linalg.norm(np.diff(poses[:, :2], axis=0, prepend=poses[:1, :2]), axis=1)) - _RUN_OUT
    return [np.interp(arcs, known, column) for column in poses.T]


def plans_along(courses: Sequence[np.ndarray]) -> torch.Tensor:
    """[steps, B, PLAN_POSES, 3] as a view. Shorter courses are padded, which only affects rows that are over."""
    longest = max(len(course) for course in courses)
    padded = np.stack([np.pad(course, [(0, longest - len(course)), (0, 0)], "edge") for course in courses])
    return torch.from_numpy(padded).unfold(1, PLAN_POSES, 1).permute(1, 0, 3, 2)[:-1]
