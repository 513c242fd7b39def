"""Orders, on a straight street."""

import dataclasses
import json
import math

import numpy as np
import pytest
import shapely

from benchmarks.synthetic import JUNCTION, LANE_WIDTH, Actor, episode, street
from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint
from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.language import Request, TimedRequest
from nuplan_mdiff_planner.orders import Chauffeur
from nuplan_mdiff_planner.orders.situation import kerb_side
from nuplan_mdiff_planner.policy import Policy, Sampling
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import EGO, METRIC
from simulator_accel.kernel_api import PACIFICA
from tests.scenes import DEMO_SCENES, cruising_checkpoint, drive

OPEN, RIGHT_LANE = (100, 0, 0), (100, -LANE_WIDTH, 0)  # starts past the junction
EITHER_WAY = pytest.mark.parametrize("safety_check", [True, False])


def told(scenes, *prompts, policy=None, **keys):
    """Egos and receipts by scene, after prompts (seconds, request fields). No drive may break a rule."""
    policy = policy or PlannerConfig(**keys).policy()
    policy.prompts += tuple(TimedRequest(seconds, "words", Request(**fields)) for seconds, fields in prompts)
    chauffeur = Chauffeur(policy, len(scenes))
    egos, metrics = drive(scenes, chauffeur)
    kept = [METRIC.no_ego_at_fault_collisions, METRIC.drivable_area_compliance, METRIC.red_light_compliance]
    assert metrics[:, kept].all()
    return egos, chauffeur.receipts


def gaps(egos, leader):
    return leader.x + leader.speed * 0.1 * np.arange(len(egos)) - leader.length / 2 - egos[:, EGO.x] - PACIFICA.front


@EITHER_WAY
def test_a_speed_is_kept_and_never_lifts_the_limit(safety_check):
    roads = street(), street(), street(limit=5), street(limit=math.nan)
    scenes = [episode((), road, speed, 90, OPEN) for road, speed in zip(roads, (13, 2, 4, 4))]
    egos, receipts = told(scenes, speed=8, safety_check=safety_check)
    assert egos[:, -1, EGO.speed] == pytest.approx([8, 8, 5, 8], abs=0.4)
    assert egos[0, 50:, EGO.speed].max() < 8.3 and egos[1:, :, EGO.speed].max() < 8.3
    assert ["limit is lower" in row[0].reason for row in receipts] == [False, False, True, False]


def test_a_cap_that_comes_during_a_brisk_start_is_not_overshot():
    scenes = [episode(speed=speed, start=OPEN, steps=50) for speed in (3.6, 3.9, 4.2, 4.5)]
    egos, _ = told(scenes, (2, {"speed": 7}))
    reached = egos[egos[:, 20, EGO.speed] < 7]
    assert len(reached) > 1 and 6.9 < reached[..., EGO.speed].max() <= 7.3


def test_relative_speeds_add_up():
    changes = (0, {"speed_change": -3}), (3, {"speed_change": -1.5}), (8, {"speed_change": 3})
    egos, receipts = told([episode(start=OPEN, steps=130)], *changes)
    assert egos[0, [79, 129], EGO.speed] == pytest.approx([5.5, 8.5], abs=0.4)
    assert str(receipts[0][0]) == "The prompt 'words' [speed -3.0 m/s]: applied at 0.0 s (now 7.0 m/s)"


@pytest.mark.parametrize(("words", "fastest"), [("stay under 72 km/h", 14), ("drive at 72 km/h", 20)])
def test_where_the_map_has_no_limit_only_a_target_speeds_the_car_up(words, fastest):
    policy = PlannerConfig().policy()
    policy.prompts = (TimedRequest(0, words, Request(speed=20)),)
    egos, _ = told([episode((), street(limit=math.nan), 12, 100, OPEN)], policy=policy)
    assert egos[0, :, EGO.speed].max() == pytest.approx(fastest, abs=1)


def test_slower_never_leaves_the_car_crawling_and_base_takes_it_back():
    scenes = [episode(speed=speed, start=OPEN, steps=140) for speed in (1.2, 4, 6)]
    egos, _ = told(scenes, (0, {"speed_change": -3}), (8, {"strategy": "base", "intensity": 1}))
    assert egos[:, 79, EGO.speed] == pytest.approx([12, 12, 5], abs=0.6)
    assert egos[:, -1, EGO.speed].min() > 12.5


def test_a_car_that_looks_for_a_place_to_pull_over_does_not_speed_away():
    parked = [Actor(x, -LANE_WIDTH) for x in range(90, 200, 7)]
    egos, _ = told([episode(parked, speed=0, start=OPEN)], (0, {"action": "pull_over"}))
    assert egos[0, :, EGO.speed].max() < 5.3


def test_a_second_lane_change_follows_the_first():
    egos, _ = told(
        [episode((), street(3, 10), 10, 130, OPEN)], *((time, {"action": "change_right"}) for time in (0, 1))
    )
    assert egos[0, -1, EGO.y] == pytest.approx(-2 * LANE_WIDTH, abs=0.3)


@pytest.mark.parametrize("strategy", ["conservative", "comfortable"])
def test_faster_with_no_speed_in_force_is_a_bolder_style(strategy):
    faster = [(0.1 * step, {"speed_change": 3}) for step in range(4)]
    policy = PlannerConfig(strategy=strategy).policy()
    (receipts,) = told([episode(steps=5)], *faster, policy=policy)[1]
    assert [receipt.in_force for receipt in receipts] == [f"{strategy} 20%", "aggressive 60%", "aggressive", ""]
    assert receipts[-1].status == "refused"
    assert policy.style == Style(strategy=strategy)


@pytest.mark.parametrize(
    ("fields", "metres"), [({"headway": 3}, 24), ({"gap": 15}, 15), ({"gap_change": 6}, 24), ({"headway": 0.1}, 9.2)]
)
def test_a_gap_settles_and_is_never_shorter_than_the_checks(fields, metres):
    leader = Actor(100 + PACIFICA.front + 18 + 2.25, 0, 8)
    egos, receipts = told([episode([leader], street(lanes=1), 8, 130, OPEN)], (0, fields))
    assert gaps(egos[0], leader)[-1] == pytest.approx(metres, rel=0.15)
    assert ("at least" in receipts[0][0].reason) == (metres < 10)


@EITHER_WAY
def test_a_stop_holds_until_resume_which_runs_no_light(safety_check):
    scenes = [episode(start=OPEN, steps=150), episode(start=(10, 0, 0), steps=150, red_from=-5)]
    prompts = (0.5, {"action": "stop"}), (7, {"action": "change_right"}), (9, {"action": "resume"})
    egos, receipts = told(scenes, *prompts, safety_check=safety_check)
    assert abs(egos[:, 70:90, EGO.speed]).max() < 0.05
    assert egos[0, -1, EGO.speed] > 5
    assert egos[1, 90, EGO.x] + 3 < egos[1, -1, EGO.x] < JUNCTION[0] - PACIFICA.front
    assert [receipt.status for receipt in receipts[0]] == ["finished", "refused", "applied"]


@EITHER_WAY
def test_a_lane_change_is_made_once_and_waits_for_a_gap(safety_check):
    passing = Actor(92, -LANE_WIDTH, 14)
    scenes = [episode(others, street(3, 10), 10, 110, OPEN) for others in ([], [passing])]
    scenes.append(episode((), street(lanes=1), 10, 110, OPEN))
    egos, receipts = told(scenes, (0, {"action": "change_right"}), safety_check=safety_check)
    assert egos[:, -1, EGO.y] == pytest.approx([-LANE_WIDTH, -LANE_WIDTH, 0], abs=0.3)
    assert egos[1, :25, EGO.y].min() > -0.3
    assert [row[0].status for row in receipts] == ["finished", "finished", "refused"]
    assert receipts[2][0].outcome == "applied at 0.0 s, refused at 10.0 s: there is no lane for it"


def test_no_lane_change_crosses_a_strip_that_is_not_road():
    road, strip = street(), shapely.box(JUNCTION[1], -2.2, 500, -1.3)
    cut = {name: shapely.difference(getattr(road, name), strip) for name in ("areas", "lane_polygons")}
    cut["areas"] = shapely.get_parts(cut["areas"])
    _, receipts = told([episode((), dataclasses.replace(road, **cut), 10, 110, OPEN)], (0, {"action": "change_right"}))
    assert receipts[0][0].reason == "there is no lane for it"


def test_an_overtake_is_made_only_when_ordered_and_not_past_a_queue():
    slow = episode([Actor(125, 0, 9.5)], start=OPEN, steps=110)
    queue = episode([Actor(56), Actor(49.5)], street(lanes=1, signalised=True), red_from=-5, steps=110)
    egos, receipts = told([slow, queue, episode(steps=110)], (0, {"action": "overtake"}), strategy="comfortable")
    assert egos[0, -1, EGO.x] > 125 + 9.5 * 11 > told([slow], (0, {}), strategy="comfortable")[0][0, -1, EGO.x]
    assert abs(egos[1:, :, EGO.y]).max() < 0.7
    assert [row[0].status for row in receipts] == ["finished", "refused", "refused"]
    assert "nothing ahead" in receipts[2][0].reason


def test_keeping_the_lane_holds_until_resume():
    scene = episode([Actor(135)], start=OPEN, steps=140)
    egos, _ = told([scene], (0, {"action": "keep_lane"}), (7, {"action": "resume"}))
    assert abs(egos[0, :70, EGO.y]).max() < 0.2
    assert egos[0, -1, EGO.y] < -0.5


def test_pulling_over_ends_at_the_kerb_and_outside_junctions():
    starts = OPEN, RIGHT_LANE, (35, -LANE_WIDTH, 0)
    egos, receipts = told([episode(start=start, steps=130) for start in starts], (0, {"action": "pull_over"}))
    assert [row[0].status for row in receipts] == ["finished"] * 3
    assert abs(egos[:, -1, EGO.speed]).max() < 0.05
    assert (egos[:, -1, EGO.y] < -LANE_WIDTH - 0.15).all()
    assert egos[2, -1, EGO.x] > JUNCTION[1]


def test_the_kerb_is_on_the_side_away_from_oncoming_traffic():
    road = street()
    mirrored = dataclasses.replace(road, centrelines=shapely.transform(road.centrelines, lambda xy: xy * [1, -1]))
    assert (kerb_side(road), kerb_side(mirrored)) == (-1, 1)


def test_a_backbone_that_sees_no_line_keeps_a_speed_and_stops_and_refuses_the_rest():
    policy = Policy(cruising_checkpoint().model, Sampling(safety_check=False))
    prompts = (0, {"speed": 6}), (1, {"action": "change_right"}), (5, {"action": "stop"}), (60, {"speed": 1})
    egos, (receipts,) = told([episode(start=OPEN, steps=110)], *prompts, policy=policy)
    assert egos[0, 40:, EGO.speed].max() < 6.3
    assert abs(egos[0, -1, EGO.speed]) < 0.05
    assert [receipt.status for receipt in receipts] == ["applied", "refused", "finished", "unfinished"]


def test_a_head_that_is_a_copy_of_base_is_no_style():
    for keys in ({"strategy": "aggressive"}, {"prompt": "aggressive"}):
        with pytest.raises(ValueError, match=r"copy of base|the checkpoint has base$"):
            PlannerConfig(checkpoint=bundled_checkpoint("imitation"), **keys).policy()


def test_orders_give_a_run_a_name_of_its_own():
    configs = PlannerConfig(), PlannerConfig(speed=5), PlannerConfig(speed=6), PlannerConfig(headway=5)
    assert len({config.run_name(config.opening_style) for config in configs}) == len(configs)


def test_explain_takes_a_speed_and_says_so(capsys):
    assert main(["explain", str(DEMO_SCENES), "world-2-0003_13", "--speed", "3", "--json"]) == 0
    printed = capsys.readouterr()
    steps = json.loads(printed.out)["steps"]
    assert max(step["speed"] for step in steps[80:]) < 3.3
    assert any("passenger" in step["reason"] for step in steps)
    assert "The settings [speed 3.0 m/s]: applied at 0.0 s\n" in printed.err
