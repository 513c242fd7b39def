"""Writes a scenario as a nuPlan log: an SQLite file with one tagged frame."""

from __future__ import annotations

import hashlib
import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from simulator_accel.files import atomic_path

from . import curves
from .boxes import EGO_AXLE_TO_CENTRE, Boxes
from .lights import STATUS_NAMES, UNREPORTED
from .scenario import Scenario
from .sites import Site
from .timing import END_FRAME, FRAME_PERIOD, START_FRAME

_TAG_FRAME = START_FRAME + round(3.0 / FRAME_PERIOD)
_FIRST_TIMESTAMP = 1_620_000_000_000_000  # microseconds
_CATEGORIES = ("vehicle", "bicycle", "pedestrian", "traffic_cone", "barrier", "czone_sign", "generic_object")

# The two large tables have no primary key: nothing looks their rows up by token.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE category (token BLOB PRIMARY KEY, name TEXT, description TEXT);
CREATE TABLE log (token BLOB PRIMARY KEY, vehicle_name TEXT, date TEXT, timestamp INTEGER, logfile TEXT,
    location TEXT, map_version TEXT);
CREATE TABLE lidar (token BLOB PRIMARY KEY, log_token BLOB, channel TEXT, model TEXT, translation BLOB, rotation BLOB);
CREATE TABLE camera (token BLOB, log_token BLOB, channel TEXT, model TEXT, translation BLOB, rotation BLOB,
    intrinsic BLOB, distortion BLOB, width INTEGER, height INTEGER);
CREATE TABLE image (token BLOB, next_token BLOB, prev_token BLOB, ego_pose_token BLOB, camera_token BLOB,
    filename_jpg TEXT, timestamp INTEGER);
CREATE TABLE ego_pose (token BLOB PRIMARY KEY, timestamp INTEGER, x FLOAT, y FLOAT, z FLOAT DEFAULT 0,
    qw FLOAT, qx FLOAT DEFAULT 0, qy FLOAT DEFAULT 0, qz FLOAT, vx FLOAT DEFAULT 0, vy FLOAT DEFAULT 0,
    vz FLOAT DEFAULT 0, acceleration_x FLOAT DEFAULT 0, acceleration_y FLOAT DEFAULT 0, acceleration_z FLOAT DEFAULT 0,
    angular_rate_x FLOAT DEFAULT 0, angular_rate_y FLOAT DEFAULT 0, angular_rate_z FLOAT DEFAULT 0, epsg INTEGER,
    log_token BLOB);
CREATE TABLE scene (token BLOB PRIMARY KEY, log_token BLOB, name TEXT, goal_ego_pose_token BLOB, roadblock_ids TEXT);
CREATE TABLE lidar_pc (token BLOB PRIMARY KEY, next_token BLOB, prev_token BLOB, ego_pose_token BLOB,
    lidar_token BLOB, scene_token BLOB, filename TEXT, timestamp INTEGER);
CREATE TABLE track (token BLOB PRIMARY KEY, category_token BLOB, width FLOAT, length FLOAT, height FLOAT);
CREATE TABLE lidar_box (token BLOB, lidar_pc_token BLOB, track_token BLOB, next_token BLOB, prev_token BLOB,
    x FLOAT, y FLOAT, z FLOAT DEFAULT 0, width FLOAT, length FLOAT, height FLOAT, vx FLOAT, vy FLOAT,
    vz FLOAT DEFAULT 0, yaw FLOAT, confidence FLOAT DEFAULT 1);
CREATE TABLE scenario_tag (token BLOB PRIMARY KEY, lidar_pc_token BLOB, type TEXT, agent_track_token BLOB);
CREATE TABLE traffic_light_status (token BLOB, lidar_pc_token BLOB, lane_connector_id INTEGER, status TEXT);
"""
_INDEXES = """
CREATE INDEX lidar_box_by_frame ON lidar_box (lidar_pc_token);
CREATE INDEX traffic_light_status_by_frame ON traffic_light_status (lidar_pc_token);
"""


class _Tables:
    """Adds rows to a log, and gives each an 8-byte token counted up from a hash of the log's name."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self.database = database
        self.next_token = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big") // 2

    def new_tokens(self, count: int) -> np.ndarray:
        numbers = self.next_token + np.arange(count, dtype=np.int64)
        self.next_token += count
        return numbers.astype(">i8").view("V8").astype(object)

    def add(self, table: str, **columns: object) -> np.ndarray:
        """Takes arrays, or single values that hold for every row, and returns the rows' tokens."""
        count = next((len(column) for column in columns.values() if isinstance(column, np.ndarray)), 1)
        tokens = columns.pop("token") if "token" in columns else self.new_tokens(count)
        assert isinstance(tokens, np.ndarray)
        values = [
            each.tolist() if isinstance(each, np.ndarray) else itertools.repeat(each) for each in columns.values()
        ]
        statement = f"INSERT INTO {table} (token, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
        self.database.executemany(statement, zip(tokens.tolist(), *values))
        return tokens


@contextmanager
def _new_log(path: Path) -> Iterator[sqlite3.Connection]:
    with atomic_path(path) as partial:
        try:
            with closing(sqlite3.connect(partial)) as database:
                database.executescript(_SCHEMA)
                yield database
                database.commit()
                database.executescript(_INDEXES)
        except sqlite3.OperationalError as error:  # such as a full disk
            raise OSError(str(error)) from error


def write_log(path: Path, scenario: Scenario, map_name: str, site: Site) -> None:
    with _new_log(path) as database:
        tables = _Tables(database, path.stem)
        frames = _add_frames(tables, scenario, path.stem, map_name, site)
        _add_boxes(tables, scenario.others, frames, site)
        tables.add("scenario_tag", lidar_pc_token=frames[_TAG_FRAME], type=scenario.scenario_type)
        if scenario.signals:
            colours = np.stack(list(scenario.signals.values()), axis=1)
            frame, light = np.nonzero(colours != UNREPORTED)
            tables.add(
                "traffic_light_status",
                lidar_pc_token=frames[frame],
                lane_connector_id=np.array(list(scenario.signals))[light],
                status=STATUS_NAMES[colours[frame, light]],
            )


def _add_frames(tables: _Tables, scenario: Scenario, name: str, map_name: str, site: Site) -> np.ndarray:
    """Adds the log with its scenes, frames and ego poses, and returns the frames' tokens."""
    ego = scenario.ego
    heading = ego.heading[:, 0]
    timestamps = _FIRST_TIMESTAMP + round(FRAME_PERIOD * 1e6) * np.arange(len(heading))
    (log,) = tables.add(
        "log",
        vehicle_name="generated",
        date="2021-05-03",
        timestamp=_FIRST_TIMESTAMP,
        logfile=name,
        location=map_name,
        map_version=map_name,
    )
    (lidar,) = tables.add("lidar", log_token=log, channel="MergedPointCloud", model="none")

    def add_poses(position: np.ndarray, yaw: np.ndarray, **columns: object) -> np.ndarray:
        x, y = (position + site.origin).T
        rotation = {"qw": np.cos(yaw / 2), "qz": np.sin(yaw / 2)}
        return tables.add("ego_pose", x=x, y=y, epsg=site.epsg, log_token=log, **rotation, **columns)

    forward = curves.direction(heading)
    speed = np.maximum((ego.velocity[:, 0] * forward).sum(axis=1), 0.0)
    yaw_rate = np.gradient(heading, FRAME_PERIOD)
    poses = add_poses(
        ego.position[:, 0] - EGO_AXLE_TO_CENTRE * forward,
        heading,
        timestamp=timestamps,
        vx=speed,
        acceleration_x=np.gradient(speed, FRAME_PERIOD),
        acceleration_y=speed * yaw_rate,
        angular_rate_z=yaw_rate,
    )
    goal_pose = np.array([scenario.goal])
    (goal,) = add_poses(goal_pose[:, :2], goal_pose[:, 2], timestamp=int(timestamps[-1]) + 10_000_000)

    # The devkit takes no scenario from a log's first two and last two scenes.
    scene_starts = [0, START_FRAME // 2, START_FRAME, END_FRAME + 1, END_FRAME + 3]
    scenes = tables.add(
        "scene",
        name=np.array([f"scene-{index:04d}" for index in range(len(scene_starts))]),
        log_token=log,
        goal_ego_pose_token=goal,
        roadblock_ids=" ".join(map(str, scenario.route)),
    )
    frames = tables.new_tokens(len(heading))
    return tables.add(
        "lidar_pc",
        token=frames,
        next_token=np.array([*frames[1:], None]),
        prev_token=np.array([None, *frames[:-1]]),
        ego_pose_token=poses,
        lidar_token=lidar,
        scene_token=np.repeat(scenes, np.diff([*scene_starts, len(frames)])),
        filename="",
        timestamp=timestamps,
    )


def _add_boxes(tables: _Tables, boxes: Boxes, frames: np.ndarray, site: Site) -> None:
    def sizes(size: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(("length", "width", "height"), size.T))

    categories = tables.add("category", name=np.array(_CATEGORIES), description="")
    kinds = [_CATEGORIES.index(name) for name in boxes.category]
    tracks = tables.add("track", category_token=categories[kinds], **sizes(boxes.size))
    frame, box = np.nonzero(boxes.present)
    (x, y), (vx, vy) = (boxes.position[frame, box] + site.origin).T, boxes.velocity[frame, box].T
    tables.add(
        "lidar_box",
        lidar_pc_token=frames[frame],
        track_token=tracks[box],
        x=x,
        y=y,
        vx=vx,
        vy=vy,
        yaw=curves.wrap(boxes.heading[frame, box]),
        **sizes(boxes.size[box]),
    )
