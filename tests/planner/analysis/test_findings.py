import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import Actor, episode, street
from nuplan_mdiff_planner.analysis.findings import as_json, as_text, holds, key_moment, losses
from nuplan_mdiff_planner.analysis.reasons import reason_for, verdict
from nuplan_mdiff_planner.analysis.step import read_step
from nuplan_mdiff_planner.analysis.trace import record
from nuplan_mdiff_planner.policy import fallback_driver
from nuplan_mdiff_planner.settings import PlannerConfig
from simulator_accel import KIND
from tests.scenes import DEMO_SCENES, first_context


def first_step(scene, **settings):
    context, policy = first_context([scene]), PlannerConfig(**settings).policy()
    return read_step(context, policy(context), policy.model)


def test_a_free_drive_loses_nothing(traces):
    assert holds(traces["free"]) == []
    assert {reason.text for reason in traces["free"].reasons} == {"Driving at the speed limit"}


def test_what_holds_the_car_is_named(traces):
    assert holds(traces["queue"])[0].reason.text.startswith("Following vehicle 1")
    assert [hold.reason.cause for hold in holds(traces["red"])] == [" for a red light"]
    (progress,) = (loss for loss in losses(traces["red"]) if loss.metric == "ego_progress_along_expert_route")
    assert progress.events[-1].text.endswith(f"for a red light ({holds(traces['red'])[0].seconds:.1f} s in all)")
    assert re.search(r"Main loss: Covered \d+ m of .* for a red light", as_text(traces["red"]))


def test_a_parked_car_that_the_reactive_traffic_moves_into_the_lane_is_said_to_be_moved():
    scene = episode([Actor(11, -1.5)], street(lanes=1), speed=12.0, steps=10)
    for traffic in ("replay", "reactive"):
        (trace,) = record([scene], fallback_driver, "rules", traffic)
        assert ("placed 1.5 m from where it was logged" in as_json(trace)["cause"]) == (traffic == "reactive")


def test_a_collision_comes_first_with_its_time_and_object(traces):
    trace = traces["crash"]
    first = as_json(trace)["losses"][0]
    assert (first["metric"], first["object"], trace.score) == ("no_ego_at_fault_collisions", 1, 0)
    assert first["start"] == pytest.approx(0.45, abs=0.11) == trace.times[key_moment(trace)]
    assert first["text"].endswith(" m/s, hit pedestrian 1 (ahead, standing)")
    assert as_json(trace)["cause"] == f"Collision at {first['start']:.1f} s. {first['text']}."
    assert trace.reasons[0].text.endswith("even the best candidate would collide with pedestrian 1")
    assert "Rejected as unsafe: it would collide with pedestrian 1." in {verdict(trace.steps[0], k) for k in (0, 1)}
    assert "\x1b" not in as_text(trace)


def test_points_add_up_to_what_the_score_lacks(traces):
    points = [float(loss.effect.split()[0]) for loss in losses(traces["red"])]
    assert traces["red"].score == pytest.approx(100 + sum(points), abs=0.2)
    assert traces["red"].score < 90


@pytest.mark.parametrize("strategy", ["base", "aggressive"])
def test_a_steps_terms_add_up_and_blame_the_right_object(strategy):
    step = first_step(episode([Actor(8, -3.5, 10.0), Actor(22, 0, 5.0)]), strategy=strategy)
    assert sum(step.terms.values()) == pytest.approx(step.costs, abs=1e-4)
    assert step.costs[step.chosen] == step.costs[~step.unsafe].min()
    assert set(step.culprits["tailgating"][step.terms["tailgating"] > 1]) == {1}
    for futures in (step.forecasts, step.predictions):
        assert futures[1].until(2.0)[[0, -1]].ravel() == pytest.approx([22, 0, 32, 0], abs=3)


def test_each_row_of_a_batch_has_its_own_lines_and_candidates():
    parked = episode([Actor(135, -3.5)], street(lanes=3), start=(100, -3.5, 0), steps=2)
    blocked = episode([Actor(12, length=1.0, width=12.0, kind=KIND.barrier)], speed=0.0, steps=2)
    passing, waiting = record([parked, blocked], PlannerConfig().policy(), "base")
    step = passing.steps[0]
    assert set(step.manoeuvres) == set(step.reference_lines) > {step.manoeuvre}
    assert step.manoeuvres[step.chosen] == step.manoeuvre != "keep_lane"
    assert np.array_equal(step.candidates[step.chosen], step.plan)
    assert step.terms["style"] == pytest.approx(0, abs=1e-5) and abs(step.offsets).max() < 1.5
    assert passing.reasons[0].text.startswith(("Changing lane to the", "Passing vehicle 0 on the"))
    assert len(waiting.steps[0].candidates) < len(step.candidates) and np.isfinite(waiting.steps[0].costs).all()
    assert waiting.steps[0].blocker.refusal in ("no_road", "no_room")


def test_standing_among_safe_candidates_names_the_cost_of_moving():
    step = first_step(episode(road_map=street(lanes=1), speed=0.0))
    moves = np.linalg.norm(step.candidates[:, 50, :2], axis=1)
    slowest = int(moves.argmin())
    terms = {**step.terms, "off_road": 30.0 * (moves > moves[slowest] + 1)}
    standing = dataclasses.replace(step, chosen=slowest, plan=step.candidates[slowest], terms=terms)
    assert reason_for(standing).text == "Waiting: going faster would cross the road's edge"
    all_stand = dataclasses.replace(standing, candidates=step.candidates[[slowest] * len(moves)])
    assert reason_for(all_stand).text == "Waiting: none of the network's samples goes faster"
    assert reason_for(step).text == "Speeding up"


def test_drivers_without_costs_are_explained_too():
    for driver in (PlannerConfig(safety_check=False).policy(), fallback_driver):
        (trace,) = record([episode(steps=3)], driver, "other")
        assert trace.steps[0].terms == {}
        assert all(step["reason"] for step in as_json(trace)["steps"])


def test_the_manuals_example_runs(capsys):
    manual = (Path(__file__).parents[3] / "docs" / "explain.md").read_text()
    example = re.search(r"## From Python\n.*?```python\n(.*?)```", manual, re.S)[1]
    exec(example.replace('"nuplan_mdiff_planner/demo"', repr(str(DEMO_SCENES))), {})
    assert "Chosen: it is the safe candidate of least cost." in capsys.readouterr().out
