import math

import pytest
import torch

from nuplan_mdiff_planner.diffusion.samplers import SAMPLERS, ddim, ddim_transition, dpm_solver
from nuplan_mdiff_planner.diffusion.schedule import add_noise, even_times, scales

MEAN, DEVIATION = 1.5, 0.7


def gaussian_denoiser(x, t):
    alpha, sigma = scales(t)
    return MEAN + alpha * DEVIATION**2 / (alpha**2 * DEVIATION**2 + sigma**2) * (x - alpha * MEAN)


def spread(t):
    alpha, sigma = scales(t)
    return math.hypot(alpha * DEVIATION, sigma)


def error(sampler, steps):
    """For Gaussian data the probability flow is known: it keeps each point's z-score."""
    x, times = torch.linspace(-2, 2, 9, dtype=torch.float64), even_times(steps)
    exact = scales(times[-1])[0] * MEAN + spread(times[-1]) * (x - scales(1)[0] * MEAN) / spread(1)
    return (sampler(gaussian_denoiser, x, times, lambda x: x) - gaussian_denoiser(exact, times[-1])).abs().max().item()


@pytest.mark.parametrize(("sampler", "order"), [(ddim, 1), (dpm_solver, 2)])
def test_converges_to_the_known_flow_at_its_order(sampler, order):
    assert math.log2(error(sampler, 81) / error(sampler, 161)) == pytest.approx(order, abs=0.15)
    assert error(sampler, 161) < 0.01**order * 3


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("steps", [3, 5, 10])
def test_the_network_always_sees_the_pinned_state(name, steps):
    seen = []

    def denoise(x, t):
        seen.append(x[0].item())
        return torch.full_like(x, 2.0)

    def pin(x):
        return torch.cat([torch.tensor([7.0]), x[1:]])

    result = SAMPLERS[name](denoise, torch.tensor([0.3, -1.0, 0.5]), even_times(steps), pin)
    assert seen == [7.0] * steps
    assert result.tolist() == pytest.approx([7, 2, 2])


@pytest.mark.parametrize("seed", range(20))
def test_a_ddim_step_keeps_the_marginals(seed):
    t_next, t, eta = *sorted(torch.rand(2, generator=torch.Generator().manual_seed(seed)).tolist()), seed / 19
    step, (alpha, sigma), (alpha_next, sigma_next) = ddim_transition(t, t_next, eta), scales(t), scales(t_next)
    assert step.keep * alpha + step.gain == pytest.approx(alpha_next)
    assert math.hypot(step.keep * sigma, step.deviation) == pytest.approx(sigma_next)


def test_training_noise_follows_the_samplers_schedule():
    assert add_noise(torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0]), torch.tensor(0.3)).tolist() == pytest.approx(
        scales(0.3)
    )
