"""Reads the vector layers of a nuPlan GeoPackage, without GDAL."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from ..road_map import RoadMap
from ..shapes import FARTHEST, NOWHERE, mend_lines, mend_polygons, moved
from ..threads import map_in_threads
from .database import open_database
from .map_parts import LaneParts, assemble_map, number, some

logger = logging.getLogger(__name__)

_ENVELOPE_BYTES = (0, 32, 48, 48, 64, 0, 0, 0)  # by the flag in a GeoPackage geometry header
_CHUNK = 500  # shapes that a thread projects at a time
_LANES = "lanes_polygons"
_LINE_LAYERS = ("baseline_paths", "boundaries")
_AREA_LAYERS = ("road_segments", "generic_drivable_areas", "carpark_areas")
_CONNECTOR_POLYGONS = "gen_lane_connectors_scaled_width_polygons"
_STOP_SIGN, _YIELD = 1, 4  # in the devkit's StopLineType
_SIDES = ("left_boundary_fid", "right_boundary_fid")


class _Layers:
    """Reads layers into the map's projected frame, less an origin near its lanes."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        found = database.execute("SELECT value FROM meta WHERE key = 'projectedCoordSystem'").fetchone()
        if found is None:
            raise sqlite3.DataError("its meta table names no projectedCoordSystem")
        self._projection = _system("its meta table", found[0])
        self.faults: list[str] = []
        self.origin = np.zeros(2)
        lanes = self._projected(_LANES)
        self.origin = map_origin(lanes)
        self._lanes = moved(lanes, lambda xy: xy - self.origin)

    def has(self, layer: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (layer,)).fetchone())

    def columns(self, layer: str, *names: str) -> list[list[Any]]:
        rows = self._database.execute(f"SELECT {', '.join(names)} FROM {layer} ORDER BY rowid").fetchall()
        return [[row[i] for row in rows] for i in range(len(names))]

    def _projected(self, layer: str) -> np.ndarray:
        found = self._database.execute(
            "SELECT column_name, organization || ':' || organization_coordsys_id, definition "
            "FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id) WHERE table_name = ?",
            (layer,),
        ).fetchone()
        if found is None:
            raise sqlite3.DataError(f"it has no layer {layer}")
        (blobs,) = self.columns(layer, f'CAST("{found[0]}" AS BLOB)')
        transformer = _transformer(_system(f"its layer {layer}", *found[1:]), self._projection)

        def chunk(at: int) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                shapes = shapely.from_wkb(np.array(list(map(_wkb, blobs[at : at + _CHUNK])), object), "ignore")
            return moved(shapes, lambda xy: np.column_stack(transformer.transform(*xy.T)) - self.origin)

        return np.concatenate([np.zeros(0, object), *map_in_threads(chunk, range(0, len(blobs), _CHUNK))])

    def read(self, layer: str, *columns: str) -> list[Any]:
        """The geometries, their ids, and then a list for each column, in the table's order."""
        shapes = self._lanes if layer == _LANES else self._projected(layer)
        ids, *values = self.columns(layer, "rowid", *columns)
        mend = mend_lines if layer in _LINE_LAYERS else mend_polygons
        shapes, faulty = mend(shapes)
        self.faults += [f"{layer} {ids[index]}" for index in np.flatnonzero(faulty)]
        return [shapes, ids, *values]

    def areas(self, *layers: str) -> np.ndarray:
        shapes = np.concatenate([np.zeros(0, object), *(self.read(layer)[0] for layer in layers if self.has(layer))])
        return shapes[~shapely.is_empty(shapes)]


def map_origin(lanes: np.ndarray) -> np.ndarray:
    """The middle of the lanes' bounds, which a few stray vertices do not move."""
    xy = shapely.get_coordinates(lanes).T.copy()  # NumPy reduces long rows much faster than long columns
    xy = xy.compress((np.abs(xy) < NOWHERE).all(axis=0), axis=1)
    if not xy.size:
        raise ValueError("it has no lanes")
    median = np.percentile(xy, 50, axis=1, method="lower", keepdims=True)
    xy = xy.compress((np.abs(xy - median) < FARTHEST).all(axis=0), axis=1)
    return ((xy.min(axis=1) + xy.max(axis=1)) / 2).round()


def _wkb(blob: bytes | None) -> bytes | None:
    return blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] if blob and len(blob) > 8 else None


@functools.cache
def _system(owner: str, *descriptions: str | None) -> pyproj.CRS:
    """A system without an authority's code has only its definition."""
    for description in descriptions:
        with contextlib.suppress(pyproj.exceptions.CRSError):
            return pyproj.CRS(description)
    raise sqlite3.DataError(f"{owner} names the unknown coordinate system {descriptions[0]}")


@functools.cache
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise sqlite3.DataError(f"its coordinate system {source.name} cannot be projected to {target.name}") from None


def _id(value: Any) -> int:
    """References may be stored as text or as reals. A missing one matches nothing."""
    if isinstance(value, int):
        return value
    return int(number(value)) if math.isfinite(number(value)) else -1


def _by_id(values: Iterable[Any], ids: list[Any]) -> dict[int, Any]:
    return {key: value for key, value in zip(map(_id, ids), values) if key != -1}


def read_map(path: Path, name: str) -> RoadMap:
    with open_database(path, "map") as database:
        try:
            layers = _Layers(database)
            road_map = _assemble(layers, name)
        except ValueError as error:
            raise sqlite3.DataError(error) from None
    if layers.faults:
        logger.warning("Mended or left out %d faulty shapes of %s: %s", len(layers.faults), name, some(layers.faults))
    return road_map


def _assemble(layers: _Layers, name: str) -> RoadMap:
    boundaries = _by_id(*layers.read("boundaries"))
    lines, _, line_lanes, line_connectors = layers.read("baseline_paths", "lane_fid", "lane_connector_fid")
    lane_lines, connector_lines = _by_id(lines, line_lanes), _by_id(lines, line_connectors)
    stop_areas, stop_ids, stop_types = layers.read("stop_polygons", "stop_polygon_type_fid")
    stop_polygons, stop_types = _by_id(stop_areas, stop_ids), np.array([_id(kind) for kind in stop_types])
    groups, group_ids = layers.read("lane_groups_polygons")
    joints, joint_ids = layers.read("lane_group_connectors")
    group_index = _by_id(range(len(groups)), group_ids)
    joint_index = _by_id(range(len(groups), len(groups) + len(joints)), joint_ids)

    def sides(ids: Iterable[Any]) -> list[Any]:
        return [boundaries.get(_id(key)) for key in ids]

    lane_rows = zip(*layers.read(_LANES, "lane_group_fid", "speed_limit_mps", *_SIDES))
    lanes = [
        LaneParts(key, group_index.get(_id(group)), limit, lane_lines.get(key), polygon, sides(side_ids))
        for polygon, key, group, limit, *side_ids in lane_rows
    ]
    polygons, _, owners, *side_ids = layers.read(_CONNECTOR_POLYGONS, "lane_connector_fid", *_SIDES)
    outlines = _by_id(zip(polygons, map(sides, zip(*side_ids))), owners)
    columns = "lane_group_connector_fid", "speed_limit_mps", "exit_lane_fid", "entry_lane_fid"
    connectors = []
    for key, joint, limit, source, target, listed in zip(
        *layers.columns("lane_connectors", "rowid", *columns, "traffic_light_stop_line_fids")
    ):
        polygon, edges = outlines.get(key, (None, ()))
        stop_lines = [stop_polygons.get(_id(stop)) for stop in str(listed or "").replace(",", " ").split()]
        block, ends = joint_index.get(_id(joint)), (_id(source), _id(target))
        connectors.append(LaneParts(key, block, limit, connector_lines.get(key), polygon, edges, ends, stop_lines))
    return assemble_map(
        name,
        lanes,
        connectors,
        origin=layers.origin,
        block_ids=np.array(group_ids + joint_ids, np.int64),
        block_polygons=np.concatenate([groups, joints]),
        intersections=layers.areas("intersections"),
        areas=layers.areas(*_AREA_LAYERS),
        stop_signs=stop_areas[stop_types == _STOP_SIGN],
        yield_lines=stop_areas[stop_types == _YIELD],
        crosswalks=layers.areas("crosswalks"),
    )
