"""Adds a motion's accelerations and offsets to waypoints, as `scene.motion` would against their own path."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from simulator_accel import STEP_SECONDS

from ...scene.motion import KNOTS, LEAST_KNOT_SPACING, MOTION, STEPS_PER_KNOT

_RUN_OUT = 200.0  # m for which a path continues straight on


def _along(path: Tensor, arcs: Tensor, wanted: Tensor) -> Tensor:
    after = torch.searchsorted(arcs.contiguous(), wanted.contiguous(), right=True).clamp(max=arcs.shape[-1] - 1)
    low, high = arcs.gather(-1, after - 1), arcs.gather(-1, after)
    share = ((wanted - low) / (high - low))[..., None]
    return path.take_along_dim(after[..., None] - 1, -2).lerp(path.take_along_dim(after[..., None], -2), share)


def _spline(offsets: Tensor, along: Tensor) -> tuple[Tensor, Tensor]:
    """The value and slope of the quadratic B-spline that leaves from zero. `along` counts control points."""
    points, share = functional.pad(offsets, (2, 0)), along.frac()
    first, second, third = (points.gather(-1, (along.long() + i).clamp(max=KNOTS + 1)) for i in range(3))
    slope = torch.lerp(second - first, third - second, share)
    return (first + second + share * (second - first + slope)) / 2, slope


def bend(poses: Tensor, motions: Tensor) -> Tensor:
    """How future poses [..., 80, (x, y, cos, sin)] in the ego's frame change under motions [..., KNOTS, MOTION]."""
    batch = torch.broadcast_shapes(poses.shape[:-2], motions.shape[:-2])
    poses, motions = poses.expand(*batch, -1, -1), motions.expand(*batch, -1, -1)
    far = poses[..., -1:, :] + _RUN_OUT * functional.pad(functional.normalize(poses[..., -1:, 2:], dim=-1), (0, 2))
    path = torch.cat([poses.new_tensor([0, 0, 1, 0]).expand_as(far), poses, far], -2)
    steps = path[..., :2].diff(dim=-2).norm(dim=-1) + 1e-4
    arcs = functional.pad(steps.cumsum(-1), (1, 0))
    speed_changes = motions[..., MOTION.acceleration].repeat_interleave(STEPS_PER_KNOT, -1).cumsum(-1) * STEP_SECONDS
    new_arcs = (steps[..., :-1] + speed_changes * STEP_SECONDS).clamp(min=0).cumsum(-1)
    moved = _along(path, arcs, new_arcs)
    spacing = ((steps[..., :1] / STEP_SECONDS).square() + LEAST_KNOT_SPACING**2).sqrt()
    offset, slope = _spline(motions[..., MOTION.offset], new_arcs / spacing)
    left = torch.stack([-moved[..., 3], moved[..., 2]], -1)
    return moved - poses + torch.cat([offset[..., None] * left, (slope / spacing)[..., None] * left], -1)
