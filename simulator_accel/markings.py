"""Finds where lanes meet the map's stop signs, yield lines and crosswalks. nuPlan's maps do not link them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

_PROBE = 3.0  # m before and after a line, at which the nearest junction is measured
_JUNCTION_RANGE = 10.0  # m; a line that is farther from any junction governs both directions
_CONNECTOR_MOUTH = 5.0  # m; a line further along a connector belongs to another arm


class _Paint(NamedTuple):
    stop_sign: int = 0
    yield_line: int = 1
    crosswalk: int = 2


class _Marking(NamedTuple):
    """One painted area on one lane."""

    paint: int = 0
    arc: int = 1  # where the centreline enters it
    area: int = 2  # a number that is the same on every lane that the area lies on
    rectangle: int = 3  # around the area, in this column and the next five


PAINT = _Paint()
MARKING = _Marking()


def enclosing_rectangle(polygon: shapely.Polygon) -> list[float]:
    a, b, c = shapely.get_coordinates(shapely.oriented_envelope(polygon))[:3]
    length = np.linalg.norm(b - a)
    return [*(a + c) / 2, *(b - a) / length, length / 2, np.linalg.norm(c - b) / 2]


def find_markings(
    centrelines: shapely.STRtree, first_connector: int, intersections: np.ndarray, painted: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The markings [N, MARKING] by lane and arc length, and each lane's first. `painted` is in PAINT's order."""
    areas = shapely.make_valid(np.concatenate(painted))
    paints = np.repeat(np.arange(len(painted)), [len(layer) for layer in painted])
    area, lane = centrelines.query(areas, "intersects")
    lines = centrelines.geometries[lane]
    points, pair = shapely.get_coordinates(shapely.intersection(lines, areas[area]), return_index=True)
    arcs = shapely.length(lines)
    np.minimum.at(arcs, pair, shapely.line_locate_point(lines[pair], shapely.points(points)))
    in_mouth = (lane < first_connector) | (arcs < np.minimum(_CONNECTOR_MOUTH, shapely.length(lines) / 2))
    governs = paints[area] == PAINT.crosswalk
    across = in_mouth & ~governs
    governs[across] = ~_leaves_junction(lines[across], arcs[across], intersections)
    kept = np.flatnonzero(governs & (shapely.area(areas[area]) > 0))
    kept = kept[np.lexsort((arcs[kept], lane[kept]))]
    rectangles = {index: enclosing_rectangle(areas[index]) for index in set(area[kept].tolist())}
    rows = [[paints[area[i]], arcs[i], area[i], *rectangles[area[i]]] for i in kept]
    markings = np.array(rows, np.float64).reshape(-1, MARKING.rectangle + 6)
    return markings, np.searchsorted(lane[kept], np.arange(len(centrelines.geometries) + 1))


def _leaves_junction(lines: np.ndarray, arcs: np.ndarray, intersections: np.ndarray) -> np.ndarray:
    """A line that is drawn across a whole street does not govern the lanes that lead away from its junction."""
    before, after = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, (arcs + step).clip(0))) for step in (-0.5, 0.5)
    )
    direction = (after - before) / (np.linalg.norm(after - before, axis=1, keepdims=True) + 1e-9)
    distances = np.full((2, len(lines)), _JUNCTION_RANGE)
    tree = shapely.STRtree(intersections)
    for row, way in zip(distances, (-1, 1)):
        probes = shapely.points((before + after) / 2 + way * _PROBE * direction)
        (found, _), nearest = tree.query_nearest(probes, _JUNCTION_RANGE, return_distance=True)
        row[found] = nearest
    return distances[0] < distances[1]
