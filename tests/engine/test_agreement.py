"""The engine against the devkit: live where there is one, and everywhere against values recorded from it."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.agreement import MOST_EGO_DISTANCE, bad_drives
from benchmarks.drives import compare, load_drives
from simulator_accel import NUPLAN_METRICS, Cache, Dataset

VALUES = Path(__file__).parent / "devkit_values"
DRIVES = load_drives(VALUES / "drives.npz")
pytestmark = pytest.mark.filterwarnings("ignore:::nuplan.*")


def assert_agrees(drive, episode):
    agreement = compare(drive, episode)
    assert agreement.ego_distance < MOST_EGO_DISTANCE
    assert not agreement.differs.any(), dict(zip(NUPLAN_METRICS, zip(agreement.metrics, drive.metrics)))
    if drive.traffic == "reactive":
        assert np.quantile(agreement.strays, 0.9) < 0.1


@pytest.mark.parametrize("drive", DRIVES, ids=lambda drive: f"{drive.planner}-{drive.traffic}-{drive.log_name}")
def test_recorded_values(drive):
    assert_agrees(drive, next(scene for scene in Cache(VALUES).episodes() if scene.token == drive.token))


def test_recorded_values_pass_and_fail_every_metric():
    metrics = np.array([drive.metrics for drive in DRIVES])
    assert (metrics.min(axis=0) < 0.9).all()
    assert (metrics.max(axis=0) > 0.99).all()


@pytest.mark.parametrize("data", ["recorded_root", "generated_root"])
def test_a_bad_driver_in_the_live_devkit(devkit, data, request):
    dataset = Dataset(request.getfixturevalue(data))
    key = dataset.tagged_scenarios()[0]
    for drive in bad_drives(dataset, [key]):
        assert_agrees(drive, dataset.episode(key))
