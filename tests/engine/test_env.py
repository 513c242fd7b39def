import re
from pathlib import Path

import pytest
import torch

from benchmarks.synthetic import Actor, episode, straight_plans
from simulator_accel import METRIC, STATUS, DrivingEnv, Scenarios

ROOT = Path(__file__).parents[2]


def until_done(scene, speed):
    """The return of one episode, and its last step's outputs."""
    env = DrivingEnv(Scenarios([scene]), 1)
    observation, total = env.reset()[0], 0.0
    while True:
        observation, reward, terminated, truncated, info = env.step(straight_plans(observation.ego, speed))
        total += reward.item()
        if terminated or truncated:
            return total, observation, terminated.item(), truncated.item(), info


@pytest.mark.parametrize(
    ("scene", "crashes", "last_step"),
    [
        pytest.param(episode(steps=30), False, 30, id="end of the log"),
        pytest.param(episode([Actor(20)]), True, 14, id="collision"),
        pytest.param(episode([Actor(20)], steps=14), True, 14, id="collision on the last step"),
        pytest.param(episode(start=(0, 0, -0.5)), True, 6, id="off the road"),
    ],
)
def test_an_episode_ends_one_way_and_restarts_at_once(scene, crashes, last_step):
    _, observation, terminated, truncated, info = until_done(scene, 10.0)
    assert (terminated, truncated) == (crashes, not crashes)
    assert info["final_obs"].status[0, STATUS.step] == last_step
    assert (info["final_metrics"][0, METRIC.score] == 0) == crashes
    assert observation.status[0, STATUS.step] == 0
    assert observation.ego[0].tolist() == scene.expert[scene.start].tolist()


def test_standing_still_and_crashing_both_lose_to_driving():
    scene = episode([Actor(30, 0, 10)])
    still, steady, reckless = (until_done(scene, speed)[0] for speed in (0.0, 10.0, 20.0))
    assert steady == pytest.approx(100)
    assert reckless < still < 0.85 * steady


def test_only_finished_rows_restart_and_the_seed_decides_where():
    def run(seed):
        env = DrivingEnv(Scenarios([episode(steps=2), episode(steps=50)]), 32, seed=seed)
        observation, _ = env.reset(seed=seed)
        short = env.simulation.episodes == 0
        for _ in range(2):
            observation, *_, info = env.step(straight_plans(observation.ego, 10.0))
        assert info["final_rows"].tolist() == short.nonzero()[:, 0].tolist()
        assert observation.status[:, STATUS.step].tolist() == (2 * ~short).tolist()
        return env.simulation.episodes.tolist()

    assert run(0) == run(0) != run(1)


def test_plans_may_be_numpy_arrays():
    env = DrivingEnv(Scenarios([episode()]), 1)
    observation, *_ = env.step(straight_plans(env.simulation.observation.ego, 10.0).numpy())
    assert observation.ego[0, 0] == pytest.approx(1.0)


def test_candidates_rank_the_safe_plan_first():
    env = DrivingEnv(Scenarios([episode([Actor(25, 0, 10)])]), 3)
    plans = torch.stack([straight_plans(env.simulation.observation.ego, speed) for speed in (0.0, 10.0, 25.0)], dim=1)
    terms = env.score_candidates(plans)
    assert terms.shape == (3, 3, 40, len(METRIC))
    assert terms[..., METRIC.score].sum(dim=2).argmax(dim=1).tolist() == [1, 1, 1]


def test_the_manuals_example_runs(monkeypatch):
    manual = (ROOT / "docs" / "engine.md").read_text()
    example = re.search(r"## The tensor environment\n.*?```python\n(.*?)```", manual, re.S)[1]
    assert len(example.splitlines()) < 20
    monkeypatch.chdir(ROOT)
    names = {}
    exec(example, names)
    assert 0 < names["reward"].mean() <= 1
