"""Keeps the planner's decisions during a devkit run, and writes them as `mdiff explain` does."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nuplan.planning.simulation.callback.abstract_callback import AbstractCallback

from simulator_accel import BOX, LIGHT, Episode
from simulator_accel.files import atomic_write

from ..analysis.findings import as_json, key_moment
from ..analysis.page import write_page
from ..analysis.step import Step, read_step
from ..analysis.trace import Trace
from .maps import load_map
from .observer import ego_row
from .planner import MDiffPlanner

_running = threading.local()  # the devkit shares one callback among its threads


def latest_step(planner: MDiffPlanner) -> Step:
    """What the planner saw and weighed for the trajectory that it last returned."""
    if planner.latest is None:
        raise RuntimeError("the planner has not planned a step of this scenario yet")
    return read_step(*planner.latest, planner.config.policy().model)


def _episode(scenario: Any) -> Episode:
    """Only the map and the recorded driver: a trace has its own boxes and lights, as the planner saw them."""
    road_map, states = load_map(scenario.map_api, torch.device("cpu"))[0], list(scenario.get_expert_ego_trajectory())
    expert = np.array([ego_row(state) for state in states])
    expert[:, :2] -= road_map.origin
    return Episode(
        log_name=scenario.log_name,
        token=scenario.token,
        scenario_type=scenario.scenario_type,
        road_map=road_map,
        route=(),
        goal=np.zeros((0, 2)),
        start=0,
        times=np.array([state.time_us for state in states]),
        expert=expert,
        boxes=np.zeros((len(states), 0, len(BOX)), np.float32),
        lights=np.zeros((0, len(LIGHT)), np.int32),
        light_bounds=np.zeros(len(states) + 1, np.int64),
    )


class TraceCallback(AbstractCallback):
    """Writes `folder/PLANNER/LOG.TOKEN.html` and `.json` as each drive ends. Other planners are passed over."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def on_simulation_start(self, setup: Any) -> None:
        _running.steps = []

    def on_planner_end(self, setup: Any, planner: Any, trajectory: Any) -> None:
        if isinstance(planner, MDiffPlanner):
            _running.steps.append(latest_step(planner))

    def on_simulation_end(self, setup: Any, planner: Any, history: Any) -> None:
        steps = vars(_running).pop("steps")
        if len(steps) < 2:
            return
        # The devkit does not score the state that its last plan leads to.
        trace = Trace(_episode(setup.scenario), planner.name(), steps[:-1], steps[-1].seen)
        stem = self._folder / planner.name() / f"{trace.episode.log_name}.{trace.episode.token}"
        write_page(Path(f"{stem}.html"), trace, key_moment(trace))
        with atomic_write(Path(f"{stem}.json")) as file:
            file.write(json.dumps(as_json(trace)).encode())

    def _ignore(self, *arguments: Any, **named: Any) -> None:
        pass

    on_initialization_start = on_initialization_end = on_step_start = on_step_end = on_planner_start = _ignore
