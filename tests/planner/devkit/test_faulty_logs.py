"""Whole drives on logs with the faults that real ones have."""

import json
import shutil

import pytest

from benchmarks.faults import FAULTS, damaged_copy
from nuplan_mdiff_planner.cli import main
from simulator_accel import Dataset


def outcome(command, root, capfd):
    assert main([command, str(root), "--json", *(["--workers", "1"] if command == "simulate" else [])]) == 0
    return json.loads(capfd.readouterr().out)


@pytest.fixture(scope="module")
def some_recorded(recorded_root, tmp_path_factory):
    """Every sixth recording."""
    root = shutil.copytree(recorded_root, tmp_path_factory.mktemp("some") / "data")
    for number, log in enumerate(Dataset(root).logs):
        if number % 6:
            log.unlink()
    return root


@pytest.mark.parametrize("fault", list(FAULTS)[1:])
def test_recorded_scenarios_finish_and_score_80(some_recorded, fault, tmp_path, capfd):
    assert outcome("evaluate", damaged_copy(some_recorded, tmp_path, fault), capfd)["score"] >= 80


def test_the_devkit_finishes_drives_with_every_fault_at_once(devkit, generated_root, tmp_path, capfd):
    root = damaged_copy(generated_root, tmp_path, "empty_route", "flickering_boxes", "jittered_timestamps", "no_goal")
    Dataset(root).logs[0].unlink()
    (scenario,) = outcome("simulate", root, capfd)["scenarios"]
    assert scenario["metrics"]["no_ego_at_fault_collisions"] == scenario["metrics"]["drivable_area_compliance"] == 1
    assert scenario["mean_speed"] > 1
