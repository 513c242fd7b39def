"""Samplers for a network that predicts the clean sample. Both end on its prediction at the last of `times`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

from torch import Tensor

from .schedule import log_snr, scales

Denoiser = Callable[[Tensor, float], Tensor]
Pin = Callable[[Tensor], Tensor]  # resets the part of a sample that is known, the present state


def dpm_solver(denoise: Denoiser, x: Tensor, times: Sequence[float], pin: Pin) -> Tensor:
    """Second-order multistep DPM-Solver++, from noise `x` at `times[0]`."""
    clean = denoise(pin(x), times[0])
    target, step_before = clean, 0.0
    for i, (t, t_next) in enumerate(zip(times, times[1:])):
        step = log_snr(t_next) - log_snr(t)
        if i > 0:
            target = target.lerp(clean, 1 + step / (2 * step_before))
        (alpha_next, sigma_next), sigma = scales(t_next), scales(t)[1]
        x = sigma_next / sigma * x - alpha_next * math.expm1(-step) * target
        target, clean, step_before = clean, denoise(pin(x), t_next), step
    return pin(clean)


class Transition(NamedTuple):
    """One DDIM step: x_next is Gaussian with mean `keep * x + gain * clean` and this deviation."""

    keep: float
    gain: float
    deviation: float


def ddim_transition(t: float, t_next: float, eta: float) -> Transition:
    (alpha, sigma), (alpha_next, sigma_next) = scales(t), scales(t_next)
    deviation = eta * sigma_next / sigma * math.sqrt(1 - (alpha / alpha_next) ** 2)
    keep = math.sqrt(max(sigma_next**2 - deviation**2, 0.0)) / sigma
    return Transition(keep, alpha_next - keep * alpha, deviation)


def ddim(denoise: Denoiser, x: Tensor, times: Sequence[float], pin: Pin) -> Tensor:
    """Deterministic DDIM. The trainers take stochastic steps with `ddim_transition`."""
    for t, t_next in zip(times, [*times[1:], 0.0]):
        step = ddim_transition(t, t_next, eta=0.0)
        x = step.keep * x + step.gain * denoise(pin(x), t)
    return pin(x)


SAMPLERS = {"dpm_solver": dpm_solver, "ddim": ddim}
