"""The planner under set-ups other than the devkit's default: controllers, vehicles and shared planner objects."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from simulator_accel import Dataset
from tests.planner.devkit.steps import first_plan, inputs, poses


def drive(scenario, planner, controller, steps, observations=None):
    """The ego's states in the devkit's own simulation."""
    from nuplan.planning.simulation.observation.tracks_observation import TracksObservation
    from nuplan.planning.simulation.simulation import Simulation
    from nuplan.planning.simulation.simulation_setup import SimulationSetup
    from nuplan.planning.simulation.simulation_time_controller import step_simulation_time_controller as timing

    clock = timing.StepSimulationTimeController(scenario)
    simulation = Simulation(SimulationSetup(clock, observations or TracksObservation(scenario), controller, scenario))
    planner.initialize(simulation.initialize())
    for _ in range(steps):
        simulation.propagate(planner.compute_trajectory(simulation.get_planner_input()))
    return simulation.history.extract_ego_state


def tracked(scenario, vehicle=None):
    from nuplan.planning.simulation.controller.motion_model.kinematic_bicycle import KinematicBicycleModel
    from nuplan.planning.simulation.controller.two_stage_controller import TwoStageController

    from benchmarks.devkit_loop import configured

    model = KinematicBicycleModel(vehicle or scenario.ego_vehicle_parameters)
    return TwoStageController(scenario, configured("ego_controller/tracker/lqr_tracker"), model)


def with_barrier(scenario, ahead):
    """Observations of nothing but a wall across the road, that far from the ego's first pose, and its polygon."""
    from nuplan.common.actor_state.oriented_box import OrientedBox
    from nuplan.common.actor_state.scene_object import SceneObjectMetadata
    from nuplan.common.actor_state.static_object import StaticObject
    from nuplan.common.actor_state.tracked_objects import TrackedObjects
    from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType
    from nuplan.common.geometry.transform import translate_longitudinally
    from nuplan.planning.simulation.observation.observation_type import DetectionsTracks
    from nuplan.planning.simulation.observation.tracks_observation import TracksObservation

    box = OrientedBox(translate_longitudinally(scenario.initial_ego_state.rear_axle, ahead), 0.5, 30.0, 1.0)
    wall = StaticObject(TrackedObjectType.BARRIER, box, SceneObjectMetadata(0, "wall", 0, "wall"))
    observations = TracksObservation(scenario)
    observations.get_observation = lambda: DetectionsTracks(TrackedObjects([wall]))
    return observations, box.geometry


@pytest.mark.parametrize("emergency", [False, True])
def test_perfect_tracking_drives_as_the_tracker_does(new_planner, scenario, emergency):
    from nuplan.planning.simulation.controller.perfect_tracking import PerfectTrackingController

    speed, drives = scenario.initial_ego_state.dynamic_car_state.speed, []
    for controller in (tracked(scenario), PerfectTrackingController(scenario)):
        observations = with_barrier(scenario, 4.6 + 0.3 * speed + speed**2 / 12)[0] if emergency else None
        states = drive(scenario, new_planner(), controller, 40, observations)
        drives.append([[*state.rear_axle.array, state.dynamic_car_state.rear_axle_velocity_2d.x] for state in states])
    np.testing.assert_allclose(*drives, rtol=0, atol=0.25)
    assert np.array(drives)[..., 2].min() > -0.1


def test_a_longer_vehicle_stops_short_of_a_wall(new_planner, scenario):
    from nuplan.common.actor_state.vehicle_parameters import VehicleParameters

    van = VehicleParameters(2.297, 8.0, 1.127, 1.67, 3.089, "van", "gen1", 1.777)
    speed = scenario.initial_ego_state.dynamic_car_state.speed
    observations, wall = with_barrier(scenario, 12 + speed + speed**2 / 5)
    states = drive(scenario, new_planner(), tracked(scenario, van), 100, observations)
    assert 0.5 < min(state.car_footprint.geometry.distance(wall) for state in states) < 4


def test_a_timed_list_of_orders_is_carried_out(new_planner, generated_root, tmp_path):
    from nuplan.common.maps.maps_datatypes import SemanticMapLayer

    from benchmarks.devkit_loop import open_scenario
    from nuplan_mdiff_planner.training.worlds.generate import generate

    generate(tmp_path, 3, 7, situation="slow_leader")
    said = {0: "Stay under 35 km/h", 1: "Take the left lane", 7: "Stop here, please", 12: "Okay, drive on"}
    (tmp_path / "ride.json").write_text(json.dumps([{"time": time, "prompt": text} for time, text in said.items()]))
    dataset, planner = Dataset(tmp_path), new_planner(prompt_file=str(tmp_path / "ride.json"))
    scenario = open_scenario(dataset.tagged_scenarios()[2], dataset.maps_root)
    states = drive(scenario, planner, tracked(scenario), 145)
    speeds = np.array([state.dynamic_car_state.speed for state in states])
    assert [receipt.status for receipt in planner.receipts] == ["applied", "finished", "finished", "applied"]
    assert 9 < speeds.max() < 35 / 3.6 + 0.3 and speeds[119] < 0.05 and speeds[-1] > 2
    lanes = [scenario.map_api.get_one_map_object(states[step].center, SemanticMapLayer.LANE) for step in (0, 119)]
    assert [lane.adjacent_edges[1] is not None for lane in lanes] == [False, True]  # a lane on its right


def test_threads_that_share_a_planner_each_drive_their_own_scenario(new_planner, generated_root):
    from benchmarks.devkit_loop import open_scenario

    dataset = Dataset(generated_root)
    cases = [inputs(open_scenario(key, dataset.maps_root)) for key in dataset.tagged_scenarios()]
    shared, all_initialised = new_planner(), threading.Barrier(len(cases))

    def plan(case):
        shared.initialize(case[0])
        all_initialised.wait(60)
        return poses(shared.compute_trajectory(case[1]))

    with ThreadPoolExecutor(len(cases)) as pool:
        plans = list(pool.map(plan, cases))
    np.testing.assert_array_equal(plans, [first_plan(new_planner(), *case) for case in cases])


def test_runs_with_different_settings_have_different_names(new_planner):
    settings = [
        *({}, {"strategy": "aggressive"}, {"strategy": "aggressive", "intensity": 0.5}, {"safety_check": False}),
        *({"seed": 1}, {"sampler": "ddim"}, {"prompt": "comfortable"}, {"name": "mine"}),
    ]
    names = [new_planner(**keys).name() for keys in settings]
    assert len(set(names)) == len(settings)
    assert [*names[:2], names[-1]] == ["MDiffPlanner", "MDiffPlanner-aggressive", "mine"]
    with pytest.raises(ValueError, match="name"):
        new_planner(name="../elsewhere")
