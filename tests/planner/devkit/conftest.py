import pytest

from simulator_accel import Dataset


@pytest.fixture(scope="module")
def new_planner(devkit):
    from nuplan_mdiff_planner.planner import MDiffPlanner

    return MDiffPlanner


@pytest.fixture(scope="module")
def scenario(devkit, generated_root):
    from benchmarks.devkit_loop import open_scenario

    dataset = Dataset(generated_root)
    return open_scenario(dataset.tagged_scenarios()[0], dataset.maps_root)
