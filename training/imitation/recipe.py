"""Imitation's settings."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, field_validator

from nuplan_mdiff_planner.backbones.compact.backbone import CompactArchitecture
from nuplan_mdiff_planner.backbones.registry import Architecture, register_backbone

from ..own_code import import_callable, is_import_path
from ..run_folder import StageRecipe


class ImitationRecipe(StageRecipe):
    architecture: Architecture = Field(
        default=CompactArchitecture(),
        description="The backbone and its sizes, unless the run starts from a checkpoint.",
    )
    labels: Literal["teacher", "log"] = Field(default="teacher", description="The search teacher or the logged driver.")
    rounds: int = Field(default=14, ge=1, description="Each labels more states, and then fits all labels so far.")
    states_per_round: int = Field(default=16_000, ge=0, description="To label in each round after the first.")
    first_round_states: int = Field(default=40_000, ge=1, description="To label in the first round.")
    label_every: int = Field(default=4, ge=1, le=20, description="Steps between the labelled states of a drive.")
    updates_per_round: int = Field(default=500, ge=1, description="Steps of the optimiser.")
    batch_size: int = Field(default=256, ge=1, description="Samples in an update.")
    optimiser: Literal["muon", "adamw"] = Field(default="muon", description="For matrices; AdamW trains the rest.")
    learning_rate: float = Field(
        default=2e-3, gt=0, description="The peak, after a warm-up of 100 updates. It falls over the last 70% of them."
    )
    weight_decay: float = Field(default=0.05, ge=0, description="Of matrices.")
    ego_weight: float = Field(default=10.0, gt=0, description="Alpha in loss = neighbours + alpha * ego.")
    ema_decay: float = Field(default=0.995, ge=0, lt=1, description="Of the weights' moving average, for each update.")
    perturbation_rate: float = Field(default=0.06, ge=0, le=1, description="Share of states whose ego is perturbed.")
    validate_every: int = Field(default=4, ge=1, description="Rounds between validations, back from the last.")
    bfloat16: bool = Field(default=True, description="Whether the network runs in mixed precision.")

    @field_validator("architecture", mode="before")
    @classmethod
    def _register_own(cls, given: Any) -> Any:
        """Its `backbone` may be the import path of a class, which then goes by its registered name."""
        if isinstance(given, dict) and is_import_path(given.get("backbone")):
            return {**given, "backbone": register_backbone(import_callable(given["backbone"]))}  # type: ignore[arg-type]
        return given
