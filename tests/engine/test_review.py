import numpy as np
import pytest
import torch

from benchmarks.synthetic import Actor, episode, straight_plans
from simulator_accel import (
    EGO,
    KIND,
    LEAST_TIME_TO_COLLISION,
    METRIC,
    Cache,
    Scenarios,
    Simulation,
    Snapshot,
    review_drive,
)
from tests.scenes import DEMO_SCENES

TIMED = {*METRIC._fields[: METRIC.score], "red_light_compliance"} - {
    "ego_is_making_progress",
    "ego_progress_along_expert_route",
}


def reviewed(scenes, plans_for, traffic="replay"):
    """The metrics and the review of each drive. The scenes are of one length."""
    simulation = Simulation(Scenarios(scenes), traffic)
    seen = [[Snapshot.of(simulation.observation, row)] for row in range(len(scenes))]
    for step in range(scenes[0].steps):
        simulation.step(plans_for(simulation.observation.ego, step))
        for row, snapshots in enumerate(seen):
            snapshots.append(Snapshot.of(simulation.observation, row))
    return simulation.metrics().tolist(), list(map(review_drive, scenes, seen))


def steady(scene, speed=10.0):
    return reviewed([scene], lambda egos, _: straight_plans(egos, speed))[1][0]


def test_a_collision_has_its_step_and_object_and_is_foreseen():
    review = steady(episode([Actor(40, 7), Actor(30, kind=KIND.bicycle), Actor(-9, 0, 16.0)], steps=40))
    close_call, collision = review.faults  # being hit from behind is no fault
    assert collision[:4] == ("no_ego_at_fault_collisions", 24, 24, 1)
    assert close_call[:4] == ("time_to_collision_within_bound", 15, 24, 1)
    assert review.time_to_collision[[0, 10, 24]] == pytest.approx([2.4, 1.4, 0.0])
    assert np.isnan(review.time_to_collision[25:]).all()


def test_a_clean_drive_has_no_faults():
    review = steady(episode([Actor(30, 0, 10.0)], steps=30))
    assert review.faults == []
    assert review.progress[[10, 30]] == pytest.approx([10, 30])


def test_speeding_and_a_red_light_are_measured():
    faults = {fault.metric: fault for fault in steady(episode(speed=17.0, steps=50, red_from=-5), 17.0).faults}
    assert faults["speed_limit_compliance"][1:5] == (0, 50, -1, pytest.approx(2))
    assert faults["red_light_compliance"].first == 35


@pytest.mark.parametrize("traffic", ["replay", "reactive"])
def test_a_metric_has_faults_exactly_when_it_fails(traffic):
    scenes = Cache(DEMO_SCENES).episodes() * 4
    swing, turn, top = torch.rand(3, len(scenes), generator=torch.Generator().manual_seed(0)) ** 2

    def erratic(egos, step):
        turned = egos.clone()
        turned[:, EGO.heading] += 0.15 * turn * np.sin(step / 12)
        return straight_plans(turned, 6 + 14 * top + 6 * swing * np.sin(step / 6))

    outcomes = set()
    for metrics, review in zip(*reviewed(scenes, erratic, traffic)):
        assert list(review.metrics.values()) == pytest.approx(metrics)
        failed = {name for name in TIMED if review.metrics[name] < 1}
        assert {fault.metric for fault in review.faults} == failed
        assert (review.time_to_collision < LEAST_TIME_TO_COLLISION).any() == (
            "time_to_collision_within_bound" in failed
        )
        outcomes |= {(name, name in failed) for name in TIMED}
    assert outcomes >= {(name, fails) for name in TIMED - {"red_light_compliance"} for fails in (True, False)}
