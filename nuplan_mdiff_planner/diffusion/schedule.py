"""The variance-preserving SDE: x_t = alpha(t) x_0 + sigma(t) noise, with beta rising linearly from 0.1 to 20."""

from __future__ import annotations

import math

from torch import Tensor

_BETA_START, _BETA_END = 0.1, 20.0
_LAST_EVEN_TIME = 0.1  # its noise is about the spread of plans for one scene


def _log_alpha(t):  # type: ignore[no-untyped-def]  # floats and tensors alike
    return -0.25 * (_BETA_END - _BETA_START) * t * t - 0.5 * _BETA_START * t


def scales(t: float) -> tuple[float, float]:
    """alpha and sigma."""
    return math.exp(_log_alpha(t)), math.sqrt(-math.expm1(2 * _log_alpha(t)))


def log_snr(t: float) -> float:
    """lambda = ln(alpha / sigma)."""
    alpha, sigma = scales(t)
    return math.log(alpha / sigma)


def add_noise(clean: Tensor, noise: Tensor, t: Tensor) -> Tensor:
    """The VP-SDE's marginal, x_t = alpha(t) x_0 + sigma(t) noise. `t` broadcasts against the other two."""
    return _log_alpha(t).exp() * clean + (-(2 * _log_alpha(t)).expm1()).sqrt() * noise


def even_times(calls: int) -> list[float]:
    """The times of that many network calls, evenly spaced from 1."""
    return [1 - (1 - _LAST_EVEN_TIME) * call / (calls - 1) for call in range(calls)]


def log_snr_times(calls: int, last: float) -> list[float]:
    """The same, evenly spaced in lambda."""
    times = []
    for call in range(calls):
        minus_two_log_alpha = math.log1p(
            math.exp(-2 * (log_snr(1) + (log_snr(last) - log_snr(1)) * call / (calls - 1)))
        )
        root = math.sqrt(_BETA_START**2 + 2 * (_BETA_END - _BETA_START) * minus_two_log_alpha)
        times.append(2 * minus_two_log_alpha / (root + _BETA_START))
    return times
