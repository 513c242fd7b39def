"""A plan and the neighbours' logged futures, in the form that each backbone predicts, and the error against them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nuplan_mdiff_planner.backbones.compact.inputs import Features, build_features
from nuplan_mdiff_planner.backbones.diffusion_planner.backbone import DiffusionPlannerBackbone
from nuplan_mdiff_planner.backbones.diffusion_planner.inputs import Inputs, agent_slots, describe_pose
from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.layout import OBJECT, OWN, Scene
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION, STEPS_PER_KNOT, fit_motion
from simulator_accel import BOX, EGO, PLAN_POSES, STATUS, Simulation
from simulator_accel.kernel_api import INFO, NONE, Array, Kernel, Logs, State, box_rows, clip, scalar, to_frame

# The tracker acts on the first second, and the check on the first five. Columns are acceleration and offset.
_KNOT_WEIGHTS = ((3.0, 5.0), (1.5, 3.0), (1.0, 1.5), (0.7, 1.0), (0.5, 0.5), (0.3, 0.3), (0.2, 0.2), (0.2, 0.2))


class Target(NamedTuple):
    """What the ego should do in each row."""

    plans: Tensor  # [B, PLAN_POSES, 3]
    steps: Tensor  # [B] how far each plan holds; a log may end before it does
    motions: Tensor | None = None  # that the plans were expanded from, if any


class Samples(NamedTuple):
    features: Any
    futures: Tensor  # [N, neighbours + 1, rows, channels] trajectories without their present; the ego's is last
    known: Tensor  # [N, neighbours + 1, rows] where a future is known


@scalar
def _logged_row(logs: Logs, state: State, b: int, slot: int, later: int) -> int:
    """The row of `logs.boxes` for the box in that slot some steps on, or NONE. Reactive vehicles leave their logs."""
    episode, step = state.episode[b], state.seen.status[b, STATUS.step]
    if slot == NONE or state.reactive[b] or step + later > logs.info[episode, INFO.steps] + 1:
        return NONE
    row = box_rows(logs, episode, step + later).start + slot
    now, then = logs.boxes[box_rows(logs, episode, step)][slot], logs.boxes[row]
    return row if now[BOX.present] and then[BOX.present] and then[BOX.track] == now[BOX.track] else NONE


@Kernel
def read_neighbour_motions(b: int, logs: Logs, state: State, scene: Scene, futures: Array, known: Array) -> None:
    """A neighbour's future is its departure from constant velocity, forward and leftward, as a steady acceleration."""
    neighbour = 0
    for i in range(int(scene.own[b, OWN.tracked])):
        if not scene.objects[b, i, OBJECT.moving] or neighbour == known.shape[1] - 1:
            continue
        slot = int(scene.objects[b, i, OBJECT.slot])
        for knot in range(KNOTS):
            seconds, row = knot + 1.0, _logged_row(logs, state, b, slot, (knot + 1) * STEPS_PER_KNOT)
            if row != NONE:
                now, later = logs.boxes[_logged_row(logs, state, b, slot, 0)], logs.boxes[row]
                dx = later[BOX.x] - now[BOX.x] - seconds * now[BOX.vx]
                dy = later[BOX.y] - now[BOX.y] - seconds * now[BOX.vy]
                forward, left = to_frame(dx, dy, math.cos(now[BOX.heading]), math.sin(now[BOX.heading]))
                futures[b, neighbour, knot, 0] = clip(2 * forward / seconds**2, -4.0, 4.0)
                futures[b, neighbour, knot, 1] = clip(2 * left / seconds**2, -4.0, 4.0)
                known[b, neighbour, knot] = 1
        neighbour += 1


@Kernel
def read_neighbour_poses(b: int, logs: Logs, state: State, slots: Array, futures: Array, known: Array) -> None:
    for neighbour in range(known.shape[1] - 1):
        for step in range(known.shape[2]):
            row = _logged_row(logs, state, b, slots[b, neighbour], step + 1)
            if row != NONE:
                describe_pose(state.seen.ego[b], logs.boxes[row], futures[b, neighbour, step])
                known[b, neighbour, step] = 1


@Kernel
def fit_motions(b: int, lines: Array, owns: Array, plans: Array, motions: Array) -> None:
    fit_motion(lines[b], owns[b], plans[b], motions[b])


def _blank(model: Backbone, context: SceneContext, target: Target) -> tuple[Tensor, Tensor]:
    rows, channels = model.trajectory_shape
    futures = torch.zeros(len(context), model.neighbours + 1, rows - 1, channels, device=context.device)
    known, steps = torch.zeros_like(futures[..., 0]), torch.arange(1, rows, device=context.device)
    known[:, -1] = steps * ((PLAN_POSES - 1) // (rows - 1)) <= target.steps[:, None]
    return futures, known


class MotionLabels(NamedTuple):
    """For the compact backbone."""

    model: Backbone
    features: Any = Features

    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        """The rows' samples and their mirror images."""
        futures, known = _blank(self.model, context, target)
        read_neighbour_motions(len(context), simulation.scenarios.logs, simulation.state, context.scene, futures, known)
        motions = target.motions
        if motions is None:
            motions = context.empty(KNOTS, len(MOTION))
            fit_motions(len(context), context.scene.line, context.scene.own, target.plans, motions)
        futures[:, -1] = motions
        mirrored = futures * futures.new_tensor([1, -1])
        return [
            Samples(build_features(context), futures, known),
            Samples(build_features(context, mirrored=True), mirrored, known),
        ]

    def errors(self, predicted: Tensor, clean: Tensor) -> Tensor:
        """For each row of each trajectory. It is Huber's, which keeps to one of two modes."""
        errors, shared = functional.smooth_l1_loss(predicted, clean, reduction="none", beta=0.15), self.model.neighbours
        return torch.cat([errors[:, :shared], errors[:, shared:] * errors.new_tensor(_KNOT_WEIGHTS)], 1).mean(-1)


class WaypointLabels(NamedTuple):
    """For Diffusion Planner's backbone."""

    model: DiffusionPlannerBackbone
    features: Any = Inputs

    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        model, (futures, known) = self.model, _blank(self.model, context, target)
        slots = agent_slots(context, model.architecture.agents)
        read_neighbour_poses(len(context), simulation.scenarios.logs, simulation.state, slots, futures, known)
        ego = context.seen.ego[:, None]
        dx, dy, turn = (target.plans[:, 1:] - ego[..., : EGO.speed]).unbind(-1)
        forward, left = to_frame(dx, dy, ego[..., EGO.heading].cos(), ego[..., EGO.heading].sin())  # type: ignore[arg-type]
        futures[:, -1] = model.scale("ego_future")(torch.stack([forward, left, turn.cos(), turn.sin()], -1))  # type: ignore[list-item]
        futures[:, :-1] = model.scale("neighbour_future")(futures[:, :-1])
        return [Samples(model.features(context), futures, known)]

    def errors(self, predicted: Tensor, clean: Tensor) -> Tensor:
        return (predicted - clean).square().sum(-1)


def labels_for(model: Backbone) -> MotionLabels | WaypointLabels:
    return WaypointLabels(model) if isinstance(model, DiffusionPlannerBackbone) else MotionLabels(model)
