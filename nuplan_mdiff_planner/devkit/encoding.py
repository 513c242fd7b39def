"""Carries a plan through a protocol whose poses are float32 and whose timestamps are exact.

At UTM northings, float32 positions lie up to 0.5 m apart. The receiver interpolates linearly, though, and its tracker
looks at the result only every 0.1 s from the first timestamp. So each pose is sent as two grid points on either side
of it, timed so that the line between them passes through the pose at the moment when the tracker looks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

STEP_MICROSECONDS = 100_000
_PAIR_MICROSECONDS = 4_000  # long enough to place a pose to 0.1 mm, and too short for the car to move far
_MOST_CELLS = 8  # searched along the finer axis; more gain little
_EMPHASIS = 10.0  # on the part of an error that the tracker sees
_BEND_METRES = 0.5  # over which the present curvature is measured


class Knots(NamedTuple):
    microseconds: np.ndarray  # [N] from the present, strictly increasing
    poses: np.ndarray  # [N, 3] whose positions float32 holds exactly


def encode(plan: np.ndarray) -> Knots:
    """`plan` is [poses, 3] in the map's projected frame, 0.1 s apart from the present on."""
    poses = np.column_stack([plan[:, :2], np.unwrap(plan[:, 2])])
    cell = np.spacing(np.float32(np.abs(poses[:, :2]).max(axis=0) + 1)).astype(np.float64)
    before, after, share = _straddle(poses, cell)
    starts = STEP_MICROSECONDS * np.arange(len(poses)) - np.rint(share * _PAIR_MICROSECONDS).astype(np.int64)
    times = np.column_stack([starts, starts + _PAIR_MICROSECONDS]).ravel()
    pairs = np.column_stack([before, poses[:, 2], after, poses[:, 2]]).reshape(-1, 3)
    return Knots(np.append(-STEP_MICROSECONDS, times), np.vstack([_lead_in(poses, cell), pairs]))


def _grid_near(points: np.ndarray, cell: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """[points, K, 2]: the grid points up to that many cells away along each axis."""
    steps = np.stack(np.meshgrid(*(np.arange(1 - count, 1 + count) for count in cells)), axis=-1).reshape(-1, 2)
    return (np.floor(points / cell)[:, None] + steps) * cell


def _reach(cell: np.ndarray) -> np.ndarray:
    """In cells along each axis, and never further than the coarser axis's one cell."""
    return np.minimum(cell.max() / cell, _MOST_CELLS)


def _straddle(poses: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pose, the ends of the grid segment that passes nearest, and the share of it that lies before."""
    points, cos, sin = poses[:, :2], np.cos(poses[:, 2]), np.sin(poses[:, 2])
    corners, others = _grid_near(points, cell, np.ones(2)), _grid_near(points, cell, _reach(cell))
    before, after = np.repeat(corners, others.shape[1], axis=1), np.tile(others, (1, corners.shape[1], 1))
    # The tracker steers by the present pose's sideways error, and takes its speed from the others' forward error.
    frames = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    frames[0, :, 1] *= _EMPHASIS
    frames[1:, :, 0] *= _EMPHASIS
    wanted, span = (points[:, None] - before) @ frames, (after - before) @ frames
    share = ((wanted * span).sum(axis=2) / (np.square(span).sum(axis=2) + np.finfo(float).tiny)).clip(0, 1)
    best = np.arange(len(poses)), np.square(wanted - share[..., None] * span).sum(axis=2).argmin(axis=1)
    return before[best], after[best], share[best]


def _lead_in(poses: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The first knot is read as it stands, so it goes one step into the past, where only the tracker's fits see it."""
    x, y, heading = 2 * poses[0] - poses[1]
    options = _grid_near(np.array([[x, y]]), cell, _reach(cell))[0]
    # The fits ignore sideways motion.
    errors = (options - [x, y]) @ [np.cos(heading), np.sin(heading)]
    best = np.abs(errors).argmin()
    # Distance that rounding adds or removes takes its share of the turn with it, or the fitted curvature would change.
    travel = np.append(0, np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1).cumsum())
    curvature = (np.interp(_BEND_METRES, travel, poses[:, 2]) - poses[0, 2]) / _BEND_METRES
    return np.append(options[best], heading + curvature * errors[best])
