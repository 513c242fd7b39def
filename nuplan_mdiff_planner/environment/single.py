"""One drive, behind Gymnasium's plain interface."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from .vector import DrivingVectorEnv


def _only_row(info: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _only_row(value) if isinstance(value, dict) else value.item()
        for key, value in info.items()
        if not key.startswith("_")
    }


class DrivingSingleEnv(gymnasium.Env):
    """Takes the settings of `DrivingVectorEnv`, which is many times faster than several of these."""

    def __init__(self, **settings: Any) -> None:
        self.vector = DrivingVectorEnv(1, autoreset_mode=AutoresetMode.DISABLED, **settings)
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.vector.np_random = self.np_random
        observations, info = self.vector.reset(options=options)
        return observations[0], _only_row(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.vector.step(np.asarray(action)[None])
        return observations[0], rewards.item(), terminated.item(), truncated.item(), _only_row(info)
