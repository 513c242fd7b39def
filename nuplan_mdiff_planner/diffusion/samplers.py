"""Samplers for a network that predicts the clean sample. Both end on its prediction at the last of `times`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

from torch import Tensor

from .schedule import log_snr, scales

Denoiser = Callable[[Tensor, float], Tensor]
Pin = Callable[[Tensor], Tensor]  # resets the part of a sample that is known, the present state


def dpm_solver_update(x: Tensor, clean: Tensor, t: float, t_next: float, before: tuple[Tensor, float] | None) -> Tensor:
    """The update of second-order multistep DPM-Solver++ (Lu et al., 2022), which is M-Diffusion Planner's sampler.

        x_next = (sigma_next / sigma) x - alpha_next (exp(-h) - 1) D
        D = (1 + h / (2 h_before)) x0 - h / (2 h_before) x0_before

    alpha and sigma scale the signal and the noise at a time, and h is the step in lambda = ln(alpha / sigma). x0 is
    `clean`, the prediction at `t`. `before` holds x0_before and its time. The first step has none, and takes D = x0.
    """
    step = log_snr(t_next) - log_snr(t)
    if before is not None:
        clean = before[0].lerp(clean, 1 + step / (2 * (log_snr(t) - log_snr(before[1]))))
    (alpha_next, sigma_next), sigma = scales(t_next), scales(t)[1]
    return sigma_next / sigma * x - alpha_next * math.expm1(-step) * clean


def dpm_solver(denoise: Denoiser, x: Tensor, times: Sequence[float], pin: Pin) -> Tensor:
    """From noise `x` at `times[0]`."""
    clean, before = denoise(pin(x), times[0]), None
    for t, t_next in zip(times, times[1:]):
        x = dpm_solver_update(x, clean, t, t_next, before)
        before, clean = (clean, t), denoise(pin(x), t_next)
    return pin(clean)


class Transition(NamedTuple):
    """One DDIM step: x_next is Gaussian with mean `keep * x + gain * clean` and this deviation."""

    keep: float
    gain: float
    deviation: float


def ddim_transition(t: float, t_next: float, eta: float) -> Transition:
    """The DDIM step of PlannerRFT, Appendix B.

        x_next = alpha_next x0 + sqrt(sigma_next^2 - s^2) (x - alpha x0) / sigma + s z
        s = eta (sigma_next / sigma) sqrt(1 - alpha^2 / alpha_next^2)

    x0 is the predicted clean sample, and z is standard noise. eta is 1 in training and 0 in driving. The paper prints s
    without its last factor, which would leave the first root without a real value.
    """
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
