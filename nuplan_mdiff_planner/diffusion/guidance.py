"""PlannerRFT's lateral and longitudinal energy guidance.

Each energy is the squared difference between an asked shift from a reference trajectory and the shift that the
predicted clean trajectory has. We measure that shift along one axis for each energy, so the axis defines the energy.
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


def lateral_energy_axis(device: torch.device | None = None) -> Tensor:
    """The axis of the lateral energy, PlannerRFT Eq. 2: the motion [KNOTS, MOTION] that moves a plan 1 m left.

        Psi_lat = mean over time of (n_left . (x - x_ref) - lambda_lat eta_lat)^2

    x and x_ref are the positions of the plan and of the reference, and n_left is the reference's normal. The asked
    shift is the range lambda_lat, in metres, times the exploration policy's action eta_lat, in [-1, 1].
    """
    motion = torch.zeros(KNOTS, len(MOTION), device=device)
    motion[:, MOTION.offset] = 1
    return motion


def longitudinal_energy_axis(device: torch.device | None = None) -> Tensor:
    """The axis of the longitudinal energy, PlannerRFT Eq. 3: the motion [KNOTS, MOTION] that adds 1 m/s to a plan.

        Psi_lon = mean over time of (n_forward . (v - (1 + lambda_lon eta_lon) v_ref))^2

    v and v_ref are the velocities of the plan and of the reference, and n_forward is the reference's tangent. The range
    lambda_lon is a share of the speed, and eta_lon is in [-1, 1]. The paper prints no "1 +", so eta_lon = 0 would stop.
    """
    motion = torch.zeros(KNOTS, len(MOTION), device=device)
    motion[:_SPEED_RAMP_KNOTS, MOTION.acceleration] = 1 / _SPEED_RAMP_KNOTS
    return motion


def unit_shifts(device: torch.device | None = None) -> Tensor:
    return torch.stack([lateral_energy_axis(device), longitudinal_energy_axis(device)])


def secant_guidance(displacement: Callable[[Tensor, Tensor], Tensor], reference: Tensor, shifts: Tensor) -> Guidance:
    """For trajectories that shifts do not change linearly: the axes point from the reference to each shifted one."""
    sizes = torch.where(shifts.abs() < _LEAST_SHIFT, _LEAST_SHIFT, shifts)[..., None]
    secants = displacement(reference[:, :, None], sizes[..., None] * unit_shifts(shifts.device)).flatten(-2) / sizes
    lateral, forward = secants[..., 0, :], functional.normalize(secants[..., 1, :], dim=-1)
    lateral = functional.normalize(lateral - forward * (forward * lateral).sum(-1, keepdim=True), dim=-1)
    return Guidance(reference.flatten(2) + (shifts[..., None] * secants).sum(-2), torch.stack([lateral, forward], -2))


def guide(clean: Tensor, guidance: Guidance) -> Tensor:
    """The guidance term of PlannerRFT Eq. 5, -grad (Psi_lat + Psi_lon), added to the prediction `clean` [B, K, ...].

        Psi = (axis . (clean - target))^2

    This is our form of each energy. The paper's is the mean of the squared errors over time, and ours is the square of
    their weighted mean, so the network keeps the plan's shape. One Newton step brings both of ours to zero, and there
    is no strength to choose.
    """
    missing = ((guidance.target - clean.flatten(2))[..., None, :] * guidance.axes).sum(-1, keepdim=True)
    return clean + (missing * guidance.axes).sum(-2).view_as(clean)
