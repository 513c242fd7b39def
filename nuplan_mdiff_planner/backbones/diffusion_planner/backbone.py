"""Diffusion Planner's DiT, which denoises the waypoints of the ego and its nearest neighbours.

The neighbours attend to the first candidate only, so that one is Diffusion Planner's own sample, and each further
candidate costs one token.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from simulator_accel import EGO, PLAN_POSES, STEP_SECONDS, Simulation

from ...diffusion.guidance import Guidance, secant_guidance
from ...diffusion.schedule import log_snr_times
from ...scene.context import SceneContext
from ...strategy import STRATEGIES
from ..heads import Heads
from ..interface import Backbone, Encoding, NeighbourFutures
from ..labels import Samples, Target, blank_labels
from ..layers import MASKED, Linear, Mlp, attend, split_heads
from .architecture import LANE_POINTS, POSE_CHANNELS, DiffusionPlannerArchitecture, Statistics
from .bending import bend
from .encoder import Encoder, PolylineEncoder, gelu_mlp
from .inputs import Inputs, agent_slots, build_inputs
from .labels import ego_poses, read_neighbour_poses

_TIME_FREQUENCIES = 128
_LAST_TIME = 0.001


class Scale(nn.Module):
    def __init__(self, statistics: Statistics) -> None:
        super().__init__()
        self.mean: Tensor
        self.std: Tensor
        for name, values in statistics:
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Rows that are all zero stay so."""
        return (x - self.mean) / self.std * x.any(-1, keepdim=True)

    def undo(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.mean, x, self.std)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.modulation = heads, Linear(width, 6 * width)
        self.norm1, self.norm2, self.norm3, self.norm4 = (nn.LayerNorm(width) for _ in range(4))
        self.qkv, self.out = Linear(width, 3 * width), Linear(width, width)
        self.query, self.scene_out = Linear(width, width), Linear(width, width)
        self.mlp1, self.mlp2 = (gelu_mlp(width, 4 * width, width, "tanh") for _ in range(2))

    def forward(self, x: Tensor, condition: Tensor, bias: Tensor, key: Tensor, value: Tensor) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition).chunk(6, -1)
        own = split_heads(self.qkv(torch.addcmul(shift, self.norm1(x), 1 + scale)), 3, self.heads)
        x = torch.addcmul(x, gate, self.out(attend(own[0], own[1], own[2], bias)))
        x = torch.addcmul(x, mlp_gate, self.mlp1(torch.addcmul(mlp_shift, self.norm2(x), 1 + mlp_scale)))
        # From here on there is no residual and no mask.
        x = self.scene_out(attend(split_heads(self.query(self.norm3(x)), 1, self.heads)[0], key, value, 0.0))
        return self.mlp2(self.norm4(x))


class _Decoder(nn.Module):
    def __init__(self, sizes: DiffusionPlannerArchitecture) -> None:
        super().__init__()
        width = sizes.width
        self.embed = gelu_mlp(PLAN_POSES * POSE_CHANNELS, 512, width)
        self.roles = nn.Parameter(0.02 * torch.randn(2, width))  # the ego's, then any neighbour's
        self.time = Mlp(2 * _TIME_FREQUENCIES, width, width)
        self.blocks = nn.ModuleList(_Block(width, sizes.attention_heads) for _ in range(sizes.decoder_depth))
        self.modulation, self.norm = Linear(width, 2 * width), nn.LayerNorm(width)
        self.widen = nn.Sequential(
            nn.LayerNorm(width), Linear(width, 4 * width), nn.GELU("tanh"), nn.LayerNorm(4 * width)
        )


class DiffusionPlannerBackbone(Backbone):
    """A trajectory is 81 normalised poses in the ego's frame: of the rear axle, or of a neighbour's box centre."""

    architecture_type, feature_type = DiffusionPlannerArchitecture, Inputs
    architecture: DiffusionPlannerArchitecture
    trajectory_shape = (PLAN_POSES, POSE_CHANNELS)
    network_calls = 11
    style_deviations = (0.13, 0.13, 0.02, 0.02)  # about as wide, over a whole trajectory, as MOTION_DEVIATIONS

    def __init__(self, architecture: DiffusionPlannerArchitecture, strategies: Sequence[str] = STRATEGIES) -> None:
        super().__init__(architecture)
        width = architecture.width
        self.scales = nn.ModuleDict({name: Scale(statistics) for name, statistics in architecture.normaliser})
        self.encoder, self.decoder = Encoder(architecture), _Decoder(architecture)
        self.route = PolylineEncoder(architecture.route_lanes * LANE_POINTS, POSE_CHANNELS, 32, 64, 1, width)
        self.scene = Linear(width, architecture.decoder_depth * 2 * width)
        self.neighbour_head = Linear(4 * width, (PLAN_POSES - 1) * POSE_CHANNELS)
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight, gain=0 if name.endswith(("modulation", "head")) else 1)
                nn.init.zeros_(module.bias)
        self.heads = Heads(self.neighbour_head, strategies)
        self.frequencies: Tensor
        exponents = -math.log(10_000) * torch.arange(float(_TIME_FREQUENCIES)) / _TIME_FREQUENCIES
        self.register_buffer("frequencies", exponents.exp(), persistent=False)

    def scale(self, name: str) -> Scale:
        return self.scales[name]  # type: ignore[return-value]

    def solver_times(self, calls: int) -> list[float]:
        return log_snr_times(calls, _LAST_TIME)

    def denoising_layers(self) -> list[nn.Module]:
        return [self.decoder]

    def features(self, context: SceneContext) -> Inputs:
        return build_inputs(context, self.architecture)

    def normalised(self, features: Inputs) -> Inputs:
        limit, has_limit = features.limits.split(1, -1)
        return features._replace(
            **{name: self.scale(name)(getattr(features, name)) for name in ("agents", "statics", "lanes", "route")},
            limits=torch.cat([self.scale("limits")(limit), has_limit], -1),
        )

    def encode(self, features: Inputs) -> Encoding:
        scaled = self.normalised(features)
        route = self.route(scaled.route.flatten(1, 2)) * scaled.route.flatten(1).any(1, keepdim=True)
        scene = self.scene(self.encoder(scaled))
        ego = self.scale("ego")(self.frequencies.new_tensor([0, 0, 1, 0])).expand(len(scene), 1, -1)
        present = torch.cat([scaled.agents[:, : self.neighbours, -1, :POSE_CHANNELS], ego], 1)
        return Encoding(route[:, None], scene, present.new_zeros(scene.shape[:2]), present)

    def pin(self, encoding: Encoding, sample: Tensor) -> Tensor:
        pinned = sample.clone()
        pinned[:, : self.neighbours, 0] = encoding.present[:, :-1]
        pinned[:, self.neighbours :, 0] = encoding.present[:, -1:]
        return pinned

    def hidden(self, encoding: Encoding, sample: Tensor, t: float | Tensor) -> Tensor:
        decoder, count, shared = self.decoder, sample.shape[1], self.neighbours
        angles = (t[..., None] if isinstance(t, Tensor) else t) * self.frequencies
        condition = functional.silu(encoding.tokens + decoder.time(torch.cat([angles.cos(), angles.sin()], -1)))
        token = torch.arange(count, device=sample.device)
        x = decoder.embed(sample.flatten(-2)) + decoder.roles[(token < shared).long()]
        is_neighbour = functional.pad(encoding.present[:, :-1].any(-1), (0, count - shared))
        visible = is_neighbour[:, None, None] | (token == token.clamp(min=shared)[:, None])
        scene = split_heads(encoding.scene, 2 * len(decoder.blocks), self.architecture.attention_heads)
        for block, key, value in zip(decoder.blocks, scene[::2], scene[1::2]):
            x = block(x, condition, ~visible * MASKED, key, value)
        shift, scale = decoder.modulation(condition).chunk(2, -1)
        return decoder.widen(torch.addcmul(shift, decoder.norm(x), 1 + scale))

    def displacement(self, trajectories: Tensor, motions: Tensor) -> Tensor:
        scale = self.scale("ego_future")
        return functional.pad(bend(scale.undo(trajectories[..., 1:, :]), motions) / scale.std, (0, 0, 1, 0))

    def guidance(self, reference: Tensor, shifts: Tensor) -> Guidance:
        return secant_guidance(self.displacement, reference, shifts)

    def plans(self, context: SceneContext, sample: Tensor) -> Tensor:
        forward, left, cos, sin = self.scale("ego_future").undo(sample[:, self.neighbours :, 1:]).double().unbind(-1)
        start = context.seen.ego[:, None, None, : EGO.speed]
        ego_cos, ego_sin = start[..., EGO.heading].cos(), start[..., EGO.heading].sin()
        moves = torch.stack(
            [forward * ego_cos - left * ego_sin, forward * ego_sin + left * ego_cos, sin.atan2(cos)], -1
        )
        return start + functional.pad(moves, (0, 0, 1, 0))

    def neighbour_futures(self, context: SceneContext, sample: Tensor) -> NeighbourFutures:
        ego, slots = context.seen.ego[:, None, None], agent_slots(context, self.architecture.agents)
        moves = self.scale("neighbour_future").undo(sample[:, : self.neighbours, 1:])[..., :2]
        times = torch.arange(1, PLAN_POSES).to(ego) * STEP_SECONDS
        origin, heading = ego[..., [EGO.x, EGO.y]], ego[..., EGO.heading]
        return NeighbourFutures.from_frame(origin, heading, moves, times, slots[:, : self.neighbours])

    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        futures, known = blank_labels(target, self.neighbours, self.trajectory_shape)
        slots = agent_slots(context, self.architecture.agents)
        read_neighbour_poses(len(context), simulation.scenarios.logs, simulation.state, slots, futures, known)
        futures[:, -1] = self.scale("ego_future")(ego_poses(context.seen.ego, target.plans))
        futures[:, :-1] = self.scale("neighbour_future")(futures[:, :-1])
        return [Samples(self.features(context), futures, known)]

    def style_optimiser(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        """Adam would scale each output on its own, which makes waypoints jagged."""
        return torch.optim.SGD(parameters, lr=0.0, momentum=0.9, dampening=0.9)
