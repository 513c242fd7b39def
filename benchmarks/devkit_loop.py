"""Runs the real devkit's closed loop in this process, configured by its own YAML files, and reads its runs.

Call `peers.use_checkout("devkit")` before importing this.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable, NamedTuple

import numpy as np
import pandas as pd
from hydra.utils import get_class
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D, TimePoint
from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType
from nuplan.common.actor_state.vehicle_parameters import get_pacifica_parameters
from nuplan.planning import script
from nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario import NuPlanScenario
from nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario_utils import ScenarioExtractionInfo
from nuplan.planning.script.builders.metric_builder import build_metrics_engines
from nuplan.planning.simulation.controller.motion_model.kinematic_bicycle import KinematicBicycleModel
from nuplan.planning.simulation.controller.two_stage_controller import TwoStageController
from nuplan.planning.simulation.history.simulation_history_buffer import SimulationHistoryBuffer
from nuplan.planning.simulation.planner.abstract_planner import PlannerInitialization, PlannerInput
from nuplan.planning.simulation.simulation import Simulation
from nuplan.planning.simulation.simulation_log import SimulationLog
from nuplan.planning.simulation.simulation_setup import SimulationSetup
from nuplan.planning.simulation.simulation_time_controller.simulation_iteration import SimulationIteration
from nuplan.planning.simulation.simulation_time_controller.step_simulation_time_controller import (
    StepSimulationTimeController,
)
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory
from omegaconf import OmegaConf

from benchmarks.drives import VEHICLE_PERIOD, Drive
from nuplan_mdiff_planner.analysis.results import OPEN_LOOP
from nuplan_mdiff_planner.devkit.observer import ego_row
from nuplan_mdiff_planner.devkit.run_folder import CHALLENGES, metric_names
from simulator_accel import NUPLAN_METRICS, Episode
from simulator_accel.columns import PLAN_POSES
from simulator_accel.files.logs import ScenarioKey

_CONFIG = Path(script.__path__[0]) / "config"
_OBSERVATIONS = {"replay": "box_observation", "reactive": "idm_agents_observation", OPEN_LOOP: "box_observation"}
_FILE_READS = (
    "get_time_point",
    "get_mission_goal",
    "get_route_roadblock_ids",
    "get_ego_state_at_iteration",
    "get_tracked_objects_at_iteration",
    "get_traffic_light_status_at_iteration",
    "get_ego_past_trajectory",
    "get_past_tracked_objects",
)


class CoursePlanner:
    """Hands the devkit every `stride`-th pose of the next 8 s of a course."""

    def __init__(self, course: np.ndarray, origin: np.ndarray, stride: int = 1) -> None:
        self.course, self.stride = course + [*origin, 0], stride

    def initialize(self, initialization: Any) -> None:
        pass

    def compute_trajectory(self, current: Any) -> InterpolatedTrajectory:
        step, now = current.iteration.index, current.iteration.time_us
        poses = self.course[np.minimum(np.arange(step, step + PLAN_POSES), len(self.course) - 1)].tolist()
        still, vehicle = StateVector2D(0, 0), get_pacifica_parameters()
        return InterpolatedTrajectory(
            [
                EgoState.build_from_rear_axle(
                    StateSE2(*poses[i]), still, still, 0, TimePoint(now + i * 100_000), vehicle
                )
                for i in range(0, PLAN_POSES, self.stride)
            ]
        )


class Outcome(NamedTuple):
    history: Any
    metrics: np.ndarray  # in the order of `metric_names`
    stepping_seconds: float  # CPU time, without the planner's
    scoring_seconds: float


def open_scenario(key: ScenarioKey, maps_root: Path, seconds: float = 15.0) -> NuPlanScenario:
    """A tagged scenario that reads each thing from its log only once."""
    scenario = NuPlanScenario(
        *(str(key.log.parent), str(key.log), key.token, key.timestamp, key.scenario_type),
        *(str(maps_root), "nuplan-maps-v1.0", key.map_name),
        ScenarioExtractionInfo(key.scenario_type, seconds, -3.0, 0.5),
        get_pacifica_parameters(),
    )
    for name in _FILE_READS:
        setattr(scenario, name, _remembered(getattr(scenario, name)))
    return scenario


def logged_inputs(
    scenario: NuPlanScenario, step: int = 0, frames: int = 21, interval: float = 0.1
) -> tuple[PlannerInitialization, PlannerInput]:
    """The devkit's initialisation and input at a logged step, with that much history."""
    past = {"iteration": step, "time_horizon": frames * interval, "num_samples": frames}
    egos = [*scenario.get_ego_past_trajectory(**past), scenario.get_ego_state_at_iteration(step)]
    boxes = [*scenario.get_past_tracked_objects(**past), scenario.get_tracked_objects_at_iteration(step)]
    history = SimulationHistoryBuffer.initialize_from_list(len(egos), egos, boxes, interval)
    lights = list(scenario.get_traffic_light_status_at_iteration(step))
    start = PlannerInitialization(scenario.get_route_roadblock_ids(), scenario.get_mission_goal(), scenario.map_api)
    return start, PlannerInput(SimulationIteration(egos[-1].time_point, step), history, lights)


def _remembered(read: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def remembered(*arguments: Any, **named: Any) -> Any:
        value = read(*arguments, **named)
        return list(value) if isinstance(value, Iterator) else value

    return remembered


def configured(name: str, **arguments: Any) -> Any:
    """The object that one of the devkit's simulation YAML files describes."""
    config = OmegaConf.load(_CONFIG / "simulation" / f"{name}.yaml")
    target = config.get(name.rpartition("/")[2], config)
    settings = {key: value for key, value in OmegaConf.to_container(target).items() if not key.startswith("_")}
    return get_class(target._target_)(**settings, **arguments)


@functools.cache
def _metric_config(traffic: str) -> dict[str, Any]:
    folder = _CONFIG / "common" / "simulation_metric"
    listed = OmegaConf.load(folder / f"simulation_{CHALLENGES[traffic]}.yaml").defaults
    return {
        level: OmegaConf.merge(*(OmegaConf.load(folder / level / f"{name}.yaml") for name in names))
        for entry in listed
        for level, names in entry.items()
    }


def simulate(scenario: NuPlanScenario, traffic: str, planner: Any) -> Outcome:
    model = KinematicBicycleModel(get_pacifica_parameters())
    controller = TwoStageController(scenario, configured("ego_controller/tracker/lqr_tracker"), model)
    if traffic == OPEN_LOOP:
        controller = configured("ego_controller/log_play_back_controller", scenario=scenario)
    observations = configured(f"observation/{_OBSERVATIONS[traffic]}", scenario=scenario)
    simulation = Simulation(SimulationSetup(StepSimulationTimeController(scenario), observations, controller, scenario))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"output_dir": folder, "metric_dir": "metrics", "selected_simulation_metrics": None}
        config = OmegaConf.create({**settings, "simulation_metric": _metric_config(traffic)})
        (scorer,) = build_metrics_engines(config, [scenario]).values()

    planning, began = 0.0, time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):  # a progress bar
        initialization = simulation.initialize()
    planning -= time.process_time()
    planner.initialize(initialization)
    planning += time.process_time()
    while simulation.is_simulation_running():
        current = simulation.get_planner_input()
        planning -= time.process_time()
        trajectory = planner.compute_trajectory(current)
        planning += time.process_time()
        simulation.propagate(trajectory)
    driven = time.process_time()
    results = scorer.compute_metric_results(simulation.history, scenario)
    scoring = time.process_time() - driven
    scores = {result.name: result.metric_score for group in results.values() for result in group}
    metrics = np.array([scores[name] for name in metric_names(traffic)], np.float64)
    return Outcome(simulation.history, metrics, driven - began - planning, scoring)


def to_drive(planner: str, traffic: str, episode: Episode, history: Any, metrics: np.ndarray) -> Drive:
    origin = episode.road_map.origin
    egos = np.array([ego_row(sample.ego_state) for sample in history.data])
    egos[:, :2] -= origin
    states = [sample.trajectory.get_sampled_trajectory() for sample in history.data[:-1]]
    longest = max(len(plan) for plan in states)
    states = [plan + plan[-1:] * (longest - len(plan)) for plan in states]
    plans = np.array([[state.rear_axle.serialize() for state in plan] for plan in states]) - [*origin, 0]
    plans[..., 2] = np.unwrap(plans[..., 2])
    times = np.array([[state.time_us for state in plan] for plan in states])
    vehicles = [
        [step, *(box.center.array - origin)]
        for step in range(VEHICLE_PERIOD, len(history.data) if traffic == "reactive" else 0, VEHICLE_PERIOD)
        for box in history.data[step].observation.tracked_objects
        if box.tracked_object_type == TrackedObjectType.VEHICLE
    ]
    seconds, table = (times - times[:, :1]) * 1e-6, np.array(vehicles, np.float32).reshape(-1, 3)
    return Drive(planner, traffic, episode.log_name, episode.token, seconds, plans, egos, table, metrics)


def read_run(folder: Path, episode_of: Callable[[str, str], Episode]) -> Iterator[Drive]:
    """The drives in an output folder of `run_simulation.py`. Its logs are pickles: read only runs that you trust."""
    observation = OmegaConf.load(folder / "code" / "hydra" / "config.yaml").observation._target_
    traffic = "reactive" if observation.endswith("IDMAgents") else "replay"
    scores = [
        pd.read_parquet(folder / "metrics" / f"{name}.parquet").set_index(["log_name", "scenario_name"]).metric_score
        for name in NUPLAN_METRICS
    ]
    for path in sorted(folder.glob("simulation_log/**/*.xz")):
        gc.disable()  # collections during unpickling take most of its time
        try:
            log = SimulationLog.load_data(path)
        finally:
            gc.enable()
        key = log.scenario.log_name, log.scenario.token
        metrics = np.array([score[key] for score in scores], np.float64)
        yield to_drive(log.planner.name(), traffic, episode_of(*key), log.simulation_history, metrics)
