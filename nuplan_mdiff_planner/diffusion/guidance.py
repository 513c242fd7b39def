"""Lateral and longitudinal energy guidance.

Each energy is the squared difference between an asked shift from a reference trajectory and the shift that the
predicted clean trajectory has. Both are quadratic along their axis, so one Newton step on them is exact.
"""

from __future__ import annotations

from typing import Callable, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..scene.motion import KNOTS, MOTION

_SPEED_RAMP_KNOTS = 3  # longitudinal guidance builds up over these seconds
_LEAST_SHIFT = 0.05  # a smaller one has no direction to speak of


class Guidance(NamedTuple):
    """Trajectories are flattened, and leading axes broadcast against [B, K]."""

    target: Tensor  # [..., D]
    axes: Tensor  # [..., 2, D] orthonormal


def unit_shifts(device: torch.device | None = None) -> Tensor:
    """The motions [2, KNOTS, MOTION] that move a plan 1 m left, and make it 1 m/s faster."""
    motions = torch.zeros(2, KNOTS, len(MOTION), device=device)
    motions[0, :, MOTION.offset] = 1
    motions[1, :_SPEED_RAMP_KNOTS, MOTION.acceleration] = 1 / _SPEED_RAMP_KNOTS
    return motions


def secant_guidance(displacement: Callable[[Tensor, Tensor], Tensor], reference: Tensor, shifts: Tensor) -> Guidance:
    """For trajectories that shifts do not change linearly: the axes point from the reference to each shifted one."""
    sizes = torch.where(shifts.abs() < _LEAST_SHIFT, _LEAST_SHIFT, shifts)[..., None]
    secants = displacement(reference[:, :, None], sizes[..., None] * unit_shifts(shifts.device)).flatten(-2) / sizes
    lateral, forward = secants[..., 0, :], functional.normalize(secants[..., 1, :], dim=-1)
    lateral = functional.normalize(lateral - forward * (forward * lateral).sum(-1, keepdim=True), dim=-1)
    return Guidance(reference.flatten(2) + (shifts[..., None] * secants).sum(-2), torch.stack([lateral, forward], -2))


def guide(clean: Tensor, guidance: Guidance) -> Tensor:
    """Moves `clean` [B, K, ...] along the axes until it is level with the target on both."""
    missing = ((guidance.target - clean.flatten(2))[..., None, :] * guidance.axes).sum(-1, keepdim=True)
    return clean + (missing * guidance.axes).sum(-2).view_as(clean)
