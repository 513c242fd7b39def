"""What a user might write outside the package: a third backbone, a reward and a style term, as in docs/extending.md."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nuplan_mdiff_planner.backbones.heads import Heads
from nuplan_mdiff_planner.backbones.interface import Encoding, Sizes
from nuplan_mdiff_planner.backbones.layers import Mlp
from nuplan_mdiff_planner.backbones.motions import MotionBackbone
from nuplan_mdiff_planner.scene.layout import OWN
from simulator_accel import METRIC


class TinyArchitecture(Sizes):
    backbone: str = "tiny"
    width: int = 32
    attention_heads: int = 1
    neighbours: int = 1


class TinyFeatures(NamedTuple):
    ego: Tensor  # [B, 3]


class TinyBackbone(MotionBackbone):
    """An MLP that sees only the ego's acceleration, offset and speed."""

    architecture_type, feature_type = TinyArchitecture, TinyFeatures

    def __init__(self, architecture, strategies):
        super().__init__(architecture)
        width, (rows, channels) = architecture.width, self.trajectory_shape
        self.encoder = Mlp(3, width, width)
        self.denoiser = Mlp(width + rows * channels + 1, width, width)
        self.neighbour_head = nn.Linear(width, (rows - 1) * channels)
        self.heads = Heads(nn.Linear(width, (rows - 1) * channels), strategies)

    def features(self, context):
        return TinyFeatures(context.scene.own[:, [OWN.acceleration, OWN.offset, OWN.speed]].float())

    def encode(self, features):
        token = self.encoder(features.ego)[:, None]
        bias = token.new_zeros(len(token), 1)
        return Encoding(tokens=token, scene=token.repeat(1, 1, 2), bias=bias, present=features.ego[:, :2])

    def hidden(self, encoding, sample, t):
        times = (sample.new_zeros(sample.shape[:2]) + t)[..., None]
        tokens = encoding.tokens.expand(-1, sample.shape[1], -1)
        return self.denoiser(torch.cat([tokens, sample.flatten(2), times], -1))

    def denoising_layers(self):
        return [self.denoiser]


def near_eight(context, plans, terms):
    """A reward for driving at 8 m/s."""
    return -(terms[..., METRIC.mean_speed] - 8).abs().mean(-1)


def distance(context, plans):
    """A cost for each metre from the start to the end of a plan."""
    return (plans[:, :, -1, :2] - plans[:, :, 0, :2]).norm(dim=-1)


def one_number(context, plans):
    return plans.mean()
