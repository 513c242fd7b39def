"""Many drives at once, behind Gymnasium's vector interface."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simulator_accel import METRIC, Episode, Scenarios, Simulation, has_crashed

from ..scene.context import SceneContext
from ..scene.layout import STAY
from ..scene.memory import blank_memory
from ..scene.route_context import route_context_for
from ..sources import DEMO_SCENES, load_episodes
from .actions import plans_for
from .observations import LARGEST, SIZE, Observer

_MOST_STEPS_PER_ACTION = 20


def _masked(mask: np.ndarray, **values: Any) -> dict[str, Any]:
    """Info entries in Gymnasium's layout, where `_key` says for which rows `key` holds."""
    return {**values, **{f"_{key}": mask for key in values}}


def _by_name(metrics: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
    return _masked(mask, **dict(zip(METRIC._fields, metrics.T)))


class DrivingVectorEnv(VectorEnv):
    """An action is a pedal and a steering position. The reward is nuPlan's formula on the latest step's terms.

    An at-fault collision or leaving the road terminates an episode, and the scenario's end truncates it.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        scenarios: os.PathLike | str | Sequence[Episode] = DEMO_SCENES,
        split: str | None = None,
        traffic: str | Sequence[str] = "replay",
        steps_per_action: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        """`scenarios` is a data root, a cache or a list of episodes. Each action is held for `steps_per_action`."""
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        if not 1 <= steps_per_action <= _MOST_STEPS_PER_ACTION:
            raise ValueError(f"steps_per_action must be from 1 to {_MOST_STEPS_PER_ACTION}, not {steps_per_action}")
        self.num_envs, self._steps_per_action = num_envs, steps_per_action
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.single_observation_space, self.single_action_space = Box(-LARGEST, LARGEST, (SIZE,)), Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        if isinstance(scenarios, (os.PathLike, str)):
            scenarios = load_episodes(os.fspath(scenarios), split)
        self.scenarios = Scenarios(scenarios)
        self.simulation = Simulation(self.scenarios, traffic, torch.zeros(num_envs, dtype=torch.int64))
        self._route_context, self._observer = route_context_for(self.scenarios), Observer(self.scenarios)
        self._finished, self._memory = np.zeros(num_envs, bool), blank_memory(num_envs, self.scenarios.device)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        """`options["scenario"]` is the index of a scenario, or one for each row. `reset_mask` limits the rows."""
        super().reset(seed=seed)
        options = dict(options or {})
        rows = np.asarray(options.pop("reset_mask", np.ones(self.num_envs)), bool)
        chosen = options.pop("scenario", None)
        if options:
            raise ValueError(f"unknown reset option {next(iter(options))!r}: use 'scenario' or 'reset_mask'")
        self._restart(rows, None if chosen is None else np.broadcast_to(chosen, self.num_envs)[rows])
        return self._observe(), self._scenario_info()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """`info["terms"]` has this step's terms by name, and `info["metrics"]` those of each drive that has ended."""
        actions, mode = np.asarray(actions, np.float64), self.metadata["autoreset_mode"]
        if actions.shape != (self.num_envs, 2) or not np.isfinite(actions).all():
            raise ValueError(
                f"actions must be finite and of shape ({self.num_envs}, 2); their shape is {actions.shape}"
            )
        plans = plans_for(actions.clip(-1, 1), self.simulation.observation.ego.numpy(), self._steps_per_action)
        terms = self.simulation.scored_step(torch.from_numpy(plans), self._steps_per_action)
        # In next-step mode, a finished row spends this step on its reset, and its action is dropped.
        driven = ~self._finished if mode == AutoresetMode.NEXT_STEP else np.ones(self.num_envs, bool)
        terminated = has_crashed(terms[:, -1]).numpy() & driven
        truncated = self.simulation.over.numpy() & driven & ~terminated
        terms, ended = terms.numpy().mean(1), terminated | truncated
        info = _masked(driven, terms=_by_name(terms, driven))
        if ended.any():
            final = self.simulation.fork(torch.from_numpy(np.flatnonzero(ended)))
            metrics = np.zeros_like(terms)
            metrics[ended] = final.metrics().numpy()
            info |= _masked(ended, metrics=_by_name(metrics, ended))
            if mode == AutoresetMode.SAME_STEP:
                info |= self._final_info(final, ended, info)
        self._restart(ended if mode == AutoresetMode.SAME_STEP else ~driven)
        self._finished = ended
        reward = terms[:, METRIC.score] * driven
        return self._observe(), reward, terminated, truncated, info | self._scenario_info()

    def _restart(self, rows: np.ndarray, episodes: np.ndarray | None = None) -> None:
        if rows.any():
            episodes = self.np_random.integers(len(self.scenarios), size=rows.sum()) if episodes is None else episodes
            self.simulation.reset(torch.from_numpy(np.flatnonzero(rows)), torch.tensor(episodes, dtype=torch.int64))
            self._finished = self._finished & ~rows

    def _context(self, simulation: Simulation, memory: torch.Tensor) -> SceneContext:
        """Always along the ego's lane: whether to leave it is for the policy to decide."""
        options = torch.full_like(simulation.episodes, STAY)
        return SceneContext(self._route_context, simulation.observation, simulation.episodes, memory, options=options)

    def _observe(self) -> np.ndarray:
        context = self._context(self.simulation, self._memory)
        self._memory = context.scene.memory
        return self._observer(context)

    def _scenario_info(self) -> dict[str, Any]:
        return _masked(np.ones(self.num_envs, bool), scenario=self.simulation.episodes.numpy().copy())

    def _final_info(self, final: Simulation, ended: np.ndarray, info: dict[str, Any]) -> dict[str, Any]:
        """What same-step mode keeps of the rows that are about to restart."""
        context = self._context(final, self._memory[torch.tensor(ended)])
        observations = np.full(self.num_envs, None, object)
        for row, observation in zip(np.flatnonzero(ended), self._observer(context)):
            observations[row] = observation
        return _masked(ended, final_obs=observations, final_info=info | self._scenario_info())
