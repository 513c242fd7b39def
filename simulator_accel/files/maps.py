"""Reads the vector layers of a nuPlan GeoPackage, without GDAL."""

from __future__ import annotations

import functools
import logging
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from ..road_map import RoadMap
from .database import open_database

logger = logging.getLogger(__name__)

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # by the flag in a GeoPackage geometry header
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
        self._projection = found[0]
        self.origin = np.zeros(2)
        lanes = self.read("lanes_polygons")[0]
        if not len(lanes):
            raise sqlite3.DataError("it has no lanes")
        self.origin = shapely.total_bounds(lanes).reshape(2, 2).mean(axis=0).round()

    def read(self, layer: str, *columns: str) -> list[Any]:
        """The geometries, then a list for each column, in the table's order."""
        found = self._database.execute(
            "SELECT column_name, organization || ':' || organization_coordsys_id "
            "FROM gpkg_geometry_columns JOIN gpkg_spatial_ref_sys USING (srs_id) WHERE table_name = ?",
            (layer,),
        ).fetchone()
        if found is None:
            raise sqlite3.DataError(f"it has no layer {layer}")
        selection = ", ".join([f'"{found[0]}"', *columns])
        rows = self._database.execute(
            f'SELECT {selection} FROM {layer} WHERE "{found[0]}" NOT NULL ORDER BY rowid'
        ).fetchall()
        blobs = np.array([row[0][8 + _ENVELOPE_BYTES[row[0][3] >> 1 & 7] :] for row in rows], object)
        transformer = _transformer(found[1], self._projection)

        def to_local(xy: np.ndarray) -> np.ndarray:
            return np.column_stack(transformer.transform(xy[:, 0], xy[:, 1])) - self.origin

        geometries = shapely.transform(shapely.from_wkb(blobs), to_local)
        return [geometries, *([row[i + 1] for row in rows] for i in range(len(columns)))]


@functools.cache
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def _id(value: Any) -> int:
    """References may be stored as text or as reals. A missing one matches nothing."""
    return -1 if value is None else int(float(value))


def _by_id(geometries: Iterable[Any], ids: list[Any]) -> dict[int, Any]:
    return {_id(key): geometry for key, geometry in zip(ids, geometries) if key is not None}


def _stop_line(listed: str | None, stop_polygons: dict[int, Any], centreline: shapely.LineString) -> shapely.Polygon:
    """Of a connector's listed stop lines, one that it crosses, or else the nearest to its start."""
    lines = [stop_polygons[int(key)] for key in (listed or "").replace(",", " ").split() if int(key) in stop_polygons]
    start = shapely.get_point(centreline, 0)
    return min(
        lines, key=lambda line: (not line.intersects(centreline), line.distance(start)), default=shapely.Polygon()
    )


def read_map(path: Path, name: str) -> RoadMap:
    with open_database(path, "map") as database:
        return _assemble(_Layers(database), name)


def _assemble(layers: _Layers, name: str) -> RoadMap:
    """Leaves out lanes and connectors that refer to missing parts: the devkit fails only where it meets one."""
    lane_rows = list(zip(*layers.read("lanes_polygons", "fid", "lane_group_fid", "speed_limit_mps", *_SIDES)))
    columns = "fid", "lane_group_connector_fid", "speed_limit_mps", "exit_lane_fid", "entry_lane_fid"
    connector_rows = list(zip(*layers.read("lane_connectors", *columns, "traffic_light_stop_line_fids")[1:]))
    outlines, outline_ids, *outline_sides = layers.read(_CONNECTOR_POLYGONS, "lane_connector_fid", *_SIDES)
    connector_shapes = _by_id(list(zip(outlines, zip(*outline_sides))), outline_ids)
    boundaries = _by_id(*layers.read("boundaries", "fid"))
    lines, line_lanes, line_connectors = layers.read("baseline_paths", "lane_fid", "lane_connector_fid")
    lane_lines, connector_lines = _by_id(lines, line_lanes), _by_id(lines, line_connectors)
    stop_areas, stop_area_ids, stop_types = layers.read("stop_polygons", "fid", "stop_polygon_type_fid")
    stop_polygons, stop_types = _by_id(stop_areas, stop_area_ids), np.array([_id(kind) for kind in stop_types])
    groups, group_ids = layers.read("lane_groups_polygons", "fid")
    joints, joint_ids = layers.read("lane_group_connectors", "fid")
    group_index = _by_id(np.arange(len(groups)), group_ids)
    joint_index = _by_id(len(groups) + np.arange(len(joints)), joint_ids)

    lanes = [
        (key, group_index[_id(group)], limit, lane_lines[key], polygon, sides)
        for polygon, key, group, limit, *sides in lane_rows
        if key in lane_lines and _id(group) in group_index
    ]
    lane_index, ends, stop_lines = {lane[0]: index for index, lane in enumerate(lanes)}, [], []
    for key, joint, limit, source, target, stop_ids in connector_rows:
        is_drawn = key in connector_lines and key in connector_shapes
        if is_drawn and _id(joint) in joint_index and _id(source) in lane_index and _id(target) in lane_index:
            lanes.append((key, joint_index[_id(joint)], limit, connector_lines[key], *connector_shapes[key]))
            ends.append([lane_index[_id(source)], lane_index[_id(target)]])
            stop_lines.append(_stop_line(stop_ids, stop_polygons, connector_lines[key]))
    if not lanes:
        raise sqlite3.DataError("it has no whole lane")
    if len(lanes) < len(lane_rows) + len(connector_rows):
        logger.warning("Left %d incomplete lanes out of %s", len(lane_rows) + len(connector_rows) - len(lanes), name)
    ids, blocks, limits, centrelines, polygons, sides = zip(*lanes)
    return RoadMap(
        name=name,
        origin=layers.origin,
        lane_ids=np.array(ids, np.int64),
        lane_blocks=np.array(blocks, np.int64),
        lane_limits=np.array(limits, np.float64),
        centrelines=np.array(centrelines),
        lane_polygons=np.array(polygons),
        boundaries=np.array([boundaries.get(_id(key), line) for line, keys in zip(centrelines, sides) for key in keys]),
        connections=np.array(ends, np.int64).reshape(-1, 2),
        stop_lines=np.array(stop_lines, object),
        block_ids=np.array(group_ids + joint_ids, np.int64),
        block_polygons=np.concatenate([groups, joints]),
        intersections=layers.read("intersections")[0],
        areas=np.concatenate([layers.read(layer)[0] for layer in _AREA_LAYERS]),
        stop_signs=stop_areas[stop_types == _STOP_SIGN],
        yield_lines=stop_areas[stop_types == _YIELD],
        crosswalks=layers.read("crosswalks")[0],
    )
