"""A style's reward: weighted named terms from a YAML file, less the safety check's hazards."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field, field_validator
from torch import Tensor

from nuplan_mdiff_planner.safety.check import check_plans
from nuplan_mdiff_planner.safety.costs import HAZARD_WEIGHTS, WEIGHTS, add_motion_costs, jerk_between, overspeed
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.frenet import following_speed, line_value, locate
from nuplan_mdiff_planner.scene.layout import FORECAST_FRAMES, FORECAST_SECONDS, LINE, OWN, Scene
from nuplan_mdiff_planner.yaml_files import bundled_or_own, read_yaml, validated
from simulator_accel import PLAN_POSES, STEP_SECONDS
from simulator_accel.kernel_api import Array, Kernel, norm, wrap

from ..own_code import import_callable, is_import_path, score_with

_STRIDE = 5  # poses between samples
_DISCOUNT = math.exp(-_STRIDE * STEP_SECONDS / 6.0)
_EXTRA_HEADWAY = 1.0  # s
_BRISK_SPEED = 15.5  # m/s; without a limit, no style gains by exceeding both this and the traffic's speed


class _Measure(NamedTuple):
    """Discounted integrals over a plan's 8 s. All but speed are costs, and so count negatively."""

    speed: int = 0  # m/s
    haste: int = 1  # speed above 80% of the ceiling speed, squared and scaled to that band
    overspeed: int = 2  # m/s above the ceiling speed
    headway: int = 3  # m/s above the speed that would keep a second more to the leader
    acceleration: int = 4  # squared
    jerk: int = 5  # squared
    cornering: int = 6  # lateral acceleration, squared
    offset: int = 7  # from the reference line
    excess: int = 8  # speed that no style may ask for


MEASURE = _Measure()
STYLE_TERMS = MEASURE._fields[: MEASURE.excess]
_EXCESS_WEIGHT = 1.5


class StyleReward(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$", description="Of the strategy and its head.")
    terms: dict[str, float] = Field(min_length=1, description="Weights from 0 to 100, by name or import path.")
    caution: float = Field(default=1.0, ge=0, le=100, description="Scales the lesser hazards, in training only.")

    @field_validator("name")
    @classmethod
    def _not_base(cls, name: str) -> str:
        if name == "base":
            raise ValueError("the base head is what styles are tuned from; choose another name")
        return name

    @field_validator("terms")
    @classmethod
    def _known(cls, terms: dict[str, float]) -> dict[str, float]:
        for name, weight in terms.items():
            if is_import_path(name):
                import_callable(name)
            elif name not in STYLE_TERMS:
                raise ValueError(f"unknown term {name!r}; the terms are {', '.join(STYLE_TERMS)}, or import paths")
            if not 0 <= weight <= 100:
                raise ValueError(f"the weight of {name} must be from 0 to 100")
        return terms

    def __call__(self, context: SceneContext, plans: Tensor) -> Tensor:
        """[B, K] for plans [B, K, PLAN_POSES, 3]."""
        measures = context.empty(plans.shape[1], len(MEASURE)).zero_()
        measure_plans(plans.shape[0] * plans.shape[1], context.scene, plans, measures)
        costs = [self.terms.get(name, 0.0) for name in STYLE_TERMS] + [_EXCESS_WEIGHT]
        costs[MEASURE.speed] *= -1
        scaled = {name: self.caution * getattr(WEIGHTS, name) for name in ("tailgating", "clearance", "discomfort")}
        hazards = check_plans(context, plans) @ measures.new_tensor(HAZARD_WEIGHTS._replace(**scaled))
        # Hazards grow with the reward for speed, so that no weight can outbid them.
        guard = max(self.terms.get("speed", 0.0), 1.0)
        costs[MEASURE.excess] *= guard
        own = sum(
            weight * score_with(name, context, plans) for name, weight in self.terms.items() if is_import_path(name)
        )
        return -(measures @ measures.new_tensor(costs) + guard * hazards + own).to(torch.float32)


def read_style(name_or_file: str) -> StyleReward:
    path = bundled_or_own("styles", name_or_file)
    return validated(StyleReward, read_yaml(path), path)


@Kernel
def measure_plans(i: int, scene: Scene, plans: Array, measures: Array) -> None:
    b, k = i // plans.shape[1], i % plans.shape[1]
    line, own, plan, out = scene.line[b], scene.own[b], plans[b, k], measures[b, k]
    station, speed, acceleration = own[OWN.station], own[OWN.speed], own[OWN.acceleration]
    seconds = weight = _STRIDE * STEP_SECONDS
    for pose in range(_STRIDE, PLAN_POSES, _STRIDE):
        at = min(pose, PLAN_POSES - 2)
        new_speed = norm(plan[at + 1, 0] - plan[at, 0], plan[at + 1, 1] - plan[at, 1]) / STEP_SECONDS
        jerk = jerk_between(acceleration, (new_speed - speed) / seconds, seconds)
        acceleration, speed = (new_speed - speed) / seconds, new_speed
        station, offset = locate(line, plan[pose, 0], plan[pose, 1], station + speed * seconds)
        ceiling, limit = line_value(line, station, LINE.ceiling), line_value(line, station, LINE.limit)
        frame = min(int(pose * STEP_SECONDS / FORECAST_SECONDS), FORECAST_FRAMES - 1)
        others, later = scene.futures[b, frame, : int(own[OWN.tracked])], pose * STEP_SECONDS - frame * FORECAST_SECONDS
        following = following_speed(scene.objects[b], others, later, station, offset)
        distant = min(following, following_speed(scene.objects[b], others, later - _EXTRA_HEADWAY, station, offset))
        utmost = min(min(1.4 * ceiling, limit if limit > 0 else max(ceiling, _BRISK_SPEED)), following + 2.0)
        excess = max(speed - utmost, 0.0)
        out[MEASURE.speed] += weight * speed
        out[MEASURE.haste] += weight * max(speed - 0.8 * ceiling, 0.0) ** 2 / (0.2 * ceiling + 0.5)
        out[MEASURE.overspeed] += weight * overspeed(line, station, speed)
        out[MEASURE.headway] += weight * max(speed - distant, 0.0)
        add_motion_costs(acceleration, jerk, weight, out, (MEASURE.acceleration, MEASURE.jerk))
        out[MEASURE.cornering] += weight * (speed * wrap(plan[pose, 2] - plan[pose - _STRIDE, 2]) / seconds) ** 2
        out[MEASURE.offset] += weight * offset * offset / (0.5 + abs(offset))
        out[MEASURE.excess] += weight * excess * (1 + excess / 4)
        weight *= _DISCOUNT
