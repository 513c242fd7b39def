"""Mends the faults that map geometry has in practice."""

from __future__ import annotations

from typing import Callable

import numpy as np
import shapely

FARTHEST = 100_000.0  # m from a map's origin; a vertex beyond is a placeholder, such as latitude and longitude 0
NOWHERE = 1e12  # m
_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def _is_sound(xy: np.ndarray) -> np.ndarray:
    return (np.abs(xy) < FARTHEST).all(axis=1)


def moved(shapes: np.ndarray, move: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What the menders take. A vertex that is not finite goes far away, since GEOS ignores or refuses a NaN."""

    def finite(xy: np.ndarray) -> np.ndarray:
        xy = move(xy)
        xy[~np.isfinite(xy)] = NOWHERE
        return xy

    with np.errstate(invalid="ignore"):
        return shapely.transform(shapes, finite)


def _has_bad_vertex(shapes: np.ndarray) -> np.ndarray:
    return (np.abs(shapely.bounds(shapes)) >= FARTHEST).any(axis=1)


def _sound_vertices(shape: shapely.Geometry | None) -> np.ndarray:
    xy = shapely.get_coordinates(shape)
    return xy[_is_sound(xy)]


def _line(shape: shapely.Geometry | None) -> shapely.LineString:
    if isinstance(shape, shapely.MultiLineString) and not _has_bad_vertex(np.array([shape]))[0]:
        shape = shapely.line_merge(shape, directed=True)  # parts that still do not meet are joined in their order
    xy = _sound_vertices(shape)
    return shapely.LineString(xy if len(np.unique(xy, axis=0)) > 1 else None)


def _polygon(shape: shapely.Geometry | None) -> shapely.Geometry:
    parts = []
    for part in shapely.get_parts(shapely.get_parts(shape)):
        rings = [_sound_vertices(ring) for ring in shapely.get_rings(part)]
        if rings and len(np.unique(rings[0], axis=0)) > 2:
            parts.append(shapely.Polygon(rings[0], [hole for hole in rings[1:] if len(hole) > 3]))
    return shapely.MultiPolygon(parts) if len(parts) > 1 else parts[0] if parts else shapely.Polygon()


def mend_lines(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single lines without bad vertices, empty where nothing is left, and which of them were faulty."""
    with np.errstate(invalid="ignore"):
        is_line = (shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING) & (shapely.length(shapes) > 0)
    faulty, mended = ~is_line | _has_bad_vertex(shapes), shapes.copy()
    mended[faulty] = [_line(shape) for shape in shapes[faulty]]
    return mended, faulty


def mend_polygons(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `mend_lines`, for areas."""
    faulty, mended = ~np.isin(shapely.get_type_id(shapes), _POLYGONS) | _has_bad_vertex(shapes), shapes.copy()
    for index in np.flatnonzero(
        shapely.get_num_interior_rings(shapes) + (shapely.get_num_geometries(shapes) > 1)
    ):  # bounds leave holes out
        faulty[index] |= not _is_sound(shapely.get_coordinates(shapes[index])).all()
    mended[faulty] = [_polygon(shape) for shape in shapes[faulty]]
    return mended, faulty


def covered_areas(polygons: np.ndarray) -> np.ndarray:
    """Valid polygons that hold the same points. GEOS's other operations drop a loop of one that crosses itself."""
    valid = polygons.copy()
    for index in np.flatnonzero(~shapely.is_valid(polygons)):
        pieces = shapely.get_parts(shapely.make_valid(shapely.get_parts(polygons[index])))
        areas = pieces[shapely.area(pieces) > 0]
        valid[index] = shapely.union_all(areas) if len(areas) else shapely.Polygon()
    return valid
