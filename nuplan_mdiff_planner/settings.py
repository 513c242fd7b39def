"""The planner's configuration."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Optional

from pydantic import ConfigDict, Field, field_validator

from simulator_accel import resolve_device

from .backbones.checkpoint import bundled_checkpoint, shared_model
from .language import LLMConfig, TimedStyle
from .policy import Policy, Sampling
from .strategy import Style


class PlannerConfig(Sampling):
    """The keys of `config/planner/mdiff_planner.yaml`."""

    model_config = ConfigDict(hide_input_in_errors=True)  # it could be a misplaced API key

    strategy: str = "base"
    intensity: float = Field(default=1.0, ge=0, le=1)
    prompt: Optional[str] = None
    prompt_file: Optional[Path] = None
    checkpoint: Optional[Path] = None
    device: str = "cpu"
    llm: Optional[LLMConfig] = None
    name: Optional[str] = Field(default=None, pattern=r"^\w[\w .+=-]{0,99}$")  # the devkit makes a folder of it

    @field_validator("llm", mode="before")
    @classmethod
    def _without_nulls(cls, llm: Any) -> Any:
        """The YAML file lists the keys as null, so that Hydra lets users override them."""
        if not isinstance(llm, dict):
            return llm
        return {key: value for key, value in llm.items() if value is not None} or None

    @property
    def style(self) -> Style:
        return Style(strategy=self.strategy, intensity=self.intensity)

    def run_name(self, opening: Style, schedule: Sequence[TimedStyle] = ()) -> str:
        """`name`, or else one that differs wherever the drive can: the style in words, and a digest of the rest."""
        if self.name:
            return self.name
        parts = ["MDiffPlanner"]
        if opening.strategy != Style().strategy:
            parts += [opening.strategy] + [f"{opening.intensity:g}"] * (opening.intensity != 1)
        parts += ["unchecked"] * (not self.safety_check)
        named = {"strategy", "intensity", "prompt", "prompt_file", "llm", "safety_check", "device"}
        others = self.model_dump(mode="json", exclude=named, exclude_defaults=True)
        if others or schedule:
            parts.append(hashlib.sha256(repr((others, tuple(schedule))).encode()).hexdigest()[:6])
        return "-".join(parts)

    def policy(self) -> Policy:
        """Raises ValueError or OSError if the device, checkpoint or strategy will not do."""
        model = shared_model(self.checkpoint or bundled_checkpoint(), resolve_device(self.device))
        return Policy(model, self, self.style)
