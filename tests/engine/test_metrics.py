"""Each metric on a drive that passes it and on one that fails it."""

import math

import pytest
import torch

from benchmarks.synthetic import LANE_WIDTH, Actor, drive_straight, episode, street
from simulator_accel import EGO, KIND, METRIC, NUPLAN_METRICS, Scenarios, Simulation

CONE = {"kind": KIND.traffic_cone, "length": 0.4, "width": 0.4}
KERB = -1.5 * LANE_WIDTH + 2.297 / 2  # the y at which the ego's right side meets the road's edge


def metrics_of(scene, speed=10.0):
    return METRIC._make(drive_straight(scene, speed).metrics()[0].tolist())


def test_a_clean_drive_passes_everything():
    metrics = metrics_of(episode([Actor(30, 0, 10), Actor(0, -LANE_WIDTH, 10)]))
    assert metrics.ego_progress_along_expert_route == pytest.approx(100 / 101)  # the expert has one more frame
    assert [name for name in NUPLAN_METRICS if getattr(metrics, name) < 1] == ["ego_progress_along_expert_route"]
    assert metrics.score == pytest.approx((5 * 100 / 101 + 11) / 16)
    assert (metrics.mean_speed, metrics.mean_jerk) == pytest.approx((10, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("actors", "expected"),
    [
        pytest.param([Actor(40)], 0, id="parked car"),
        pytest.param([Actor(20, 0, 5)], 0, id="slower car"),
        pytest.param([Actor(40, kind=KIND.pedestrian, length=0.6, width=0.6)], 0, id="pedestrian"),
        pytest.param([Actor(40, **CONE)], 0.5, id="one cone"),
        pytest.param([Actor(40, **CONE), Actor(50, **CONE)], 0, id="two cones"),
        pytest.param([Actor(-20, 0, 15)], 1, id="hit from behind"),
        pytest.param([Actor(1, -3.5, 10, 0.05)], 1, id="hit from the side within a lane"),
    ],
)
def test_collisions(actors, expected):
    metrics = metrics_of(episode(actors))
    assert metrics.no_ego_at_fault_collisions == expected
    assert metrics.time_to_collision_within_bound == (expected == 1)
    assert (metrics.score == 0) == (expected == 0)


def test_side_contact_is_at_fault_astride_two_lanes():
    assert metrics_of(episode([Actor(1, -5, 10, 0.05)], start=(0, -1.5, 0))).no_ego_at_fault_collisions == 0


def test_a_stopped_ego_is_never_at_fault():
    assert metrics_of(episode([Actor(30, 0, 8, math.pi)], speed=0), 0).no_ego_at_fault_collisions == 1


@pytest.mark.parametrize(("last_gap", "expected"), [(4.4, 0), (4.6, 1)])
def test_time_to_collision_looks_nine_tenths_of_a_second_ahead(last_gap, expected):
    metrics = metrics_of(episode([Actor(4.049 + 2.25 + 10 + last_gap, 0, 5)], steps=20))
    assert (metrics.time_to_collision_within_bound, metrics.no_ego_at_fault_collisions) == (expected, 1)


@pytest.mark.parametrize(("overhang", "expected"), [(0.29, 1), (0.31, 0), (30, 0)])
def test_drivable_area(overhang, expected):
    assert metrics_of(episode(start=(0, KERB - overhang, 0))).drivable_area_compliance == expected


@pytest.mark.parametrize(("speed", "expected"), [(1.5, 1), (4, 0.5), (7, 0)])
def test_driving_against_the_lane(speed, expected):
    scene = episode(speed=speed, steps=40, start=(0, LANE_WIDTH, 0))
    assert metrics_of(scene, speed).driving_direction_compliance == expected


@pytest.mark.parametrize(("speed", "progress", "making"), [(5, 0.55, 1), (0, 0.11, 0), (-5, 0, 0)])
def test_progress(speed, progress, making):
    metrics = metrics_of(episode(), speed)
    assert metrics.ego_progress_along_expert_route == pytest.approx(progress, abs=0.01)
    assert (metrics.ego_is_making_progress, metrics.score > 0) == (making, making)


@pytest.mark.parametrize(("limit", "expected"), [(9, 1 - 1.01 / 2.23), (5, 0), (math.nan, 1)])
def test_speed_limit(limit, expected):
    assert metrics_of(episode(road_map=street(limit=limit))).speed_limit_compliance == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "signal", "passes", "fails"),
    [
        pytest.param(EGO.acceleration, lambda t: 1, 2.39, 2.41, id="acceleration"),
        pytest.param(EGO.acceleration, lambda t: -1, 4.04, 4.06, id="braking"),
        pytest.param(EGO.side_acceleration, lambda t: 1, 4.88, 4.90, id="lateral acceleration"),
        pytest.param(EGO.acceleration, lambda t: 0.2 - t, 4.12, 4.14, id="longitudinal jerk"),
        pytest.param(EGO.side_acceleration, lambda t: t, 8.36, 8.38, id="jerk magnitude"),
        pytest.param(EGO.heading, lambda t: t, 0.94, 0.96, id="yaw rate"),
        pytest.param(EGO.heading, lambda t: t * t / 2, 1.92, 1.94, id="yaw acceleration"),
    ],
)
def test_each_comfort_bound(column, signal, passes, fails):
    simulation = Simulation(Scenarios([episode(steps=4)]), episodes=torch.tensor([0, 0]))
    egos, scale = simulation.observation.ego.clone(), torch.tensor([passes, fails], dtype=torch.float64)
    for step in range(5):
        egos[:, column] = scale * signal(step / 10)
        simulation.place(egos) if step else simulation.reset(torch.arange(2), simulation.episodes.clone(), egos)
    assert simulation.metrics()[:, METRIC.ego_is_comfortable].tolist() == [1, 0]


def test_hard_braking_is_uncomfortable():
    assert metrics_of(episode(), 0).ego_is_comfortable == 0


@pytest.mark.parametrize(
    ("red_from", "speed", "expected"),
    [
        pytest.param(0, 10, 0, id="red all along"),
        pytest.param(5, 10, 1, id="red too late to stop"),
        pytest.param(99, 10, 1, id="green"),
        pytest.param(0, 4, 1, id="short of the line"),
    ],
)
def test_red_light_is_judged_outside_the_score(red_from, speed, expected):
    metrics = metrics_of(episode(red_from=red_from), speed)
    assert metrics.red_light_compliance == expected
    assert metrics.score == metrics_of(episode(), speed).score
