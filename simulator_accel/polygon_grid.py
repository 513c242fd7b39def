"""A grid that answers point-in-polygon and short-distance questions in constant time, whatever the map's size.

Each cell lists the polygons near it. An entry says whether the cell's anchor lies in the polygon and which of the
polygon's edges come near the cell, so a point is tested by counting crossings on the way from the anchor.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from .threads import map_in_threads

CELL_SIZE = 4.0
REACH = 0.5  # m; distances to a polygon are exact up to this
ANCHOR_X, ANCHOR_Y = 2.01371, 1.98713  # off centre, so that edges at round coordinates miss it
_CHUNK = 500  # polygons at a time; a whole city at once would need gigabytes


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
    low, high = np.split(np.floor(bounds / CELL_SIZE).astype(np.int32), 2, axis=1)
    columns, rows = (high - low + 1).T
    counts = columns * rows
    box = np.repeat(np.arange(len(bounds), dtype=np.int32), counts)
    within = np.arange(len(box), dtype=np.int32) - np.repeat(np.cumsum(counts, dtype=np.int32) - counts, counts)
    cells = np.repeat(low, counts, axis=0)
    column, row = np.divmod(within, np.repeat(rows, counts))
    cells[:, 0] += column
    cells[:, 1] += row
    return cells, box


def _cells_between(edge_cells: np.ndarray, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each column, the cells from a polygon's lowest edge to its highest. A slanting road's box has far more."""
    column, row = edge_cells.T
    strips, strip = np.unique((column.astype(np.int64) << 32) + polygon, return_inverse=True)
    low, high = np.full(len(strips), row.max(initial=0)), np.full(len(strips), row.min(initial=0))
    np.minimum.at(low, strip, row)
    np.maximum.at(high, strip, row)
    cells, strip = _cells_in(CELL_SIZE * np.column_stack([strips >> 32, low, strips >> 32, high]))
    return cells, strips[strip] & 0xFFFFFFFF


def _anchors(cells: np.ndarray) -> np.ndarray:
    return cells * CELL_SIZE + [ANCHOR_X, ANCHOR_Y]


def _edges(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, polygon_of_part = shapely.get_parts(shapely.segmentize(polygons, 2 * CELL_SIZE), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    return np.hstack([xy[:-1], xy[1:]])[joined], polygon_of_part[part_of_ring[ring[1:][joined]]]


def _survey(polygons: np.ndarray, first: int) -> tuple[np.ndarray, ...]:
    """The grid's edges, with their cells and polygons. Then the cells whose anchor lies in a polygon, and in which."""
    edges, edge_polygon = _edges(polygons)
    starts, ends = edges[:, :2], edges[:, 2:]
    edge_cells, edge = _cells_in(np.hstack([np.minimum(starts, ends) - REACH, np.maximum(starts, ends) + REACH]))
    anchored = (edges[edge] - np.tile(_anchors(edge_cells), 2)).astype(np.float32)

    inner_cells, inner = _cells_between(edge_cells, edge_polygon[edge])
    shapely.prepare(polygons)
    holds = shapely.contains_xy(polygons[inner], *_anchors(inner_cells).T)
    shapely.destroy_prepared(polygons)
    return anchored, edge_cells, first + edge_polygon[edge], inner_cells[holds], first + inner[holds]


def build_grid(polygons: np.ndarray, layers: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the grid [1, GRID], each cell's first entry, the entries in polygon order, and their edges.

    An edge is (x0, y0, x1, y1) from the anchor of its cell.
    """
    surveys = map_in_threads(lambda at: _survey(polygons[at : at + _CHUNK], at), range(0, len(polygons), _CHUNK))
    edges, edge_cells, edge_polygon, inner_cells, inner_polygon = map(np.concatenate, zip(*surveys))
    del surveys
    low = np.array([axis.min() for axis in edge_cells.T], np.int64)
    columns, rows = [axis.max() for axis in edge_cells.T] - low + 1

    def keys_of(cells: np.ndarray, polygon: np.ndarray) -> np.ndarray:
        return ((cells[:, 0].astype(np.int64) - low[0]) * rows + cells[:, 1] - low[1]) * len(polygons) + polygon

    edge_keys, inner_keys = keys_of(edge_cells, edge_polygon), np.sort(keys_of(inner_cells, inner_polygon))
    del edge_cells, edge_polygon
    order = np.argsort(edge_keys, kind="stable")
    edge_keys = edge_keys[order]
    keys = np.sort(np.concatenate([edge_keys, inner_keys]), kind="stable")
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    cell, polygon = np.divmod(keys, len(polygons))
    entries = np.zeros((len(keys), len(ENTRY)), np.int32)
    entries[:, ENTRY.layer], entries[:, ENTRY.owner] = layers[polygon], owners[polygon]
    entries[np.searchsorted(keys, inner_keys), ENTRY.holds_anchor] = 1
    entries[:, ENTRY.first_edge] = np.searchsorted(edge_keys, keys)
    entries[:, ENTRY.end_edge] = np.append(entries[1:, ENTRY.first_edge], len(edge_keys))
    first_entries = np.append(0, np.bincount(cell, minlength=columns * rows).cumsum()).astype(np.int32)
    return np.array([[*low, columns, rows, 0, 0]], np.int32), first_entries, entries, edges[order]
