"""A simulation callback that records what the devkit's metrics leave out."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from nuplan.planning.simulation.callback.abstract_callback import AbstractCallback


class DriveSummaryCallback(AbstractCallback):
    """Writes each drive's mean speed and use of the fallback to `folder/TOKEN.json`."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def on_simulation_end(self, setup: Any, planner: Any, history: Any) -> None:
        speed = float(np.mean([state.dynamic_car_state.speed for state in history.extract_ego_state]))
        summary = {"mean_speed": speed, "steps": len(history), "fallback_steps": planner.fallback_steps}
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / f"{setup.scenario.token}.json").write_text(json.dumps(summary))

    def _ignore(self, *arguments: Any, **named: Any) -> None:
        pass

    on_initialization_start = on_initialization_end = on_simulation_start = _ignore
    on_step_start = on_step_end = on_planner_start = on_planner_end = _ignore
