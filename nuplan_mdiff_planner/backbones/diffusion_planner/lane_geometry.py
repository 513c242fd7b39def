"""What the backbone needs of a map beyond the engine's arrays: every vertex, and each lane resampled once."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from simulator_accel import RoadMap
from simulator_accel.kernel_api import FAR, Array, norm, scalar

from .architecture import LANE_POINTS

CENTRELINE, POLYGON, BLOCK_POLYGON = range(3)


class LaneGeometry(NamedTuple):
    """Lanes are in the order of `Roads`. Nothing is simplified, because exact ties decide the order of the inputs."""

    lane_counts: Array  # [maps]
    bounds: Array  # [lanes, 4] of the polygon: least x and y, then greatest
    spans: Array  # [lanes, 3, 2] the first and end vertex of each of the three shapes above
    vertices: Array  # [vertices, 2]; a row of NaN ends each line or ring
    points: Array  # [lanes, LANE_POINTS, 3, 2] on the centreline, the left edge and the right edge
    limits: Array  # [lanes] m/s, NaN where there is none


_geometries: weakref.WeakKeyDictionary[RoadMap, LaneGeometry] = weakref.WeakKeyDictionary()


def _outlines(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of lines or polygons, and each shape's first and end among them."""
    outlines = np.where(shapely.get_dimensions(shapes) == 2, shapely.boundary(shapes), shapes)
    lines, owner = shapely.get_parts(outlines, return_index=True)
    ends = np.cumsum(shapely.get_num_coordinates(lines))
    bounds = np.append(0, ends + np.arange(1, len(lines) + 1))[np.searchsorted(owner, np.arange(len(shapes) + 1))]
    return np.insert(shapely.get_coordinates(lines), ends, np.nan, axis=0), np.column_stack([bounds[:-1], bounds[1:]])


def _resample(lines: np.ndarray) -> np.ndarray:
    """[lines, LANE_POINTS, 2], evenly by arc length."""
    xy, owner = shapely.get_coordinates(lines, return_index=True)
    arcs = np.append(0, np.cumsum(np.where(np.diff(owner), 1, np.linalg.norm(np.diff(xy, axis=0), axis=1))))
    bounds = np.searchsorted(owner, np.arange(len(lines) + 1))
    wanted = np.linspace(arcs[bounds[:-1]], arcs[bounds[1:] - 1], LANE_POINTS, axis=1)
    return np.stack([np.interp(wanted, arcs, column) for column in xy.T], -1)


def _survey(road_map: RoadMap) -> LaneGeometry:
    count = len(road_map.lane_ids)
    centres = _resample(road_map.centrelines)
    edges = _resample(road_map.boundaries).reshape(count, 2, LANE_POINTS, 2)
    from_start = np.linalg.norm(edges - centres[:, None, :1], axis=-1, keepdims=True)
    edges = np.where(from_start[:, :, -1:] < from_start[:, :, :1], edges[:, :, ::-1], edges)
    vertices, spans = _outlines(np.concatenate([road_map.centrelines, road_map.lane_polygons, road_map.block_polygons]))
    return LaneGeometry(
        np.array([count]),
        shapely.bounds(road_map.lane_polygons),
        np.stack([spans[:count], spans[count : 2 * count], spans[2 * count + road_map.lane_blocks]], 1),
        vertices,
        np.stack([centres, edges[:, 0], edges[:, 1]], 2),
        road_map.lane_limits,
    )


def join_geometries(maps: Sequence[RoadMap]) -> LaneGeometry:
    parts, first_vertex = [], 0
    for road_map in maps:
        if road_map not in _geometries:
            _geometries[road_map] = _survey(road_map)
        parts.append(_geometries[road_map]._replace(spans=_geometries[road_map].spans + first_vertex))
        first_vertex += len(parts[-1].vertices)
    return LaneGeometry(*(np.concatenate(arrays) for arrays in zip(*parts)))


@scalar
def shape_rows(geometry: LaneGeometry, lane: int, shape: int) -> slice:
    """Its rows of `vertices`, without the last NaN."""
    return slice(geometry.spans[lane, shape, 0], geometry.spans[lane, shape, 1] - 1)


@scalar
def nearest_vertex(line: Array, x: float, y: float) -> tuple[float, int]:
    least, nearest = FAR * FAR, 0
    for i in range(len(line)):
        squared = (line[i, 0] - x) ** 2 + (line[i, 1] - y) ** 2
        if squared < least:
            least, nearest = squared, i
    return math.sqrt(least), nearest


@scalar
def polygon_distance(rings: Array, x: float, y: float) -> float:
    """In the arithmetic of GEOS, so that polygons with a common edge tie, or fail to, just as they do there."""
    least, inside = FAR, False
    for i in range(len(rings) - 1):
        x0, y0, x1, y1 = rings[i, 0], rings[i, 1], rings[i + 1, 0], rings[i + 1, 1]
        dx, dy = x1 - x0, y1 - y0
        squared = dx * dx + dy * dy
        if not squared > 0:
            continue
        along, across = ((x - x0) * dx + (y - y0) * dy) / squared, ((y0 - y) * dx - (x0 - x) * dy) / squared
        if along <= 0:
            least = min(least, norm(x - x0, y - y0))
        elif along >= 1:
            least = min(least, norm(x - x1, y - y1))
        else:
            least = min(least, abs(across) * math.sqrt(squared))
        inside ^= ((y0 > y) != (y1 > y)) & (across * dy < 0)
    return 0.0 if inside else least


@scalar
def line_meets_square(line: Array, x: float, y: float, half: float) -> bool:
    """The square is aligned with the map, around (x, y)."""
    for i in range(len(line) - 1):
        middle_x, middle_y = (line[i, 0] + line[i + 1, 0]) / 2 - x, (line[i, 1] + line[i + 1, 1]) / 2 - y
        dx, dy = (line[i + 1, 0] - line[i, 0]) / 2, (line[i + 1, 1] - line[i, 1]) / 2
        boxes_meet = abs(middle_x) <= half + abs(dx) and abs(middle_y) <= half + abs(dy)
        if boxes_meet and abs(middle_x * dy - middle_y * dx) <= half * (abs(dx) + abs(dy)):
            return True
    return False
