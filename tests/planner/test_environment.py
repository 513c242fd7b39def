import dataclasses
import re
import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from benchmarks.synthetic import JUNCTION, LANE_WIDTH, Actor, episode, street
from nuplan_mdiff_planner.environment import ENV_ID, PARTS, split_observation
from simulator_accel import KIND, STATUS
from tests.scenes import DEMO_SCENES

ROOT = Path(__file__).parents[2]


def make(*scenes, rows=1, **settings):
    return gymnasium.make_vec(ENV_ID, rows, scenarios=scenes, **settings)


def first_sight(scene):
    """Each part of the first observation, as columns by name."""
    parts = split_observation(make(scene).reset()[0][0])
    return {name: dict(zip(PARTS[name].columns, rows.T)) for name, rows in parts.items()}


@pytest.mark.filterwarnings("error")
def test_gymnasiums_own_checks_pass():
    check_env(gymnasium.make(ENV_ID).unwrapped)


@pytest.mark.filterwarnings("error")
def test_the_statistics_and_normalising_wrappers_work():
    env = wrappers.RecordEpisodeStatistics(make(episode(steps=5), rows=3))
    env = wrappers.DictInfoToList(wrappers.NormalizeReward(wrappers.NormalizeObservation(env)))
    env.reset(seed=0, options={})
    infos = [env.step(np.zeros((3, 2), np.float32))[-1][0] for _ in range(11)]
    ends = [(step, info["episode"]["l"], info["episode"]["r"]) for step, info in enumerate(infos) if "episode" in info]
    assert ends == [(4, 5, pytest.approx(5)), (10, 5, pytest.approx(5))]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_it_restarts_as_gymnasiums_own_vector_environment_does(mode):
    scene = episode([Actor(12)], steps=12)
    ours = make(scene, rows=2, autoreset_mode=mode)
    theirs = make(scene, rows=2, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode})
    assert data_equivalence(ours.reset(seed=0), theirs.reset(seed=0))
    crashes = 0
    for _ in range(30):
        actions = np.array([[1.0, 0.0], [0.0, 0.1]])
        (*result, info), (*expected, expected_info) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(result, expected)
        assert result[0] in ours.observation_space
        for row in np.flatnonzero(expected_info.get("_final_obs", [])):
            assert np.array_equal(info["final_obs"][row], expected_info["final_obs"][row])
        crashes += result[2].sum()
    assert crashes >= 4


def test_reset_takes_a_seed_scenarios_and_a_mask():
    env = make(episode(), episode(speed=5.0), rows=16)
    first, again, other = (env.reset(seed=seed)[1]["scenario"].tolist() for seed in (0, 0, 1))
    assert first == again != other
    env.reset(options={"scenario": 0})
    env.step(np.zeros((16, 2)))
    mask = np.arange(16) < 4
    observations, info = env.reset(options={"scenario": 1, "reset_mask": mask})
    assert info["scenario"].tolist() == mask.tolist()
    assert observations[:, 0] == pytest.approx(np.where(mask, 5, 10))
    assert env.simulation.observation.status[:, STATUS.step].tolist() == (~mask).tolist()


def test_bad_input_is_named():
    env = make(episode())
    with pytest.raises(ValueError, match="unknown reset option 'scene'"):
        env.reset(options={"scene": 0})
    for actions in ([[0.0, np.nan]], [0.0, 0.0]):
        with pytest.raises(ValueError, match=r"finite and of shape \(1, 2\)"):
            env.step(actions)


def test_the_pedal_and_the_steering_move_the_car():
    env = make(episode(), rows=4, steps_per_action=10)
    env.reset()
    ego = split_observation(env.step([[0, 0], [1, 0], [-1, 0], [0, 0.3]])[0])["ego"][:, 0]
    speeds, offsets = (ego[:, PARTS["ego"].columns.index(name)] for name in ("speed", "route_offset"))
    assert speeds[0] == pytest.approx(10) and speeds[1] > 11.5 and speeds[2] < 7
    assert offsets[0] == pytest.approx(0) and offsets[3] > 0.2


def test_an_observation_shows_the_route_lanes_lights_and_neighbours():
    sight = first_sight(episode([Actor(30, -0.5, 4.0), Actor(20, 7, kind=KIND.pedestrian)], red_from=-5))
    assert sight["route"]["x"][[0, -1]] == pytest.approx([0, 90], abs=0.01)
    assert sight["lanes"]["y"][:3] == pytest.approx([LANE_WIDTH, 0, -LANE_WIDTH])
    assert sight["lanes"]["cos"][:3] == pytest.approx([-1, 1, 1])
    assert sight["lights"]["red"].tolist() == [1, 1, 0, 0]  # the oncoming lane's light is left out
    assert sight["lights"]["x"][:2] == pytest.approx([JUNCTION[0]] * 2)
    assert 50 < sight["ego"]["room_to_stop"] < 58
    assert [sight["neighbours"][name][0] for name in ("x", "y", "speed")] == pytest.approx([30, -0.5, 4])
    assert sight["neighbours"]["is_person"][:3].tolist() == [0, 1, 0]
    assert first_sight(episode(road_map=street(lanes=1)))["lanes"]["present"][:3].tolist() == [1, 1, 0]


def test_turning_the_world_leaves_the_observation_unchanged():
    angle, road_map = 2.0, street(signalised=True)
    cos, sin = np.cos(angle), np.sin(angle)
    shapes = {
        name: shapely.transform(value, lambda xy: xy @ [[cos, sin], [-sin, cos]])
        for name, value in vars(road_map).items()
        if isinstance(value, np.ndarray) and value.dtype == object
    }
    turned_map = dataclasses.replace(road_map, **shapes)
    plain = first_sight(episode([Actor(30, 0, 4.0)], road_map, red_from=-5))
    turned = first_sight(episode([Actor(30 * cos, 30 * sin, 4.0, angle)], turned_map, start=(0, 0, angle), red_from=-5))
    for part, columns in plain.items():
        for name, values in columns.items():
            assert turned[part][name] == pytest.approx(values, abs=0.51 if (part, name) == ("lanes", "x") else 0.01)


def test_the_manuals_example_runs():
    manual = (ROOT / "docs" / "engine.md").read_text()
    names = {}
    exec(re.search(r"## The Gymnasium environment\n.*?```python\n(.*?)```", manual, re.S)[1], names)
    assert names["observations"] in names["env"].observation_space


def test_the_training_example_runs(monkeypatch, capsys):
    pytest.importorskip("stable_baselines3", reason="the example needs stable-baselines3")
    example = ROOT / "examples" / "train_ppo.py"
    assert len(example.read_text().splitlines()) < 150
    monkeypatch.setattr(sys, "argv", ["train_ppo.py", str(DEMO_SCENES), "--actions", "1"])
    runpy.run_path(str(example), run_name="__main__")
    names = [line[:18].strip() for line in capsys.readouterr().out.splitlines()[-3:]]
    assert names == ["standing still", "driving straight", "PPO"]
