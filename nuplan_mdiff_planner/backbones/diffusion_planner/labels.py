"""Diffusion Planner's labels: future poses (x, y, cos, sin) in the frame of the ego's rear axle."""

from __future__ import annotations

import torch
from torch import Tensor

from simulator_accel import EGO
from simulator_accel.kernel_api import NONE, Array, Kernel, Logs, State, to_frame

from ..labels import logged_row
from .inputs import describe_pose


@Kernel
def read_neighbour_poses(b: int, logs: Logs, state: State, slots: Array, futures: Array, known: Array) -> None:
    for neighbour in range(known.shape[1] - 1):
        for step in range(known.shape[2]):
            row = logged_row(logs, state, b, slots[b, neighbour], step + 1)
            if row != NONE:
                describe_pose(state.seen.ego[b], logs.boxes[row], futures[b, neighbour, step])
                known[b, neighbour, step] = 1


def ego_poses(egos: Tensor, plans: Tensor) -> Tensor:
    """The future of plans [B, PLAN_POSES, 3], as seen from `egos` [B, EGO]."""
    heading = egos[:, None, EGO.heading]
    dx, dy, turn = (plans[:, 1:] - egos[:, None, : EGO.speed]).unbind(-1)
    forward, left = to_frame(dx, dy, heading.cos(), heading.sin())  # type: ignore[arg-type]
    return torch.stack([forward, left, turn.cos(), turn.sin()], -1)  # type: ignore[list-item]
