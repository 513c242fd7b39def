"""Reads scenarios from a nuPlan log database."""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..columns import BOX, COLOUR, EGO, HISTORY_FRAMES, KIND
from ..episode import Episode, assign_slots
from ..road_map import RoadMap
from .database import open_database

UNTAGGED = "unknown"
_FARTHEST, _FASTEST = 1e6, 150.0  # m and m/s; anything beyond is a fault in the data
_FRAME_STRIDE = 2  # logs run at 20 Hz and scenarios at 10 Hz
_TAGGED_WINDOW = (-3_000_000, 12_000_000)  # microseconds around the scenario's own frame
_UNTAGGED_WINDOW = (0, 20_000_000)
# The devkit lists no scenarios in a log's first two and last two scenes.
_LISTED_SCENES = "SELECT token FROM scene ORDER BY name LIMIT MAX((SELECT COUNT(*) FROM scene) - 4, 0) OFFSET 2"


class BrokenScenario(ValueError):
    def __init__(self, key: ScenarioKey, reason: str) -> None:
        super().__init__(f"scenario {key.token} of {key.log} {reason}")
        self.reason = reason


class ScenarioKey(NamedTuple):
    log: Path
    token: str
    timestamp: int
    scenario_type: str
    map_name: str
    has_goal: bool = True

    @property
    def window(self) -> tuple[int, int]:
        """The times at which the scenario begins and ends, if its log lasts that long."""
        before, after = _UNTAGGED_WINDOW if self.scenario_type == UNTAGGED else _TAGGED_WINDOW
        return self.timestamp + before, self.timestamp + after


class Frames(NamedTuple):
    """Logged frames in the map's projected frame, in float64."""

    times: np.ndarray
    egos: np.ndarray  # [frames, EGO]
    box_frames: np.ndarray
    boxes: np.ndarray  # [rows, BOX]
    lights: list[list[tuple[int, int]]]  # for each frame, connector ids and colours


def _keys(log: Path, rows: list[tuple]) -> list[ScenarioKey]:
    return [
        ScenarioKey(log, token.hex(), time, sys.intern(tag or UNTAGGED), sys.intern(str(name)), bool(goal))
        for token, time, tag, name, goal in rows
    ]


def list_scenarios(
    log: Path, types: list[str] | None = None, tagged_only: bool = False, tokens: Set[str] | None = None
) -> list[ScenarioKey]:
    """The frames that the devkit lists as scenarios. Of a frame's tags among `types`, it takes the last by name."""
    wanted = "" if types is None else f"AND tag.type IN ({', '.join('?' * len(types))})"
    with open_database(log, "log") as database:
        if tokens is not None:
            present = tokens & {token.hex() for (token,) in database.execute("SELECT token FROM lidar_pc")}
            wanted += " AND frame.token IN ({})".format(", ".join(f"X'{token}'" for token in present))
        rows = database.execute(
            f"""
            SELECT frame.token, frame.timestamp, MAX(tag.type), (SELECT map_version FROM log), goal.token NOT NULL
            FROM lidar_pc frame
            {"" if tagged_only else "LEFT"} JOIN scenario_tag tag ON tag.lidar_pc_token = frame.token
            JOIN scene ON scene.token = frame.scene_token
            LEFT JOIN ego_pose goal ON goal.token = scene.goal_ego_pose_token
            WHERE scene.token IN ({_LISTED_SCENES}) {wanted}
            GROUP BY frame.token ORDER BY frame.timestamp
            """,
            types or [],
        ).fetchall()
    return _keys(log, rows)


def list_tags(log: Path) -> list[ScenarioKey]:
    """For each type, its first tagged frame in each second. A frame with several tags is listed under each."""
    with open_database(log, "log") as database:
        rows = database.execute(
            f"""
            SELECT first.token, time, type, (SELECT map_version FROM log), goal.token NOT NULL FROM (
                SELECT frame.token, MIN(timestamp) time, type, scene_token
                FROM lidar_pc frame JOIN scenario_tag ON lidar_pc_token = frame.token
                WHERE scene_token IN ({_LISTED_SCENES}) GROUP BY timestamp / 1000000, type
            ) first
            JOIN scene ON scene.token = scene_token LEFT JOIN ego_pose goal ON goal.token = scene.goal_ego_pose_token
            ORDER BY time, type
            """
        ).fetchall()
    return _keys(log, rows)


def tag_types(log: Path) -> set[str]:
    with open_database(log, "log") as database:
        return {name for (name,) in database.execute("SELECT DISTINCT type FROM scenario_tag")}


def seconds_logged(key: ScenarioKey) -> float:
    """From the scenario's first frame to the last of its log."""
    with open_database(key.log, "log") as database:
        query = "SELECT MAX(timestamp) - MIN(timestamp) FROM lidar_pc WHERE timestamp >= ?"
        return 1e-6 * database.execute(query, key.window[:1]).fetchone()[0]


def read_frames(database: sqlite3.Connection, tokens: list[bytes]) -> Frames:
    kinds = {
        track: (getattr(KIND, name, KIND.generic_object), number)
        for number, (track, name) in enumerate(
            database.execute("SELECT track.token, name FROM track JOIN category ON category.token = category_token")
        )
    }
    poses: list[tuple] = []
    boxes: list[tuple] = []
    counts = []
    for token in tokens:
        poses += database.execute(
            "SELECT frame.timestamp, x, y, qw, qx, qy, qz, vx, vy, acceleration_x, acceleration_y "
            "FROM lidar_pc frame JOIN ego_pose ON ego_pose.token = ego_pose_token WHERE frame.token = ?",
            (token,),
        )
        rows = database.execute(
            "SELECT track_token, 1, x, y, yaw, vx, vy, length, width FROM lidar_box WHERE lidar_pc_token = ?", (token,)
        )
        before = len(boxes)
        boxes += [row[1:] + kinds[row[0]] for row in rows if row[0] in kinds]
        counts.append(len(boxes) - before)
    if len(poses) != len(tokens):
        raise sqlite3.DataError("a frame has no ego pose")
    # nuPlan does not index this table, so it is read in one pass.
    by_frame: dict[bytes, list[tuple[int, int]]] = {token: [] for token in tokens}
    for token, lane, status in database.execute(
        "SELECT lidar_pc_token, lane_connector_id, status FROM traffic_light_status "
        f"WHERE lidar_pc_token IN ({', '.join('?' * len(tokens))})",
        tokens,
    ):
        if isinstance(lane, (int, float)):  # or else the light has no connector
            by_frame[token].append((int(lane), getattr(COLOUR, str(status).lower(), COLOUR.unknown)))
    lights = list(by_frame.values())

    x, y, qw, qx, qy, qz, vx, vy, ax, ay = np.array([pose[1:] for pose in poses], np.float64).T
    egos = np.zeros((len(poses), len(EGO)))
    heading = np.arctan2(2 * (qw * qz - qx * qy), qw**2 + qx**2 - qy**2 - qz**2)  # pyquaternion's yaw
    columns = [EGO.x, EGO.y, EGO.heading, EGO.speed, EGO.side_speed, EGO.acceleration, EGO.side_acceleration]
    egos[:, columns] = np.column_stack([x, y, heading, vx, vy, ax, ay])
    table = np.array(boxes, np.float64).reshape(-1, len(BOX))
    table[table[:, BOX.kind] > KIND.bicycle, BOX.vx : BOX.vy + 1] = 0
    times = np.array([pose[0] for pose in poses], np.int64)
    return Frames(times, egos, np.repeat(np.arange(len(tokens)), counts), table, lights)


def localise_boxes(boxes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Float64 map-frame rows as the engine holds them. An unknown velocity is 0, and an unknown pose no box."""
    boxes = boxes.copy()
    boxes[:, [BOX.x, BOX.y]] -= origin
    pose = boxes[:, [BOX.x, BOX.y, BOX.heading, BOX.length, BOX.width]]
    boxes[~(np.abs(pose) < _FARTHEST).all(axis=1), : BOX.kind] = 0
    velocity = boxes[:, BOX.vx : BOX.vy + 1]
    velocity[~(np.abs(velocity) < _FASTEST).all(axis=1)] = 0
    return boxes.astype(np.float32)


def localise_lights(lights: list[tuple[int, int]], road_map: RoadMap) -> np.ndarray:
    """[rows, LIGHT] for the connectors that the map knows, red first so that it wins over a conflicting row."""
    rows = [(road_map.lane_index[lane], colour) for lane, colour in lights if lane in road_map.lane_index]
    return np.array(sorted(rows, key=lambda row: -row[1]), np.int32).reshape(-1, 2)


def read_episode(key: ScenarioKey, road_map: RoadMap) -> Episode:
    begin, end = key.window
    with open_database(key.log, "log") as database:
        rows = database.execute(
            "SELECT token, timestamp FROM lidar_pc WHERE timestamp <= ? ORDER BY timestamp", (end,)
        ).fetchall()
        first = sum(timestamp < begin for _, timestamp in rows)
        start = min(first // _FRAME_STRIDE, HISTORY_FRAMES - 1)
        frames = read_frames(database, [token for token, _ in rows[first - start * _FRAME_STRIDE :: _FRAME_STRIDE]])
        route, *goal = database.execute(
            "SELECT roadblock_ids, x, y FROM scene JOIN lidar_pc ON scene_token = scene.token "
            "LEFT JOIN ego_pose ON ego_pose.token = goal_ego_pose_token WHERE lidar_pc.token = ?",
            (bytes.fromhex(key.token),),
        ).fetchone()
    if len(frames.times) - start < 3:
        raise BrokenScenario(key, "has fewer than three frames")
    if not np.isfinite(frames.egos).all():
        raise BrokenScenario(key, "has an ego state that is not finite")
    if (np.diff(frames.times) <= 0).any():
        raise BrokenScenario(key, "repeats a timestamp")
    frames.egos[:, [EGO.x, EGO.y]] -= road_map.origin
    frames.boxes[:, BOX.track] = np.unique(frames.boxes[:, BOX.track], return_inverse=True)[1]
    lights = [localise_lights(lights, road_map) for lights in frames.lights]
    return Episode(
        log_name=key.log.stem,
        token=key.token,
        scenario_type=key.scenario_type,
        road_map=road_map,
        route=tuple(str(route).split(" ")),
        goal=np.reshape([] if None in goal else goal, (-1, 2)) - road_map.origin,
        start=start,
        times=frames.times,
        expert=frames.egos,
        boxes=assign_slots(frames.box_frames, localise_boxes(frames.boxes, road_map.origin), len(frames.times), start),
        lights=np.concatenate(lights),
        light_bounds=np.cumsum([0] + [len(rows) for rows in lights]),
    )
