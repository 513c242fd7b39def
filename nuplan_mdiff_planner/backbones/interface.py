"""What the policy and the trainers need of a network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from simulator_accel import Simulation
from simulator_accel.kernel_api import NONE

from ..diffusion.guidance import Guidance
from ..diffusion.schedule import even_times
from ..scene.context import SceneContext
from ..strategy import Style
from .heads import BASE, Heads
from .labels import Samples, Target


class Sizes(BaseModel):
    """The part of an architecture that every backbone has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(ge=1, description="Of a token.")
    attention_heads: int = Field(ge=1, description="In each attention layer.")
    neighbours: int = Field(ge=1, description="Agents whose futures are denoised with the ego's.")
    backbone: str = Field(description="The backbone's name. Each subclass gives its own as the default.")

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


class NeighbourFutures(NamedTuple):
    """Where the network expects its neighbours to be."""

    positions: Tensor  # [B, neighbours, T, 2] box centres in the map frame, as the observation's; NaN where unused
    times: Tensor  # [T] seconds from the present
    slots: Tensor  # [B, neighbours] each one's slot in the observation's boxes, or -1 where unused

    @classmethod
    def from_frame(
        cls, origin: Tensor, heading: Tensor, moves: Tensor, times: Tensor, slots: Tensor
    ) -> NeighbourFutures:
        """From `moves` [B, neighbours, T, 2], forward and leftward of a pose that broadcasts against them."""
        (forward, left), cos, sin = moves.unbind(-1), heading.cos(), heading.sin()
        positions = origin + torch.stack([forward * cos - left * sin, forward * sin + left * cos], -1)
        return cls(positions.masked_fill(slots[..., None, None] == NONE, torch.nan), times, slots)


class Backbone(nn.Module, ABC):
    """A sample is [B, neighbours + candidates, *trajectory_shape]. A trajectory's first row is the present.

    A subclass is built from an architecture and the names of its strategies.
    """

    architecture_type: ClassVar[type[Sizes]]
    feature_type: ClassVar[type]  # the named tuple that `features` returns
    trajectory_shape: tuple[int, int]
    network_calls = 3  # for one plan, unless the user asks otherwise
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
    def displacement(self, trajectories: Tensor, motions: Tensor) -> Tensor:
        """What adding the accelerations and offsets of motions [..., KNOTS, MOTION] adds to ego trajectories."""

    @abstractmethod
    def guidance(self, reference: Tensor, shifts: Tensor) -> Guidance:
        """For ego trajectories to be `shifts` [..., K, 2] (m left, m/s faster) from `reference` [B, 1, ...]."""

    @abstractmethod
    def plans(self, context: SceneContext, sample: Tensor) -> Tensor:
        """The ego's rear-axle poses [B, candidates, PLAN_POSES, 3]."""

    @abstractmethod
    def neighbour_futures(self, context: SceneContext, sample: Tensor) -> NeighbourFutures:
        """The neighbours' part of a clean sample, as positions."""

    @abstractmethod
    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        """Imitation samples: one or more views of every row, such as the row itself and its mirror image."""

    def errors(self, predicted: Tensor, clean: Tensor) -> Tensor:
        """What imitation minimises, for each future row of each trajectory."""
        return (predicted - clean).square().sum(-1)

    def style_optimiser(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        """For tuning one head. The trainer sets its learning rate."""
        return torch.optim.Adam(parameters)

    def solver_times(self, calls: int) -> list[float]:
        """When DPM-Solver++ calls the network."""
        return even_times(calls)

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
