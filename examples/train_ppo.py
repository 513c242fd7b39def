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

from nuplan_mdiff_planner.environment import ENV_ID
from nuplan_mdiff_planner.sources import load_episodes
from simulator_accel import Episode

STEPS_PER_ACTION = 4  # the policy acts every 0.4 s
ROWS = 128


class ForStableBaselines(VecEnv):
    """Stable-Baselines3 has a vector interface of its own, in which a finished row restarts in the same step."""

    def __init__(self, episodes: list[Episode], seed: int) -> None:
        self.env = make_env(episodes, ROWS, AutoresetMode.SAME_STEP)
        self.env.reset(seed=seed)
        super().__init__(ROWS, self.env.single_observation_space, self.env.single_action_space)

    def reset(self) -> np.ndarray:
        return self.env.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        # A standing car is safe, comfortable and legal, so the reward is made to depend more on progress.
        rewards *= info["terms"]["ego_progress_along_expert_route"]
        infos: list[dict] = [{} for _ in range(ROWS)]
        for row in np.flatnonzero(terminated | truncated):
            infos[row] = {"terminal_observation": info["final_obs"][row], "TimeLimit.truncated": truncated[row]}
        return observations, rewards, terminated | truncated, infos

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
        n_steps=32,
        batch_size=512,
        n_epochs=4,
        gamma=0.95,
        gae_lambda=0.9,
        learning_rate=lambda remaining: 6e-4 * remaining,
        policy_kwargs={"net_arch": [128, 128], "log_std_init": -1.2},
        seed=seed,
        device="cpu",
        verbose=1,
    )
    model.learn(actions, log_interval=25)
    return lambda observations: model.predict(env.normalize_obs(observations), deterministic=True)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a data root or a cache, with two maps or more")
    parser.add_argument("--actions", type=int, default=2_000_000, help="to train on (default: %(default)s)")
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
