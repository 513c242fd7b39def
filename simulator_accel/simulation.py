"""Closed-loop simulation of many scenarios at once."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from . import state as kernels
from .arguments import Prepacked, map_arrays
from .columns import EGO, PLAN_POSES, STATUS
from .devices import resolve_device, to_device
from .episode import INFO, Episode, join_episodes
from .metrics.progress import survey_expert
from .metrics.score import TALLY
from .road_map import join_roads
from .road_queries import LANE_SET_SIZE
from .state import Observation
from .vehicle import LOOK_AHEAD

TRAFFIC_MODES = ("replay", "reactive")


class Scenarios:
    """Episodes and their maps, packed once on a device and shared by any number of simulations."""

    def __init__(self, episodes: Sequence[Episode], device: str | torch.device = "cpu") -> None:
        if not episodes:
            raise ValueError("there are no scenarios to simulate")
        self.episodes = list(episodes)
        self.device = resolve_device(device)
        self.maps = list(dict.fromkeys(episode.road_map for episode in episodes))
        self.roads = to_device(join_roads(self.maps), self.device)
        self.logs = to_device(join_episodes(episodes, self.maps), self.device)
        self.most_steps = max(episode.steps for episode in episodes)
        self.most_slots = max(1, *(episode.boxes.shape[1] for episode in episodes))
        self.most_lights = max(1, *(int(np.diff(episode.light_bounds).max()) for episode in episodes))
        lane_trace = torch.zeros(len(self.logs.seconds), LANE_SET_SIZE, dtype=torch.int32, device=self.device)
        survey_expert(len(episodes), self.roads, self.logs, lane_trace)

    def __len__(self) -> int:
        return len(self.episodes)

    def start_states(self, episodes: Tensor) -> Tensor:
        """The logged egos [B, EGO] at the start of those episodes."""
        return self.logs.expert[self.logs.info[episodes, INFO.start_frame]]


class Simulation:
    """One drive in each row. A row whose scenario is over stands still until it is reset.

    Plans are rear-axle poses (x, y, heading), 0.1 s apart from the present on, in the frame of `observation.ego`.
    """

    def __init__(
        self, scenarios: Scenarios, traffic: str | Sequence[str] = "replay", episodes: Tensor | None = None
    ) -> None:
        """`episodes` names the scenario of each row; by default, each has one row. `traffic` may be a list by row."""
        self.scenarios = scenarios
        self.device = scenarios.device
        episodes = torch.arange(len(scenarios)) if episodes is None else episodes
        modes = [traffic] * len(episodes) if isinstance(traffic, str) else list(traffic)
        if len(modes) != len(episodes) or not set(modes) <= set(TRAFFIC_MODES):
            raise ValueError(f"unknown traffic {traffic!r}: use 'replay' or 'reactive', or one of them for each row")
        sizes = scenarios.most_steps, scenarios.most_slots, scenarios.most_lights
        self._hold(kernels.allocate(len(episodes), *sizes, "reactive" in modes, self.device))
        self.state.reactive[:] = torch.tensor([mode == "reactive" for mode in modes])
        self.reset(torch.arange(len(episodes)), episodes)

    def _hold(self, state: kernels.State) -> None:
        self.state, self._rows = state, len(state.episode)
        self._world = Prepacked(self.scenarios.roads), Prepacked(self.scenarios.logs), Prepacked(state)
        self._unscored = kernels.empty_metrics(self._rows, 0, device=self.device)
        self._no_plans, self._no_egos = self._unscored[:0], state.seen.ego[:0]

    def __len__(self) -> int:
        return self._rows

    @property
    def observation(self) -> Observation:
        """Views of the live state: they change with the next step."""
        return self.state.seen

    @property
    def episodes(self) -> Tensor:
        return self.state.episode

    @property
    def over(self) -> Tensor:
        return self.observation.status[:, STATUS.step] >= self.scenarios.logs.info[self.episodes, INFO.steps]

    def reset(self, rows: Tensor, episodes: Tensor, egos: Tensor | None = None) -> None:
        """Restarts some rows on the given episodes, from the logged ego or from `egos` [rows, EGO]."""
        rows, episodes = rows.to(self.device).contiguous(), episodes.to(self.device)
        self._check_indices("row", rows, len(self))
        self._check_indices("episode", episodes, len(self.scenarios))
        self.state.episode[rows] = episodes
        egos = self.scenarios.start_states(episodes) if egos is None else self._egos(egos, len(rows))
        kernels.reset(len(rows), *self._world, rows, egos)

    def step(self, plans: Tensor, steps: int = 1) -> None:
        """Tracks `plans` [B, poses, 3] for that many steps."""
        self._follow(plans, steps, scored=0)

    def scored_step(self, plans: Tensor, steps: int = 1) -> Tensor:
        """As `step`, and returns each step's own terms [B, steps, METRIC]; their `score` is the step reward."""
        return self._follow(plans, steps, scored=steps)

    def place(self, egos: Tensor) -> None:
        """Takes a step that puts the egos at [B, EGO], bypassing the tracker and the vehicle model."""
        kernels.follow(self._rows, *self._world, self._no_plans, self._egos(egos, self._rows), 1, self._unscored)

    def metrics(self) -> Tensor:
        """[B, METRIC] of the drives so far: nuPlan's own figures once a scenario is over."""
        metrics = kernels.empty_metrics(len(self), device=self.device)
        ledger = self.state.ledger._replace(lanes=self.state.ledger.lanes.clone())
        packed = self.scenarios
        kernels.score(len(self), packed.roads, packed.logs, self.episodes, self.observation.status, ledger, metrics)
        return metrics

    def first_collisions(self) -> Tensor:
        """[B, 3]: the step of each row's first at-fault collision, and the box's track and kind; -1 without one."""
        return self.state.ledger.tally[:, [TALLY.hit_step, TALLY.hit_track, TALLY.hit_kind]].long()

    def fork(self, rows: Tensor) -> Simulation:
        """An independent copy of some rows, which may repeat."""
        forked, rows = copy.copy(self), rows.to(self.device)
        forked._hold(map_arrays(lambda array: array.index_select(0, rows), self.state))
        return forked

    def score_candidates(self, plans: Tensor, steps: int) -> Tensor:
        """Tracks each of `plans` [B, K, poses, 3] from the present, leaving it unchanged: [B, K, steps, METRIC]."""
        if plans.ndim != 4 or len(plans) != len(self):
            raise ValueError(f"candidates must have shape [{len(self)}, K, poses, 3], not {list(plans.shape)}")
        rows = torch.arange(len(self), device=self.device).repeat_interleave(plans.shape[1])
        return self.fork(rows).scored_step(plans.flatten(0, 1), steps).unflatten(0, plans.shape[:2])

    def _follow(self, plans: Tensor, steps: int, scored: int) -> Tensor:
        shape = plans.shape
        if len(shape) != 3 or shape[0] != self._rows or shape[2] != 3:
            raise ValueError(f"plans must have shape [{len(self)}, poses, 3], not {list(shape)}")
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        least = max(LOOK_AHEAD + 2, steps + 1)
        if not least <= shape[1] <= PLAN_POSES:
            raise ValueError(f"plans must have {least} to {PLAN_POSES} poses, not {shape[1]}")
        plans = plans.detach().to(self.device, torch.float64).contiguous()
        # On a CPU, torch's sum would wake threads that then spin on the cores that the kernel needs.
        if not math.isfinite(plans.sum() if plans.is_cuda else np.einsum("ijk->", plans.numpy())):
            raise ValueError("plans must be finite")
        metrics = kernels.empty_metrics(self._rows, scored, device=self.device) if scored else self._unscored
        kernels.follow(self._rows, *self._world, plans, self._no_egos, steps, metrics)
        return metrics

    def _egos(self, egos: Tensor, count: int) -> Tensor:
        if egos.shape != (count, len(EGO)) or not egos.sum().isfinite():
            raise ValueError(f"ego states must be finite and of shape [{count}, {len(EGO)}]")
        return egos.to(self.device, torch.float64).contiguous()

    @staticmethod
    def _check_indices(name: str, indices: Tensor, count: int) -> None:
        if ((indices < 0) | (indices >= count)).any():
            raise ValueError(f"{name} indices must be from 0 to {count - 1}")
