"""A grid that answers point-in-polygon and short-distance questions in constant time, whatever the map's size.

Each cell lists the polygons near it. An entry says whether the cell's anchor lies in the polygon and which of the
polygon's edges come near the cell, so a point is tested by counting crossings on the way from the anchor.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

CELL_SIZE = 4.0
REACH = 0.5  # m; distances to a polygon are exact up to this
ANCHOR_X, ANCHOR_Y = 2.01371, 1.98713  # off centre, so that edges at round coordinates miss it


class _Grid(NamedTuple):
    first_column: int = 0
    first_row: int = 1
    columns: int = 2
    rows: int = 3
    first_cell: int = 4
    first_lane: int = 5  # of this map, among joined maps


class _Entry(NamedTuple):
    layer: int = 0
    owner: int = 1
    holds_anchor: int = 2
    first_edge: int = 3
    end_edge: int = 4


GRID = _Grid()
ENTRY = _Entry()


def _cells_in(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (column, row) that meets each of the boxes, and the box that it belongs to."""
    low, high = np.split(np.floor(bounds / CELL_SIZE).astype(np.int64), 2, axis=1)
    size = high - low + 1
    counts = size.prod(axis=1)
    box = np.repeat(np.arange(len(bounds)), counts)
    within = np.arange(len(box)) - np.repeat(np.cumsum(counts) - counts, counts)
    return low[box] + np.column_stack(np.divmod(within, size[box, 1])), box


def _anchors(cells: np.ndarray) -> np.ndarray:
    return cells * CELL_SIZE + [ANCHOR_X, ANCHOR_Y]


def _edges(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, polygon_of_part = shapely.get_parts(shapely.segmentize(polygons, 2 * CELL_SIZE), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    return np.hstack([xy[:-1], xy[1:]])[joined], polygon_of_part[part_of_ring[ring[1:][joined]]]


def build_grid(polygons: np.ndarray, layers: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the grid [1, GRID], each cell's first entry, the entries in polygon order, and their edges.

    An edge is (x0, y0, x1, y1) from the anchor of its cell.
    """
    edges, edge_polygon = _edges(polygons)
    ends = edges.reshape(-1, 2, 2)
    edge_cells, edge = _cells_in(np.hstack([ends.min(axis=1) - REACH, ends.max(axis=1) + REACH]))

    solid = np.flatnonzero(~shapely.is_empty(polygons))
    inner_cells, inner = _cells_in(shapely.bounds(polygons[solid]))
    shapely.prepare(polygons)
    holds = shapely.contains_xy(polygons[solid[inner]], *_anchors(inner_cells).T)

    low = edge_cells.min(axis=0)
    columns, rows = edge_cells.max(axis=0) - low + 1
    edge_keys = (edge_cells - low) @ [rows, 1] * len(polygons) + edge_polygon[edge]
    inner_keys = (inner_cells[holds] - low) @ [rows, 1] * len(polygons) + solid[inner[holds]]
    order = np.argsort(edge_keys, kind="stable")
    keys = np.union1d(edge_keys, inner_keys)
    cell, polygon = np.divmod(keys, len(polygons))
    edge_range = [np.searchsorted(edge_keys[order], keys + after) for after in (0, 1)]
    return (
        np.array([[*low, columns, rows, 0, 0]], np.int32),
        np.searchsorted(cell, np.arange(columns * rows + 1)).astype(np.int32),
        np.column_stack([layers[polygon], owners[polygon], np.isin(keys, inner_keys), *edge_range]).astype(np.int32),
        (edges[edge] - np.tile(_anchors(edge_cells), 2))[order].astype(np.float32),
    )
