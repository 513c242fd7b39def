"""The safety check: drives each plan for 5 s with nuPlan's tracker and vehicle model, and adds up its cost terms.

Simulating proposals and scoring the result is PDM-Closed's idea (Dauner et al., 2023).
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from simulator_accel import EGO, STATUS, STEP_SECONDS, Observation
from simulator_accel.kernel_api import (
    LANE_SET_SIZE,
    LOOK_AHEAD,
    PROFILE,
    Array,
    Kernel,
    Roads,
    centre_acceleration,
    fit_plan,
    scalar,
    track_plan,
    vehicle_rectangle,
)

from ..scene.context import SceneContext
from ..scene.frenet import locate
from ..scene.layout import FORECAST_FRAMES, FORECAST_SECONDS, OWN, Scene, vehicle_of
from .costs import DISCOUNT, FORECAST_DISCOUNT, TERM, Frame, add_frame_costs, add_step_costs, put_safety_first

_STEPS_PER_FRAME = round(FORECAST_SECONDS / STEP_SECONDS)
CHECKED_POSES = (FORECAST_FRAMES - 1) * _STEPS_PER_FRAME + LOOK_AHEAD + 1
_SMOOTHING = 0.5  # of the acceleration at each step; it stands in for nuPlan's filter


class Workspace(NamedTuple):
    """Room for one rollout in each row."""

    ego: Array
    profile: Array
    lanes: Array
    plan: Array


def allocate_workspace(count: int, device: torch.device) -> Workspace:
    shapes = (len(EGO),), (len(PROFILE), CHECKED_POSES), (CHECKED_POSES, 3)
    ego, profile, plan = (torch.empty(count, *shape, dtype=torch.float64, device=device) for shape in shapes)
    return Workspace(ego, profile, torch.zeros(count, LANE_SET_SIZE, dtype=torch.int32, device=device), plan)


@scalar
def check_plan(
    roads: Roads, seen: Observation, scene: Scene, b: int, plan: Array, work: Workspace, row: int, terms: Array
) -> None:
    """Fills `terms` [TERM] for a plan of CHECKED_POSES poses in row `b`, using one row of the workspace."""
    ego, profile, map_index = work.ego[row], work.profile[row], seen.status[b, STATUS.map]
    vehicle = vehicle_of(scene.own[b])
    for column in range(len(EGO)):
        ego[column] = seen.ego[b, column]
    for column in range(len(TERM)):
        terms[column] = 0.0
    fit_plan(plan, profile)
    station, forward = scene.own[b, OWN.station], centre_acceleration(ego, vehicle.centre)
    weight = forecast_weight = FORECAST_SECONDS
    for number in range(1, FORECAST_FRAMES):
        for step in range((number - 1) * _STEPS_PER_FRAME, number * _STEPS_PER_FRAME):
            acceleration = ego[EGO.acceleration]
            track_plan(ego, plan, profile, step, STEP_SECONDS, vehicle.wheelbase)
            forward += _SMOOTHING * (centre_acceleration(ego, vehicle.centre) - forward)
            add_step_costs(
                ego, acceleration, forward, seen.status[b, STATUS.step] + step, weight / _STEPS_PER_FRAME, terms
            )
        speed, before = max(ego[EGO.speed], 0.0), station
        station, offset = locate(scene.line[b], ego[EGO.x], ego[EGO.y], station + speed * FORECAST_SECONDS)
        now = Frame(
            number, vehicle_rectangle(ego, vehicle), speed, station, offset, station - before, weight, forecast_weight
        )
        if add_frame_costs(roads, map_index, scene, b, now, work.lanes[row], terms):
            break
        weight *= DISCOUNT
        forecast_weight *= FORECAST_DISCOUNT
    put_safety_first(terms)


@Kernel
def check_each_plan(
    i: int, roads: Roads, seen: Observation, scene: Scene, plans: Array, work: Workspace, terms: Array
) -> None:
    b, k = i // plans.shape[1], i % plans.shape[1]
    check_plan(roads, seen, scene, b, plans[b, k, :CHECKED_POSES], work, i, terms[b, k])


def check_plans(context: SceneContext, plans: Tensor) -> Tensor:
    """The terms [B, K, TERM] of plans [B, K, poses, 3]."""
    count, terms = len(context) * plans.shape[1], context.empty(plans.shape[1], len(TERM))
    work = allocate_workspace(count, context.device)
    check_each_plan(count, context.roads, context.seen, context.scene, plans.contiguous(), work, terms)
    return terms


@Kernel
def take_first_step(b: int, egos: Array, plans: Array, wheelbase: float, profiles: Array) -> None:
    fit_plan(plans[b], profiles[b])
    track_plan(egos[b], plans[b], profiles[b], 0, STEP_SECONDS, wheelbase)


def first_steps(egos: Tensor, plans: Tensor, wheelbase: float) -> Tensor:
    """The states [B, EGO] in which the check has the egos after one step of plans [B, poses, 3]."""
    egos, profiles = egos.clone(), plans.new_empty(len(plans), len(PROFILE), plans.shape[1])
    take_first_step(len(egos), egos, plans.contiguous(), wheelbase, profiles)
    return egos
