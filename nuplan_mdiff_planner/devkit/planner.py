"""The policy behind the devkit's planner interface."""

from __future__ import annotations

import logging
import threading
import weakref
from concurrent.futures import Future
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
from ..language import LiveInterpreter, Request
from ..orders import Chauffeur, Receipt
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

logger = logging.getLogger(__name__)


def _log(receipt: Receipt) -> None:
    logger.log(logging.WARNING if receipt.reason else logging.INFO, "%s", receipt)


class _Drive:
    """Everything that belongs to one scenario."""

    def __init__(self, config: PlannerConfig, initialization: PlannerInitialization, style: Style) -> None:
        self.chauffeur = Chauffeur(config.policy(), report=_log)
        self.policy, self.observer = self.chauffeur.policy, Observer(initialization, torch.device(config.device))
        self.new_style: Style | None = style  # another thread may set it, so the policy gets it between steps
        self.fallback_steps = 0
        self.latest: tuple[SceneContext, Decision] | None = None
        # Kernels compile, or load from disk, on first use, which must not fall in a planning step.
        self.policy.warm_up(self.observer.empty_scene())
        first_steps(torch.zeros(1, len(EGO)).double(), torch.zeros(1, PLAN_POSES, 3).double(), 1.0)

    def decide(self, current_input: PlannerInput) -> tuple[SceneContext, Decision]:
        style, self.new_style = self.new_style, None
        if style:
            self.policy.set_style(style)
        self.chauffeur.driving.add(0)  # a report may have been asked for before the end
        context = self.observer.read(current_input, self.chauffeur.wishes)
        decision = self.chauffeur(context)
        self.latest = context, decision
        if decision.chosen.item() == FALLBACK:
            self.fallback_steps += 1
            if not must_halt(context).item() and decision.unsafe.all():
                self.observer.note("No sample was finite and safe, so a rule-made plan took over")
        return self.latest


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
        self.__setstate__((config, config.opening_style, Request(), False, None))

    def __getstate__(self) -> tuple:
        """The config, its prompts as read, and what has been set since. The devkit pickles this into every log."""
        return self.config, self._opening_style, self._opening_pace, self._is_cap, self._name

    def __setstate__(self, state: tuple) -> None:
        config, self._opening_style, self._opening_pace, self._is_cap, self._name = state
        self.config = in_this_worker(config)
        self._interpreter: LiveInterpreter | None = None
        self._unapplied: dict[Future, Receipt] = {}
        self._overruled: set[Receipt] = set()  # instructions whose style has been set aside by `set_strategy`
        self._outlived: set[Receipt] = set()  # and those whose scenario ended before they were read
        self._threads, self._lock = threading.local(), threading.Lock()
        self._drives: weakref.WeakSet[_Drive] = weakref.WeakSet()
        self._latest: _Drive | None = None

    @property
    def _drive(self) -> _Drive | None:
        """This thread's scenario. A thread that has none, such as a server's, gets the one that began last."""
        return getattr(self._threads, "drive", self._latest)

    @property
    def style(self) -> Style:
        return (self._drive.new_style or self._drive.policy.style) if self._drive else self._opening_style

    @property
    def receipts(self) -> list[Receipt]:
        """What has come of each configured prompt in the running scenario."""
        return self._drive.chauffeur.receipts[0] if self._drive else []

    @property
    def fallback_steps(self) -> int:
        return self._drive.fallback_steps if self._drive else 0

    @property
    def latest(self) -> tuple[SceneContext, Decision] | None:
        """What the last step of the running scenario saw and decided."""
        return self._drive.latest if self._drive else None

    def name(self) -> str:
        """The devkit files results under this, so it never changes once it has been asked for."""
        self._name = self._name or self.config.run_name(self._opening_style)
        return self._name

    def observation_type(self) -> type[DetectionsTracks]:
        return DetectionsTracks

    def set_strategy(self, strategy: str, intensity: float = 1.0) -> None:
        """Takes effect at the next step, and holds, into later scenarios too, until it is changed."""
        self._hold(Style(strategy=strategy, intensity=intensity))
        with self._lock:
            self._overruled = set(self._unapplied.values())

    def _hold(self, style: Style) -> None:
        self.config.policy().model.heads.check(style.strategy)
        with self._lock:
            self._opening_style = style
            for drive in self._drives:
                drive.new_style = style

    def instruct(self, text: str) -> Receipt:
        """Returns at once. The text is applied at the first step after it has been read; the receipt tells the outcome.

        A style, a speed and a gap hold into later scenarios too. A manoeuvre or a stop ends with its scenario.
        """
        receipt = Receipt(text, None, _log)
        with self._lock:
            if self._interpreter is None:
                self._interpreter = LiveInterpreter(self.config.policy().model.heads.styles, self.config.llm)
            self._unapplied[self._interpreter.submit(text).reading] = receipt
        return receipt

    def _pass_on_instructions(self, own: _Drive) -> list[Request]:
        """Gives every scenario those that have been read. The caller's receipts follow this one."""
        requests = []
        with self._lock:
            read = self._interpreter.poll() if self._interpreter else []
            receipts = [(reading, self._unapplied.pop(reading)) for _, reading in read]
            others = [drive for drive in self._drives if drive is not own and drive.chauffeur.driving] if read else []
        for reading, receipt in receipts:
            if error := reading.exception():
                receipt.settle("not understood", reason=describe(error))
                continue
            request = reading.result()
            if request.style and receipt in self._overruled:
                request = request.model_copy(update={"strategy": None, "intensity": None})
                receipt.note("a later call of set_strategy chose the style")
                if not request:
                    receipt.settle("replaced")
                    continue
            if request.action and receipt in self._outlived:
                request = request.model_copy(update={"action": None})
                receipt.note("its scenario ended first")
                if not request:
                    receipt.settle("unfinished")
                    continue
            receipt.request = request
            own.chauffeur.give([receipt])
            for drive in others:
                drive.chauffeur.give([Receipt(receipt.text, request, _log)])
            requests.append(request)
        return requests

    def _keep_for_later(self, request: Request, drive: _Drive) -> None:
        """What an instruction came to in this scenario is what the next ones begin with."""
        pace, kept = drive.chauffeur.books[0].pace, {}
        if request.speed or request.speed_change or (request.style and self._opening_pace.speed):
            kept["speed"], self._is_cap = pace.speed or None, pace.is_cap
        if request.gap or request.gap_change or request.headway:
            kept.update(gap=pace.gap or None, headway=pace.headway or None)
        self._opening_pace = self._opening_pace.model_copy(update=kept)
        if request.style or (request.speed_change or 0) > 0 or (request.gap_change or 0) < 0:
            self._opening_style = drive.policy.style

    def initialize(self, initialization: PlannerInitialization) -> None:
        # The work of one step is too small to share, and the devkit runs its own workers side by side.
        torch.set_num_threads(1)
        if before := getattr(self._threads, "drive", None):
            before.chauffeur.close([0])
        drive = _Drive(self.config, initialization, self._opening_style)
        if self._opening_pace:
            receipt = Receipt("", self._opening_pace, _log)
            receipt.is_cap = self._is_cap
            drive.chauffeur.give([receipt])
        with self._lock:
            self._drives.add(drive)
            self._threads.drive = self._latest = drive

    def generate_planner_report(self, clear_stats: bool = True) -> PlannerReport:
        """The devkit calls this as a scenario ends, and then keeps the planner until its whole run does."""
        if self._drive is not None:
            self._drive.chauffeur.close([0])
            self._drive.observer.release()
            self._drive.latest = None
        with self._lock:
            if not any(drive.chauffeur.driving for drive in self._drives):
                self._outlived = set(self._unapplied.values())
        return super().generate_planner_report(clear_stats)

    def compute_planner_trajectory(self, current_input: PlannerInput) -> InterpolatedTrajectory:
        drive = self._drive
        if drive is None:
            raise RuntimeError("the planner must be initialised before it can plan")
        instructed = self._pass_on_instructions(drive)
        context, decision = drive.decide(current_input)
        for request in instructed:
            self._keep_for_later(request, drive)
        plan = decision.plan[0].cpu().numpy()
        if self.config.safety_check:  # unchecked, the network's plan goes out as it is, as in the papers
            plan = with_forecast(plan, context.seen.ego[0].cpu().numpy(), context.scene.line[0].cpu().numpy())
        return self._trajectory(plan + [*drive.observer.origin, 0], current_input.history.ego_states[-1])

    def _trajectory(self, plan: np.ndarray, now: EgoState) -> InterpolatedTrajectory:
        return to_trajectory(plan, now)
