"""The logged driver as a source of labels."""

from __future__ import annotations

import torch
from torch import Tensor

from simulator_accel import EGO, PLAN_POSES, STATUS, STEP_SECONDS, Simulation
from simulator_accel.kernel_api import INFO, WHEELBASE

_RECOVERY_SECONDS = 2.0


def steps_left(simulation: Simulation) -> Tensor:
    """How many more steps each row's log holds."""
    last_step = simulation.scenarios.logs.info[simulation.episodes, INFO.steps] + 1
    return last_step - simulation.observation.status[:, STATUS.step]


def logged_states(simulation: Simulation) -> Tensor:
    """[B, PLAN_POSES, EGO] from each row's present step on, repeating the log's last."""
    logs = simulation.scenarios.logs
    info, steps = logs.info[simulation.episodes], simulation.observation.status[:, STATUS.step, None]
    steps = (steps + torch.arange(PLAN_POSES, device=steps.device)).minimum(info[:, INFO.steps, None] + 1)
    frames = info[:, INFO.start_frame, None] + steps
    states, before = logs.expert[frames], logs.expert[frames[:, 0].sub(1).maximum(info[:, INFO.first_frame])]
    # Logs hold no steering angle, which the planner is always given in closed loop.
    now, turn = states[:, 0], (states[:, 0, EGO.heading] - before[:, EGO.heading]).sin()
    now[:, EGO.yaw_rate] = turn / STEP_SECONDS
    now[:, EGO.steering] = (WHEELBASE * now[:, EGO.yaw_rate] / now[:, EGO.speed].clamp(min=1)).atan()
    return states


def _plane(states: Tensor) -> tuple[Tensor, Tensor]:
    """Positions and velocities, as complex numbers."""
    heading, speed = states[..., EGO.heading], states[..., EGO.speed]
    return torch.complex(states[..., EGO.x], states[..., EGO.y]), speed * (1j * heading).exp()


def rejoin(egos: Tensor, states: Tensor) -> Tensor:
    """Plans [B, PLAN_POSES, 3] that lead from `egos` [B, EGO] back to their logged states along a cubic."""
    (position, velocity), (positions, velocities) = _plane(egos[:, None]), _plane(states)
    gap, drift = position - positions[:, :1], (velocity - velocities[:, :1]) * _RECOVERY_SECONDS
    share = (torch.arange(PLAN_POSES).to(egos) * STEP_SECONDS / _RECOVERY_SECONDS).clamp(max=1)
    positions = positions + (1 - share) ** 2 * (gap * (1 + 2 * share) + drift * share)
    change = (1 - share) * (drift * (1 - 3 * share) - 6 * gap * share) / _RECOVERY_SECONDS
    change = change * (-1j * states[..., EGO.heading]).exp()  # forward and leftward
    turn = change.imag.atan2((states[..., EGO.speed] + change.real).clamp(min=1))
    return torch.stack([positions.real, positions.imag, states[..., EGO.heading] + turn], -1)
