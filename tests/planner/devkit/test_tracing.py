import json
from pathlib import Path

import numpy as np
import pytest

from tests.planner.devkit.steps import first_plan, inputs


def test_the_latest_step_holds_the_plan_that_was_returned(new_planner, scenario):
    from nuplan_mdiff_planner.devkit.tracing import latest_step

    planner = new_planner()
    with pytest.raises(RuntimeError, match="has not planned"):
        latest_step(planner)
    plan, step = first_plan(planner, *inputs(scenario)), latest_step(planner)
    assert step.candidates[step.chosen, 1:, :2] + step.origin == pytest.approx(plan[1:, :2], abs=0.1, rel=0)


def test_the_callback_keeps_the_devkits_own_drive(new_planner, scenario, tmp_path):
    from hydra.utils import instantiate
    from nuplan.planning.simulation.controller.perfect_tracking import PerfectTrackingController
    from nuplan.planning.simulation.observation.tracks_observation import TracksObservation
    from nuplan.planning.simulation.runner.simulations_runner import SimulationRunner
    from nuplan.planning.simulation.simulation import Simulation
    from nuplan.planning.simulation.simulation_setup import SimulationSetup
    from nuplan.planning.simulation.simulation_time_controller import step_simulation_time_controller as timing
    from omegaconf import OmegaConf

    config = OmegaConf.load(Path(__file__).parents[3] / "config" / "callback" / "mdiff_trace.yaml")
    config.output_dir = str(tmp_path)
    clock, controller = timing.StepSimulationTimeController(scenario), PerfectTrackingController(scenario)
    setup = SimulationSetup(clock, TracksObservation(scenario), controller, scenario)
    simulation = Simulation(setup, instantiate(config.mdiff_trace))
    assert SimulationRunner(simulation, new_planner()).run().succeeded

    (page,) = tmp_path.glob(f"mdiff_traces/MDiffPlanner/{scenario.log_name}.{scenario.token}.html")
    trace = json.loads(page.with_suffix(".json").read_text())
    driven = [state.rear_axle.array for state in simulation.history.extract_ego_state[:-1]]
    assert np.allclose([[step["x"], step["y"]] for step in trace["steps"]], driven, rtol=0, atol=1e-6)
    assert f">{trace['score']:.1f}<" in page.read_text(encoding="utf-8")
    assert trace["score"] > 50
