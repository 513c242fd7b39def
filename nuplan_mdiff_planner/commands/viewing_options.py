"""The options of the commands that show a drive."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Callable

from ..language import command as language
from .options import add_planner_arguments


def add_viewing_commands(add: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    drive = add("drive", "commands.drive.drive", "drive the bundled scenes and write an animation")
    drive.add_argument("prompt", metavar="PROMPT", nargs="?", help="how to drive, in plain language")
    drive.add_argument("--out", type=Path, default=Path("drive.gif"), metavar="FILE", help="(default: drive.gif)")
    drive.add_argument("--scene", type=int, metavar="N", help="drive only this scene, counted from 1")
    drive.add_argument("--all-styles", action="store_true", help="show every strategy side by side")
    add_planner_arguments(drive)
    language.add_llm_arguments(drive)
