"""PlannerRFT's settings."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator

from ..groups import ClosedLoopRecipe
from ..own_code import import_callable, is_import_path

GRADIENT_NORM = 0.5  # at which both PPO and GRPO clip


class RftRecipe(ClosedLoopRecipe):
    selection: Literal["all", "lt90", "fail"] = Field(
        default="lt90", description="Train on all scenarios, those where the start scores under 90, or its crashes."
    )
    iterations: int = Field(default=450, ge=1, description="Each drives for `steps`, and then runs PPO and GRPO.")
    steps: int = Field(default=16, ge=1, description="Of each environment in an iteration.")
    validate_every: int = Field(default=450, ge=1, description="Iterations between validations, back from the last.")
    bfloat16: bool = Field(default=True, description="Whether the network runs in mixed precision.")

    exploration: Literal["none", "uniform", "fixed", "learned"] = Field(
        default="learned", description="How guidance is drawn. `fixed` keeps the exploration policy as it starts."
    )
    lateral_range: float = Field(default=0.35, ge=0, description="Lambda_lat, the widest sideways guidance, in metres.")
    longitudinal_range: float = Field(default=0.2, ge=0, description="Lambda_lon, as a share of the ego's speed.")
    least_guided_speed: float = Field(
        default=6.0, ge=0, description="The least speed in m/s that the share is taken of, so a standing car explores."
    )
    denoising_steps: int = Field(default=5, ge=2, description="Of stochastic DDIM, in each chain.")
    least_deviation: float = Field(default=0.1, gt=0, description="Of a denoising step; the last would have none.")

    ppo_learning_rate: float = Field(default=2.5e-4, gt=0, description="At the start; it falls along a cosine.")
    ppo_epochs: int = Field(default=4, ge=1, description="Updates of the exploration policy in an iteration.")
    discount: float = Field(default=0.99, gt=0, lt=1, description="Gamma, for each step of the closed loop.")
    gae_lambda: float = Field(default=0.95, ge=0, le=1, description="Lambda of generalised advantage estimation.")
    clip: float = Field(default=0.2, gt=0, description="How far PPO's likelihood ratio may move from 1 and still gain.")
    value_weight: float = Field(default=0.5, ge=0, description="Of the value's squared error in PPO's loss.")
    entropy_weight: float = Field(default=0.01, ge=0, description="Of the policy's entropy in PPO's loss.")

    grpo_learning_rate: float = Field(default=2.5e-4, gt=0, description="At the start; it falls along a cosine.")
    grpo_updates: int = Field(default=8, ge=1, description="In an iteration, over one pass through its groups.")
    group_size: int = Field(default=8, ge=2, description="Candidates in a group.")
    group_every: int = Field(
        default=2, ge=1, le=20, description="Steps between groups. One of a group's plans is driven until the next."
    )
    reward: str = Field(
        default="survival",
        description="`survival`, the mean score until a crash; `terminal`, the last score; or an import path.",
    )
    reward_steps: int = Field(default=40, ge=1, le=70, description="For which a candidate is tracked and scored.")
    shaping_weight: float = Field(
        default=0.005, ge=0, description="Of the safety check's cost, which sees near misses too. It is subtracted."
    )
    progress_weight: float = Field(
        default=4.0, ge=0, description="Of a bonus for progress. Without it, tracking one plan for 4 s teaches caution."
    )
    advantage_floor: float = Field(default=0.07, gt=0, description="Epsilon, added to a group's reward deviation.")
    denoising_discount: float = Field(default=0.8, gt=0, le=1, description="Gamma, for each noisier denoising step.")
    cloning_weight: float = Field(default=0.04, ge=0, description="c_b, the weight of cloning the reference DiT.")

    @property
    def decisions(self) -> int:
        """In an iteration, for each environment."""
        return -(-self.steps // self.group_every)

    @field_validator("reward")
    @classmethod
    def _known(cls, reward: str) -> str:
        if is_import_path(reward):
            import_callable(reward)
        elif reward not in ("survival", "terminal"):
            raise ValueError("use 'survival', 'terminal', or an import path such as my_module:my_reward")
        return reward
