"""Rewards of candidate plans, from the engine's step terms [..., steps, METRIC], and the diversity of a group."""

from __future__ import annotations

import numpy as np
import shapely
import torch
from torch import Tensor

from nuplan_mdiff_planner.safety.check import check_plans
from nuplan_mdiff_planner.safety.costs import WEIGHTS
from nuplan_mdiff_planner.scene.context import SceneContext
from simulator_accel import METRIC, Simulation, has_crashed
from simulator_accel.kernel_api import EGO_HALF_WIDTH, weighted_terms

from ..own_code import score_with
from .recipe import RftRecipe

_CRASH_MARGIN = 0.5  # between the best plan that crashes and the worst that does not; half of nuPlan's score
_FORKED_ROWS = 32  # at once on a CPU. So few stay in its cache, and their memory is used again
_HIGHEST_COST = 200.0  # about that of a collision in two seconds


def tracked_terms(simulation: Simulation, plans: Tensor, steps: int) -> Tensor:
    """The step terms [B, K, steps, METRIC] of plans [B, K, poses, 3], each tracked in a copy of its row."""
    rows = torch.arange(len(plans), device=plans.device).repeat_interleave(plans.shape[1])
    size = len(rows) if plans.is_cuda else _FORKED_ROWS * torch.get_num_threads()
    parts = zip(rows.split(size), plans.flatten(0, 1).split(size))
    return torch.cat([simulation.fork(some).scored_step(own, steps) for some, own in parts]).unflatten(
        0, plans.shape[:2]
    )


def _running_scores(terms: Tensor) -> Tensor:
    """The step reward of PlannerRFT, Appendix C, at each step.

        R = Col DAC WD (5 TTC + 5 EP + 2 Comfort + 4 Speed) / 16

    These are nuPlan's terms for collisions, the drivable area, the driving direction, time to collision, progress,
    comfort and the speed limit. As in nuPlan, a fault also counts at every later step. Running a red light halves R.
    """
    worst = terms.cummin(-2).values
    steps = torch.arange(1, terms.shape[-2] + 1, device=terms.device)
    weighted = weighted_terms(
        terms[..., METRIC.ego_progress_along_expert_route],
        worst[..., METRIC.time_to_collision_within_bound],
        terms[..., METRIC.speed_limit_compliance].cumsum(-1) / steps,
        worst[..., METRIC.ego_is_comfortable],
    )
    gates = [METRIC.no_ego_at_fault_collisions, METRIC.drivable_area_compliance, METRIC.driving_direction_compliance]
    return worst[..., gates].prod(-1) * (1 + worst[..., METRIC.red_light_compliance]) / 2 * weighted


def survival_reward(terms: Tensor) -> Tensor:
    """The survival reward, PlannerRFT Eq. 6.

        R_survival = (1 / T) sum_t R_t prod_(j <= t) [R_j != 0]

    R_t is the reward at step t of T. It is already 0 from a crash on, so a later crash is better than an earlier one.
    """
    return _running_scores(terms).mean(-1).float()


def terminal_reward(terms: Tensor) -> Tensor:
    return _running_scores(terms)[..., -1].float()


REWARDS = {"survival": survival_reward, "terminal": terminal_reward}


def progress_bonus(terms: Tensor) -> Tensor:
    """A metre counts most when far behind the expert, since nuPlan gives 0 under a fifth of its progress."""
    return terms[..., METRIC.ego_progress_along_expert_route].sqrt().mean(-1).float()


def check_costs(context: SceneContext, plans: Tensor) -> Tensor:
    """The safety check's cost of plans [B, K, poses, 3]. Most groups have no crash to tell them apart."""
    terms = check_plans(context, plans)
    return (terms @ terms.new_tensor(WEIGHTS)).clamp(max=_HIGHEST_COST).float()


def rank_crashes_last(shaped: Tensor, among_crashes: Tensor, terms: Tensor) -> Tensor:
    """Replaces the rewards [B, K] of plans that crash with `among_crashes`, moved below the rest of their group."""
    # nuPlan only halves the score for one cone or barrier. That is a crash too, if some plan of the group avoids it.
    collisions = terms[..., METRIC.no_ego_at_fault_collisions].amin(-1)
    crashed = has_crashed(terms).any(-1) | (collisions < collisions.amax(-1, keepdim=True))
    worst_safe = shaped.masked_fill(crashed, torch.inf).amin(-1, keepdim=True)
    best_crash = among_crashes.masked_fill(~crashed, -torch.inf).amax(-1, keepdim=True)
    shift = (worst_safe - best_crash - _CRASH_MARGIN).nan_to_num(posinf=0.0)  # 0 unless a group has both kinds
    return torch.where(crashed, among_crashes + shift, shaped)


def group_rewards(context: SceneContext, plans: Tensor, terms: Tensor, recipe: RftRecipe) -> tuple[Tensor, Tensor]:
    """The recipe's reward [B, K] for each plan, and the shaped reward that GRPO learns from."""
    named = REWARDS.get(recipe.reward)
    rewards = among_crashes = named(terms) if named else score_with(recipe.reward, context, plans, terms)
    shaped = rewards + recipe.progress_weight * progress_bonus(terms)
    if recipe.shaping_weight:
        shaped -= recipe.shaping_weight * check_costs(context, plans)
    if named is survival_reward:  # a step more of survival outweighs any difference in the steps before
        among_crashes = ((has_crashed(terms).cumsum(-1) == 0).sum(-1) + rewards) / terms.shape[-2]
    return rewards, rank_crashes_last(shaped, among_crashes, terms)


def diversity(plans: Tensor) -> float:
    """For plans [B, K, poses, 3], the mean share of a group's swept area that one plan leaves uncovered."""
    swept = shapely.buffer(shapely.linestrings(plans[..., ::5, :2].cpu().numpy()), EGO_HALF_WIDTH, quad_segs=2)
    return float(np.mean(1 - shapely.area(swept).mean(1) / shapely.area(shapely.union_all(swept, axis=1))))
