"""The planner's configuration."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, Optional

from pydantic import ConfigDict, Field, PrivateAttr, field_validator

from simulator_accel import resolve_device

from .backbones.checkpoint import bundled_checkpoint, shared_model
from .backbones.interface import Backbone
from .language import LLMConfig, Request, TimedRequest, resolve_prompts
from .language.request import MAX_HEADWAY, MAX_SPEED
from .policy import Policy, Sampling
from .strategy import Style


class PlannerConfig(Sampling):
    """The keys of `config/planner/mdiff_planner.yaml`."""

    model_config = ConfigDict(hide_input_in_errors=True)  # it could be a misplaced API key

    strategy: str = "base"
    intensity: float = Field(default=1.0, ge=0, le=1)
    speed: Optional[float] = Field(default=None, gt=0, le=MAX_SPEED)  # m/s
    headway: Optional[float] = Field(default=None, gt=0, le=MAX_HEADWAY)  # s
    prompt: Optional[str] = None
    prompt_file: Optional[Path] = None
    checkpoint: Optional[Path] = None
    device: str = "cpu"
    llm: Optional[LLMConfig] = None
    name: Optional[str] = Field(default=None, pattern=r"^\w[\w .+=-]{0,99}$")  # the devkit makes a folder of it
    _prompts: Optional[tuple[TimedRequest, ...]] = PrivateAttr(None)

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

    @property
    def prompts(self) -> tuple[TimedRequest, ...]:
        """`speed` and `headway`, and then each prompt. They are read once, and copies of the config keep the reading.

        Raises ValueError or OSError if one cannot be read.
        """
        if self._prompts is None:
            keys, styles = Request(speed=self.speed, headway=self.headway), self._model().heads.styles
            read = resolve_prompts(self.prompt, self.prompt_file, styles, self.llm)
            self._prompts = (TimedRequest(0.0, "", keys), *read) if keys else read
        return self._prompts

    @property
    def opening_style(self) -> Style:
        """`style`, unless a prompt at the start asks for another."""
        return [self.style, *(asked.style for seconds, _, asked in self.prompts if seconds == 0 and asked.style)][-1]

    def run_name(self, opening: Style) -> str:
        """`name`, or else one that differs wherever the drive can: the style in words, and a digest of the rest."""
        if self.name:
            return self.name
        parts = ["MDiffPlanner"]
        if opening.strategy != Style().strategy:
            parts += [opening.strategy] + [f"{opening.intensity:g}"] * (opening.intensity != 1)
        parts += ["unchecked"] * (not self.safety_check)
        named = {"strategy", "intensity", "prompt", "prompt_file", "speed", "headway", "llm", "safety_check", "device"}
        others = self.model_dump(mode="json", exclude=named, exclude_defaults=True)
        schedule = []
        for seconds, _, request in self.prompts:
            asked = request.model_dump(exclude_none=True, exclude=None if seconds else {"strategy", "intensity"})
            schedule += [(seconds, asked)] * bool(asked)
        if others or schedule:
            parts.append(hashlib.sha256(repr((others, tuple(schedule))).encode()).hexdigest()[:6])
        return "-".join(parts)

    def _model(self) -> Backbone:
        return shared_model(self.checkpoint or bundled_checkpoint(), resolve_device(self.device))

    def policy(self) -> Policy:
        """Raises ValueError or OSError if the device, checkpoint, strategy or a prompt will not do."""
        model = self._model()
        model.heads.check(self.strategy)
        policy = Policy(model, self, self.opening_style)
        policy.prompts = self.prompts
        return policy
