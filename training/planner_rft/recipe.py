"""PlannerRFT's settings."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from ..groups import ClosedLoopRecipe


class RftRecipe(ClosedLoopRecipe):
    selection: Literal["all", "lt90", "fail"] = "lt90"  # by the starting model's unchecked score
    iterations: int = Field(default=450, ge=1)
    steps: int = Field(default=16, ge=1)  # of each environment in an iteration
    validate_every: int = Field(default=450, ge=1)
    bfloat16: bool = True

    exploration: Literal["none", "uniform", "fixed", "learned"] = "learned"
    lateral_range: float = Field(default=0.35, ge=0)  # m
    longitudinal_range: float = Field(default=0.2, ge=0)  # share of the ego's speed
    least_guided_speed: float = Field(default=6.0, ge=0)  # m/s; a share of a standing car's would explore nothing
    denoising_steps: int = Field(default=5, ge=2)
    least_deviation: float = Field(default=0.1, gt=0)  # of a denoising step; the last would otherwise have none

    ppo_learning_rate: float = Field(default=2.5e-4, gt=0)
    ppo_epochs: int = Field(default=4, ge=1)
    discount: float = Field(default=0.99, gt=0, lt=1)
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    clip: float = Field(default=0.2, gt=0)
    value_weight: float = Field(default=0.5, ge=0)
    entropy_weight: float = Field(default=0.01, ge=0)

    grpo_learning_rate: float = Field(default=2.5e-4, gt=0)
    grpo_updates: int = Field(default=8, ge=1)  # in an iteration, over one pass through its groups
    group_size: int = Field(default=8, ge=2)
    group_every: int = Field(default=2, ge=1)  # steps; groups a tenth of a second apart are nearly the same
    reward: Literal["survival", "terminal"] = "survival"
    reward_steps: int = Field(default=40, ge=1, le=70)
    shaping_weight: float = Field(default=0.005, ge=0)  # of the safety check's cost, which sees near misses too
    progress_weight: float = Field(default=4.0, ge=0)  # offsets the caution that tracking without replanning breeds
    advantage_floor: float = Field(default=0.07, gt=0)
    denoising_discount: float = Field(default=0.8, gt=0, le=1)
    cloning_weight: float = Field(default=0.04, ge=0)
