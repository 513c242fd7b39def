"""Diffusion Planner's scene encoder, on normalised inputs."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from simulator_accel import HISTORY_FRAMES

from ..layers import MASKED, Linear, Mlp, attend, split_heads
from .architecture import LANE_POINTS, POSE_CHANNELS, STATIC_CHANNELS, DiffusionPlannerArchitecture
from .inputs import Inputs

_GEOMETRY = 8  # channels of an agent or a lane, before its one-hot
_MIXER_TOKENS, _MIXER_WIDTH = 64, 128


def gelu_mlp(inputs: int, hidden: int, outputs: int, approximate: str = "none") -> Mlp:
    return Mlp(inputs, hidden, outputs, nn.GELU(approximate))


class _MixerBlock(nn.Module):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.across_tokens, self.across_channels = gelu_mlp(tokens, tokens, tokens), gelu_mlp(width, width, width)

    def forward(self, x: Tensor, pool: bool) -> Tensor:
        x, mlp = x + self.across_tokens.along_rows(self.norm1(x)), self.across_channels
        if pool:  # the mean commutes with the last linear map, and saves its work
            return x.mean(1) + mlp.fc2(mlp.activation(mlp.fc1(self.norm2(x))).mean(1))
        return x + mlp(self.norm2(x))


class PolylineEncoder(nn.Module):
    """Turns each of [N, points, channels] into one token."""

    def __init__(self, points: int, channels: int, tokens: int, hidden: int, depth: int, width: int) -> None:
        super().__init__()
        self.across_channels, self.across_points = gelu_mlp(channels, hidden, hidden), gelu_mlp(points, tokens, tokens)
        self.blocks = nn.ModuleList(_MixerBlock(tokens, hidden) for _ in range(depth))
        self.norm, self.out = nn.LayerNorm(hidden), gelu_mlp(hidden, width, width)

    def forward(self, lines: Tensor, attributes: Tensor | float = 0.0) -> Tensor:
        x = self.across_points.along_rows(self.across_channels(lines))
        for block in self.blocks:
            x = block(x, pool=block is self.blocks[-1])
        return self.out(self.norm(x + attributes))


class _FusionBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value = Linear(width, width), Linear(width, 2 * width)
        self.out, self.mlp = Linear(width, width), gelu_mlp(width, 4 * width, width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        (query,) = split_heads(self.query(self.norm1(x)), 1, self.heads)
        key, value = split_heads(self.key_value(x), 2, self.heads)  # from x as it is, without the norm
        x = x + self.out(attend(query, key, value, bias))
        return x + self.mlp(self.norm2(x))


class Encoder(nn.Module):
    def __init__(self, sizes: DiffusionPlannerArchitecture) -> None:
        super().__init__()
        width, stem = sizes.width, (_MIXER_TOKENS, _MIXER_WIDTH, sizes.encoder_depth, sizes.width)
        self.agents = PolylineEncoder(HISTORY_FRAMES, _GEOMETRY + 1, *stem)
        self.agent_kind = Linear(3, _MIXER_WIDTH)
        self.statics = gelu_mlp(STATIC_CHANNELS, width, width)
        self.lanes = PolylineEncoder(LANE_POINTS, _GEOMETRY, *stem)
        self.limit, self.light = Linear(1, _MIXER_WIDTH), Linear(4, _MIXER_WIDTH)
        self.no_limit = nn.Parameter(torch.zeros(1, _MIXER_WIDTH))
        self.place = Linear(POSE_CHANNELS + 3, width)
        self.fusion = nn.ModuleList(_FusionBlock(width, sizes.attention_heads) for _ in range(sizes.encoder_depth))
        self.norm = nn.LayerNorm(width)

    def _elements(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """A token for each agent, static object and lane, zero where unused, and which are used."""
        rows = inputs.agents[..., :_GEOMETRY], inputs.statics, inputs.lanes[..., :_GEOMETRY]
        used = [part.flatten(2).any(-1) for part in rows]
        agents, statics, lanes = inputs.agents[used[0]], inputs.statics[used[1]], inputs.lanes[used[2]]
        limit, has_limit = inputs.limits[used[2]].split(1, -1)
        histories = torch.cat([agents[..., :_GEOMETRY], agents[..., :_GEOMETRY].any(-1, keepdim=True)], -1)
        signs = torch.where(has_limit > 0, self.limit(limit), self.no_limit) + self.light(lanes[:, 0, _GEOMETRY:])
        middles = lanes[:, LANE_POINTS // 2]
        directions = middles[:, 3:4].atan2(middles[:, 2:3])
        parts = (
            (self.agents(histories, self.agent_kind(agents[:, -1, _GEOMETRY:])), agents[:, -1, :POSE_CHANNELS]),
            (self.statics(statics), statics[:, :POSE_CHANNELS]),
            (
                self.lanes(lanes[..., :_GEOMETRY], signs),
                torch.cat([middles[:, :2], directions.cos(), directions.sin()], 1),
            ),
        )
        tokens = []
        for (token, pose), kind, mask in zip(parts, torch.eye(3, device=agents.device), used):
            token = token + self.place(torch.cat([pose, kind.expand(len(pose), -1)], 1))
            tokens.append(token.new_zeros(*mask.shape, token.shape[1]).index_put((mask,), token))
        return torch.cat(tokens, 1), torch.cat(used, 1)

    def forward(self, inputs: Inputs) -> Tensor:
        """[B, tokens, width]. Unused tokens are part of the result: the decoder attends to them too."""
        x, used = self._elements(inputs)
        used = functional.pad(used[:, 1:], (1, 0), value=True)  # the first is never masked, even when it is empty
        # Columns that no row uses all come out alike, so the first of them stands for the rest.
        spare = ~used.any(0)
        kept = ~spare | (spare.cumsum(0) == 1)
        columns = kept.cumsum(0) - 1
        x, bias = x[:, kept], (~used[:, None, None, kept]) * MASKED
        for block in self.fusion:
            x = block(x, bias)
        return self.norm(x)[:, torch.where(spare, columns[spare.int().argmax()], columns)]
