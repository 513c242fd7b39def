"""Records `devkit_values/` again: `python -m tests.engine.record_devkit_values`. Needs the devkit and SUMO."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.drivers import bad_course
from benchmarks.drives import save_drives
from benchmarks.peers import use_checkout
from nuplan_mdiff_planner.training.worlds.generate import generate
from simulator_accel import Dataset
from simulator_accel.files.cache import write_episode

VALUES = Path(__file__).parent / "devkit_values"
# Between them, these fail every metric. No faults stands for the devkit's IDM planner.
RUNS = [
    ("replay", ("ignores_traffic", "speeds", "drifts")),
    ("replay", ("reverses",)),
    ("replay", ("weaves", "brakes")),
    ("reactive", ("crosses_over",)),
    ("reactive", ()),
]


def record(dataset):
    from benchmarks.devkit_loop import CoursePlanner, configured, open_scenario, simulate, to_drive

    for key in dataset.tagged_scenarios():
        scenario, episode = open_scenario(key, dataset.maps_root), dataset.episode(key)
        write_episode(VALUES, episode)
        for traffic, faults in RUNS:
            scripted = CoursePlanner(bad_course(episode, faults), episode.road_map.origin, stride=5)
            outcome = simulate(scenario, traffic, scripted if faults else configured("planner/idm_planner"))
            drive = to_drive("+".join(faults) or "IDMPlanner", traffic, episode, outcome.history, outcome.metrics)
            yield drive._replace(plans=drive.plans.astype(np.float32))


if __name__ == "__main__":
    use_checkout("devkit")
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), 2, 1, signalised=True)
        shutil.rmtree(VALUES, ignore_errors=True)
        save_drives(VALUES / "drives.npz", list(record(Dataset(folder))))
