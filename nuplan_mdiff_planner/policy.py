"""Sample, check, choose: the driving policy, for a batch of observations on either device."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, Optional, Protocol

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from simulator_accel import KIND, STATUS

from .backbones.heads import BASE
from .backbones.interface import Backbone
from .diffusion.guidance import guide
from .diffusion.samplers import SAMPLERS
from .diffusion.schedule import even_times
from .language import TimedRequest
from .safety.check import CHECKED_POSES, check_plans
from .safety.costs import PREFERENCE_WEIGHTS, SAFETY_FIRST, TERM
from .safety.lattice import best_lattice_motion
from .safety.stops import FIRM, HARD, aimed_speeds, stopping_plans
from .scene.context import SceneContext
from .scene.layout import OBJECT, OPTION, OPTIONS, OWN, STOP
from .scene.motion import expand_motions
from .scene.right_of_way import is_at_sign
from .scene.wishes import wishes_for
from .strategy import Style

FALLBACK = -1
_FREE_SAMPLES = 2
# The other candidates are guided away from the first: metres to the left, and m/s.
_SHIFTS = (
    *((0.0, speed) for speed in (0.75, -0.75, 2.1, -2.1, -4.5, -8.0, 5.0)),
    *((side * left, speed) for left, speed in ((0.2, 0.0), (0.6, 0.0), (0.6, -3.0)) for side in (1, -1)),
)
NOISE_SCALE = 0.5
_NOISE_PERIOD = 256  # steps
_LOYALTY = 1.5  # the cost of a metre's mean distance from a style's own sample
_LINE_MARGIN = 3.0  # by which another line may cost more and still be tried, since its plan may cost less
_OF_THE_ROW = ("plan", "chosen", "sample")  # the other fields of a decision have an entry for each candidate
_UNUSED = {"unsafe": True, "costs": torch.inf, "drawn": False}
_HALTING_SPEED = 0.6  # m/s, from which the tracker alone would creep on for seconds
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
    terms: Tensor | None = None  # [B, K, TERM], if the candidates were checked
    costs: Tensor | None = None  # [B, K] by which they were ranked
    sample: Tensor | None = None  # what the backbone drew, the neighbours' futures included
    manoeuvres: Tensor | None = None  # [B, K] the MANOEUVRE of each candidate's line
    drawn: Tensor | None = None  # [B, K]; false for the room that other rows' further lines take


class Driver(Protocol):
    def __call__(self, context: SceneContext) -> Decision: ...


def only_plan(plans: Tensor, rule_made: bool) -> Decision:
    """A decision without a choice, from plans [B, 1, PLAN_POSES, 3]."""
    chosen = torch.full((len(plans),), FALLBACK if rule_made else 0, device=plans.device)
    return Decision(plans[:, 0], plans, chosen, torch.zeros(plans.shape[:2], dtype=torch.bool, device=plans.device))


def must_halt(context: SceneContext) -> Tensor:
    """[B] whether the ego touches something that holds it, or has all but stopped at a stop sign or as ordered."""
    own = context.scene.own
    is_held = (own[:, OWN.stop_reason] == STOP.contact) | (own[:, OWN.halting] > 0)
    return is_held | (is_at_sign(own.T) & (own[:, OWN.speed] < _HALTING_SPEED))


def halt_where_due(context: SceneContext, decision: Decision) -> Decision:
    own = context.scene.own
    is_waiting = (own[:, OWN.exposed] > 0) & (aimed_speeds(decision.plan) < _HALTING_SPEED)
    rows = (must_halt(context) | is_waiting).nonzero()[:, 0]
    if len(rows):
        other = context.scene.objects[rows, own[rows, OWN.held_by].long()]
        # Braking hard beside a moving vehicle would invite a second collision.
        is_traffic = (other[:, OBJECT.kind] == KIND.vehicle) & (other[:, OBJECT.moving] > 0)
        is_urgent = ((own[rows, OWN.stop_reason] == STOP.contact) & ~is_traffic) | is_waiting[rows]
        stops = torch.where(is_urgent, HARD, FIRM)
        decision.plan[rows] = stopping_plans(context.select(rows))[range(len(rows)), stops]
        decision.chosen[rows] = FALLBACK
    return decision


def _lattice_plans(context: SceneContext) -> Tensor:
    return expand_motions(context, best_lattice_motion(context)[:, None])


def fallback_driver(context: SceneContext) -> Decision:
    return halt_where_due(context, only_plan(_lattice_plans(context), rule_made=True))


def _rescues(context: SceneContext) -> Tensor:
    """The rule-made plans [B, 3, PLAN_POSES, 3] that may replace unsafe samples."""
    return torch.cat([_lattice_plans(context), stopping_plans(context)], 1)


@functools.lru_cache(maxsize=8)
def _noise_table(seed: int, tokens: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """[steps, tokens, *shape]. A token's noise does not depend on how many others there are."""
    noise = np.random.default_rng(seed).standard_normal((tokens, _NOISE_PERIOD, *shape), np.float32)
    return torch.from_numpy(NOISE_SCALE * noise).transpose(0, 1).to(device)


def step_noise(model: Backbone, context: SceneContext, tokens: int, seed: int) -> Tensor:
    """The sample that denoising starts from."""
    steps = context.seen.status[:, STATUS.step].long() % _NOISE_PERIOD
    return _noise_table(seed, tokens, model.trajectory_shape, context.device)[steps]


@functools.lru_cache(maxsize=32)
def _wishes(style: Style, seed: int, device: torch.device) -> Tensor:
    return torch.tensor(wishes_for(style, seed), dtype=torch.float64, device=device)


class _Verdict(NamedTuple):
    """The best that each row can do along its line."""

    decision: Decision
    cost: Tensor  # [B] of the plan, with that of the line
    regret: Tensor  # [B] the same for its hazards alone: no line that costs more than this is worth trying


class Policy:
    """Keeps nothing between steps: a plan depends on the scene context, the style and the seed alone."""

    prompts: tuple[TimedRequest, ...] = ()  # for every drive; a `Chauffeur` carries them out

    def __init__(self, model: Backbone, sampling: Sampling | None = None, style: Style = BASE) -> None:
        self.model, self.sampling = model, sampling or Sampling()
        self.set_style(style)
        self._shifts = next(model.parameters()).new_tensor(_SHIFTS)
        self._weights = self._shifts.new_tensor(SAFETY_FIRST, dtype=torch.float64)
        self._preference_weights = self._weights.new_tensor(PREFERENCE_WEIGHTS)
        self._hazard_weights = self._weights - self._preference_weights
        calls = self.sampling.sampling_steps or model.network_calls
        self._times = model.solver_times(calls) if self.sampling.sampler == "dpm_solver" else even_times(calls)

    def set_style(self, style: Style) -> None:
        self.model.heads[style.strategy]  # raises for a strategy that the checkpoint lacks
        self.style = style
        self.wishes = _wishes(style, self.sampling.seed, next(self.model.parameters()).device)

    @torch.no_grad()
    def __call__(self, context: SceneContext) -> Decision:
        """If another line than the context's wins, the context takes that one over."""
        if self.sampling.safety_check:
            return halt_where_due(context, self._try_other_lines(context, self._choose(context)))
        sample, plans, broken = self._draw(context)
        decision = only_plan(plans, rule_made=False)._replace(sample=sample)
        rows = broken.nonzero()[:, 0]
        if len(rows):
            decision.plan[rows], decision.chosen[rows] = fallback_driver(context.select(rows)).plan, FALLBACK
        return decision

    def _draw(self, context: SceneContext) -> tuple[Tensor, Tensor, Tensor]:
        """A sample, its plans, and which of them were not finite."""
        sample = self.sample(context)
        broken = ~sample[:, self.model.neighbours :].flatten(2).sum(-1).isfinite()
        return sample, self.model.plans(context, sample.nan_to_num(0, 0, 0).clamp(-50, 50)), broken

    def warm_up(self, context: SceneContext) -> None:
        """Runs every kernel that a step may need."""
        self(context)
        _rescues(context.select(context.route_indices.new_zeros(1)))

    def sample(self, context: SceneContext) -> Tensor:
        model, style = self.model, self.style
        encoding = model.encode(model.features(context))
        lead = model.neighbours
        tokens = lead + (_FREE_SAMPLES + len(_SHIFTS) if self.sampling.safety_check else 1)

        def denoise(sample: Tensor, t: float) -> Tensor:
            clean = model.denoise(encoding, sample, t, style)
            if self.sampling.safety_check:
                guided = slice(lead + _FREE_SAMPLES, None)
                clean[:, guided] = guide(clean[:, guided], model.guidance(clean[:, lead : lead + 1], self._shifts))
            return clean

        noise = step_noise(model, context, tokens, self.sampling.seed)
        return SAMPLERS[self.sampling.sampler](denoise, noise, self._times, functools.partial(model.pin, encoding))

    def _cost(self, terms: Tensor, plans: Tensor, lead: Tensor) -> Tensor:
        """Hazards always count in full. A style replaces the check's own preferences with nearness to its sample."""
        cost = terms @ self._weights
        if self.style.strategy == BASE.strategy:
            return cost
        preference = terms @ self._preference_weights
        departure = (plans - lead)[..., :CHECKED_POSES, :2].norm(dim=-1).mean(-1)
        return cost + self.style.intensity * (_LOYALTY * departure - preference)

    def _choose(self, context: SceneContext) -> _Verdict:
        sample, plans, broken = self._draw(context)
        terms, own = check_plans(context, plans), context.scene.own
        unsafe = (terms[..., TERM.unsafe] > 0) | broken
        every = torch.arange(len(plans), device=plans.device)
        line_costs = context.scene.options[every, own[:, OWN.option].long(), OPTION.cost]
        costs = self._cost(terms, plans, plans[:, :1]).masked_fill(broken, torch.inf) + line_costs[:, None]
        least, chosen = costs.min(1)
        plan, regret = plans[every, chosen], terms[every, chosen] @ self._hazard_weights + line_costs
        rows = unsafe.all(1).nonzero()[:, 0]
        if len(rows):
            stuck = context.select(rows)
            rescues = _rescues(stuck)
            cost, best = self._cost(check_plans(stuck, rescues), rescues, plans[rows, :1]).min(1)
            cost += line_costs[rows] + _FALLBACK_MARGIN
            better = cost < least[rows]
            plan[rows[better]], chosen[rows[better]] = rescues[better, best[better]], FALLBACK
            least[rows] = least[rows].minimum(cost)
        manoeuvres = own[:, OWN.manoeuvre, None].long().expand_as(unsafe)
        decision = Decision(plan, plans, chosen, unsafe, terms, costs, sample, manoeuvres, torch.ones_like(unsafe))
        return _Verdict(decision, least, regret)

    def _try_other_lines(self, context: SceneContext, first: _Verdict) -> Decision:
        """Draws candidates along each other open line that could win. They follow the first line's in the decision."""
        own, line_costs = context.scene.own, context.scene.options[..., OPTION.cost]
        slots = (torch.arange(OPTIONS, device=own.device) - own[:, OWN.option, None].long()) % OPTIONS
        rows, options = ((slots > 0) & (line_costs < first.regret[:, None] + _LINE_MARGIN)).nonzero().T
        if not len(rows):
            return first.decision
        others, slots = context.along(rows, options), slots[rows, options]
        second, count = self._choose(others), first.decision.candidates.shape[1]

        def by_line(ours: Tensor, theirs: Tensor, unused: float | None = None) -> Tensor:
            """[B, OPTIONS, ...]. Lines that were not tried repeat the first, or hold `unused`."""
            table = ours[:, None].repeat_interleave(OPTIONS, 1)
            if unused is not None:
                table[:, 1:] = unused
            table[rows, slots] = theirs
            return table

        best = by_line(first.cost, second.cost, torch.inf).argmin(1)
        won = (best[rows] == slots).nonzero()[:, 0]
        context.adopt(rows[won], others, won)
        merged = {}
        for name, ours, theirs in zip(Decision._fields, first.decision, second.decision):
            assert ours is not None and theirs is not None  # checked decisions have every field
            table = by_line(ours, theirs, _UNUSED.get(name))
            merged[name] = table[range(len(best)), best] if name in _OF_THE_ROW else table.flatten(1, 2)
        merged["chosen"] += count * best * (merged["chosen"] != FALLBACK)
        return Decision(**merged)
