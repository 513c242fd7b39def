"""The diffusion loss."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from nuplan_mdiff_planner.backbones.interface import Backbone
from nuplan_mdiff_planner.backbones.labels import Samples
from nuplan_mdiff_planner.diffusion.schedule import add_noise

from ..cluster import Metrics

_NOISE_DRAWS = 2  # of the ego's trajectory for each scene; they share the encoder's work
_LATEST_FIRST_TIME = 0.03  # training reaches at least this little noise, however early the solver stops


def vp_sde_loss(
    model: Backbone, batch: Samples, ego_weight: float, generator: torch.Generator
) -> tuple[Tensor, Metrics]:
    """The VP-SDE loss of M-Diffusion Planner, for a network that predicts the clean sample as Diffusion Planner's does.

        L = L_neighbours + alpha L_ego,    each being    E error(f(x_t, t, scene), x_0)

    x_0 is the label, t is uniform, and x_t = alpha_t x_0 + sigma_t noise, with the scales of `diffusion/schedule.py`.
    f is the network, and alpha is `ego_weight`. The error is the backbone's own, squared or Huber's, and counts only
    where a future is known.
    """
    (features, futures, known), shared, device = batch, model.neighbours, generator.device
    clean = torch.cat([futures[:, :shared], futures[:, shared:].expand(-1, _NOISE_DRAWS, -1, -1)], 1)
    # The ego's draws are spread evenly over the time range, and the neighbours share the first one's time.
    shares = torch.rand(len(clean), 1, generator=generator, device=device)
    shares = shares + functional.pad(torch.arange(_NOISE_DRAWS, device=device) / _NOISE_DRAWS, (shared, 0))
    first_time = min(model.solver_times(model.network_calls)[-1], _LATEST_FIRST_TIME)
    t = first_time + (1 - first_time) * shares.frac()
    noise = torch.randn(*t.shape, *model.trajectory_shape, generator=generator, device=device)
    encoding = model.encode(features)
    noisy = model.pin(encoding, add_noise(functional.pad(clean, (0, 0, 1, 0)), noise, t[..., None, None]))
    errors = model.errors(model.denoise(encoding, noisy, t)[:, :, 1:], clean)
    neighbours, ego = (
        (errors[:, part] * known[:, part]).mean() / known[:, part].mean().clamp(min=1e-6)
        for part in (slice(shared), slice(shared, None))
    )
    return neighbours + ego_weight * ego, {"loss/neighbours": neighbours.item(), "loss/ego": ego.item()}
