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

from simulator_accel import Simulation

from ...scene.context import SceneContext
from ...scene.motion import KNOTS, MOTION
from ...strategy import STRATEGIES
from ..heads import Heads
from ..interface import Encoding, Sizes
from ..labels import Samples, Target
from ..layers import MASKED, DiTBlock, EncoderBlock, Linear, Mixer, Mlp, normalise, split_heads
from ..motions import MotionBackbone
from . import inputs
from .inputs import Features

_TIME_FREQUENCIES = 8
_CONDITION_WIDTH = 32


class CompactArchitecture(Sizes):
    backbone: Literal["compact"] = Field(default="compact", description="The backbone's name.")
    width: int = Field(default=128, ge=8, le=1024, description="Of a token.")
    attention_heads: int = Field(default=4, ge=1, description="In each attention layer.")
    mixer_width: int = Field(default=24, ge=4, le=256, description="Channels inside an MLP-Mixer.")
    encoder_depth: int = Field(default=2, ge=1, le=16, description="Transformer blocks that fuse the scene.")
    decoder_depth: int = Field(default=2, ge=1, le=16, description="DiT blocks.")
    neighbours: int = Field(default=3, ge=1, le=inputs.AGENTS, description="Agents whose futures are denoised.")


class CompactBackbone(MotionBackbone):
    architecture_type, feature_type = CompactArchitecture, Features
    architecture: CompactArchitecture
    frequencies: Tensor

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

    def features(self, context: SceneContext) -> Features:
        return inputs.build_features(context)

    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        (samples,) = super().label(simulation, context, target)
        mirrored = samples.futures * samples.futures.new_tensor([1, -1])
        return [samples, Samples(inputs.build_features(context, mirrored=True), mirrored, samples.known)]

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
