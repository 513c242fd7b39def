"""Data roots made from others."""

import contextlib
import shutil
import sqlite3


def edit(path, *statements):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for statement in statements:
            database.execute(statement)


def real_root(folder, real_logs, maps_root=None):
    """nuPlan's own logs. They are too short for the devkit to list, so each gains two empty scenes at either end."""
    split = folder / "nuplan-v1.1" / "splits" / "mini"
    split.mkdir(parents=True)
    scenes = [
        f"INSERT INTO scene (token, log_token, name) SELECT X'0{number}', token, '{name}' FROM log"
        for number, name in enumerate(["a0", "a1", "z0", "z1"])
    ]
    for log in real_logs:
        edit(shutil.copyfile(log, split / log.name), *scenes)
    if maps_root:
        shutil.copytree(maps_root, folder / "maps")
    return folder
