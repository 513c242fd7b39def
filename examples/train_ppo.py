"""Trains a driving policy from scratch with Stable-Baselines3's PPO, and scores it on maps that it has not seen.

pip install stable-baselines3
mdiff-train generate worlds --scenarios 200 --seed 31
python examples/train_ppo.py worlds
"""

from __future__ import annotations

import argparse
from typing import Any, Callable

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

from nuplan_mdiff_planner.environment import ENV_ID, PARTS, split_observation
from nuplan_mdiff_planner.sources import load_episodes
from simulator_accel import Episode

STEPS_PER_ACTION = 4  # the policy acts every 0.4 s
ROWS = 128


def features(observations: np.ndarray) -> np.ndarray:
    """A few numbers from each observation. Given all of it, a network learns a small set of scenarios by heart."""
    ego, route, _, _, others = (
        dict(zip(PARTS[name].columns, np.moveaxis(part, -1, 0)))
        for name, part in split_observation(observations).items()
    )
    speed, x, y = ego["speed"], route["x"][:, 2:8], route["y"][:, 2:8]
    cornering = 2 * y / (x**2 + y**2 + 1) * np.maximum(speed**2, 20)  # that would reach those points of the route
    columns = [*ego.values(), cornering.clip(-10, 10), route["advised_speed"][:, :8:2] - speed]
    gaps = others["x"] - others["length"] / 2 - 4
    stopping_speeds = np.sqrt(4 * gaps.clip(0) + (others["speed"] * others["cos"]).clip(0) ** 2)
    for offset in (others["route_offset"], others["route_offset"] + 2 * others["speed"] * others["sin"]):  # now, in 2 s
        in_the_way = (others["x"] > 2) & (abs(offset) < others["width"] / 2 + 1.4)
        columns.append(np.where(in_the_way, stopping_speeds - speed, 10).min(1, keepdims=True).clip(max=10))
        columns.append(np.where(in_the_way, gaps, 40).min(1, keepdims=True).clip(max=40))
    return np.concatenate(columns, 1, dtype=np.float32)


class ForStableBaselines(VecEnv):
    """Stable-Baselines3 has a vector interface of its own, in which a finished row restarts in the same step."""

    def __init__(self, episodes: list[Episode], seed: int) -> None:
        self.env = make_env(episodes, ROWS, AutoresetMode.SAME_STEP)
        shape = features(self.env.reset(seed=seed)[0]).shape[1:]
        super().__init__(ROWS, gymnasium.spaces.Box(-np.inf, np.inf, shape), self.env.single_action_space)

    def reset(self) -> np.ndarray:
        return features(self.env.reset()[0])

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        # One close call costs a drive a third of its score, and a standing car is safe, so both count for more here.
        rewards *= info["terms"]["ego_progress_along_expert_route"] * info["terms"]["time_to_collision_within_bound"]
        infos: list[dict] = [{} for _ in range(ROWS)]
        for row in np.flatnonzero(terminated | truncated):
            last = features(info["final_obs"][row][None])[0]
            infos[row] = {"terminal_observation": last, "TimeLimit.truncated": truncated[row]}
        return features(observations), rewards, terminated | truncated, infos

    def close(self) -> None:
        self.env.close()

    def get_attr(self, name: str, indices: Any = None) -> list:
        return [getattr(self.env, name)] * ROWS

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * ROWS

    set_attr = env_method = None  # PPO calls neither


def make_env(episodes: list[Episode], rows: int, mode: AutoresetMode) -> gymnasium.vector.VectorEnv:
    return gymnasium.make_vec(ENV_ID, rows, scenarios=episodes, steps_per_action=STEPS_PER_ACTION, autoreset_mode=mode)


def score(episodes: list[Episode], policy: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """nuPlan's score, from 0 to 100, of one drive in each scenario."""
    env = make_env(episodes, len(episodes), AutoresetMode.DISABLED)
    observations, _ = env.reset(options={"scenario": np.arange(len(episodes))})
    scores = np.full(len(episodes), np.nan)
    while np.isnan(scores).any():
        observations, _, terminated, truncated, info = env.step(policy(observations))
        ended = (terminated | truncated) & np.isnan(scores)
        if ended.any():
            scores[ended] = 100 * info["metrics"]["score"][ended]
    return scores


def train(episodes: list[Episode], actions: int, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    env = VecNormalize(VecMonitor(ForStableBaselines(episodes, seed)), gamma=0.95, clip_obs=5.0)
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=16,
        batch_size=256,
        n_epochs=4,
        gamma=0.95,
        gae_lambda=0.9,
        learning_rate=lambda remaining: 1.5e-3 * remaining,
        policy_kwargs={"log_std_init": -1.5},
        seed=seed,
        device="cpu",
        verbose=1,
    )
    model.learn(actions, log_interval=25)
    return lambda observations: model.predict(env.normalize_obs(features(observations)), deterministic=True)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a data root or a cache, with two maps or more")
    parser.add_argument("--actions", type=int, default=300_000, help="to train on (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)

    episodes = load_episodes(args.data)
    held_out = sorted({episode.road_map.name for episode in episodes})[::4]
    test = [episode for episode in episodes if episode.road_map.name in held_out]
    training = [episode for episode in episodes if episode.road_map.name not in held_out]
    policies = {
        "standing still": lambda observations: np.tile([-1.0, 0.0], (len(observations), 1)),
        "driving straight": lambda observations: np.zeros((len(observations), 2)),
        "PPO": train(training, args.actions, args.seed),
    }
    print(f"Trained on {len(training)} scenarios. Scores on {len(test)} others, with 95% intervals:")
    for name, policy in policies.items():
        scores = score(test, policy)
        print(f"{name:18}{scores.mean():5.1f} +/- {1.96 * scores.std() / np.sqrt(len(scores)):.1f}")


if __name__ == "__main__":
    main()
