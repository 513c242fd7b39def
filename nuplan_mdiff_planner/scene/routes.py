"""Turns a logged list of roadblocks, whatever its faults, into a table of lanes to follow."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from simulator_accel import EGO, RoadMap
from simulator_accel.kernel_api import EGO_CENTRE, MEASURE, NONE

_LONGEST_BRIDGE = 300.0  # m of unlisted road that may join two parts of a route
_LONGEST_SEARCH = 1500.0  # m, towards the goal when there is no route
_LANE_WIDTH = 3.5


class _Route(NamedTuple):
    """Lanes are counted from the first lane of their map. Unused rows have lane NONE."""

    lane: int = 0
    next: int = 1  # the successor that stays on the route for longest, or NONE
    reach: int = 2  # metres from the lane's start until that chain leaves the route
    shifts: int = 3  # lane changes needed there to carry on; 0 at the route's end


ROUTE = _Route()


class _Router:
    def __init__(self, road_map: RoadMap) -> None:
        self.map = road_map
        self.lengths = road_map.roads.measures[:, MEASURE.length]

    def lanes_of(self, blocks: Iterable[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.map.lane_blocks, list(blocks)))

    def direction(self, lanes: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        lines = self.map.centrelines[lanes]
        behind = shapely.line_interpolate_point(lines, np.maximum(arcs - 0.5, 0))
        steps = shapely.get_coordinates(shapely.line_interpolate_point(lines, arcs + 0.5))
        steps -= shapely.get_coordinates(behind)
        return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)

    def beside(self, lanes: np.ndarray, point: shapely.Point, facing: np.ndarray, within: float) -> list[tuple]:
        """The lane, distance and arc length for each of `lanes` that passes the point in the same direction."""
        distances = shapely.distance(self.map.centrelines[lanes], point)
        lanes, distances = lanes[distances < within], distances[distances < within]
        arcs = shapely.line_locate_point(self.map.centrelines[lanes], point)
        nearest = shapely.get_coordinates(shapely.line_interpolate_point(self.map.centrelines[lanes], arcs))
        abreast = np.abs((nearest - [point.x, point.y]) @ facing) < 1 + distances / 2
        aligned = abreast & (self.direction(lanes, arcs) @ facing > 0.7)
        return list(zip(lanes[aligned].tolist(), distances[aligned], arcs[aligned]))

    def path(self, sources: dict[int, float], targets: set[int], longest: float) -> set[int]:
        """The blocks on the shortest way from a source lane (with its starting cost) into a target block."""
        queue: list[tuple[float, int, tuple[int, ...]]] = sorted((cost, lane, ()) for lane, cost in sources.items())
        done = set()
        while queue:
            cost, lane, blocks = heapq.heappop(queue)
            if lane in done or cost > longest:
                continue
            done.add(lane)
            block = int(self.map.lane_blocks[lane])
            if block in targets:
                return {*blocks, block}
            for sibling in self.lanes_of([block]).tolist():
                done.add(sibling)
                for successor in self.map.successors[sibling]:
                    heapq.heappush(queue, (cost + self.lengths[lane] * bool(blocks), successor, (*blocks, block)))
        return set()

    def without_loops(self, blocks: list[int], here: set[int]) -> list[int]:
        """Of a route that comes round to a block again, the part from here until just before it does."""
        start = next((position for position, block in enumerate(blocks) if block in here), 0)
        returns = [
            position
            for position, block in enumerate(blocks)
            if block in blocks[:position] and block != blocks[position - 1] and self._leads(blocks[position - 1], block)
        ]
        if not returns:
            return blocks
        end = next((position for position in returns if blocks[position] in blocks[start:position]), len(blocks) + 1)
        return blocks[start : end - 1]

    def _leads(self, block: int, other: int) -> bool:
        return any(other in self.map.lane_blocks[self.map.successors[lane]] for lane in self.lanes_of([block]))

    def table(self, blocks: set[int]) -> np.ndarray:
        lanes = self.lanes_of(blocks)
        rows = {lane: [lane, NONE, self.lengths[lane], 0] for lane in lanes.tolist()}
        last = {lane: lane for lane in rows}
        curvature = self.map.roads.measures[:, MEASURE.start_curvature]
        for lane in self._successors_first(rows):
            # Lanes side by side differ a little in length, which must not decide between them.
            options = [other for other in self.map.successors[lane] if other in rows and last[other] != lane]
            if options:
                longest = max(rows[other][ROUTE.reach] for other in options)
                options = [other for other in options if rows[other][ROUTE.reach] > longest - 12]
                best = min(options, key=lambda other: curvature[other])
                rows[lane][ROUTE.next], last[lane] = best, last[best]
                rows[lane][ROUTE.reach] += rows[best][ROUTE.reach]
        shifts = {}
        for end in set(last.values()):
            facing = self.direction(np.array([end]), self.lengths[[end]])[0]
            near = self.beside(lanes, shapely.get_point(self.map.centrelines[end], -1), facing, 5 * _LANE_WIDTH)
            onward = [
                distance
                for lane, distance, arc in near
                if distance > 2 and rows[lane][ROUTE.reach] - arc > 12 + distance
            ]
            shifts[end] = max(round(min(onward) / _LANE_WIDTH), 1) if onward else 0
        for lane, row in rows.items():
            row[ROUTE.shifts] = shifts[last[lane]]
        return np.array(list(rows.values()), np.int32).reshape(-1, len(ROUTE))

    def _successors_first(self, lanes: dict[int, list]) -> list[int]:
        order, seen = [], set()
        stack = [(lane, False) for lane in lanes]
        while stack:
            lane, finished = stack.pop()
            if finished:
                order.append(lane)
            elif lane in lanes and lane not in seen:
                seen.add(lane)
                stack += [(lane, True), *((other, False) for other in self.map.successors[lane])]
        return order


def repair_route(
    road_map: RoadMap, block_ids: Sequence[str], ego: np.ndarray, goal: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The table [lanes, ROUTE] for an ego [EGO] and a goal [0 or 1, 2], and what was wrong with the listed blocks."""
    router = _Router(road_map)
    index = {str(block_id): block for block, block_id in enumerate(road_map.block_ids.tolist())}
    facing = np.array([math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])])
    centre = shapely.Point(ego[[EGO.x, EGO.y]] + EGO_CENTRE * facing)
    around = np.sort(road_map.centreline_tree.query(shapely.buffer(centre, _LANE_WIDTH, cap_style="square")))
    nearby = router.beside(around, centre, facing, _LANE_WIDTH)
    known = [index[block_id] for block_id in block_ids if block_id in index]
    listed = list(dict.fromkeys(router.without_loops(known, {road_map.lane_blocks[lane] for lane, _, _ in nearby})))
    faults = []
    if not listed:
        faults.append("it names no roadblock of the map")
    elif any(block_id not in index for block_id in block_ids):
        faults.append("it names roadblocks that the map lacks")

    blocks = set(listed)
    table = router.table(blocks)
    for position, block in enumerate(listed[:-1]):
        rows = table[road_map.lane_blocks[table[:, ROUTE.lane]] == block]
        if (rows[:, ROUTE.next] == NONE).all() and not rows[:, ROUTE.shifts].any():
            sources = dict.fromkeys(rows[:, ROUTE.lane].tolist(), 0.0)
            blocks |= router.path(sources, set(listed[position + 1 :]), _LONGEST_BRIDGE)
    if len(blocks) > len(listed):
        faults.append("it has gaps")

    if not any(road_map.lane_blocks[lane] in blocks for lane, _, _ in nearby):
        faults += ["the ego is not on it"] * bool(listed)
        sources = {lane: 10 * distance for lane, distance, _ in nearby}
        blocks |= router.path(sources, blocks, _LONGEST_BRIDGE)
        if len(goal) and not any(road_map.lane_blocks[lane] in blocks for lane in sources):
            distances = shapely.distance(road_map.centrelines, shapely.Point(goal[0]))
            targets = set(road_map.lane_blocks[distances < distances.min() + 0.5].tolist())
            blocks |= router.path(sources, targets, _LONGEST_SEARCH)
    return (table if len(blocks) == len(listed) else router.table(blocks)), faults
