"""Writes road maps as nuPlan's GeoPackage files."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from simulator_accel.files import atomic_path

from . import curves
from .road_map import Lane, RoadMap
from .sites import CITY_SITES, Site

_VERSION = "1"
_CROSSWALK_WIDTH = 3.0
_SIDES = ("left_boundary_fid", "right_boundary_fid")
# Each layer's columns besides `fid` and the geometry.
_COLUMNS = {
    "lanes_polygons": ("lane_fid", "lane_group_fid", "lane_index", "speed_limit_mps", *_SIDES),
    "lane_connectors": (
        "exit_lane_fid",
        "entry_lane_fid",
        "lane_group_connector_fid",
        "speed_limit_mps",
        "traffic_light_stop_line_fids",
    ),
    "lane_group_connectors": ("from_lane_group_fid", "to_lane_group_fid", "intersection_fid"),
    "gen_lane_connectors_scaled_width_polygons": ("lane_connector_fid", *_SIDES),
    "baseline_paths": ("lane_fid", "lane_connector_fid"),
    "stop_polygons": ("stop_polygon_type_fid",),
    "lane_groups_polygons": (),
    "boundaries": (),
    "intersections": (),
    "crosswalks": (),
    "walkways": (),
    "carpark_areas": (),
    "road_segments": (),
    "generic_drivable_areas": (),
}
_LINE_LAYERS = ("lane_connectors", "baseline_paths", "boundaries")
_NON_INTEGER_COLUMNS = {"speed_limit_mps": float, "traffic_light_stop_line_fids": object}


def write_map(maps: Path, name: str, road_map: RoadMap, site: Site, has_speed_limits: bool) -> None:
    to_degrees = pyproj.Transformer.from_crs(site.epsg, 4326, always_xy=True)

    def project(points: np.ndarray) -> np.ndarray:
        return np.column_stack(to_degrees.transform(*(points + site.origin).T))

    pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": "OFF"})  # or it waits for the disk at every layer
    # GDAL insists on the file's suffix, so the layers are gathered elsewhere.
    with tempfile.TemporaryDirectory() as folder, atomic_path(_map_path(maps, name)) as partial:
        path = Path(folder) / "map.gpkg"
        meta = [np.array([text], dtype=object) for text in ("projectedCoordSystem", f"epsg:{site.epsg}")]
        for layer, rows in _rows(road_map, has_speed_limits).items():
            names = ("fid", *_COLUMNS[layer])
            values = np.array(rows, dtype=object).reshape(len(rows), len(names) + 1)
            missing = np.equal(values[:, 1:], np.array(None)).T
            columns = [
                np.where(absent, 0, column).astype(_NON_INTEGER_COLUMNS.get(name, np.int64))
                for name, column, absent in zip(names, values[:, 1:].T, missing)
            ]
            _write_layer(
                path,
                shapely.to_wkb(shapely.transform(values[:, 0], project)),
                columns,
                names,
                field_mask=list(missing.copy()),
                layer=layer,
                geometry_type="LineString" if layer in _LINE_LAYERS else "Polygon",
                crs="EPSG:4326",
                layer_options={"SPATIAL_INDEX": "NO"},
            )
        _write_layer(path, None, meta, ["key", "value"], layer="meta")
        partial.write_bytes(path.read_bytes())


def _write_layer(path: Path, *content: Any, **options: Any) -> None:
    try:
        pyogrio.raw.write(str(path), *content, **options)
    except (DataLayerError, DataSourceError) as error:
        raise OSError(f"is the disk of {path.parent} full? GDAL says: {error}") from error


def write_index(maps: Path) -> None:
    """Lists every map in the folder, after adding an empty one for each of nuPlan's cities that is missing."""
    for city, site in CITY_SITES.items():
        if not _map_path(maps, city).exists():
            write_map(maps, city, RoadMap(), site, has_speed_limits=False)
    names = sorted(folder.name for folder in maps.iterdir() if _map_path(maps, folder.name).exists())
    with atomic_path(maps / "nuplan-maps-v1.0.json") as partial:
        partial.write_text(json.dumps({name: {"version": _VERSION} for name in names}, indent=1))


def _map_path(maps: Path, name: str) -> Path:
    return maps / name / _VERSION / "map.gpkg"


def _rows(road_map: RoadMap, has_speed_limits: bool) -> dict[str, list[tuple[Any, ...]]]:
    """For each layer, rows of the geometry, the id and the layer's columns."""
    rows: dict[str, list[tuple[Any, ...]]] = {layer: [] for layer in _COLUMNS}

    def add(layer: str, geometry: shapely.Geometry, *columns: Any, fid: int | None = None) -> int:
        fid = fid or road_map.new_id()
        rows[layer].append((geometry, fid, *columns))
        return fid

    def boundaries(lane: Lane) -> list[int]:
        return [add("boundaries", shapely.LineString(line)) for line in (lane.left, lane.right)]

    def limit(lane: Lane) -> float | None:
        return lane.speed if has_speed_limits else None

    for block in road_map.roadblocks:
        add("lane_groups_polygons", block.polygon, fid=block.id)
        for index, lane in enumerate(block.lanes):
            add("lanes_polygons", lane.polygon, lane.id, block.id, index, limit(lane), *boundaries(lane), fid=lane.id)
            add("baseline_paths", shapely.LineString(lane.centre), lane.id, None)
    for group in road_map.roadblock_connectors:
        add("lane_group_connectors", group.polygon, group.from_block, group.to_block, group.intersection, fid=group.id)
        for connector in group.connectors:
            lane, line = connector.lane, shapely.LineString(connector.lane.centre)
            ends = connector.from_lane, connector.to_lane
            add("lane_connectors", line, *ends, group.id, limit(lane), str(connector.stop_line or ""), fid=lane.id)
            add("gen_lane_connectors_scaled_width_polygons", lane.polygon, lane.id, *boundaries(lane))
            add("baseline_paths", line, None, lane.id)
    for fid, (area, kind) in road_map.stop_lines.items():
        add("stop_polygons", area, kind, fid=fid)
    for fid, area in road_map.intersections.items():
        add("intersections", area, fid=fid)
    for layer, areas in {
        "crosswalks": [curves.strip(line, -_CROSSWALK_WIDTH / 2, _CROSSWALK_WIDTH / 2) for line in road_map.crosswalks],
        "walkways": road_map.walkways,
        "carpark_areas": road_map.car_parks,
        "road_segments": road_map.road_segments,
        "generic_drivable_areas": road_map.shoulders,
    }.items():
        for area in areas:
            add(layer, area.simplify(0.01))
    return rows
