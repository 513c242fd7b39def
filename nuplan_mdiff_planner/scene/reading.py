"""One step's reading of a batch of observations, and everything that is computed from it."""

from __future__ import annotations

import copy

import torch
from torch import Tensor

from simulator_accel.columns import PLAN_POSES, STATUS
from simulator_accel.launch import Array, Kernel, map_arrays
from simulator_accel.road_map import Roads
from simulator_accel.state import Observation, ago

from .briefing import Briefing
from .features import Features, allocate_features, describe_scene
from .firm_stop import plan_firm_stop
from .forecast import forecast
from .guide_line import lay_guide_line
from .judge import JUDGED_POSES, SAFETY_FIRST, TERM, Terms, Workspace, allocate_workspace, judge_plan
from .lattice import search_lattice
from .layout import FUTURE, Scene, allocate_scene
from .motion import KNOTS, MOTION, expand_motion


@Kernel
def read_scene(b: int, roads: Roads, seen: Observation, routes: Array, scene: Scene) -> None:
    map_index, lights, boxes = (
        seen.status[b, STATUS.map],
        seen.lights[b, : seen.status[b, STATUS.lights]],
        seen.boxes[ago(seen, b, 0)],
    )
    lay_guide_line(roads, map_index, routes[b], lights, seen.ego[b], boxes, scene.line[b], scene.own[b], scene.lanes[b])
    forecast(roads, seen, scene, b)


@Kernel
def build_features(
    b: int, roads: Roads, seen: Observation, scene: Scene, side: float, past: Array, features: Features
) -> None:
    describe_scene(roads, seen, scene, b, side, past[b], features)


@Kernel
def expand_motions(i: int, lines: Array, owns: Array, motions: Array, plans: Array) -> None:
    b, k = i // motions.shape[1], i % motions.shape[1]
    expand_motion(lines[b], owns[b], motions[b, k], plans[b, k])


@Kernel
def judge_plans(
    i: int, roads: Roads, seen: Observation, scene: Scene, plans: Array, work: Workspace, terms: Array
) -> None:
    b, k = i // plans.shape[1], i % plans.shape[1]
    judge_plan(
        roads, seen.status[b, STATUS.map], seen.ego[b], scene, b, plans[b, k, :JUDGED_POSES], work, i, terms[b, k]
    )


@Kernel
def find_fallbacks(
    b: int, roads: Roads, seen: Observation, scene: Scene, weights: Array, work: Workspace, motions: Array, terms: Array
) -> None:
    search_lattice(roads, seen.status[b, STATUS.map], seen.ego[b], scene, b, weights, work, motions[b], terms[b])


@Kernel
def plan_firm_stops(b: int, egos: Array, plans: Array) -> None:
    plan_firm_stop(egos[b], plans[b, 0])


class Reading:
    """The guide line and forecasts for each row of an observation. `journeys` names each row's route."""

    def __init__(self, briefing: Briefing, seen: Observation, journeys: Tensor) -> None:
        self.briefing, self.seen, self.journeys = briefing, seen, journeys
        self.roads, self.device = briefing.roads, briefing.device
        self.scene = allocate_scene(len(self), self.device)
        read_scene(len(self), self.roads, seen, briefing.routes[journeys], self.scene)

    def __len__(self) -> int:
        return len(self.seen.ego)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float64, device=self.device)

    def features(self, mirrored: bool = False) -> Features:
        features, past = allocate_features(len(self), self.device), self.empty(len(self), len(FUTURE))
        build_features(len(self), self.roads, self.seen, self.scene, -1.0 if mirrored else 1.0, past, features)
        return features

    def expand(self, motions: Tensor) -> Tensor:
        """Motions [B, K, KNOTS, MOTION] as plans [B, K, PLAN_POSES, 3]."""
        plans = self.empty(*motions.shape[:2], PLAN_POSES, 3)
        expand_motions(
            len(self) * motions.shape[1], self.scene.line, self.scene.own, motions.double().contiguous(), plans
        )
        return plans

    def judge(self, plans: Tensor) -> Tensor:
        """The terms [B, K, TERM] of plans [B, K, poses, 3]."""
        count, terms = len(self) * plans.shape[1], self.empty(*plans.shape[:2], len(TERM))
        judge_plans(
            count, self.roads, self.seen, self.scene, plans.contiguous(), allocate_workspace(count, self.device), terms
        )
        return terms

    def fallback(self) -> Tensor:
        """The best rule-made motion [B, KNOTS, MOTION]."""
        return self.search(find_fallbacks, SAFETY_FIRST)

    def firm_stop(self) -> Tensor:
        """Plans [B, 1, PLAN_POSES, 3]."""
        plans = self.empty(len(self), 1, PLAN_POSES, 3)
        plan_firm_stops(len(self), self.seen.ego, plans)
        return plans

    def search(self, kernel: Kernel, weights: Terms) -> Tensor:
        """Runs a kernel that has the arguments of `find_fallbacks`."""
        count = len(self)
        motions, terms = self.empty(count, 2, KNOTS, len(MOTION)).zero_(), self.empty(count, len(TERM))
        prices = torch.tensor(weights, dtype=torch.float64, device=self.device)
        kernel(count, self.roads, self.seen, self.scene, prices, allocate_workspace(count, self.device), motions, terms)
        return motions[:, 0]

    def select(self, rows: Tensor) -> Reading:
        selected = copy.copy(self)
        selected.seen, selected.scene, selected.journeys = (
            map_arrays(lambda array: array[rows], part) for part in (self.seen, self.scene, self.journeys)
        )
        return selected
