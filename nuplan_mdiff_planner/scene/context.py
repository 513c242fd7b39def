"""The scene context: what one planning step knows about a batch of observations."""

from __future__ import annotations

import copy

import torch
from torch import Tensor

from simulator_accel import STATUS, Observation, map_arrays
from simulator_accel.kernel_api import Array, Kernel, Roads, ago

from .forecast import forecast
from .layout import Scene, allocate_scene
from .reference_line import lay_reference_line
from .route_context import RouteContext


@Kernel
def read_scene(b: int, roads: Roads, seen: Observation, routes: Array, scene: Scene) -> None:
    map_index, lights = seen.status[b, STATUS.map], seen.lights[b, : seen.status[b, STATUS.lights]]
    boxes = seen.boxes[ago(seen, b, 0)]
    lay_reference_line(
        roads, map_index, routes[b], lights, seen.ego[b], boxes, scene.line[b], scene.own[b], scene.lanes[b]
    )
    forecast(roads, seen, scene, b)


class SceneContext:
    """The reference line and forecasts for each row of an observation. `route_indices` names each row's route."""

    def __init__(self, route_context: RouteContext, seen: Observation, route_indices: Tensor) -> None:
        self.route_context, self.seen, self.route_indices = route_context, seen, route_indices
        self.roads, self.device = route_context.roads, route_context.device
        self.scene = allocate_scene(len(self), self.device)
        read_scene(len(self), self.roads, seen, route_context.routes[route_indices], self.scene)

    def __len__(self) -> int:
        return len(self.seen.ego)

    def empty(self, *shape: int) -> Tensor:
        """An array for a kernel to fill, with a row for each of ours."""
        return torch.empty(len(self), *shape, dtype=torch.float64, device=self.device)

    def select(self, rows: Tensor) -> SceneContext:
        selected = copy.copy(self)
        selected.seen, selected.scene, selected.route_indices = (
            map_arrays(lambda array: array[rows], part) for part in (self.seen, self.scene, self.route_indices)
        )
        return selected
