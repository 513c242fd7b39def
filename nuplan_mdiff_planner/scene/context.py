"""The scene context: what one planning step knows about a batch of observations."""

from __future__ import annotations

import copy

import torch
from torch import Tensor

from simulator_accel import EGO, STATUS, Observation, map_arrays
from simulator_accel.kernel_api import Array, Kernel, Roads, Vehicle, ago, vehicle_rectangle

from .forecast import forecast
from .lane_choice import choose_lane
from .layout import OWN, Scene, allocate_scene
from .memory import recall
from .reference_line import add_ceiling, lay_reference_line
from .right_of_way import choose_stop_line
from .route_context import RouteContext


@Kernel
def read_scene(
    b: int, roads: Roads, seen: Observation, routes: Array, vehicle: Vehicle, memory: Array, scene: Scene
) -> None:
    map_index, ego, own = seen.status[b, STATUS.map], seen.ego[b], scene.own[b]
    own[OWN.front], own[OWN.centre], own[OWN.half_width], own[OWN.wheelbase] = vehicle
    recall(memory[b], seen.status[b, STATUS.step], scene.memory[b])
    lane, arc = choose_lane(
        roads, map_index, routes[b], vehicle_rectangle(ego, vehicle), ego[EGO.speed], scene.lanes[b]
    )
    lay_reference_line(roads, seen, routes[b], scene, b, lane, arc)
    forecast(roads, seen, scene, b)
    choose_stop_line(roads, map_index, ego, scene, b)
    add_ceiling(ego, seen.boxes[ago(seen, b, 0)], scene.line[b], own)


class SceneContext:
    """The reference line, forecasts and stop line for each row of an observation.

    `route_indices` names each row's route. `memory` is `scene.memory` of the step before, if there was one.
    """

    def __init__(
        self, route_context: RouteContext, seen: Observation, route_indices: Tensor, memory: Tensor | None = None
    ) -> None:
        self.route_context, self.seen, self.route_indices = route_context, seen, route_indices
        self.roads, self.device = route_context.roads, route_context.device
        self.scene = allocate_scene(len(self), self.device)
        routes, memory = route_context.routes[route_indices], self.scene.memory if memory is None else memory
        read_scene(len(self), self.roads, seen, routes, route_context.vehicle, memory, self.scene)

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
