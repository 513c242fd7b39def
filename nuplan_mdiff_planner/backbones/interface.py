"""What the policy and the trainers need of a network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, model_validator
from torch import Tensor, nn
from torch.nn import functional

from ..diffusion.guidance import Guidance
from ..scene.context import SceneContext
from ..strategy import Style
from .heads import BASE, Heads


class Sizes(BaseModel):
    """The part of an architecture that every backbone has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int
    attention_heads: int
    neighbours: int  # whose futures are denoised with the ego's

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Sizes:
        if self.width % self.attention_heads:
            raise ValueError("width must be a multiple of attention_heads")
        return self


class Encoding(NamedTuple):
    """Everything that does not change between denoising steps."""

    tokens: Tensor  # [B, tokens, width]; the first stands for the ego and its route
    scene: Tensor  # [B, scene tokens, a multiple of 2 * width] keys and values
    bias: Tensor  # [B, scene tokens] added to attention logits
    present: Tensor  # what `pin` writes


class Backbone(nn.Module, ABC):
    """A sample is [B, neighbours + candidates, *trajectory_shape]. A trajectory's first row is the present."""

    trajectory_shape: tuple[int, int]
    network_calls: int  # for one plan, unless the user asks otherwise
    style_deviations: tuple[float, ...]  # of the Gaussian policy that a style's head is tuned as, by channel
    heads: Heads
    neighbour_head: nn.Module

    def __init__(self, architecture: Sizes) -> None:
        super().__init__()
        self.architecture, self.neighbours = architecture, architecture.neighbours

    @abstractmethod
    def features(self, context: SceneContext) -> Any:
        """A named tuple of tensors, each with a row for each of the scene context's."""

    @abstractmethod
    def encode(self, features: Any) -> Encoding: ...

    @abstractmethod
    def pin(self, encoding: Encoding, sample: Tensor) -> Tensor:
        """The sample with each trajectory's first row set to the present state."""

    @abstractmethod
    def hidden(self, encoding: Encoding, sample: Tensor, t: float | Tensor) -> Tensor:
        """What the heads read, for each trajectory. A tensor `t` is [B, trajectories]."""

    @abstractmethod
    def denoising_layers(self) -> list[nn.Module]:
        """Those that `hidden` runs."""

    @abstractmethod
    def solver_times(self, calls: int) -> list[float]:
        """When DPM-Solver++ calls the network."""

    @abstractmethod
    def displacement(self, trajectories: Tensor, motions: Tensor) -> Tensor:
        """What adding the accelerations and offsets of motions [..., KNOTS, MOTION] adds to ego trajectories."""

    @abstractmethod
    def guidance(self, reference: Tensor, shifts: Tensor) -> Guidance:
        """For ego trajectories to be `shifts` [..., K, 2] (m left, m/s faster) from `reference` [B, 1, ...]."""

    @abstractmethod
    def plans(self, context: SceneContext, sample: Tensor) -> Tensor:
        """The ego's rear-axle poses [B, candidates, PLAN_POSES, 3]."""

    def as_trajectories(self, outputs: Tensor) -> Tensor:
        """From a head's outputs, with zeros where the present is pinned."""
        return functional.pad(outputs, (self.trajectory_shape[1], 0)).unflatten(-1, self.trajectory_shape)

    def predict(self, hidden: Tensor, style: Style = BASE) -> Tensor:
        """The clean sample. It is always in full precision: bfloat16 would round waypoints by decimetres."""
        with torch.autocast(hidden.device.type, enabled=False):
            neighbours, egos = hidden.float().tensor_split([self.neighbours], 1)
            return self.as_trajectories(torch.cat([self.neighbour_head(neighbours), self.heads(egos, style)], 1))

    def denoise(self, encoding: Encoding, sample: Tensor, t: float | Tensor, style: Style = BASE) -> Tensor:
        return self.predict(self.hidden(encoding, sample, t), style)
