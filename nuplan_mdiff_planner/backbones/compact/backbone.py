"""The bundled backbone: small enough to train on a CPU, because it sees and plans against the reference line.

All candidates of a scene are denoised in one sequence with its neighbours. A candidate attends to itself, the
neighbours and the scene, but no other token attends to it, so K candidates cost K more tokens and not K passes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from ...diffusion.guidance import Guidance, unit_shifts
from ...diffusion.schedule import even_times
from ...scene.context import SceneContext
from ...scene.motion import KNOTS, MOTION, MOTION_DEVIATIONS, expand_motions
from ...strategy import STRATEGIES
from ..heads import Heads
from ..interface import Backbone, Encoding, Sizes
from ..layers import MASKED, DiTBlock, EncoderBlock, Linear, Mixer, Mlp, normalise, split_heads
from . import inputs as inputs
from .inputs import Features

_TIME_FREQUENCIES = 8
_CONDITION_WIDTH = 32


class CompactArchitecture(Sizes):
    backbone: Literal["compact"] = "compact"
    width: int = Field(default=128, ge=8, le=1024)
    attention_heads: int = Field(default=4, ge=1)
    mixer_width: int = Field(default=24, ge=4, le=256)
    encoder_depth: int = Field(default=2, ge=1, le=16)
    decoder_depth: int = Field(default=2, ge=1, le=16)
    neighbours: int = Field(default=3, ge=1, le=inputs.AGENTS)


class CompactBackbone(Backbone):
    """An ego trajectory is its present state followed by a motion. `training.labels` defines the neighbours'."""

    architecture: CompactArchitecture
    trajectory_shape = (1 + KNOTS, len(MOTION))
    network_calls = 3
    style_deviations = MOTION_DEVIATIONS
    frequencies: Tensor
    shift_steps: Tensor
    shift_axes: Tensor

    def __init__(self, architecture: CompactArchitecture, strategies: Sequence[str] = STRATEGIES) -> None:
        super().__init__(architecture)
        width, heads, narrow = architecture.width, architecture.attention_heads, architecture.mixer_width
        self.route = Mixer(inputs.ROUTE_POINTS, inputs.ROUTE_CHANNELS, narrow, width)
        self.ego = Mlp(inputs.EGO_CHANNELS + width, 3 * width, width)
        self.ego_refinement = Mlp(width + inputs.EGO_CHANNELS, 3 * width, width)
        self.agents = Mixer(inputs.AGENT_POINTS, inputs.AGENT_CHANNELS, narrow, width)
        self.statics = Mlp(inputs.STATIC_CHANNELS, width // 2, width)
        self.lanes = Mixer(inputs.LANE_POINTS, inputs.LANE_CHANNELS, narrow // 2, width)
        self.encoder = nn.ModuleList(EncoderBlock(width, heads) for _ in range(architecture.encoder_depth))

        self.scene = Linear(width, 2 * width)
        self.time = Mlp(2 * _TIME_FREQUENCIES, _CONDITION_WIDTH, _CONDITION_WIDTH)
        self.embed = Linear((1 + KNOTS) * len(MOTION), width)
        self.decoder = nn.ModuleList(
            DiTBlock(width, heads, _CONDITION_WIDTH) for _ in range(architecture.decoder_depth)
        )
        self.neighbour_head = Linear(width, KNOTS * len(MOTION))
        self.heads = Heads(Mlp(width, width, KNOTS * len(MOTION)), strategies)
        self.register_buffer("frequencies", 1.6 ** torch.arange(float(_TIME_FREQUENCIES)), persistent=False)
        self.register_buffer("shift_steps", self.as_trajectories(unit_shifts().flatten(1)).flatten(1), persistent=False)
        self.register_buffer("shift_axes", functional.normalize(self.shift_steps), persistent=False)

    def features(self, context: SceneContext) -> Features:
        return inputs.build_features(context)

    def encode(self, features: Features) -> Encoding:
        ego = self.ego(torch.cat([features.ego, self.route(features.route)], -1))
        x = torch.cat(
            [ego[:, None], self.agents(features.agents), self.statics(features.statics), self.lanes(features.lanes)], 1
        )
        bias = functional.pad((1 - features.present) * MASKED, (1, 0))
        for block in self.encoder:
            x = block(x, bias[:, None, None])
        x = normalise(x)
        ego = x[:, 0] + self.ego_refinement(torch.cat([x[:, 0], features.ego], -1))
        return Encoding(
            torch.cat([ego[:, None], x[:, 1 : 1 + self.neighbours]], 1), self.scene(x), bias, features.ego[:, :2]
        )

    def pin(self, encoding: Encoding, sample: Tensor) -> Tensor:
        pinned = sample.clone()
        pinned[:, : self.neighbours, 0] = 0
        pinned[:, self.neighbours :, 0] = encoding.present[:, None]
        return pinned

    def hidden(self, encoding: Encoding, sample: Tensor, t: float | Tensor) -> Tensor:
        count, shared = sample.shape[1], self.neighbours
        angles = (t[..., None] if isinstance(t, Tensor) else t) * self.frequencies
        condition = self.time(torch.cat([angles.cos(), angles.sin()], -1))
        identity = torch.cat([encoding.tokens[:, 1:], encoding.tokens[:, :1].expand(-1, count - shared, -1)], 1)
        x = identity + self.embed(sample.flatten(-2))
        own_bias = functional.pad(encoding.bias[:, 1 : 1 + shared], (0, count - shared), value=MASKED)
        bias = torch.cat([own_bias, encoding.bias], -1)[:, None, None]
        bias = bias * (1 - torch.eye(count, bias.shape[-1], device=sample.device))
        scene = split_heads(encoding.scene, 2, self.architecture.attention_heads)
        for block in self.decoder:
            x = block(x, condition, scene, bias)
        return normalise(x)

    def denoising_layers(self) -> list[nn.Module]:
        return [self.time, self.embed, self.decoder]

    def solver_times(self, calls: int) -> list[float]:
        return even_times(calls)

    def displacement(self, trajectories: Tensor, motions: Tensor) -> Tensor:
        return functional.pad(motions, (0, 0, 1, 0))

    def guidance(self, reference: Tensor, shifts: Tensor) -> Guidance:
        return Guidance(reference.flatten(2) + (shifts[..., None] * self.shift_steps).sum(-2), self.shift_axes)

    def plans(self, context: SceneContext, sample: Tensor) -> Tensor:
        return expand_motions(context, sample[:, self.neighbours :, 1:])
