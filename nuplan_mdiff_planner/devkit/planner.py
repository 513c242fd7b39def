"""The policy behind the devkit's planner interface."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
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

from simulator_accel import EGO, PLAN_POSES

from ..errors import describe
from ..language import LiveInterpreter, TimedStyle, resolve_prompts
from ..policy import FALLBACK, Decision, must_halt
from ..safety.check import first_steps
from ..scene.context import SceneContext
from ..settings import PlannerConfig
from ..strategy import Style
from .numerics import check_numpy
from .observer import Observer
from .tail import with_forecast
from .trajectory import to_trajectory
from .worker_device import in_this_worker


class _Drive:
    """Everything that belongs to one scenario."""

    def __init__(
        self, config: PlannerConfig, initialization: PlannerInitialization, style: Style, schedule: Sequence[TimedStyle]
    ) -> None:
        self.policy, self.observer = config.policy(), Observer(initialization, torch.device(config.device))
        self.style, self.pending, self.fallback_steps = style, list(schedule), 0
        self.latest: tuple[SceneContext, Decision] | None = None
        # Kernels compile, or load from disk, on first use, which must not fall in a planning step.
        self.policy.warm_up(self.observer.empty_scene())
        first_steps(torch.zeros(1, len(EGO)).double(), torch.zeros(1, PLAN_POSES, 3).double(), 1.0)

    def decide(self, context: SceneContext) -> Decision:
        decision = self.policy(context)
        self.latest = context, decision
        if decision.chosen.item() == FALLBACK:
            self.fallback_steps += 1
            if not must_halt(context).item():
                self.observer.note("No sample was finite and safe, so a rule-made plan took over")
        return decision


class MDiffPlanner(AbstractPlanner):
    """Takes the keys of `PlannerConfig`, and checks them at once: the devkit swallows errors raised any later.

    Several threads may share one planner, as in the devkit's thread pool. Each drives the scenario that it initialised.
    """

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
        self.__setstate__((config, opening, tuple(change for change in schedule if change.seconds > 0), None))

    def __getstate__(self) -> tuple:
        """The config, and the styles that its prompts resolved to. The devkit pickles this into every log."""
        return self.config, self._opening_style, self._schedule, self._name

    def __setstate__(self, state: tuple) -> None:
        config, self._opening_style, self._schedule, self._name = state
        self.config = in_this_worker(config)
        self._interpreter = LiveInterpreter(self.config.llm)
        self._threads, self._lock = threading.local(), threading.Lock()
        self._drives: weakref.WeakSet[_Drive] = weakref.WeakSet()
        self._latest: _Drive | None = None

    @property
    def _drive(self) -> _Drive | None:
        """This thread's scenario. A thread that has none, such as a server's, gets the one that began last."""
        return getattr(self._threads, "drive", self._latest)

    @property
    def style(self) -> Style:
        return self._drive.style if self._drive else self._opening_style

    @property
    def fallback_steps(self) -> int:
        return self._drive.fallback_steps if self._drive else 0

    @property
    def latest(self) -> tuple[SceneContext, Decision] | None:
        """What the last step of the running scenario saw and decided."""
        return self._drive.latest if self._drive else None

    def name(self) -> str:
        """The devkit files results under this, so it never changes once it has been asked for."""
        self._name = self._name or self.config.run_name(self._opening_style, self._schedule)
        return self._name

    def observation_type(self) -> type[DetectionsTracks]:
        return DetectionsTracks

    def set_strategy(self, strategy: str, intensity: float = 1.0) -> None:
        """Takes effect at the next step, and holds, into later scenarios too, until it is changed."""
        self._hold(Style(strategy=strategy, intensity=intensity))
        self._interpreter = LiveInterpreter(self.config.llm)  # an earlier instruction must not overrule this

    def _hold(self, style: Style) -> None:
        self.config.policy().set_style(style)
        with self._lock:
            self._opening_style = style
            for drive in self._drives:
                drive.style = style

    def instruct(self, text: str) -> None:
        """Returns at once. If the text asks for a style, that is set at the first step after it is understood."""
        self._interpreter.submit(text)

    def initialize(self, initialization: PlannerInitialization) -> None:
        # The work of one step is too small to share, and the devkit runs its own workers side by side.
        torch.set_num_threads(1)
        drive = _Drive(self.config, initialization, self._opening_style, self._schedule)
        with self._lock:
            self._drives.add(drive)
            self._threads.drive = self._latest = drive

    def generate_planner_report(self, clear_stats: bool = True) -> PlannerReport:
        """The devkit calls this as a scenario ends, and then keeps the planner until its whole run does."""
        if self._drive is not None:
            self._drive.observer.release()
            self._drive.latest = None
        return super().generate_planner_report(clear_stats)

    def compute_planner_trajectory(self, current_input: PlannerInput) -> InterpolatedTrajectory:
        drive = self._drive
        if drive is None:
            raise RuntimeError("the planner must be initialised before it can plan")
        drive.policy.set_style(drive.style)
        context = drive.observer.read(current_input, drive.policy.wishes)
        while drive.pending and drive.pending[0].seconds <= drive.observer.seconds + 1e-3:
            drive.style = drive.pending.pop(0).style
        instructed = self._interpreter.poll()
        if instructed is not None:
            self._hold(instructed)
        drive.policy.set_style(drive.style)
        plan = drive.decide(context).plan[0].cpu().numpy()
        plan = with_forecast(plan, context.seen.ego[0].cpu().numpy(), context.scene.line[0].cpu().numpy())
        return self._trajectory(plan + [*drive.observer.origin, 0], current_input.history.ego_states[-1])

    def _trajectory(self, plan: np.ndarray, now: EgoState) -> InterpolatedTrajectory:
        return to_trajectory(plan, now)
