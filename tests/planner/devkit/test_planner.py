"""The plugin inside the real devkit."""

import contextlib
import json
import math
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint, save_checkpoint
from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.devkit.numerics import check_numpy
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import Style
from simulator_accel import Dataset, Scenarios, Simulation
from tests.planner.devkit.moving import Move, moved_copy
from tests.planner.devkit.steps import first_plan, inputs, poses
from tests.scenes import scrambled_waypoints

LAUNCHER = [sys.executable, "-m", "nuplan_mdiff_planner.devkit.launch"]


def test_the_devkit_path_and_the_file_path_give_the_same_plan(new_planner, scenario, generated_root):
    episode = Dataset(generated_root).episodes()[0]
    simulation = Simulation(Scenarios([episode]))
    plan = next(closed_loop(simulation, PlannerConfig().policy()))[1].plan
    simulation.step(plan)
    plan = plan[:, :21]  # after 2 s, a trajectory is a forecast
    plan[0, 1] = simulation.observation.ego[0, :3]  # a trajectory's first step is the simulated one
    np.testing.assert_allclose(
        first_plan(new_planner(), *inputs(scenario))[:21, :2],
        plan[0, :, :2].numpy() + episode.road_map.origin,
        rtol=0,
        atol=1e-4,
    )


def test_a_reused_or_unpickled_planner_plans_alike(new_planner, scenario):
    planner = new_planner(strategy="comfortable")
    first = first_plan(planner, *inputs(scenario))
    planner.compute_trajectory(inputs(scenario, 40)[1])
    saved = pickle.dumps(planner)
    assert len(saved) < 2_000
    assert np.array_equal(first_plan(planner, *inputs(scenario)), first)
    assert np.array_equal(first_plan(pickle.loads(saved), *inputs(scenario)), first)


def test_the_pickle_holds_no_key_and_opens_without_its_gpu(new_planner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    planner = new_planner(llm={"model": "any", "base_url": "http://127.0.0.1:1/v1"})
    planner.config = planner.config.model_copy(update={"device": "cuda"})
    saved = pickle.dumps(planner)
    assert b"sk-secret" not in saved
    assert pickle.loads(saved).name() == "MDiffPlanner"


def test_a_relative_checkpoint_is_found_after_hydra_changes_directory(devkit, tmp_path):
    shutil.copy(bundled_checkpoint(), tmp_path / "mine.safetensors")
    code = (
        "import hydra, os; from nuplan_mdiff_planner.planner import MDiffPlanner\n"
        "@hydra.main(None)\n"
        "def main(_): print(os.listdir(), MDiffPlanner(checkpoint='mine.safetensors').config.checkpoint)\n"
        "main()"
    )
    (tmp_path / "run.py").write_text(code)
    environment = {**os.environ, "PYTHONPATH": devkit}
    printed = subprocess.check_output([*LAUNCHER, "run.py"], cwd=tmp_path, env=environment, text=True)
    assert printed.count("mine.safetensors") == 1
    assert printed.endswith(f"{tmp_path / 'mine.safetensors'}\n")


@pytest.mark.parametrize("backbone", ["compact", "waypoints"])
def test_turning_the_world_about_a_point_in_utm_turns_the_plan(new_planner, generated_root, tmp_path, backbone):
    """The copy lies elsewhere in Boston's zone, where float32 would step by 0.5 m, and its ego heads due west."""
    from benchmarks.devkit_loop import open_scenario

    settings = {}
    if backbone == "waypoints":
        settings = {"checkpoint": tmp_path / "weights", "safety_check": False}
        save_checkpoint(settings["checkpoint"], scrambled_waypoints(), ())
    dataset = Dataset(generated_root)
    key = dataset.tagged_scenarios()[0]
    plan = first_plan(new_planner(**settings), *inputs(open_scenario(key, dataset.maps_root)))
    move = Move(plan[0, :2], math.pi - plan[0, 2], np.array([333_333.3, 4_694_444.4]))
    copy = moved_copy(dataset, key, move, tmp_path / "moved")
    moved = first_plan(new_planner(**settings), *inputs(open_scenario(copy.tagged_scenarios()[0], copy.maps_root)))
    np.testing.assert_allclose(moved[:, :2], move.points(plan[:, :2]), rtol=0, atol=0.05)


def test_a_map_without_speed_limits_gives_a_plan(new_planner, generated_root, tmp_path):
    from benchmarks.devkit_loop import open_scenario

    dataset = Dataset(shutil.copytree(generated_root, tmp_path / "data"))
    key = dataset.tagged_scenarios()[0]
    with (
        contextlib.closing(sqlite3.connect(next(dataset.maps_root.glob(f"{key.map_name}/*/map.gpkg")))) as layers,
        layers,
    ):
        for layer in ("lanes_polygons", "lane_connectors"):
            layers.execute(f"UPDATE {layer} SET speed_limit_mps = NULL")
    plan = first_plan(new_planner(), *inputs(open_scenario(key, dataset.maps_root)))
    assert 0 < np.linalg.norm(np.diff(plan[:, :2], axis=0), axis=1).max() < 3


def test_a_numpy_that_multiplies_wrongly_is_named_with_its_cure(monkeypatch):
    class Wrong(np.ndarray):
        def __matmul__(self, other):
            return -np.matmul(self, other)

    check_numpy.__wrapped__()
    monkeypatch.setattr(
        np.random, "default_rng", lambda _: SimpleNamespace(standard_normal=lambda size: np.ones(size).view(Wrong))
    )
    with pytest.raises(ValueError, match="OPENBLAS_CORETYPE"):
        check_numpy.__wrapped__()


def test_a_20_hz_history_is_resampled_and_a_short_one_will_do(new_planner, scenario):
    usual = first_plan(new_planner(), *inputs(scenario, 30))
    np.testing.assert_allclose(first_plan(new_planner(), *inputs(scenario, 30, 40, 0.05)), usual, rtol=0, atol=1e-6)
    assert np.abs(first_plan(new_planner(), *inputs(scenario, 30, 1)) - usual)[:10, :2].max() < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "reckless"}, "unknown strategy 'reckless'"),
        ({"stratgy": "base"}, "unknown key 'stratgy'"),
        ({"intensity": 1.5}, "intensity"),
        ({"checkpoint": "nowhere.safetensors"}, "nowhere.safetensors does not exist"),
        ({"prompt_file": "nowhere.txt"}, "nowhere.txt"),
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"llm": {"base_url": "http://127.0.0.1:1/v1"}}, "missing key 'llm.model'"),
    ],
)
def test_bad_settings_fail_in_the_constructor(new_planner, settings, message):
    with pytest.raises((ValueError, OSError), match=message):
        new_planner(**settings)


def test_timed_prompts_hold_until_changed_and_restart_with_each_scenario(new_planner, scenario, tmp_path):
    (tmp_path / "trip.yaml").write_text("- {time: 0, prompt: comfortable}\n- {time: 0.2, prompt: aggressive}\n")
    planner = new_planner(prompt_file=str(tmp_path / "trip.yaml"))
    for _ in range(2):
        planner.initialize(inputs(scenario)[0])
        styles = []
        for step in range(4):
            planner.compute_trajectory(inputs(scenario, step)[1])
            styles.append(planner.style.strategy)
        assert styles == ["comfortable", "comfortable", "aggressive", "aggressive"]


def test_an_instructed_speed_holds_into_the_next_scenario_and_a_stop_does_not(new_planner, scenario):
    planner, (start, current) = new_planner(), inputs(scenario)
    planner.initialize(start)
    capped = planner.instruct("stay under 18 km/h")
    while not capped.wait(0.05):
        planner.compute_trajectory(current)
    stop = planner.instruct("pull over")
    planner.generate_planner_report()
    planner.initialize(start)
    while not stop.wait(0.05) and stop.status == "pending":
        planner.compute_trajectory(current)
    book = planner._drive.chauffeur.books[0]
    assert (stop.status, book.is_watching, book.pace.speed, book.pace.is_cap) == ("unfinished", False, 5, True)


def test_the_style_changes_between_steps(new_planner, scenario):
    planner, (start, current) = new_planner(), inputs(scenario)
    base = first_plan(planner, start, current)
    planner.set_strategy("conservative", 0.5)
    changed = poses(planner.compute_trajectory(current))
    assert not np.array_equal(changed, base)
    assert np.array_equal(changed, first_plan(new_planner(strategy="conservative", intensity=0.5), start, current))
    with pytest.raises(ValueError, match="unknown strategy"):
        planner.set_strategy("reckless")
    receipt = planner.instruct("aggressive")
    deadline = time.monotonic() + 30
    while planner.style.strategy == "conservative" and time.monotonic() < deadline:
        planner.compute_trajectory(current)
    assert planner.style == Style(strategy="aggressive")
    assert receipt.wait(0) and receipt.status == "applied"


def test_run_simulation_stops_at_an_unknown_key(devkit, generated_root, tmp_path):
    environment = {
        "NUPLAN_DATA_ROOT": generated_root,
        "NUPLAN_MAPS_ROOT": generated_root / "maps",
        "NUPLAN_EXP_ROOT": tmp_path,
    }
    command = [
        *(
            *LAUNCHER,
            devkit / "nuplan/planning/script/run_simulation.py",
            "+simulation=closed_loop_nonreactive_agents",
        ),
        *(
            "planner=mdiff_planner",
            "+planner.mdiff_planner.stratgy=base",
            "worker=sequential",
            "main_callback=[time_callback]",
        ),
        *("scenario_builder=nuplan_mini", "scenario_filter=all_scenarios", "scenario_filter.limit_total_scenarios=1"),
    ]
    run = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, **environment, "PYTHONPATH": devkit}, capture_output=True, text=True
    )
    assert run.returncode != 0
    assert "unknown key 'stratgy'" in run.stderr
    assert not list(tmp_path.rglob("runner_report.parquet"))


def test_simulate_with_a_process_pool_and_logs_agrees_with_evaluate(devkit, generated_root, tmp_path, capfd):
    from nuplan.planning.simulation.simulation_log import SimulationLog

    results = []
    for command in (["evaluate"], ["simulate", "--workers", "2", "--out", str(tmp_path / "a run, $kept")]):
        assert main([*command, str(generated_root), "--json"]) == 0
        results.append(json.loads(capfd.readouterr().out))
    for ours, theirs in zip(*(result["scenarios"] for result in results)):
        assert ours.pop("metrics") == pytest.approx(theirs.pop("metrics"), abs=0.01)
        for name in [name for name, value in ours.items() if value is None or isinstance(value, str)]:
            assert ours.pop(name) == theirs.pop(name)
        assert ours == pytest.approx(theirs, rel=0.02)
    logs = list(tmp_path.rglob("*.msgpack.xz"))
    assert len(logs) == 2
    assert SimulationLog.load_data(logs[0]).planner.name() == "MDiffPlanner"


def test_recorded_drives_are_the_same_on_any_worker(devkit, recorded_root, tmp_path, capfd):
    tokens = [key.token for key in Dataset(recorded_root).tagged_scenarios()[:2]]
    (tmp_path / "filter.yaml").write_text(json.dumps({"scenario_tokens": tokens}))
    command = ["simulate", str(recorded_root), "--filter", str(tmp_path / "filter.yaml"), "--json", "--workers"]
    printed = []
    for workers in ("1", "2"):
        assert main([*command, workers]) == 0
        printed.append(capfd.readouterr().out)
    assert printed[0] == printed[1]
