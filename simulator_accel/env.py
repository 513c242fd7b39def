"""A vector environment for reinforcement learning, with plans as actions, on either device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .columns import METRIC
from .simulation import Scenarios, Simulation
from .state import Observation


def has_crashed(metrics: Tensor) -> Tensor:
    return (metrics[..., METRIC.no_ego_at_fault_collisions] == 0) | (metrics[..., METRIC.drivable_area_compliance] == 0)


class DrivingEnv:
    """Actions are plans, as in `Simulation`. An at-fault crash or leaving the road terminates; the log's end truncates.

    Finished rows restart at once on a random scenario. For Gymnasium, see `nuplan_mdiff_planner.environment`.
    """

    def __init__(
        self, scenarios: Scenarios, num_envs: int, traffic: str | Sequence[str] = "replay", seed: int = 0
    ) -> None:
        self.num_envs = num_envs
        self.generator = torch.Generator().manual_seed(seed)
        self.simulation = Simulation(scenarios, traffic, torch.zeros(num_envs, dtype=torch.int64))
        self.reset()

    def reset(self, *, seed: int | None = None) -> tuple[Observation, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.restart(torch.arange(self.num_envs))
        return self.simulation.observation, {}

    def step(self, plans: Tensor | np.ndarray) -> tuple[Observation, Tensor, Tensor, Tensor, dict[str, Any]]:
        """Returns the observation, reward, terminated, truncated and info. The next step overwrites the observation.

        `info["terms"]` is [num_envs, METRIC] for this step. When rows finish, `final_rows` names them, and
        `final_obs`, `final_episodes` and `final_metrics` hold their last observation, scenario and whole-drive metrics.
        """
        terms = self.simulation.scored_step(torch.as_tensor(plans))[:, 0]
        terminated = has_crashed(terms)
        truncated = self.simulation.over & ~terminated
        info: dict[str, Any] = {"terms": terms}
        rows = (terminated | truncated).nonzero()[:, 0]
        if len(rows):
            final = self.simulation.fork(rows)
            info.update(
                final_rows=rows,
                final_obs=final.observation,
                final_episodes=final.episodes,
                final_metrics=final.metrics(),
            )
            self.restart(rows)
        return self.simulation.observation, terms[:, METRIC.score].float(), terminated, truncated, info

    def score_candidates(self, plans: Tensor, steps: int = 40) -> Tensor:
        """The step terms [num_envs, K, steps, METRIC] of K plans for each row; the environment does not move."""
        return self.simulation.score_candidates(plans, steps)

    def restart(self, rows: Tensor) -> None:
        """Puts those rows at the start of random scenarios."""
        self.simulation.reset(rows, torch.randint(len(self.simulation.scenarios), rows.shape, generator=self.generator))
