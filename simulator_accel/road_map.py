"""A road map as geometry, and the same map as flat arrays for kernels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from .launch import Array
from .markings import enclosing_rectangle, find_markings
from .polygon_grid import ENTRY, GRID, build_grid
from .shapes import covered_areas

MAPS_KEPT = 8  # in memory by a reader; nuPlan has four cities, and generated scenarios come map by map
_TOLERANCE = 0.005  # m; nuPlan's lines have a vertex every 0.25 m, most of which say nothing
_LANE_TOLERANCE = 0.0001  # m; the lane under a corner at a single instant decides who is at fault


class _Layer(NamedTuple):
    """What a polygon in the grid is. All but blocks can be driven on."""

    area: int = 0
    intersection: int = 1
    lane: int = 2
    connector: int = 3
    block: int = 4


class _Lane(NamedTuple):
    """Links of a lane or lane connector. Ranges are half open."""

    first_point: int = 0
    end_point: int = 1
    first_successor: int = 2
    end_successor: int = 3
    block: int = 4  # counted from the first block of its map
    is_connector: int = 5
    has_signal: int = 6
    first_marking: int = 7
    end_marking: int = 8


class _Measure(NamedTuple):
    """Sizes of a lane or lane connector. A limit of 0 means that the map gives none."""

    length: int = 0
    limit: int = 1
    scored_limit: int = 2  # on a connector, the higher of the two lanes that it joins
    half_width: int = 3
    start_curvature: int = 4  # unsigned
    last_segment: int = 5  # length before simplification
    middle_x: int = 6
    middle_y: int = 7
    stop_line: int = 8  # a rectangle, in this column and the next five


class _Point(NamedTuple):
    """A centreline vertex and the segment that leaves it."""

    x: int = 0
    y: int = 1
    arc: int = 2
    cos: int = 3
    sin: int = 4
    heading: int = 5


LAYER = _Layer()
LANE = _Lane()
MEASURE = _Measure()
POINT = _Point()


class Roads(NamedTuple):
    """One or more maps, for kernels. The first four arrays are described in `polygon_grid`."""

    grids: Array
    cells: Array
    entries: Array
    edges: Array
    lanes: Array  # [lanes, LANE]
    measures: Array  # [lanes, MEASURE]
    points: Array  # [vertices, POINT]
    successors: Array  # lane indices
    markings: Array  # [markings, MARKING]


def _no_shapes() -> np.ndarray:
    return np.zeros(0, object)


@dataclass(frozen=True, eq=False)
class RoadMap:
    """Lanes come before connectors in every lane array. Geometry is shapely's, less `origin`."""

    name: str
    origin: np.ndarray  # [2] in the map's projected frame
    lane_ids: np.ndarray
    lane_blocks: np.ndarray  # indices into the block arrays
    lane_limits: np.ndarray  # m/s, NaN where there is none
    centrelines: np.ndarray
    lane_polygons: np.ndarray
    boundaries: np.ndarray  # [2 * lanes] each lane's left line, then its right
    connections: np.ndarray  # [connectors, 2] the lanes that each leaves and enters
    stop_lines: np.ndarray  # [connectors] a polygon, empty without a traffic light
    block_ids: np.ndarray  # roadblocks and roadblock connectors
    block_polygons: np.ndarray
    intersections: np.ndarray
    areas: np.ndarray  # the rest of the drivable area
    stop_signs: np.ndarray = field(default_factory=_no_shapes)  # polygons across the lanes that must stop
    yield_lines: np.ndarray = field(default_factory=_no_shapes)
    crosswalks: np.ndarray = field(default_factory=_no_shapes)

    @property
    def first_connector(self) -> int:
        return len(self.lane_ids) - len(self.connections)

    @functools.cached_property
    def centreline_tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.centrelines)

    @functools.cached_property
    def lane_index(self) -> dict[int, int]:
        return {lane_id: index for index, lane_id in enumerate(self.lane_ids.tolist())}

    @functools.cached_property
    def successors(self) -> list[list[int]]:
        successors: list[list[int]] = [[] for _ in self.lane_ids]
        for connector, (source, target) in enumerate(self.connections.tolist(), self.first_connector):
            successors[source].append(connector)
            successors[connector].append(target)
        return successors

    @functools.cached_property
    def roads(self) -> Roads:
        """This map alone, as NumPy arrays."""
        split = self.first_connector
        layers = [self.areas, self.intersections, *np.split(self.lane_polygons, [split]), self.block_polygons]
        owners = [np.arange(len(layer)) + split * (i == LAYER.connector) for i, layer in enumerate(layers)]
        kinds = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
        tolerances = np.where(np.isin(kinds, [LAYER.lane, LAYER.connector]), _LANE_TOLERANCE, _TOLERANCE)
        polygons = covered_areas(np.concatenate(layers))
        grid = build_grid(
            shapely.simplify(polygons, tolerances, preserve_topology=False), kinds, np.concatenate(owners)
        )
        points, point_bounds = _centreline_points(self.centrelines)
        successor_bounds = np.cumsum([0] + [len(successors) for successors in self.successors])
        lanes = np.zeros((len(self.lane_ids), len(LANE)), np.int32)
        lanes[:, LANE.first_point], lanes[:, LANE.end_point] = point_bounds[:-1], point_bounds[1:]
        lanes[:, LANE.first_successor], lanes[:, LANE.end_successor] = successor_bounds[:-1], successor_bounds[1:]
        lanes[:, LANE.block] = self.lane_blocks
        lanes[split:, LANE.is_connector] = 1
        lanes[split:, LANE.has_signal] = ~shapely.is_empty(self.stop_lines)
        successors = np.array([lane for successors in self.successors for lane in successors], np.int32)
        painted = self.stop_signs, self.yield_lines, self.crosswalks
        markings, marking_bounds = find_markings(self.centreline_tree, split, self.intersections, painted)
        lanes[:, LANE.first_marking], lanes[:, LANE.end_marking] = marking_bounds[:-1], marking_bounds[1:]
        lane_areas = shapely.area(polygons[np.isin(kinds, [LAYER.lane, LAYER.connector])])
        measures = self._measures(points[point_bounds[1:] - 1, POINT.arc], lane_areas)
        return Roads._make([*grid, lanes, measures, points, successors, markings])

    def _measures(self, lengths: np.ndarray, areas: np.ndarray) -> np.ndarray:
        lines, split = self.centrelines, self.first_connector
        measures = np.zeros((len(lines), MEASURE.stop_line + 6))
        measures[:, MEASURE.length] = lengths
        measures[:, MEASURE.limit] = measures[:, MEASURE.scored_limit] = np.nan_to_num(self.lane_limits)
        measures[split:, MEASURE.scored_limit] = np.nan_to_num(self.lane_limits[self.connections].max(axis=1))
        measures[:, MEASURE.half_width] = np.minimum(areas / (2 * lengths + 1e-3), 4.0)
        measures[:, MEASURE.last_segment] = shapely.distance(shapely.get_point(lines, -1), shapely.get_point(lines, -2))

        def at(arc: np.ndarray) -> np.ndarray:
            return shapely.get_coordinates(shapely.line_interpolate_point(lines, arc))

        measures[:, [MEASURE.middle_x, MEASURE.middle_y]] = at(lengths / 2)
        # The circle through three points 2 m apart, which is how nuPlan's agents choose a connector.
        spacing = np.minimum(2.0, lengths / 2)
        first, second = at(spacing) - at(0 * spacing), at(2 * spacing) - at(spacing)
        sides = np.linalg.norm([first, second, first + second], axis=2).prod(axis=0)
        turn = np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])
        measures[:, MEASURE.start_curvature] = 2 * turn / (sides + 1e-12)
        for connector in np.flatnonzero(~shapely.is_empty(self.stop_lines)):
            measures[split + connector, MEASURE.stop_line :] = enclosing_rectangle(self.stop_lines[connector])
        return measures


def _centreline_points(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xy, owner = shapely.get_coordinates(shapely.simplify(lines, _TOLERANCE, preserve_topology=False), return_index=True)
    bounds = np.searchsorted(owner, np.arange(len(lines) + 1))
    last = bounds[1:] - 1
    steps = np.diff(xy, axis=0, append=xy[-1:])
    steps[last] = steps[last - 1]
    lengths = np.linalg.norm(steps, axis=1)
    arc = np.cumsum(lengths) - lengths
    heading = np.arctan2(steps[:, 1], steps[:, 0])
    return np.column_stack([xy, arc - arc[bounds[owner]], np.cos(heading), np.sin(heading), heading]), bounds


def join_roads(maps: Sequence[RoadMap]) -> Roads:
    """Several maps in one set of arrays, with every index moved along."""
    if len(maps) == 1:
        return maps[0].roads
    parts = []
    start = dict.fromkeys(Roads._fields, 0)
    for road_map in maps:
        part = Roads(*(array.copy() for array in road_map.roads))
        part.grids[:, GRID.first_cell] += start["cells"]
        part.grids[:, GRID.first_lane] += start["lanes"]
        part.cells[:] += start["entries"]
        part.entries[:, [ENTRY.first_edge, ENTRY.end_edge]] += start["edges"]
        part.entries[np.isin(part.entries[:, ENTRY.layer], [LAYER.lane, LAYER.connector]), ENTRY.owner] += start[
            "lanes"
        ]
        part.lanes[:, [LANE.first_point, LANE.end_point]] += start["points"]
        part.lanes[:, [LANE.first_successor, LANE.end_successor]] += start["successors"]
        part.lanes[:, [LANE.first_marking, LANE.end_marking]] += start["markings"]
        part.successors[:] += start["lanes"]
        parts.append(part)
        start = {name: start[name] + len(array) for name, array in part._asdict().items()}
    return Roads(*(np.concatenate(arrays) for arrays in zip(*parts)))
