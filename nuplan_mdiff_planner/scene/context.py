"""The scene context: what one planning step knows about a batch of observations."""

from __future__ import annotations

import copy

import torch
from torch import Tensor

from simulator_accel import EGO, STATUS, Observation, map_arrays
from simulator_accel.kernel_api import NONE, Array, Kernel, Roads, Vehicle, ago

from .forecast import forecast
from .layout import LINE, OPTION, OPTIONS, OWN, STATIONS_BEHIND, STAY, Scene, allocate_scene
from .manoeuvres import weigh_options
from .memory import blank_memory, recall
from .orders import cap_speed, keep_gap, ordered_lane, stop_as_ordered, weigh_orders
from .reference_line import add_ceiling, lay_reference_line
from .right_of_way import choose_stop_line, note_exposure, weigh_waiting
from .route_context import RouteContext
from .shifted_line import lane_keeping_box, take_option
from .wishes import Wishes


@Kernel
def read_scene(
    b: int, roads: Roads, seen: Observation, routes: Array, vehicle: Vehicle, memory: Array, taken: Array, scene: Scene
) -> None:
    """`taken` names the option whose line each row gets, or is NONE for the cheapest."""
    map_index, ego, boxes, own = seen.status[b, STATUS.map], seen.ego[b], seen.boxes[ago(seen, b, 0)], scene.own[b]
    own[OWN.front], own[OWN.centre], own[OWN.half_width], own[OWN.wheelbase] = vehicle
    recall(memory[b], seen.status[b, STATUS.step], scene.memory[b])
    box = lane_keeping_box(ego, own, scene.memory[b])
    lane, arc = ordered_lane(roads, map_index, routes[b], box, ego[EGO.speed], scene, b)
    lay_reference_line(roads, seen, routes[b], scene, b, lane, arc)
    forecast(roads, seen, scene, b)
    choose_stop_line(roads, map_index, ego, scene, b)
    own[OWN.limit] = scene.line[b, STATIONS_BEHIND, LINE.limit]
    cap_speed(ego, boxes, scene.line[b], scene.wishes[b])
    add_ceiling(ego, boxes, scene.line[b], own)

    weigh_options(roads, map_index, routes[b], scene, b, lane)
    weigh_orders(roads, map_index, routes[b], scene, b, lane)
    cheapest = STAY
    for option in range(OPTIONS):
        if scene.options[b, option, OPTION.cost] < scene.options[b, cheapest, OPTION.cost]:
            cheapest = option
    take_option(roads, seen, routes[b], scene, b, cheapest if taken[b] == NONE else taken[b])
    cap_speed(ego, boxes, scene.line[b], scene.wishes[b])
    keep_gap(scene, b)
    stop_as_ordered(own)
    add_ceiling(ego, boxes, scene.line[b], own)
    weigh_waiting(own, scene.memory[b])
    note_exposure(ego, scene, b)


class SceneContext:
    """The reference line, forecasts and stop line for each row of an observation.

    `route_indices` names each row's route. `memory` is `scene.memory` of the step before, if there was one. `wishes`
    is [WISH] or [B, WISH]. Each row has the line of its cheapest option, unless `options` [B] names another.
    """

    def __init__(
        self,
        route_context: RouteContext,
        seen: Observation,
        route_indices: Tensor,
        memory: Tensor | None = None,
        wishes: Tensor | None = None,
        options: Tensor | None = None,
    ) -> None:
        self.route_context, self.seen, self.route_indices = route_context, seen, route_indices
        self.roads, self.device = route_context.roads, route_context.device
        self._memory = blank_memory(len(self), self.device) if memory is None else memory
        self.scene = allocate_scene(len(self), seen.ego.new_tensor(Wishes()) if wishes is None else wishes)
        self._read(options)

    def _read(self, options: Tensor | None = None) -> None:
        options = torch.full_like(self.route_indices, NONE) if options is None else options
        routes, vehicle = self.route_context.routes[self.route_indices], self.route_context.vehicle
        read_scene(len(self), self.roads, self.seen, routes, vehicle, self._memory, options, self.scene)

    def change_wishes(self, wishes: Tensor) -> None:
        """Reads the same step again, into the same arrays. `wishes` is [B, WISH]."""
        self.scene = self.scene._replace(wishes=wishes)
        self._read()

    def __len__(self) -> int:
        return len(self.seen.ego)

    def empty(self, *shape: int) -> Tensor:
        """An array for a kernel to fill, with a row for each of ours."""
        return torch.empty(len(self), *shape, dtype=torch.float64, device=self.device)

    def select(self, rows: Tensor) -> SceneContext:
        selected = copy.copy(self)
        parts = self.seen, self.scene, self.route_indices, self._memory
        selected.seen, selected.scene, selected.route_indices, selected._memory = (_rows(part, rows) for part in parts)
        return selected

    def along(self, rows: Tensor, options: Tensor) -> SceneContext:
        """Those rows, which may repeat, with the lines of those options."""
        parts = self.seen, self.route_indices, self._memory, self.scene.wishes
        seen, route_indices, memory, wishes = (_rows(part, rows) for part in parts)
        return SceneContext(self.route_context, seen, route_indices, memory, wishes, options.contiguous())

    def adopt(self, rows: Tensor, other: SceneContext, other_rows: Tensor) -> None:
        """Takes over lines from `along`, so that the memory commits the next step to them."""
        for ours, theirs in zip(self.scene, other.scene):
            if isinstance(ours, Tensor):
                ours[rows] = theirs[other_rows]


def _rows(arrays: Array, rows: Tensor) -> Array:
    return map_arrays(lambda array: array[rows], arrays)
