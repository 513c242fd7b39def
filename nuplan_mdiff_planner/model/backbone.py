"""What the policy and the trainers need of a network."""

from __future__ import annotations

from typing import Any, Protocol

from torch import Tensor

from ..scene.reading import Reading
from ..strategy import Style
from .heads import Heads


class Backbone(Protocol):
    """A sample is [B, neighbours + candidates, *trajectory_shape]: the neighbours' futures, then the ego's."""

    heads: Heads
    neighbours: int
    trajectory_shape: tuple[int, ...]

    def features(self, reading: Reading) -> Any: ...

    def encode(self, features: Any) -> Any:
        """Everything that does not change between denoising steps."""

    def pin(self, context: Any, sample: Tensor) -> Tensor:
        """The sample with each trajectory's first row set to the present state."""

    def denoise(self, context: Any, sample: Tensor, t: float | Tensor, style: Style) -> Tensor:
        """The predicted clean sample."""

    def guidance_axes(self) -> Tensor:
        """[2, *trajectory_shape], orthogonal: the changes that move a plan 1 m left, and make it 1 m/s faster."""

    def plans(self, reading: Reading, sample: Tensor) -> Tensor:
        """The ego's rear-axle poses [B, candidates, PLAN_POSES, 3]."""
