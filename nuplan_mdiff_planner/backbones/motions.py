"""The base of backbones that predict motions against the reference line. A subclass adds its inputs and network."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from simulator_accel import BOX, HISTORY_FRAMES, STATUS, STEP_SECONDS, Simulation
from simulator_accel.kernel_api import NONE, Array, Kernel, Logs, State, clip, to_frame

from ..diffusion.guidance import Guidance, unit_shifts
from ..scene.context import SceneContext
from ..scene.layout import OBJECT, OWN
from ..scene.motion import KNOTS, MOTION, MOTION_DEVIATIONS, STEPS_PER_KNOT, expand_motions, fit_motion
from .interface import Backbone, Encoding, NeighbourFutures, Sizes
from .labels import Samples, Target, blank_labels, logged_row

# The tracker acts on the first second, and the check on the first five. Columns are acceleration and offset.
_KNOT_WEIGHTS = ((3.0, 5.0), (1.5, 3.0), (1.0, 1.5), (0.7, 1.0), (0.5, 0.5), (0.3, 0.3), (0.2, 0.2), (0.2, 0.2))
_HUBER_KNEE = 0.15  # m/s2 or m
_HARDEST_NEIGHBOUR = 4.0  # m/s2; more than this is a fault of the log


@Kernel
def read_neighbour_motions(b: int, logs: Logs, state: State, slots: Array, futures: Array, known: Array) -> None:
    for neighbour in range(slots.shape[1]):
        slot = slots[b, neighbour]
        for knot in range(KNOTS):
            seconds, row = knot + 1.0, logged_row(logs, state, b, slot, (knot + 1) * STEPS_PER_KNOT)
            if row != NONE:
                now, later = logs.boxes[logged_row(logs, state, b, slot, 0)], logs.boxes[row]
                dx = later[BOX.x] - now[BOX.x] - seconds * now[BOX.vx]
                dy = later[BOX.y] - now[BOX.y] - seconds * now[BOX.vy]
                forward, left = to_frame(dx, dy, math.cos(now[BOX.heading]), math.sin(now[BOX.heading]))
                futures[b, neighbour, knot, 0] = clip(2 * forward / seconds**2, -_HARDEST_NEIGHBOUR, _HARDEST_NEIGHBOUR)
                futures[b, neighbour, knot, 1] = clip(2 * left / seconds**2, -_HARDEST_NEIGHBOUR, _HARDEST_NEIGHBOUR)
                known[b, neighbour, knot] = 1


@Kernel
def fit_motions(b: int, lines: Array, owns: Array, plans: Array, motions: Array) -> None:
    fit_motion(lines[b], owns[b], plans[b], motions[b])


class MotionBackbone(Backbone):
    """An ego trajectory is its present state, which is `Encoding.present` [B, 2], followed by a motion.

    The neighbours are the most relevant moving objects. Each second of a neighbour's trajectory is the steady
    acceleration, forward and leftward, that would explain its departure from constant velocity by then.
    """

    trajectory_shape = (1 + KNOTS, len(MOTION))
    style_deviations = MOTION_DEVIATIONS
    shift_steps: Tensor
    shift_axes: Tensor

    def __init__(self, architecture: Sizes) -> None:
        super().__init__(architecture)
        self.register_buffer("shift_steps", self.as_trajectories(unit_shifts().flatten(1)).flatten(1), persistent=False)
        self.register_buffer("shift_axes", functional.normalize(self.shift_steps), persistent=False)

    def pin(self, encoding: Encoding, sample: Tensor) -> Tensor:
        pinned = sample.clone()
        pinned[:, : self.neighbours, 0] = 0
        pinned[:, self.neighbours :, 0] = encoding.present[:, None]
        return pinned

    def displacement(self, trajectories: Tensor, motions: Tensor) -> Tensor:
        return functional.pad(motions, (0, 0, 1, 0))

    def guidance(self, reference: Tensor, shifts: Tensor) -> Guidance:
        return Guidance(reference.flatten(2) + (shifts[..., None] * self.shift_steps).sum(-2), self.shift_axes)

    def plans(self, context: SceneContext, sample: Tensor) -> Tensor:
        return expand_motions(context, sample[:, self.neighbours :, 1:])

    def _neighbour_boxes(self, context: SceneContext) -> tuple[Tensor, Tensor]:
        """Each neighbour's box slot, or NONE, and the steps since it was seen. Both are [B, neighbours]."""
        objects = context.scene.objects
        in_use = torch.arange(objects.shape[1], device=context.device) < context.scene.own[:, OWN.tracked, None]
        moving = in_use & (objects[..., OBJECT.moving] > 0)
        exists, order = (part[:, : self.neighbours] for part in moving.byte().sort(stable=True, descending=True))
        slots, ages = (objects[..., column].gather(1, order) for column in (OBJECT.slot, OBJECT.age))
        return slots.masked_fill(exists == 0, NONE).long(), ages.masked_fill(exists == 0, 0).long()

    def neighbour_futures(self, context: SceneContext, sample: Tensor) -> NeighbourFutures:
        seen, (slots, ages) = context.seen, self._neighbour_boxes(context)
        rows = torch.arange(len(context), device=context.device)[:, None]
        box = seen.boxes[rows, (seen.status[:, STATUS.step, None] - ages) % HISTORY_FRAMES, slots, None].double()
        times = torch.arange(1, KNOTS + 1).to(box) * STEPS_PER_KNOT * STEP_SECONDS
        elapsed = times + STEP_SECONDS * ages[..., None]
        steady = box[..., [BOX.x, BOX.y]] + elapsed[..., None] * box[..., [BOX.vx, BOX.vy]]
        departures = sample[:, : self.neighbours, 1:] * times[:, None] ** 2 / 2
        return NeighbourFutures.from_frame(steady, box[..., BOX.heading], departures, times, slots)

    def label(self, simulation: Simulation, context: SceneContext, target: Target) -> list[Samples]:
        futures, known = blank_labels(target, self.neighbours, self.trajectory_shape)
        slots = self._neighbour_boxes(context)[0]
        read_neighbour_motions(len(context), simulation.scenarios.logs, simulation.state, slots, futures, known)
        motions = target.motions
        if motions is None:
            motions = context.empty(KNOTS, len(MOTION))
            fit_motions(len(context), context.scene.line, context.scene.own, target.plans, motions)
        futures[:, -1] = motions
        return [Samples(self.features(context), futures, known)]

    def errors(self, predicted: Tensor, clean: Tensor) -> Tensor:
        """Huber's, which keeps to one of two modes where the squared error would average them."""
        errors, shared = (
            functional.smooth_l1_loss(predicted, clean, reduction="none", beta=_HUBER_KNEE),
            self.neighbours,
        )
        return torch.cat([errors[:, :shared], errors[:, shared:] * errors.new_tensor(_KNOT_WEIGHTS)], 1).mean(-1)
