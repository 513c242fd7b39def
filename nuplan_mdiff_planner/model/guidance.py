"""Lateral and longitudinal energy guidance.

Each energy is the squared difference between an asked shift from a reference trajectory and the shift that the
predicted clean trajectory has. Both are quadratic along their axis, so one Newton step on them is exact.
"""

from __future__ import annotations

from torch import Tensor


def guide(clean: Tensor, reference: Tensor, axes: Tensor, shifts: Tensor) -> Tensor:
    """Moves `clean` [B, K, ...] along the axes until it is `shifts` [..., K, 2] (m left, m/s) from `reference`."""
    axes = axes.flatten(1)
    shifted = (clean - reference).flatten(2) @ axes.T / axes.square().sum(1)
    return clean + ((shifts - shifted) @ axes).view_as(clean)
