"""Layers that backbones are built from."""

from __future__ import annotations

import functools
from typing import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[Tensor], Tensor]

MASKED = -1e4  # an attention bias
_LEAST_ONEDNN_WORK = 2e6  # multiply-adds; below this, its set-up costs more than it saves


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@functools.cache
def _has_onednn() -> bool:
    """Some builds lack the operator, and torch 2.0's insists on an activation."""
    try:
        _onednn_linear(torch.ones(1, 1), torch.ones(1, 1), torch.ones(1))
    except (AttributeError, RuntimeError):
        return False
    return True


class Linear(nn.Linear):
    """Infers through oneDNN on a CPU. Torch's default, MKL, is slower on some of AMD's processors."""

    def forward(self, x: Tensor) -> Tensor:
        is_plain = x.is_cpu and not torch.is_grad_enabled() and not torch._C._is_any_autocast_enabled()
        if is_plain and x.numel() * self.out_features > _LEAST_ONEDNN_WORK and _has_onednn():
            return _onednn_linear(x, self.weight, self.bias)
        return functional.linear(x, self.weight, self.bias)


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, activation: Activation = functional.silu) -> None:
        super().__init__()
        self.fc1, self.fc2, self.activation = Linear(inputs, hidden), Linear(hidden, outputs), activation

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.activation(self.fc1(x)))

    def along_rows(self, x: Tensor) -> Tensor:
        """The same along the middle axis of [N, inputs, columns], without the copies that transposing makes."""
        x = torch.baddbmm(self.fc1.bias[:, None], self.fc1.weight.expand(len(x), -1, -1), x)
        return torch.baddbmm(self.fc2.bias[:, None], self.fc2.weight.expand(len(x), -1, -1), self.activation(x))


class Mixer(nn.Module):
    """An MLP-Mixer block that turns a sequence [..., points, channels] into one token."""

    def __init__(self, points: int, channels: int, hidden: int, width: int) -> None:
        super().__init__()
        self.embed = Linear(channels, hidden)
        self.across_points = Mlp(points, 2 * points, points)
        self.across_channels = Mlp(hidden, 2 * hidden, hidden)
        self.pool = Linear(points * hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        x = x + self.across_points(x.transpose(-1, -2)).transpose(-1, -2)
        return self.pool((x + self.across_channels(x)).flatten(-2))


def normalise(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def split_heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """[B, tokens, parts * width] as [parts, B, heads, tokens, width / heads]."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | float) -> Tensor:
    """`bias` is added to the logits. At a few dozen tokens, plain products beat the fused kernel on a CPU."""
    weights = (query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5 + bias).softmax(-1)
    return (weights.to(value.dtype) @ value).transpose(1, 2).flatten(-2)


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = Linear(width, 3 * width), Linear(width, width)
        self.mlp = Mlp(width, 2 * width, width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        query, key, value = split_heads(self.qkv(normalise(x)), 3, self.heads)
        x = x + self.out(attend(query, key, value, bias))
        return x + self.mlp(normalise(x))


class DiTBlock(nn.Module):
    """Adaptive layer norm, then one attention over the trajectories and the scene together."""

    def __init__(self, width: int, heads: int, condition_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.modulation = Linear(condition_width, 6 * width)
        self.qkv, self.out = Linear(width, 3 * width), Linear(width, width)
        self.mlp = Mlp(width, 3 * width, width)
        nn.init.zeros_(self.modulation.weight)
        with torch.no_grad():
            self.modulation.bias.copy_(torch.tensor([0.0, 1.0, 0.5] * 2).repeat_interleave(width))

    def forward(self, x: Tensor, condition: Tensor, scene: Tensor, bias: Tensor) -> Tensor:
        """`scene` holds the scene's keys and values, as `split_heads` gives them."""
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition).chunk(6, -1)
        own = split_heads(self.qkv(torch.addcmul(shift, normalise(x), scale)), 3, self.heads)
        key, value = torch.cat([own[1:], scene], -2)
        x = torch.addcmul(x, gate, self.out(attend(own[0], key, value, bias)))
        return torch.addcmul(x, mlp_gate, self.mlp(torch.addcmul(mlp_shift, normalise(x), mlp_scale)))
