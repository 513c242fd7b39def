"""Copies a scenario's log and map to another place and heading."""

import contextlib
import shutil
import sqlite3
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from simulator_accel import Dataset

_BOSTON = "epsg:32619"
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


class Move(NamedTuple):
    pivot: np.ndarray
    angle: float
    destination: np.ndarray  # of the pivot

    def vectors(self, xy):
        return xy @ np.array([[np.cos(self.angle), np.sin(self.angle)], [-np.sin(self.angle), np.cos(self.angle)]])

    def points(self, xy):
        return self.vectors(xy - self.pivot) + self.destination


def _update(database, table, columns, change):
    rows = database.execute(f"SELECT rowid, {', '.join(columns)} FROM {table}").fetchall()
    statement = f"UPDATE {table} SET {', '.join(f'{column} = ?' for column in columns)} WHERE rowid = ?"
    database.executemany(statement, [(*change(*row[1:]), row[0]) for row in rows])


def _move_log(log, move):
    def turned(qw, qz):
        half = np.arctan2(qz, qw) + move.angle / 2
        return np.cos(half), np.sin(half)

    for table in ("ego_pose", "lidar_box"):
        _update(log, table, ("x", "y"), lambda *xy: move.points(np.array(xy)))
    _update(log, "ego_pose", ("qw", "qz"), turned)
    _update(
        log, "lidar_box", ("yaw", "vx", "vy"), lambda yaw, *xy: (yaw + move.angle, *move.vectors(np.array(xy, float)))
    )


def _move_map(layers, move):
    (zone,) = layers.execute("SELECT value FROM meta WHERE key = 'projectedCoordSystem'").fetchone()
    into, out_of = (pyproj.Transformer.from_crs(*pair, always_xy=True) for pair in ((4326, zone), (_BOSTON, 4326)))

    def moved(degrees):
        return np.column_stack(out_of.transform(*move.points(np.column_stack(into.transform(*degrees.T))).T))

    def moved_blob(blob):
        shape = shapely.transform(shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]), moved)
        return (blob[:3] + bytes([blob[3] & 1]) + blob[4:8] + shape.wkb,)

    for table, column in layers.execute("SELECT table_name, column_name FROM gpkg_geometry_columns").fetchall():
        _update(layers, table, (column,), moved_blob)
    layers.execute("UPDATE meta SET value = ? WHERE key = 'projectedCoordSystem'", (_BOSTON,))


def moved_copy(dataset, key, move, folder):
    copy = Dataset(shutil.copytree(dataset.root, folder, ignore=shutil.ignore_patterns("*.npz")))
    files = copy.log_folder / key.log.name, next(copy.maps_root.glob(f"{key.map_name}/*/map.gpkg"))
    for path, change in zip(files, (_move_log, _move_map)):
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            change(database, move)
    return copy
