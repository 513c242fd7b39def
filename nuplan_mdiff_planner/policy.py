"""Sample, check, choose: the driving policy, for a batch of observations on either device."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, Optional, Protocol

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from simulator_accel import STATUS

from .model.backbone import Backbone
from .model.guidance import guide
from .model.heads import BASE
from .model.samplers import SAMPLERS
from .model.schedule import even_times
from .scene.judge import JUDGED_POSES, SAFETY_FIRST, TERM
from .scene.reading import Reading
from .strategy import Style

FALLBACK = -1
_FREE_SAMPLES = 2
# The other candidates are guided away from the first: metres to the left, and m/s.
_SHIFTS = (
    *((0.0, speed) for speed in (0.75, -0.75, 2.1, -2.1, -4.5, -8.0)),
    *((side * left, speed) for left, speed in ((0.2, 0.0), (0.6, 0.0), (0.6, -3.0)) for side in (1, -1)),
)
NOISE_SCALE = 0.5
_NOISE_PERIOD = 256  # steps
_LOYALTY = 1.5  # the cost of a metre's mean distance from a style's own sample
_FALLBACK_MARGIN = 20.0  # by which an unsafe fallback must beat the best unsafe sample


class Sampling(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    safety_check: bool = True
    sampler: Literal["dpm_solver", "ddim"] = "dpm_solver"
    sampling_steps: Optional[int] = Field(default=None, ge=3, le=100)  # by default, the backbone's own
    seed: int = Field(default=0, ge=0)


class Decision(NamedTuple):
    plan: Tensor  # [B, PLAN_POSES, 3]
    candidates: Tensor  # [B, K, PLAN_POSES, 3]
    chosen: Tensor  # [B] an index into the candidates, or FALLBACK
    unsafe: Tensor  # [B, K]


class Driver(Protocol):
    def __call__(self, reading: Reading) -> Decision: ...


def only_plan(plans: Tensor, rule_made: bool) -> Decision:
    """A decision without a choice, from plans [B, 1, PLAN_POSES, 3]."""
    chosen = torch.full((len(plans),), FALLBACK if rule_made else 0, device=plans.device)
    return Decision(plans[:, 0], plans, chosen, torch.zeros(plans.shape[:2], dtype=torch.bool, device=plans.device))


def fallback_driver(reading: Reading) -> Decision:
    return only_plan(reading.expand(reading.fallback()[:, None]), rule_made=True)


def _rescues(reading: Reading) -> Tensor:
    """The rule-made plans [B, 2, PLAN_POSES, 3] that may replace unsafe samples."""
    return torch.cat([fallback_driver(reading).candidates, reading.firm_stop()], 1)


@functools.lru_cache(maxsize=8)
def _noise_table(seed: int, tokens: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """[steps, tokens, *shape]. A token's noise does not depend on how many others there are."""
    noise = np.random.default_rng(seed).standard_normal((tokens, _NOISE_PERIOD, *shape), np.float32)
    return torch.from_numpy(NOISE_SCALE * noise).transpose(0, 1).to(device)


def step_noise(model: Backbone, reading: Reading, tokens: int, seed: int) -> Tensor:
    """The sample that denoising starts from."""
    steps = reading.seen.status[:, STATUS.step].long() % _NOISE_PERIOD
    return _noise_table(seed, tokens, model.trajectory_shape, reading.device)[steps]


class Policy:
    """Keeps nothing between steps: a plan depends on the observation, the style and the seed alone."""

    def __init__(self, model: Backbone, sampling: Sampling | None = None, style: Style = BASE) -> None:
        self.model, self.sampling = model, sampling or Sampling()
        self.set_style(style)
        self._shifts = next(model.parameters()).new_tensor(_SHIFTS)
        self._weights = self._shifts.new_tensor(SAFETY_FIRST, dtype=torch.float64)
        calls = self.sampling.sampling_steps or model.network_calls
        self._times = model.solver_times(calls) if self.sampling.sampler == "dpm_solver" else even_times(calls)

    def set_style(self, style: Style) -> None:
        self.model.heads[style.strategy]  # raises for a strategy that the checkpoint lacks
        self.style = style

    @torch.no_grad()
    def __call__(self, reading: Reading) -> Decision:
        sample = self.sample(reading)
        broken = ~sample[:, self.model.neighbours :].flatten(2).sum(-1).isfinite()
        plans = self.model.plans(reading, sample.nan_to_num(0, 0, 0).clamp(-50, 50))
        if self.sampling.safety_check:
            return self._choose(reading, plans, broken)
        decision = only_plan(plans, rule_made=False)
        rows = broken.nonzero()[:, 0]
        if len(rows):
            decision.plan[rows], decision.chosen[rows] = fallback_driver(reading.select(rows)).plan, FALLBACK
        return decision

    def rehearse(self, reading: Reading) -> None:
        """Runs every kernel that a step may need."""
        self(reading)
        _rescues(reading.select(reading.journeys.new_zeros(1)))

    def sample(self, reading: Reading) -> Tensor:
        model, style = self.model, self.style
        context = model.encode(model.features(reading))
        lead = model.neighbours
        tokens = lead + (_FREE_SAMPLES + len(_SHIFTS) if self.sampling.safety_check else 1)

        def denoise(sample: Tensor, t: float) -> Tensor:
            clean = model.denoise(context, sample, t, style)
            if self.sampling.safety_check:
                guided = slice(lead + _FREE_SAMPLES, None)
                clean[:, guided] = guide(clean[:, guided], model.guidance(clean[:, lead : lead + 1], self._shifts))
            return clean

        noise = step_noise(model, reading, tokens, self.sampling.seed)
        return SAMPLERS[self.sampling.sampler](denoise, noise, self._times, functools.partial(model.pin, context))

    def _cost(self, terms: Tensor, plans: Tensor, lead: Tensor) -> Tensor:
        """Hazards always count in full. A style replaces the check's own taste with nearness to its sample."""
        cost = terms @ self._weights
        if self.style.strategy == BASE.strategy:
            return cost
        taste = terms[..., TERM.progress : TERM.unsafe] @ self._weights[TERM.progress : TERM.unsafe]
        departure = (plans - lead)[..., :JUDGED_POSES, :2].norm(dim=-1).mean(-1)
        return cost + self.style.intensity * (_LOYALTY * departure - taste)

    def _choose(self, reading: Reading, plans: Tensor, broken: Tensor) -> Decision:
        terms = reading.judge(plans)
        unsafe = (terms[..., TERM.unsafe] > 0) | broken
        least, chosen = self._cost(terms, plans, plans[:, :1]).masked_fill(broken, torch.inf).min(1)
        plan = plans[torch.arange(len(plans), device=plans.device), chosen]
        rows = unsafe.all(1).nonzero()[:, 0]
        if len(rows):
            stuck = reading.select(rows)
            rescues = _rescues(stuck)
            cost, best = self._cost(stuck.judge(rescues), rescues, plans[rows, :1]).min(1)
            better = cost < least[rows] - _FALLBACK_MARGIN
            plan[rows[better]], chosen[rows[better]] = rescues[better, best[better]], FALLBACK
        return Decision(plan, plans, chosen, unsafe)
