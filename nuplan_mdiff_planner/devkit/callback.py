"""A simulation callback that records what the devkit's metrics leave out, for any planner."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from nuplan.planning.metrics.evaluation_metrics.common.ego_lane_change import EgoLaneChangeStatistics
from nuplan.planning.metrics.evaluation_metrics.common.no_ego_at_fault_collisions import (
    EgoAtFaultCollisionStatistics,
    find_new_collisions,
)
from nuplan.planning.simulation.callback.abstract_callback import AbstractCallback

from .observer import ego_row

_worker = threading.local()


def _first_collision(history: Any, scenario: Any) -> dict[str, Any]:
    """By the devkit's own rule for fault, whose tables do not say when, or with what."""
    if not any(find_new_collisions(sample.ego_state, sample.observation, set())[0] for sample in history.data):
        return {}
    lanes = EgoLaneChangeStatistics("lanes", "", max_fail_rate=1.0)
    collisions = EgoAtFaultCollisionStatistics("collisions", "", lanes)
    lanes.compute(history, scenario)
    collisions.compute(history, scenario)
    if not collisions.timestamps_at_fault_collisions:
        return {}
    return {
        "collision_time": round(1e-6 * (collisions.timestamps_at_fault_collisions[0] - scenario.start_time.time_us), 2),
        "collision_object": next(iter(collisions.all_at_fault_collisions)).fullname,
    }


def _stop_with_parent() -> None:
    """`mdiff simulate` holds standard input open, so that its end is noticed even if it is killed outright."""
    while os.read(0, 1024):
        pass
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    os._exit(1)


class DriveSummaryCallback(AbstractCallback):
    """Writes `folder/TOKEN.json` as a drive ends, and `TOKEN.done` once the devkit has saved all its own files."""

    def __init__(self, folder: str, closed_loop: bool) -> None:
        self._folder, self._closed_loop = Path(folder), closed_loop
        self._folder.mkdir(parents=True, exist_ok=True)
        threading.Thread(target=_stop_with_parent, daemon=True).start()

    def on_simulation_start(self, setup: Any) -> None:
        # The devkit's callbacks run after this one, so a scenario is known to be whole only when the next begins.
        ended = vars(_worker).pop("ended", None)
        if ended:
            ended.with_suffix(".done").touch()

    def on_simulation_end(self, setup: Any, planner: Any, history: Any) -> None:
        states = history.extract_ego_state
        summary: dict[str, Any] = {"mean_speed": float(np.mean([state.dynamic_car_state.speed for state in states]))}
        if hasattr(planner, "fallback_steps"):
            summary.update(steps=len(history), fallback_steps=planner.fallback_steps)
        if getattr(planner, "receipts", None):
            summary["prompts"] = [receipt.outcome for receipt in planner.receipts]
        if self._closed_loop:
            summary.update(
                _first_collision(history, setup.scenario), egos=[list(map(float, ego_row(state))) for state in states]
            )
        _worker.ended = self._folder / f"{setup.scenario.token}.json"
        _worker.ended.write_text(json.dumps(summary))

    def _ignore(self, *arguments: Any, **named: Any) -> None:
        pass

    on_initialization_start = on_initialization_end = _ignore
    on_step_start = on_step_end = on_planner_start = on_planner_end = _ignore
