import dataclasses
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely

from benchmarks.synthetic import Actor, episode, street
from simulator_accel import BOX, COLOUR, KIND, Cache, Dataset
from simulator_accel.episode import assign_slots
from simulator_accel.files import cache
from simulator_accel.files.atomic import atomic_write
from simulator_accel.files.logs import ScenarioKey, list_scenarios, read_episode
from simulator_accel.files.maps import read_map
from tests.scenes import DEMO_SCENES

DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "foreign": lambda data: b"version https://git-lfs.github.com/spec/v1\n" * 40,
}
damaged = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def assert_refused(path, read):
    with pytest.raises((ValueError, FileNotFoundError)) as error:
        read()
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


def assert_same(ours, theirs):
    if dataclasses.is_dataclass(ours):
        for field in dataclasses.fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    else:
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("scene", [episode(), episode([Actor(9, 1, 3, 0.3)], street(limit=np.nan), red_from=1)])
def test_cache_round_trip_is_exact(tmp_path, scene):
    cache.write_episode(tmp_path, scene)
    assert_same(Cache(tmp_path)[0], scene)


def test_a_released_cache_opens_without_signs_or_crosswalks():
    assert {int(np.load(path)["format_version"]) for path in DEMO_SCENES.rglob("*.npz")} == {2}
    for scene in Cache(DEMO_SCENES).episodes():
        assert len(scene.road_map.boundaries) == 2 * len(scene.road_map.centrelines) > 0
        assert len(scene.road_map.roads.markings) == len(scene.road_map.crosswalks) == 0


def test_generated_scenarios_survive_the_cache(tmp_path, generated_root):
    episodes = Dataset(generated_root).episodes()
    for scene in episodes:
        cache.write_episode(tmp_path, scene)
    assert len(Cache(tmp_path)) == len(episodes) == 2
    for ours, theirs in zip(Cache(tmp_path).episodes(), episodes):
        assert_same(ours, theirs)


@damaged
@pytest.mark.parametrize("folder", ["episodes", "maps"])
def test_a_damaged_cache_file_is_named(tmp_path, folder, damage):
    cache.write_episode(tmp_path, episode())
    (path,) = (tmp_path / folder).iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(path, Cache(tmp_path).episodes)


@pytest.mark.parametrize("arrays", [{"weights": [1.0]}, {"format_version": 1}, {"format_version": 99}])
def test_another_kind_of_npz_is_named(tmp_path, arrays):
    cache.write_episode(tmp_path, episode())
    (path,) = Cache(tmp_path).paths
    np.savez(path, **arrays)
    assert_refused(path, Cache(tmp_path).episodes)


@pytest.mark.parametrize("reader", [Cache, Dataset])
def test_an_empty_folder_is_named(tmp_path, reader):
    assert_refused(tmp_path, lambda: reader(tmp_path))


@damaged
@pytest.mark.parametrize("pattern", ["nuplan-v1.1/splits/*/*.db", "maps/world*/*/map.gpkg", "maps/*.json"])
def test_a_damaged_nuplan_file_is_named(tmp_path, generated_root, pattern, damage):
    root = shutil.copytree(generated_root, tmp_path / "data")
    path = min(root.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(path, Dataset(root).episodes)


@pytest.mark.parametrize("read", [list_scenarios, lambda path: read_map(path, "city")])
def test_another_kind_of_database_is_named(tmp_path, read):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE recipes (name)")
    assert_refused(path, lambda: read(path))


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(entry, entry.read_text()) for entry in tmp_path.iterdir()] == [(path, "old")]


def test_slots_hold_every_box_and_each_track_keeps_one():
    rng = np.random.default_rng(0)
    seen = [
        (frame, track) for track, first in enumerate(rng.integers(90, size=60)) for frame in range(first, first + 9)
    ]
    frames, tracks = np.array(sorted(seen)).T
    rows = np.ones((len(seen), len(BOX)), np.float32)
    rows[:, BOX.track] = tracks
    boxes = assign_slots(frames, rows, 100, 20)
    frame, slot = np.nonzero(boxes[..., BOX.present])
    track = boxes[frame, slot, BOX.track]
    assert sorted(zip(frame, track)) == sorted(seen)
    assert len(set(zip(track, slot))) == 60 > 2 * boxes.shape[1]


def box_row(box, origin):
    velocity = box.velocity.array if hasattr(box, "predictions") else (0, 0)
    kind = getattr(KIND, box.tracked_object_type.fullname)
    return [*(box.center.array - origin), box.center.heading, *velocity, box.box.length, box.box.width, kind]


def test_scenarios_are_listed_as_in_the_devkit(devkit, generated_root):
    from nuplan.database.nuplan_db.nuplan_scenario_queries import get_scenarios_from_db

    log = Dataset(generated_root).logs[0]
    rows = get_scenarios_from_db(str(log), None, None, None, True, False)
    listed = [(row["token"].hex(), row["timestamp"], row["scenario_type"] or "unknown") for row in rows]
    assert [(key.token, key.timestamp, key.scenario_type) for key in list_scenarios(log)] == listed != []


def test_real_logs_read_as_in_the_devkit(devkit, real_logs):
    from benchmarks.devkit_loop import ego_row, open_scenario

    assert len(real_logs) == 3
    lights_seen = 0
    for log in real_logs:
        # These logs are so short that the devkit lists no scenario in them, so one is put where there are lights.
        with closing(sqlite3.connect(log)) as database:
            stamps = database.execute("SELECT token, timestamp FROM lidar_pc ORDER BY timestamp").fetchall()
            lit = {token for (token,) in database.execute("SELECT lidar_pc_token FROM traffic_light_status")}
        token, timestamp = next((stamp for stamp in stamps if stamp[0] in lit), stamps[len(stamps) // 2])
        key = ScenarioKey(log, token.hex(), timestamp, "stationary", "no map")
        scenario = open_scenario(key, log.parent)
        frames = range(scenario.get_number_of_iterations())
        lights = [scenario.get_traffic_light_status_at_iteration(i) for i in frames]
        origin = scenario.initial_ego_state.rear_axle.array
        lane_ids = np.unique([0] + [light.lane_connector_id for frame in lights for light in frame])
        scene = read_episode(key, dataclasses.replace(street(), origin=origin, lane_ids=lane_ids))
        assert list(scene.route) == scenario.get_route_roadblock_ids()
        assert len(scene.times) - scene.start == len(frames)
        for i, frame in enumerate(range(scene.start, len(scene.times))):
            assert scene.times[frame] == scenario.get_time_point(i).time_us
            expected = np.array(ego_row(scenario.get_ego_state_at_iteration(i)))
            np.testing.assert_allclose(scene.expert[frame], expected - np.pad(origin, (0, 8)), rtol=0, atol=1e-9)
            boxes = scene.boxes[frame, scene.boxes[frame, :, BOX.present] == 1, BOX.x : BOX.track]
            theirs = [box_row(box, origin) for box in scenario.get_tracked_objects_at_iteration(i).tracked_objects]
            assert sorted(boxes.tolist()) == sorted(np.float32(theirs).tolist())
            ours = scene.lights[scene.light_bounds[frame] : scene.light_bounds[frame + 1]]
            named = sorted((lane_ids[lane], COLOUR._fields[colour].upper()) for lane, colour in ours)
            assert named == sorted((light.lane_connector_id, light.status.name) for light in lights[i])
            lights_seen += len(ours)
    assert lights_seen > 0


@pytest.mark.filterwarnings("ignore:::nuplan.*")
def test_maps_read_as_in_the_devkit(devkit, generated_root):
    from nuplan.common.maps.maps_datatypes import SemanticMapLayer

    from benchmarks.devkit_loop import open_scenario

    dataset = Dataset(generated_root)
    key = dataset.tagged_scenarios()[0]
    ours, theirs = dataset.road_map(key.map_name), open_scenario(key, dataset.maps_root).map_api
    for index, lane_id in enumerate(ours.lane_ids):
        layer = SemanticMapLayer.LANE if index < ours.first_connector else SemanticMapLayer.LANE_CONNECTOR
        lane = theirs.get_map_object(str(lane_id), layer)
        for shape, expected in (
            (ours.lane_polygons[index], lane.polygon),
            (ours.centrelines[index], lane.baseline_path.linestring),
            (ours.boundaries[2 * index], lane.left_boundary.linestring),
            (ours.boundaries[2 * index + 1], lane.right_boundary.linestring),
        ):
            assert shapely.transform(shape, ours.origin.__add__).equals_exact(expected, 1e-6)
        assert ours.lane_ids[ours.successors[index]].tolist() == [int(edge.id) for edge in lane.outgoing_edges]
        assert ours.block_ids[ours.lane_blocks[index]] == int(lane.get_roadblock_id())
        assert ours.lane_limits[index] == lane.speed_limit_mps


def test_a_map_with_a_missing_part_loses_only_that_lane(generated_root, tmp_path, caplog):
    name = Dataset(generated_root).tagged_scenarios()[0].map_name
    path = Path(shutil.copy(generated_root / "maps" / name / "1" / "map.gpkg", tmp_path))
    whole = read_map(path, name)
    with sqlite3.connect(path) as database:
        database.execute("DELETE FROM baseline_paths WHERE lane_connector_fid = ?", (int(whole.lane_ids[-1]),))
        database.execute("DELETE FROM stop_polygons")
    assert read_map(path, name).lane_ids.tolist() == whole.lane_ids[:-1].tolist()
    assert caplog.messages == [f"Left 1 incomplete lanes out of {name}: {whole.lane_ids[-1]}"]
