"""Diffusion Planner's own repair of a route, which its weights have learned to expect. Blocks are indices in a map."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import shapely

from simulator_accel import RoadMap

_DEEPEST_BACKWARD, _DEEPEST_FORWARD = 15, 30  # blocks on a path
_JOINING_BLOCKS = 3  # an ego off the route may join it at one of its first three
_LOOP_OVERLAP = 1.0  # m2


def _search(links: Sequence[Sequence[int]], start: int, targets: Collection[int], deepest: int) -> list[int]:
    """A shortest path, or none. Of equal ones, it has the first target reached and the last way there."""
    first_come, ways, seen = [start], {start: [start]}, {start}
    for _ in range(deepest):
        for block in first_come:
            if block in targets:
                return ways[block]
        first_come = list(dict.fromkeys(other for block in first_come for other in links[block] if other not in seen))
        onward: dict[int, list[int]] = {}
        for block, way in ways.items():
            for other in links[block]:
                if other not in seen:
                    onward.pop(other, None)
                    onward[other] = [*way, other]
        ways = onward
        seen.update(first_come)
    return []


class RouteRules:
    """For one map."""

    def __init__(self, road_map: RoadMap) -> None:
        self._polygons = road_map.block_polygons
        self._index = {str(block_id): block for block, block_id in enumerate(road_map.block_ids.tolist())}
        connectors = road_map.lane_blocks[road_map.first_connector :]
        sources, targets = road_map.lane_blocks[road_map.connections].T
        self._connectors = set(connectors.tolist())
        self._after: list[list[int]] = [[] for _ in self._index]
        self._before: list[list[int]] = [[] for _ in self._index]
        for block, other in sorted(
            {*zip(sources.tolist(), connectors.tolist()), *zip(connectors.tolist(), targets.tolist())}
        ):
            self._after[block].append(other)
            self._before[other].append(block)

    def repair(self, block_ids: Sequence[str], here: Sequence[int], aligned: bool) -> list[int]:
        """`here` has the blocks that the ego may be on, the likeliest first; `aligned` is false if those are guesses.

        Unknown ids, at which Diffusion Planner crashes, are left out.
        """
        route = list(dict.fromkeys(self._index[block_id] for block_id in block_ids if block_id in self._index))
        if route and here and set(route).isdisjoint(here if aligned else here[:1]):
            route = self._joined(route, here)
        bridged = route[:1]
        for block, other in zip(route, route[1:]):
            bridged += [*_search(self._after, block, [other], _DEEPEST_FORWARD)[1:-1], other]
        return self._until_loop(bridged)

    def _joined(self, route: list[int], here: Sequence[int]) -> list[int]:
        backward = _search(self._before, route[0], here, _DEEPEST_BACKWARD)
        if backward:
            return backward[:0:-1] + route
        forward = _search(self._after, here[0], route[:_JOINING_BLOCKS], _DEEPEST_FORWARD)
        return forward + route[route.index(forward[-1]) + 1 :] if forward else route

    def _until_loop(self, route: list[int]) -> list[int]:
        positions = np.flatnonzero([block in self._connectors for block in route])
        polygons = shapely.make_valid(self._polygons[np.array(route, int)[positions]])
        later, earlier = np.tril_indices(len(positions), -1)
        loops = later[shapely.area(shapely.intersection(polygons[later], polygons[earlier])) > _LOOP_OVERLAP]
        return route[: positions[loops[0]]] if len(loops) else route


def rows_on_route(route: Sequence[int], blocks: Sequence[int]) -> list[int]:
    """Of lanes in those blocks, the ones on the first unbroken run of the route among them."""
    near = set(blocks)
    run = set(itertools.takewhile(near.__contains__, itertools.dropwhile(lambda block: block not in near, route)))
    return [row for row, block in enumerate(blocks) if block in run]
