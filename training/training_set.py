"""The scenarios that a trainer holds in memory at one time, and the drives that it runs on them."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from nuplan_mdiff_planner.policy import Driver
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.route_context import route_context_for
from simulator_accel import Cache, DrivingEnv, Episode, Scenarios, Simulation, has_crashed

_RUN = 10  # neighbours in a cache come from one log, so drawing them together reads fewer maps
_WARM_UP_PLANS, _WARM_UP_STEPS = 25, 6  # their product is the length of a nuPlan scenario


def uniform(count: int, generator: torch.Generator) -> Tensor:
    return torch.rand(count, generator=generator, device=generator.device)


class TrainingSet:
    def __init__(self, episodes: Sequence[Episode], device: str | torch.device = "cpu") -> None:
        self.scenarios = Scenarios(episodes, device)
        self.device, self.route_context = self.scenarios.device, route_context_for(self.scenarios)
        self._memories: WeakKeyDictionary[Simulation, Tensor] = WeakKeyDictionary()

    @classmethod
    def window(cls, cache: Cache, size: int, number: int, generator: torch.Generator) -> TrainingSet:
        """The cache is shuffled by the generator, and windows follow each other round it."""
        runs = uniform(-(-len(cache) // _RUN), generator).argsort().cpu()
        order = (runs[:, None] * _RUN + torch.arange(_RUN)).flatten()
        chosen = order[order < len(cache)].roll(-number * size)[:size]
        return cls([cache[index] for index in sorted(chosen.tolist())], generator.device)

    def read(self, simulation: Simulation) -> SceneContext:
        """With the planner's memory from the last time that this simulation was read."""
        memory = self._memories.get(simulation)
        context = SceneContext(self.route_context, simulation.observation, simulation.episodes, memory)
        self._memories[simulation] = context.scene.memory
        return context

    def environment(self, count: int, reactive_share: float, generator: torch.Generator) -> DrivingEnv:
        traffic = ["reactive" if row < round(count * reactive_share) else "replay" for row in range(count)]
        return DrivingEnv(self.scenarios, count, traffic, generator.initial_seed())

    def spread_out(self, env: DrivingEnv, driver: Driver) -> None:
        """Drives each row some way into a scenario, so that they do not all reach the same moment together."""
        turns = torch.arange(env.num_envs, device=self.device) * _WARM_UP_PLANS // env.num_envs
        for turn in range(_WARM_UP_PLANS):
            drive_on(env, driver(self.read(env.simulation)).plan, _WARM_UP_STEPS, also_restart=turns == turn)


def drive_on(env: DrivingEnv, plans: Tensor, steps: int, also_restart: Tensor | bool = False) -> None:
    """Tracks the plans for some steps, and restarts the rows that then are over or have crashed."""
    crashed = has_crashed(env.simulation.scored_step(plans, steps)).any(1)
    env.restart((env.simulation.over | crashed | also_restart).nonzero()[:, 0])
