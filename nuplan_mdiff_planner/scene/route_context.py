"""The route context: the maps, routes and vehicle that a planner is given before it drives."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np
import torch

from simulator_accel import RoadMap, Scenarios
from simulator_accel.kernel_api import NONE, PACIFICA, Roads, Vehicle

from .routes import ROUTE, repair_route

logger = logging.getLogger(__name__)


class RouteContext:
    """Maps, in the order of `roads`, and for each route its roadblock ids as logged and its repaired table."""

    def __init__(
        self,
        roads: Roads,
        maps: Sequence[RoadMap],
        block_ids: Sequence[tuple[str, ...]],
        tables: Sequence[np.ndarray],
        vehicle: Vehicle = PACIFICA,
    ) -> None:
        self.roads, self.maps, self.block_ids, self.device = roads, maps, block_ids, roads.lanes.device
        self.vehicle = vehicle
        routes = np.full((len(tables), max(1, *map(len, tables)), len(ROUTE)), NONE, np.int32)
        for route, table in zip(routes, tables):
            route[: len(table)] = table
        self.routes = torch.from_numpy(routes).to(self.device)


def route_context_for(scenarios: Scenarios) -> RouteContext:
    """A route's index is that of its episode."""
    tables = []
    for episode in scenarios.episodes:
        table, faults = repair_route(episode.road_map, episode.route, episode.expert[episode.start], episode.goal)
        if faults:
            logger.info("Repaired the route of %s: %s", episode.log_name, "; ".join(faults))
        tables.append(table)
    return RouteContext(scenarios.roads, scenarios.maps, [episode.route for episode in scenarios.episodes], tables)
