import copy
import dataclasses
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

from benchmarks.synthetic import JUNCTION, Actor, episode, straight_plans, street
from nuplan_mdiff_planner.evaluation import closed_loop, evaluate
from nuplan_mdiff_planner.policy import FALLBACK, Policy, Sampling, fallback_driver
from nuplan_mdiff_planner.safety.check import check_plans
from nuplan_mdiff_planner.safety.costs import TERM
from nuplan_mdiff_planner.safety.stops import FIRM, HARD, stopping_plans
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import STRATEGIES, Style
from nuplan_mdiff_planner.training.imitation.teacher import teacher_driver
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import BOX, EGO, KIND, METRIC, Cache, Scenarios, Simulation
from tests.scenes import DEMO_SCENES, first_context

ONE_LANE = street(lanes=1)
SITUATIONS = {
    "open road": episode(),
    "slow leader": episode([Actor(30, 0, 5)], ONE_LANE, speed=8),
    "parked car in the way": episode([Actor(45, -1.9)]),
    "blocked lane": episode([Actor(50, 0)]),
    "crossing pedestrian": episode([Actor(40, -6, 1.4, math.pi / 2, KIND.pedestrian, 0.6, 0.6)], ONE_LANE, speed=9),
    "standing start": episode(speed=0),
    "off centre and askew": episode(start=(0, 0.8, 0.1), speed=6),
}


@pytest.mark.parametrize("driver", ["default", "teacher", "fallback"])
def test_everyday_situations_are_driven_safely(driver):
    driver = {"default": PlannerConfig().policy(), "teacher": teacher_driver, "fallback": fallback_driver}[driver]
    metrics = evaluate(list(SITUATIONS.values()), driver, "replay").metrics
    for name, row in zip(SITUATIONS, metrics):
        assert row[METRIC.score] > 0.8, (name, dict(zip(METRIC._fields, row)))
        assert row[METRIC.mean_speed] > 4, name


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_style_stops_for_a_red_light_and_a_blocked_road(strategy):
    simulation = Simulation(Scenarios([episode(red_from=-5, steps=120), episode([Actor(62, 0)], ONE_LANE, steps=120)]))
    for _ in closed_loop(simulation, PlannerConfig(strategy=strategy).policy()):
        assert (simulation.observation.ego[:, EGO.x] + 4.049 < JUNCTION[0]).all()
    assert (simulation.observation.ego[:, EGO.x] > JUNCTION[0] - 15).all()


def test_a_light_that_turns_red_too_late_is_passed():
    outcome = evaluate(
        [episode(speed=14, start=(48, 0, 0), red_from=0.1, steps=40)], PlannerConfig().policy(), "replay"
    )
    assert outcome.metrics[0, METRIC.mean_speed] > 12


def test_the_check_tells_safe_plans_from_unsafe_ones():
    scenes = [episode(), episode([Actor(20, 0)]), episode(start=(0, 0, -0.4)), episode(red_from=-5, start=(30, 0, 0))]
    context = first_context(scenes)
    terms = check_plans(context, straight_plans(context.seen.ego, 10.0)[:, None])[:, 0]
    assert terms[:, TERM.unsafe].tolist() == [0, 2, 1, 1]
    assert (terms[:, [TERM.collision, TERM.off_road, TERM.stop_line]] > 0).tolist() == [
        [False] * 3,
        *np.eye(3, dtype=bool).tolist(),
    ]


def test_a_plan_depends_on_the_seed_but_not_on_its_batch():
    scenes, policy = list(SITUATIONS.values()), PlannerConfig().policy()
    together = policy(first_context(scenes)).candidates
    torch.testing.assert_close(policy(first_context(scenes[::-1])).candidates.flip(0), together, rtol=0, atol=1e-3)
    torch.testing.assert_close(policy(first_context(scenes[2:3])).candidates[0], together[2], rtol=0, atol=1e-3)
    assert (PlannerConfig(seed=1).policy()(first_context(scenes)).candidates - together).abs().max() > 0.05


def test_the_unchecked_plan_is_the_first_candidate():
    context = first_context(list(SITUATIONS.values()))
    unchecked = PlannerConfig(safety_check=False).policy()(context).plan
    torch.testing.assert_close(unchecked, PlannerConfig().policy()(context).candidates[:, 0], rtol=0, atol=1e-3)


def test_zero_intensity_is_base():
    context = first_context(list(SITUATIONS.values()))
    blended = PlannerConfig(strategy="aggressive", intensity=0).policy()(context).plan
    torch.testing.assert_close(blended, PlannerConfig().policy()(context).plan)


def test_no_style_chooses_an_unsafe_plan_over_a_safe_one():
    scenes = [episode([Actor(distance, 0)], ONE_LANE) for distance in range(14, 40, 2)]
    for strategy in STRATEGIES:
        decision = PlannerConfig(strategy=strategy).policy()(first_context(scenes))
        has_choice = decision.unsafe.any(1) & ~decision.unsafe.all(1)
        assert has_choice.any()
        assert not decision.unsafe[has_choice, decision.chosen[has_choice]].any()


@pytest.mark.parametrize("period", [1, 13])
def test_switching_styles_mid_drive_stays_safe_and_comfortable(period):
    simulation, policy = Simulation(Scenarios(Cache(DEMO_SCENES).episodes())), PlannerConfig().policy()
    order = ("aggressive", "conservative", "aggressive", "comfortable", "aggressive", "base")
    for step, _ in enumerate(closed_loop(simulation, policy)):
        policy.set_style(Style(strategy=order[step // period % len(order)]))
    assert simulation.metrics()[
        :, [METRIC.ego_is_comfortable, METRIC.no_ego_at_fault_collisions, METRIC.drivable_area_compliance]
    ].all()


@pytest.mark.parametrize("safety_check", [True, False])
def test_samples_that_are_not_finite_give_way_to_the_fallback(safety_check):
    model = copy.deepcopy(PlannerConfig().policy().model)
    model.heads["base"].fc2.bias.fill_(torch.nan)
    decision = Policy(model, Sampling(safety_check=safety_check))(
        first_context([episode([Actor(25, 0), Actor(25, 3.5)], ONE_LANE)])
    )
    assert decision.chosen.item() == FALLBACK
    assert decision.plan[0, :, 0].max() < 25 - 4.049 - 4.5 / 2


@pytest.mark.parametrize("speed", [0.3, 1.0, 3.0, 12.0])
@pytest.mark.parametrize("stop", [FIRM, HARD])
def test_a_stop_ends_sooner_than_a_standing_plan_and_does_not_roll_back(speed, stop):
    data = TrainingSet([episode(speed=speed)] * 2)
    simulation, speeds = Simulation(data.scenarios), []
    for _ in range(80):
        plans = straight_plans(simulation.observation.ego, 0.0)
        plans[0] = stopping_plans(data.read(simulation))[0, stop]
        simulation.step(plans)
        speeds.append(simulation.observation.ego[:, EGO.speed].tolist())
    firm, standing = (np.array(speeds) > 0.05).sum(0)
    assert firm < 0.7 * standing
    assert np.min(speeds) > -0.05


CROWD = [Actor(x, y, 5) for x in range(-60, 90, 6) for y in (-3.5, 3.5, 8, -9, 12, -13, 16, -17)]
ODD_SCENES = {
    "off the map": episode(start=(0, 900, 1.0)),
    "the wrong way": episode(start=(0, 0, math.pi)),
    "across the lanes": episode(start=(0, 0, math.pi / 2), speed=1),
    "reversing": episode(speed=-2),
    "touching a box": episode([Actor(5, 0)]),
    "a box exactly at the ego": episode([Actor(0, 0, 10)]),
    "200 agents": episode(CROWD),
    "no limit": episode(road_map=street(limit=math.nan)),
    "the end of the map": episode(start=(490, 0, 0)),
    "on a lane off the route": episode(start=(0, 3.5, math.pi)),
    "no route or goal": dataclasses.replace(episode(), route=("",), goal=np.zeros((0, 2))),
}


@pytest.mark.parametrize("name", ODD_SCENES)
def test_odd_scenes_give_finite_drivable_plans(name):
    simulation = Simulation(Scenarios([ODD_SCENES[name]]))
    for _, (_, decision) in zip(range(25), closed_loop(simulation, PlannerConfig().policy())):
        assert torch.dist(decision.plan[0, 0, :2], simulation.observation.ego[0, :2]) < 0.1
        assert decision.plan[0, :, :2].diff(dim=0).norm(dim=-1).max() < 2.5


def test_absent_slots_do_not_affect_the_plan():
    scene = episode([Actor(30, 0, 5), Actor(20, -3.5, 9)])
    scene.boxes[:, 1, BOX.present] = 0
    policy = PlannerConfig().policy()
    assert torch.equal(policy(first_context([scene])).plan, policy(first_context([episode([Actor(30, 0, 5)])])).plan)


def test_a_box_that_flickers_out_is_still_avoided():
    scene = episode([Actor(22, 0), Actor(22, 3.5)], ONE_LANE)
    scene.boxes[scene.start - 1 : scene.start + 1, :, BOX.present] = 0
    assert PlannerConfig().policy()(first_context([scene])).plan[0, 40, 0] < 22 - 4.049 - 4.5 / 2


def test_a_box_seen_for_one_frame_counts_until_it_has_gone_for_good():
    scene = episode([Actor(25, 0), Actor(25, 3.5)], ONE_LANE)
    scene.boxes[np.arange(len(scene.boxes)) != scene.start, :, BOX.present] = 0
    simulation = Simulation(Scenarios([scene]))
    reaches = [
        decision.plan[0, -1, 0] for _, (_, decision) in zip(range(6), closed_loop(simulation, PlannerConfig().policy()))
    ]
    assert reaches[0] < 25 < 50 < reaches[-1]


@pytest.mark.parametrize("angle", [0.7, math.pi, -2.9])
def test_moving_and_rotating_the_world_moves_the_plan(angle):
    scene = episode([Actor(35, 0, 6), Actor(50, -3.9)], start=(0, 0.3, 0))
    rotation, shift = (
        np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]),
        [1234.5, -2345.6],
    )

    def moved(xy):
        return xy @ rotation + shift

    layers = ("centrelines", "lane_polygons", "stop_lines", "block_polygons", "intersections", "areas")
    road_map = dataclasses.replace(
        scene.road_map, **{name: shapely.transform(getattr(scene.road_map, name), moved) for name in layers}
    )
    expert, boxes = scene.expert.copy(), scene.boxes.copy()
    expert[:, :2], expert[:, EGO.heading] = moved(expert[:, :2]), expert[:, EGO.heading] + angle
    boxes[..., [BOX.x, BOX.y]], boxes[..., BOX.heading] = moved(boxes[..., [BOX.x, BOX.y]]), angle
    boxes[..., [BOX.vx, BOX.vy]] = boxes[..., [BOX.vx, BOX.vy]] @ rotation
    other = dataclasses.replace(scene, road_map=road_map, expert=expert, boxes=boxes, goal=moved(scene.goal))
    plans = PlannerConfig().policy()(first_context([scene, other])).plan.numpy()
    np.testing.assert_allclose(plans[1, :, :2], moved(plans[0, :, :2]), atol=0.05)


def test_the_manuals_cost_term_needs_only_its_own_file(tmp_path):
    """Applies the manual's diff to a copy of the package, whose kernels then run as plain Python."""
    root, package = Path(__file__).parents[2], tmp_path / "nuplan_mdiff_planner"
    shutil.copytree(root / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(root / "checkpoints", package / "checkpoints")
    diff = (root / "docs/extending.md").read_text().split("```diff\n")[1]
    field, weight, preference, cost = (line[1:] for line in diff.splitlines()[:12] if line.startswith("+"))
    source = (package / "safety/costs.py").read_text()
    for anchor, added in {
        "    collision: Any": field,
        "    collision=": weight,
        "    jerk = jerk_between(": cost,
    }.items():
        source = source.replace(anchor, f"{added}\n{anchor}", 1)
    (package / "safety/costs.py").write_text(source.replace("PREFERENCES = (", f"PREFERENCES = ({preference}"))
    script = """
from benchmarks.synthetic import episode
from nuplan_mdiff_planner.analysis.trace import record
from nuplan_mdiff_planner.settings import PlannerConfig
print(record([episode(steps=1)], PlannerConfig().policy(), "")[0].steps[0].terms["cornering"].max())
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(root)}
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)) > 0
