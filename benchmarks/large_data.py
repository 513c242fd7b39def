"""`mdiff evaluate` on a large data root: how soon it drives, its memory, and whether a kill changes its result.

python -m benchmarks.large_data GENERATED FOLDER [--logs 1000] [--lanes 10000] [evaluate's options]

FOLDER is built from the first scenario of a generated data root, unless it exists. Each of four cities is that
scenario's map, tiled, with a vertex every metre. Each log is the scenario's, with 20 tags on each frame.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import shapely

from nuplan_mdiff_planner.nuplan_names import CITIES, SCENARIO_TYPES
from simulator_accel import Dataset
from simulator_accel.files import MAP_INDEX, ScenarioKey
from simulator_accel.files.maps import _wkb

_VERTEX_DEGREES = 1 / 111_000  # generated lanes are long, so this gives each as many vertices as a real one has
_ID_STRIDE = 100_000
_TAGS = 20  # on each frame, which gives a log as many as five minutes of a real one
# Reports the first step and each finished batch, with the process's CPU time and peak memory.
_EVALUATE = """
import resource, sys, time
from nuplan_mdiff_planner import cli, long_evaluation
from simulator_accel import Simulation
def report():
    print("usage", time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr, flush=True)
step, write = Simulation.step, long_evaluation.write_result
def first_step(*arguments):
    Simulation.step = step
    report()
    step(*arguments)
Simulation.step, long_evaluation.write_result = first_step, lambda *arguments: (write(*arguments), report())
sys.exit(cli.main())
"""


def _tile(path: Path, tiles: int) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        lanes = [_wkb(blob) for (blob,) in database.execute("SELECT geom FROM lanes_polygons")]
        size = 1.1 * np.ptp(shapely.total_bounds(shapely.from_wkb(lanes)).reshape(2, 2), axis=0)
        for (layer,) in database.execute("SELECT table_name FROM gpkg_geometry_columns").fetchall():
            cursor = database.execute(f"SELECT * FROM {layer}")
            names, rows = [column[0] for column in cursor.description], cursor.fetchall()
            is_id = [name.endswith(("fid", "fids")) and "type" not in name for name in names]
            shapes = shapely.segmentize(
                shapely.from_wkb(np.array([_wkb(row[1]) for row in rows], object)), _VERTEX_DEGREES
            )
            for tile in range(1, tiles):
                offset = size * divmod(tile, math.ceil(tiles**0.5))
                for row, blob in zip(rows, shapely.to_wkb(shapely.transform(shapes, offset.__add__))):
                    moved = [
                        int(value) + tile * _ID_STRIDE if key and value else value for key, value in zip(is_id, row)
                    ]
                    moved[1] = b"GP\0\1" + row[1][4:8] + blob
                    database.execute(f"INSERT INTO {layer} VALUES ({', '.join('?' * len(row))})", moved)


def _tag_densely(log: Path, key: ScenarioKey) -> None:
    with contextlib.closing(sqlite3.connect(log)) as database, database:
        for name in sorted(SCENARIO_TYPES)[:_TAGS]:
            database.execute(
                "INSERT INTO scenario_tag (token, lidar_pc_token, type) "
                "SELECT randomblob(8), token, ? FROM lidar_pc WHERE timestamp >= ?",
                (name, key.timestamp),
            )


def build(source: Dataset, root: Path, logs: int, lanes: int) -> None:
    key, split = source.tagged_scenarios()[0], root / "nuplan-v1.1" / "splits" / "mini"
    split.mkdir(parents=True)
    city = shutil.copyfile(source.map_path(key.map_name), root / "city.gpkg")
    _tile(city, math.ceil(lanes / len(source.road_map(key.map_name).lane_ids)))
    for name in CITIES:
        (root / "maps" / name / "1").mkdir(parents=True)
        os.link(city, root / "maps" / name / "1" / "map.gpkg")
    (root / "maps" / MAP_INDEX).write_text(json.dumps({name: {"version": "1"} for name in CITIES}))
    _tag_densely(shutil.copyfile(key.log, root / "log"), key)
    for number in range(logs):
        copy = shutil.copyfile(root / "log", split / f"{number:04}.db")
        with contextlib.closing(sqlite3.connect(copy)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("UPDATE log SET map_version = ?", (CITIES[number % len(CITIES)],))
            tokens = number.to_bytes(8, "big"), bytes.fromhex(key.token)
            database.execute("UPDATE lidar_pc SET token = ? WHERE token = ?", tokens)
            database.execute("UPDATE lidar_box SET lidar_pc_token = ? WHERE lidar_pc_token = ?", tokens)
            database.execute("UPDATE scenario_tag SET lidar_pc_token = ? WHERE lidar_pc_token = ?", tokens)


def run(root: Path, result: Path, options: list[str], batches: float = math.inf) -> dict[str, float]:
    """On one process, which is killed after that many batches."""
    command = [sys.executable, "-c", _EVALUATE, "evaluate", str(root), "--workers", "1", "--out", str(result), *options]
    began, reports = time.perf_counter(), []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if line.startswith("usage"):
                reports.append((time.perf_counter() - began, *map(float, line.split()[1:])))
            else:
                print(line, end="", file=sys.stderr)
            if len(reports) > batches:
                process.kill()
    (wall, cpu, _), (_, total, kilobytes) = reports[0], reports[-1]
    return {"start_s": wall, "start_cpu_s": cpu, "cpu_s": total, "batches": len(reports) - 1, "mb": kilobytes / 1e3}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("generated", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--lanes", type=int, default=10_000)
    args, options = parser.parse_known_args()
    if not args.folder.exists():
        build(Dataset(args.generated), args.folder, args.logs, args.lanes)
    whole, resumed = args.folder / "whole.json", args.folder / "resumed.json"
    figures = {"whole": run(args.folder, whole, options)}
    print(json.dumps(figures), file=sys.stderr)
    figures["killed"] = run(args.folder, resumed, options, figures["whole"]["batches"] // 2)
    figures["resumed"] = run(args.folder, resumed, options)
    same = whole.read_bytes() == resumed.read_bytes()
    print(json.dumps({**figures, "same_result": same}))
    return int(not same)


if __name__ == "__main__":
    sys.exit(main())
