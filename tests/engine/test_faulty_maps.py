"""Maps with one bad element, and caches of a map that was edited."""

import dataclasses
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from benchmarks.synthetic import street
from nuplan_mdiff_planner.training.cli import main as mdiff_train
from simulator_accel import Cache, Dataset
from simulator_accel.files import list_scenarios, read_episode, read_map
from simulator_accel.road_queries import distance_off_road
from tests.data_roots import edit, real_root

HEADER = b"GP\0\1" + (4326).to_bytes(4, "little")


@pytest.fixture
def path(generated_root, tmp_path):
    dataset = Dataset(generated_root)
    return shutil.copyfile(dataset.map_path(dataset.tagged_scenarios()[0].map_name), tmp_path / "map.gpkg")


def reshape(path, layer, change):
    """Changes the layer's first shape, and returns its id."""
    with closing(sqlite3.connect(path)) as database, database:
        fid, blob = database.execute(f"SELECT fid, geom FROM {layer}").fetchone()
        shape = change(shapely.from_wkb(blob[40:]))
        database.execute(f"UPDATE {layer} SET geom = ? WHERE fid = ?", (HEADER + getattr(shape, "wkb", shape), fid))
    return fid


def with_vertex(value):
    def change(shape):
        xy = shapely.get_coordinates(shapely.segmentize(shape, 1e-5))
        xy[2] = value
        return type(shape)(xy)

    return change


def in_two_parts(line):
    xy = shapely.get_coordinates(shapely.segmentize(line, 1e-5))
    return shapely.MultiLineString([xy[2:], xy[:3]])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("layer", "change"),
    [
        ("baseline_paths", with_vertex(np.nan)),
        ("baseline_paths", in_two_parts),
        ("lanes_polygons", with_vertex(np.nan)),
        ("lanes_polygons", with_vertex(0.0)),
        ("road_segments", with_vertex(np.inf)),
        ("stop_polygons", lambda shape: shape.centroid),
        ("boundaries", lambda shape: b"not a shape"),
    ],
)
def test_a_faulty_shape_is_mended_and_named(path, caplog, layer, change):
    whole = read_map(path, "map")
    fid = reshape(path, layer, change)
    mended = read_map(path, "map")
    assert caplog.messages == [f"Mended or left out 1 faulty shapes of map: {layer} {fid}"]
    assert (mended.lane_ids.tolist(), mended.origin.tolist()) == (whole.lane_ids.tolist(), whole.origin.tolist())
    assert shapely.hausdorff_distance(mended.centrelines, whole.centrelines).max() < 0.1
    np.testing.assert_allclose(mended.roads.measures[:, :4], whole.roads.measures[:, :4], atol=0.05)


def test_an_empty_centreline_loses_its_lane_and_a_blank_limit_is_none(path, caplog):
    whole = read_map(path, "map")
    reshape(path, "baseline_paths", lambda line: shapely.LineString())
    edit(path, "UPDATE lanes_polygons SET speed_limit_mps = ''", "UPDATE lane_connectors SET speed_limit_mps = ' 9.5'")
    mended = read_map(path, "map")
    assert mended.lane_ids[: mended.first_connector].tolist() == whole.lane_ids[1 : whole.first_connector].tolist()
    assert f"out of map: {whole.lane_ids[0]}" in caplog.text
    assert set(mended.roads.measures[:, 1]) == {0, 9.5}


def test_a_coordinate_system_is_read_from_its_definition_or_else_named(path):
    whole = read_map(path, "map")
    edit(path, "UPDATE gpkg_spatial_ref_sys SET organization = 'NONE'")
    assert shapely.equals_exact(read_map(path, "map").centrelines, whole.centrelines, 1e-6).all()
    edit(path, "UPDATE meta SET value = 'epsg:999999'")
    with pytest.raises(ValueError, match=r"map\.gpkg.*unknown coordinate system epsg:999999"):
        read_map(path, "map")


def test_a_light_without_a_connector_is_left_out(real_logs, tmp_path):
    lit = 0
    for log in Dataset(real_root(tmp_path, real_logs)).logs:
        edit(log, "UPDATE traffic_light_status SET lane_connector_id = CASE WHEN rowid % 2 THEN NULL ELSE 7 END")
        for key in list_scenarios(log)[::400]:
            lit += len(read_episode(key, dataclasses.replace(street(), lane_ids=np.array([7]))).lights)
    assert lit > 0


@pytest.mark.parametrize(
    "area",
    [
        shapely.Polygon([(0, 50), (22, 60), (22, 50), (0, 60)]),
        shapely.MultiPolygon([shapely.box(0, 50, 12, 60), shapely.box(8, 52, 22, 58)]),
    ],
)
def test_a_polygon_that_crosses_itself_is_drivable_where_the_devkit_finds_it_so(area):
    roads = dataclasses.replace(street(), areas=np.array([area])).roads
    points = np.random.default_rng(0).uniform((0, 50), (22, 60), (200, 2))
    theirs = shapely.distance(area, shapely.points(points)) < 0.3  # its rule for a corner of the ego
    assert [distance_off_road(roads, 0, x, y, np.zeros(1, np.int32)) < 0.3 for x, y in points] == theirs.tolist()


def test_caching_again_refuses_an_edited_map_and_reads_an_edited_log(generated_root, tmp_path, capsys):
    dataset, cache = Dataset(shutil.copytree(generated_root, tmp_path / "data")), tmp_path / "cache"
    command, key = ["cache", str(dataset.root), "--workers", "1", str(cache)], dataset.tagged_scenarios()[0]
    assert mdiff_train(command) == 0
    edit(key.log, "UPDATE ego_pose SET vx = 1.25")
    assert mdiff_train(command) == 0
    (cache / "episodes" / "._macos.npz").touch()
    assert [(episode.expert[:, 3] == 1.25).all() for episode in Cache(cache).episodes()] == [True, False]
    reshape(
        dataset.map_path(key.map_name), "lanes_polygons", lambda shape: shapely.transform(shape, lambda xy: xy + 1e-4)
    )
    assert mdiff_train(command) == 2
    assert f"the map {key.map_name} has changed" in capsys.readouterr().err
