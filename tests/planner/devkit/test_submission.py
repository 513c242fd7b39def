"""The entry point, driven by the real devkit's RemotePlanner on 127.0.0.1."""

import dataclasses
import socket

import numpy as np
import pytest

from benchmarks.remote import drive, entry_point, remote_planner
from nuplan_mdiff_planner.devkit.submission import main
from simulator_accel import Dataset


@pytest.fixture(scope="module", autouse=True)
def _grpc(devkit):
    for name in ("grpc", "docker"):
        pytest.importorskip(name, reason="RemotePlanner needs the nuplan extra")


@pytest.fixture(scope="module")
def port(generated_root):
    with entry_point(generated_root, ["strategy=comfortable", "intensity=0.5"]) as port:
        yield port


@pytest.fixture(scope="module")
def dataset(generated_root):
    return Dataset(generated_root)


def test_remote_plans_are_the_local_ones_to_the_devkits_tracker(port, dataset):
    from nuplan.planning.simulation.controller.tracker.tracker_utils import get_interpolated_reference_trajectory_poses

    from benchmarks.devkit_loop import open_scenario
    from nuplan_mdiff_planner.planner import MDiffPlanner
    from tests.planner.devkit.test_planner import inputs

    scenario = open_scenario(dataset.tagged_scenarios()[0], dataset.maps_root)
    start = inputs(scenario)[0]
    for route in (start.route_roadblock_ids, []):
        planners = remote_planner(port), MDiffPlanner(strategy="comfortable", intensity=0.5)
        for planner in planners:
            planner.initialize(dataclasses.replace(start, route_roadblock_ids=route))
        for step in range(2):  # the second sends only the newest frame
            current = inputs(scenario, step)[1]
            remote, local = (
                get_interpolated_reference_trajectory_poses(planner.compute_trajectory(current), 0.1)[1]
                for planner in planners
            )
            assert np.abs(local.astype(np.float32) - local).max() > 0.1
            np.testing.assert_allclose(remote[1:], local, rtol=0, atol=0.07)


def test_a_whole_remote_drive_misses_no_deadline(port, dataset):
    result = drive(dataset.tagged_scenarios()[0], dataset.maps_root, "replay", port)
    assert result["error"] is None
    assert len(result["step_seconds"]) == 150
    assert result["metrics"]["drivable_area_compliance"] == result["metrics"]["ego_is_making_progress"] == 1


def test_the_open_loop_errors_are_those_of_a_local_planner(port, dataset):
    from benchmarks.devkit_loop import open_scenario, simulate
    from nuplan_mdiff_planner.planner import MDiffPlanner

    key = dataset.tagged_scenarios()[0]
    remote = drive(key, dataset.maps_root, "open_loop", port)
    scenario = open_scenario(key, dataset.maps_root, len(remote["step_seconds"]) / 10)
    local = simulate(scenario, "open_loop", MDiffPlanner(strategy="comfortable", intensity=0.5))
    assert list(remote["metrics"].values()) == pytest.approx(local.metrics, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["strategy=reckless"], {}, "unknown strategy 'reckless'"),
        (["stratgy=base"], {}, "unknown key 'stratgy'"),
        (["comfortable"], {}, "KEY=VALUE"),
        (["checkpoint=nowhere.safetensors"], {}, "nowhere.safetensors does not exist"),
        (["prompt=hurry"], {}, "mdiff interpret"),
        ([], {"NUPLAN_DATA_ROOT": "nowhere"}, "set NUPLAN_DATA_ROOT"),
        ([], {"SUBMISSION_CONTAINER_PORT": "65536"}, "must be a port number"),
        ([], {}, "cannot listen on 127.0.0.1:"),
    ],
)
def test_bad_input_is_refused_before_listening(generated_root, monkeypatch, capsys, arguments, variables, message):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
        usual = {"NUPLAN_DATA_ROOT": generated_root, "SUBMISSION_CONTAINER_PORT": taken.getsockname()[1]}
        for name, value in {**usual, **variables}.items():
            monkeypatch.setenv(name, str(value))
        assert main(arguments) == 2
    assert message in capsys.readouterr().err
