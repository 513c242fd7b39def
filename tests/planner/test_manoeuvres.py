"""Passing, overtaking and waiting, on a straight street."""

import dataclasses
import math

import numpy as np
import pytest
import shapely

from benchmarks.synthetic import JUNCTION, LANE_WIDTH, Actor, episode, street
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.scene.layout import MANOEUVRE
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import STRATEGIES
from simulator_accel import EGO, KIND, METRIC, Scenarios, Simulation
from tests.scenes import drive, first_context

ONE_LANE, OPEN = street(lanes=1), (100, 0, 0)  # a start past the junction
GATES = [METRIC.no_ego_at_fault_collisions, METRIC.drivable_area_compliance]
CONES = [Actor(130 + 2 * i, -1.4 + 0.6 * min(i, 4), kind=KIND.traffic_cone, length=0.4, width=0.4) for i in range(7)]
BLOCKAGES = {
    "by the next lane": episode([Actor(135)], start=OPEN, steps=150),
    "by the opposite lane": episode([Actor(135)], ONE_LANE, start=OPEN, steps=150),
    "cones": episode(CONES, ONE_LANE, start=OPEN, steps=150),
    "a crash": episode(
        [Actor(135, -0.3, heading=0.3), Actor(139.5, -0.8, heading=-0.5)], ONE_LANE, start=OPEN, steps=150
    ),
    "from rest": episode([Actor(113)], ONE_LANE, 0, 150, OPEN),
}


@pytest.mark.parametrize("keys", [*({"strategy": name} for name in STRATEGIES), {"safety_check": False}], ids=str)
def test_a_lasting_blockage_is_passed_and_the_car_comes_back(keys):
    egos, metrics = drive(list(BLOCKAGES.values()), PlannerConfig(**keys).policy())
    assert metrics[:, GATES].all()
    assert (egos[:, -1, EGO.x] > 150).all()
    assert (np.abs(egos[1:, -1, EGO.y]) < 0.5).all()
    assert (metrics[:, METRIC.driving_direction_compliance] > 0).all()


def test_the_car_pulls_out_into_the_next_lane_from_close_behind_a_blockage():
    egos, metrics = drive([episode([Actor(113)], speed=0, steps=150, start=OPEN)], PlannerConfig().policy())
    assert metrics[:, GATES].all() and egos[0, -1, EGO.x] > 150


def test_a_person_far_beyond_a_blockage_does_not_hold_a_pass():
    person = Actor(150, 7.5, 0.9, -2.0, KIND.pedestrian, 0.6, 0.6)
    egos, metrics = drive(
        [episode([CONES[4]._replace(x=120), person], ONE_LANE, 5, 60, OPEN)], PlannerConfig().policy()
    )
    assert metrics[:, GATES].all() and egos[0, -1, EGO.x] > 118


def test_oncoming_traffic_is_let_by_with_room_left_to_pull_out():
    oncoming = [Actor(175 + 25 * car, LANE_WIDTH, 10, math.pi) for car in range(3)]
    egos, metrics = drive([episode([Actor(135), *oncoming], ONE_LANE, 8, 190, OPEN)], PlannerConfig().policy())
    assert egos[0, :90, EGO.y].max() < 0.6  # the last car is level with the blockage after 9 s
    assert egos[0, -1, EGO.x] > 145
    assert metrics[:, GATES].all()


@pytest.mark.parametrize("strategy", ["base", "aggressive"])
def test_a_queue_is_not_passed(strategy):
    queue = [Actor(56), Actor(49.5)]
    sign = dataclasses.replace(ONE_LANE, stop_signs=np.array([shapely.box(JUNCTION[0] - 1, -1.75, JUNCTION[0], 1.75)]))
    person = Actor(141, -5, 0.9, math.pi / 2, KIND.pedestrian, 0.6, 0.6)
    scenes = [
        episode(queue, street(lanes=1, signalised=True), red_from=-5, steps=90),
        episode(queue[:1], sign, steps=90),
        episode(queue[:1], ONE_LANE, steps=90),
        episode([Actor(56, -1.1)], street(lanes=1, signalised=True), red_from=-5, steps=90),
        episode([Actor(135), person], ONE_LANE, start=OPEN, steps=90),
    ]
    egos, _ = drive(scenes, PlannerConfig(strategy=strategy).policy())
    assert np.abs(egos[..., EGO.y]).max() < 0.7


def test_passing_parked_cars_does_not_lead_past_a_queue():
    others = [Actor(18, -1.5), Actor(24, -1.5), Actor(42), Actor(49), Actor(56)]
    scene = episode(others, street(lanes=1, signalised=True), 6, 150, (-10, 0, 0), red_from=-5)
    egos, _ = drive([scene], PlannerConfig().policy())
    assert 24 < egos[0, -1, EGO.x] < 42 - 4.5 / 2 - 4.049


@pytest.mark.parametrize(("strategy", "overtakes"), [("aggressive", True), ("conservative", False)])
def test_styles_decide_differently_behind_a_slow_leader(strategy, overtakes):
    egos, metrics = drive(
        [episode([Actor(130, 0, 7.5)], start=OPEN, steps=150)], PlannerConfig(strategy=strategy).policy()
    )
    assert (egos[0, -1, EGO.x] > 130 + 7.5 * 15) == overtakes
    assert metrics[:, GATES].all()


def test_a_lane_change_waits_for_a_car_that_comes_up_from_behind():
    scene = episode([Actor(120, 0, 3), Actor(75, -LANE_WIDTH, 13)], speed=4, start=OPEN, steps=150)
    egos, metrics = drive([scene], PlannerConfig().policy())
    assert egos[0, :25, EGO.y].min() > -0.5  # it is level with the ego after 2.8 s
    assert egos[0, -1, EGO.x] > 120 + 3 * 15
    assert metrics[:, GATES].all()


def test_a_manoeuvre_is_begun_once():
    chosen = [
        int(decision.manoeuvres[0, max(int(decision.chosen), 0)])
        for _, decision in closed_loop(Simulation(Scenarios([BLOCKAGES["by the next lane"]])), PlannerConfig().policy())
    ]
    stretches = [now for before, now in zip([None, *chosen], chosen) if now != before]
    assert stretches == [MANOEUVRE.change_right, MANOEUVRE.keep_lane]


EITHER_SIDE = episode([Actor(135, -LANE_WIDTH)], street(lanes=3), start=(100, -LANE_WIDTH, 0))


def test_unguided_samples_go_to_both_sides_when_they_are_equally_good():
    decision = PlannerConfig().policy()(first_context([EITHER_SIDE]))
    ends = decision.candidates[0, decision.drawn[0], -1, 1].unflatten(0, (-1, 15))[:, :2] + LANE_WIDTH
    assert ends.max() > 3 and ends.min() < -3


def test_the_seed_settles_a_tie_for_the_unchecked_planner():
    policies = (PlannerConfig(safety_check=False, seed=seed).policy() for seed in range(4))
    ends = [next(closed_loop(Simulation(Scenarios([EITHER_SIDE])), policy))[1].plan[0, -1, 1] for policy in policies]
    assert {round(float(end) / LANE_WIDTH) for end in ends} == {0, -2}
