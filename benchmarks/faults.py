"""Scores the planner on copies of a data root whose logs have been given one fault each."""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import shutil
import sqlite3
import tempfile
from pathlib import Path
from typing import Callable

import numpy as np
import shapely

from nuplan_mdiff_planner.cli import main as mdiff
from simulator_accel import Dataset, Episode

Fault = Callable[[sqlite3.Connection, Episode], object]


def _route(change: Callable[[list[str], Episode], list[str]]) -> Fault:
    return lambda log, episode: log.execute(
        "UPDATE scene SET roadblock_ids = ?", (" ".join(change(list(episode.route), episode)),)
    )


def _ahead(route: list[str], episode: Episode) -> list[str]:
    """Without the blocks up to the last one within 15 m of the ego's start."""
    road_map, start = episode.road_map, shapely.Point(episode.expert[episode.start, :2])
    near = set(map(str, road_map.block_ids[shapely.distance(road_map.block_polygons, start) < 15]))
    return route[1 + max((i for i, block in enumerate(route) if block in near), default=-1) :]


def _flicker(log: sqlite3.Connection, episode: Episode) -> None:
    """A fifth of all boxes go missing."""
    rows = np.array(log.execute("SELECT rowid FROM lidar_box").fetchall())
    log.executemany(
        "DELETE FROM lidar_box WHERE rowid = ?", rows[np.random.default_rng(0).random(len(rows)) < 0.2].tolist()
    )


def _jitter(log: sqlite3.Connection, episode: Episode) -> None:
    """Every frame but the tagged one is stamped up to 20 ms early or late; frames are 50 ms apart."""
    frames = log.execute(
        "SELECT token, ego_pose_token FROM lidar_pc WHERE token NOT IN (SELECT lidar_pc_token FROM scenario_tag)"
    ).fetchall()
    for (frame, pose), shift in zip(frames, np.random.default_rng(0).integers(-20_000, 20_000, len(frames)).tolist()):
        log.execute("UPDATE lidar_pc SET timestamp = timestamp + ? WHERE token = ?", (shift, frame))
        log.execute("UPDATE ego_pose SET timestamp = timestamp + ? WHERE token = ?", (shift, pose))


FAULTS: dict[str, Fault] = {
    "none": lambda log, episode: None,
    "empty_route": _route(lambda route, _: []),
    "gapped_route": _route(lambda route, _: route[:-1:3] + route[-1:]),
    "repeated_route": _route(lambda route, _: [block for block in route for _ in range(2)] + route),
    "partly_unknown_route": _route(
        lambda route, _: [f"9{block}999" if i % 2 else block for i, block in enumerate(route)]
    ),
    "route_starts_ahead": _route(_ahead),
    "flickering_boxes": _flicker,
    "jittered_timestamps": _jitter,
    "no_goal": lambda log, episode: log.execute("UPDATE scene SET goal_ego_pose_token = NULL"),
}


def damaged_copy(root: Path, folder: Path, *faults: str) -> Path:
    """For a data root with one tagged scenario in each log."""
    dataset = Dataset(shutil.copytree(root, folder / "damaged"))
    for key in dataset.tagged_scenarios():
        episode = dataset.episode(key)
        with contextlib.closing(sqlite3.connect(key.log)) as log, log:
            for fault in faults:
                FAULTS[fault](log, episode)
    return dataset.root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the mdiff command.")
    parser.add_argument("command", choices=("evaluate", "simulate"))
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT")
    options, others = parser.parse_known_args()
    for fault in options.only:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
            mdiff([options.command, str(damaged_copy(options.data_root, Path(folder), fault)), "--json", *others])
        result = json.loads(printed.getvalue())
        print(f"{fault:22}{result['score']:6.1f}{result['failed']:4} failed", flush=True)


if __name__ == "__main__":
    main()
