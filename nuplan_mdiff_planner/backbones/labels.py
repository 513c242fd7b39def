"""What backbones share in turning a plan and the neighbours' logged futures into imitation samples."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from simulator_accel import BOX, PLAN_POSES, STATUS
from simulator_accel.kernel_api import INFO, NONE, Logs, State, box_rows, scalar


class Target(NamedTuple):
    """What the ego should do in each row."""

    plans: Tensor  # [B, PLAN_POSES, 3]
    steps: Tensor  # [B] how far each plan holds; a log may end before it does
    motions: Tensor | None = None  # that the plans were expanded from, if any


class Samples(NamedTuple):
    features: Any
    futures: Tensor  # [N, neighbours + 1, rows, channels] trajectories without their present; the ego's is last
    known: Tensor  # [N, neighbours + 1, rows] where a future is known


def blank_labels(target: Target, neighbours: int, trajectory_shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Futures of zeros, and a mask in which only the ego's is known, for as long as its plan holds."""
    (rows, channels), device = trajectory_shape, target.plans.device
    futures = torch.zeros(len(target.plans), neighbours + 1, rows - 1, channels, device=device)
    known, steps = torch.zeros_like(futures[..., 0]), torch.arange(1, rows, device=device)
    known[:, -1] = steps * ((PLAN_POSES - 1) // (rows - 1)) <= target.steps[:, None]
    return futures, known


@scalar
def logged_row(logs: Logs, state: State, b: int, slot: int, later: int) -> int:
    """The row of `logs.boxes` for the box in that slot some steps on, or NONE. Reactive vehicles leave their logs."""
    episode, step = state.episode[b], state.seen.status[b, STATUS.step]
    if slot == NONE or state.reactive[b] or step + later > logs.info[episode, INFO.steps] + 1:
        return NONE
    row = box_rows(logs, episode, step + later).start + slot
    now, then = logs.boxes[box_rows(logs, episode, step)][slot], logs.boxes[row]
    return row if now[BOX.present] and then[BOX.present] and then[BOX.track] == now[BOX.track] else NONE
