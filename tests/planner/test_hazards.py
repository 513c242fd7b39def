"""Situations in which the only right answer is to stop, and those like them in which it is not."""

import dataclasses
import math

import numpy as np
import pytest
import shapely

from benchmarks.synthetic import JUNCTION, Actor, drive_straight, episode, street
from nuplan_mdiff_planner.scene.layout import OBJECT
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import STRATEGIES
from simulator_accel import BOX, COLOUR, EGO, KIND, METRIC
from tests.scenes import drive, first_context

BUMPER, SIDE = 4.049, 2.297 / 2
ONE_LANE = street(lanes=1)
LINE = shapely.box(JUNCTION[0] - 1, -1.75, JUNCTION[0], 5.25)  # across both directions
STOP_SIGN = dataclasses.replace(ONE_LANE, stop_signs=np.array([LINE]))
YIELD = dataclasses.replace(ONE_LANE, yield_lines=np.array([LINE]))
CROSSWALK = dataclasses.replace(street(lanes=3), crosswalks=np.array([shapely.box(40, -9, 44, 5.5)]))
every_style = pytest.mark.parametrize("strategy", STRATEGIES)


def person(x, y=0.0, speed=0.0, heading=math.pi / 2):
    return Actor(x, y, speed, heading, KIND.pedestrian, 0.6, 0.6)


@every_style
def test_whatever_is_touched_ahead_or_alongside_holds_the_car(strategy):
    touched = [person(BUMPER + 0.28), person(2, SIDE + 0.28), Actor(BUMPER + 2.2), Actor(3, -SIDE - 0.98)]
    scenes = [episode([other], speed=speed, steps=60) for other in touched for speed in (0, 1)]
    egos, _ = drive(scenes, PlannerConfig(strategy=strategy).policy())
    assert egos[::2, :, EGO.x].max() < 0.01
    assert egos[1::2, :, EGO.x].max() < 0.5


def test_being_hit_from_behind_does_not_freeze_the_car():
    scenes = [episode([Actor(-3.3, 0, speed)], ONE_LANE, speed=2, steps=60) for speed in (0, 2.5, 9)]
    scenes.append(episode([person(-1.4)], speed=0, steps=60))
    egos, _ = drive(scenes, PlannerConfig().policy())
    assert (egos[:, -1, EGO.x] > 15).all()


@every_style
def test_an_emergency_stop_is_hard_at_low_speed(strategy):
    speeds, gaps = np.array([2, 3, 5]), np.array([1.09, 1.91, 4.2])
    scenes = [episode([person(BUMPER + gap + 0.3)], ONE_LANE, speed, 40) for speed, gap in zip(speeds, gaps)]
    egos, metrics = drive(scenes, PlannerConfig(strategy=strategy).policy())
    assert metrics[:, METRIC.no_ego_at_fault_collisions].all()
    assert (egos[..., EGO.x].max(1) < gaps - 0.15).all()
    assert egos[..., EGO.speed].min() > -0.1


def test_a_collision_that_cannot_be_avoided_is_braked_for_in_full():
    egos, _ = drive([episode([person(BUMPER + 3)], ONE_LANE, 9, 10)], PlannerConfig().policy())
    assert egos[0, 3, EGO.acceleration] < -5


def test_a_waiting_car_stands_quite_still_when_traffic_sweeps_close_by():
    others = [Actor(BUMPER + 2 + 2.25), Actor(12, SIDE + 1.4, 8, math.pi)]
    egos, _ = drive([episode(others, street(lanes=1, signalised=True), 0.3, 12, red_from=-5)], PlannerConfig().policy())
    assert egos[0, -1, EGO.speed] < 0.03


def amber(now):
    return COLOUR.green if now < 0 else COLOUR.yellow if now < 3 else COLOUR.red


def gappy(missing):
    return lambda now: COLOUR.red if now % 3 < 0.5 else missing


LIGHTS = [
    episode(speed=15, start=(-4, 0, 0), colour_at=amber),
    episode(speed=10, colour_at=gappy(None)),
    episode(speed=10, start=(-10, 0, 0), colour_at=gappy(COLOUR.unknown)),
]


@every_style
def test_amber_and_a_red_light_with_gaps_are_stopped_for(strategy):
    egos, metrics = drive(LIGHTS, PlannerConfig(strategy=strategy).policy())
    assert (egos[..., EGO.x] + BUMPER < JUNCTION[0]).all()
    assert metrics[:, METRIC.red_light_compliance].all()


@pytest.mark.parametrize("scene", LIGHTS)
def test_the_metric_counts_amber_and_gaps(scene):
    assert drive_straight(scene, scene.expert[0, EGO.speed]).metrics()[0, METRIC.red_light_compliance] == 0


def test_amber_that_comes_too_late_is_passed_and_a_lost_light_is_forgotten():
    late = episode(speed=14, start=(35, 0, 0), colour_at=amber)
    lost = episode(speed=3, start=(45, 0, 0), colour_at=lambda now: COLOUR.red if now < 1 else None)
    egos, metrics = drive([late, lost], PlannerConfig().policy())
    assert egos[0, :, EGO.speed].min() > 12
    assert egos[1, 40, EGO.x] + BUMPER < JUNCTION[0] < egos[1, -1, EGO.x]
    assert metrics[:, METRIC.red_light_compliance].all()


@every_style
def test_the_car_stands_still_at_a_stop_sign_and_then_goes(strategy):
    leaving = episode(road_map=STOP_SIGN, speed=8, start=(90, 3.5, math.pi), steps=150)
    scenes = [episode(road_map=STOP_SIGN, speed=8, start=(25, 0, 0), steps=150), leaving]
    egos, _ = drive(scenes, PlannerConfig(strategy=strategy).policy())
    slowest = egos[0, egos[0, :, EGO.speed].argmin()]
    assert abs(slowest[EGO.speed]) < 0.1
    assert 0 < JUNCTION[0] - 1 - slowest[EGO.x] - BUMPER < 3.5
    assert egos[0, -1, EGO.x] > JUNCTION[0] + 10
    assert egos[1, :, EGO.speed].min() > 7


def test_a_yield_line_holds_the_car_only_for_traffic():
    crossing = [Actor(66, -30 - 18 * car, 9, math.pi / 2) for car in range(4)]
    scenes = [episode(others, YIELD, 6, 150, (35, 0, 0)) for others in (crossing, [])]
    egos, _ = drive(scenes, PlannerConfig().policy())
    assert egos[0, 80, EGO.x] + BUMPER < JUNCTION[0] - 1
    assert egos[0, 103, EGO.x] + BUMPER < 65  # it is in their path no sooner than 1 s after the last, at 9.3 s
    assert egos[0, -1, EGO.x] > JUNCTION[0]
    assert egos[1, :, EGO.speed].min() > 5


def test_a_crosswalk_holds_the_car_only_for_people_who_have_yet_to_pass():
    people = [person(42, -8.5, 1.0), person(42, 3, 1.0), person(42, 6)]
    egos, _ = drive([episode([other], CROSSWALK, 8, 150) for other in people], PlannerConfig().policy())
    assert egos[0, 95, EGO.x] + BUMPER < 40  # the first is in the ego's path until 9.6 s
    assert egos[0, -1, EGO.x] > 40
    assert egos[1:, :, EGO.speed].min() > 7


def test_the_car_does_not_brake_hard_for_a_person_who_has_yet_to_step_off_the_kerb():
    scenes = [episode([person(42, 6, 1.0, -math.pi / 2)], CROSSWALK, 8, 60, (x, 0, 0)) for x in (5, 19)]
    egos, _ = drive(scenes, PlannerConfig().policy())
    assert egos[0, :, EGO.x].max() + BUMPER < 40
    assert egos[1, :30, EGO.speed].min() > 7


def test_a_walker_who_reports_no_velocity_is_seen_to_move():
    scene = episode([person(48, -5, 1.5)], ONE_LANE, 13, 60)
    scene.boxes[..., [BOX.vx, BOX.vy]] = 0
    believed = first_context([scene]).scene.objects[0, 0, [OBJECT.vx, OBJECT.vy]]
    np.testing.assert_allclose(believed, [0, 1.5], atol=0.01)
    assert drive([scene], PlannerConfig().policy())[1][0, METRIC.no_ego_at_fault_collisions] == 1


def test_a_parked_box_that_jumps_is_not_taken_to_move():
    scene = episode([Actor(30, -3.5)])
    scene.boxes[scene.start :, 0, BOX.y] += 1
    assert not first_context([scene]).scene.objects[0, 0, OBJECT.moving]
