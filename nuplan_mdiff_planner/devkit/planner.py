"""The policy behind the devkit's planner interface."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from hydra.utils import to_absolute_path
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.planning.simulation.observation.observation_type import DetectionsTracks
from nuplan.planning.simulation.planner.abstract_planner import AbstractPlanner, PlannerInitialization, PlannerInput
from nuplan.planning.simulation.planner.planner_report import PlannerReport
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory
from pydantic import ValidationError

from ..errors import describe
from ..language import LiveInterpreter, resolve_prompts
from ..policy import FALLBACK
from ..settings import PlannerConfig
from ..strategy import Style
from .numerics import check_numpy
from .observer import Observer
from .trajectory import to_trajectory


class MDiffPlanner(AbstractPlanner):
    """Takes the keys of `PlannerConfig`, and checks them at once: the devkit swallows errors raised any later."""

    def __init__(self, **settings: Any) -> None:
        check_numpy()
        for key in ("checkpoint", "prompt_file"):
            if isinstance(settings.get(key), (str, Path)):  # Hydra has changed the working directory by now
                settings[key] = to_absolute_path(str(Path(settings[key]).expanduser()))
        try:
            config = PlannerConfig(**settings)
        except ValidationError as error:
            raise ValueError(f"planner.mdiff_planner: {describe(error)}") from None
        config.policy()
        schedule = resolve_prompts(config.prompt, config.prompt_file, config.llm)
        opening = [config.style, *(style for seconds, style in schedule if seconds == 0)][-1]
        self.__setstate__((config, opening, tuple(change for change in schedule if change.seconds > 0)))

    def __getstate__(self) -> tuple:
        """The config, and the styles that its prompts resolved to. The devkit pickles this into every log."""
        return self.config, self._opening_style, self._schedule

    def __setstate__(self, state: tuple) -> None:
        self.config, self._opening_style, self._schedule = state
        self.style: Style = self._opening_style
        self._interpreter = LiveInterpreter(self.config.llm)
        self._observer: Observer | None = None
        self.fallback_steps = 0

    def name(self) -> str:
        return "MDiffPlanner"

    def observation_type(self) -> type[DetectionsTracks]:
        return DetectionsTracks

    def set_strategy(self, strategy: str, intensity: float = 1.0) -> None:
        """Takes effect at the next step, and holds, into later scenarios too, until it is changed."""
        self._hold(Style(strategy=strategy, intensity=intensity))
        self._interpreter = LiveInterpreter(self.config.llm)  # an earlier instruction must not overrule this

    def _hold(self, style: Style) -> None:
        self.config.policy().set_style(style)
        self.style = self._opening_style = style

    def instruct(self, text: str) -> None:
        """Returns at once. If the text asks for a style, that is set at the first step after it is understood."""
        self._interpreter.submit(text)

    def initialize(self, initialization: PlannerInitialization) -> None:
        # The work of one step is too small to share, and the devkit runs its own workers side by side.
        torch.set_num_threads(1)
        self._policy = self.config.policy()
        self._observer = Observer(initialization, torch.device(self.config.device))
        self._pending = list(self._schedule)
        self.style, self.fallback_steps = self._opening_style, 0
        # Kernels compile, or load from disk, on first use, which must not fall in a planning step.
        self._policy.warm_up(self._observer.empty_scene())

    def generate_planner_report(self, clear_stats: bool = True) -> PlannerReport:
        """The devkit calls this as a scenario ends, and then keeps the planner until its whole run does."""
        if self._observer is not None:
            self._observer.release()
        return super().generate_planner_report(clear_stats)

    def compute_planner_trajectory(self, current_input: PlannerInput) -> InterpolatedTrajectory:
        if self._observer is None:
            raise RuntimeError("the planner must be initialised before it can plan")
        context = self._observer.read(current_input)
        while self._pending and self._pending[0].seconds <= self._observer.seconds + 1e-3:
            self.style = self._pending.pop(0).style
        instructed = self._interpreter.poll()
        if instructed is not None:
            self._hold(instructed)
        self._policy.set_style(self.style)
        decision = self._policy(context)
        if decision.chosen.item() == FALLBACK:
            self.fallback_steps += 1
            self._observer.note("No sample was finite and safe, so a rule-made plan took over")
        plan = decision.plan[0].cpu().numpy() + [*self._observer.origin, 0]
        return self._trajectory(plan, current_input.history.ego_states[-1])

    def _trajectory(self, plan: np.ndarray, now: EgoState) -> InterpolatedTrajectory:
        return to_trajectory(plan, now)
