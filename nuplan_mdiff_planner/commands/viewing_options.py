"""The options of the commands that show a drive."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Callable

from .options import add_planner_arguments, add_scenario_arguments

PAGE, STILLS, FILMS = ".html", (".png", ".svg", ".pdf"), (".gif", ".mp4")


def check_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ValueError(f"--out must name a {', '.join(suffixes[:-1])} or {suffixes[-1]} file, not {path}")


def add_viewing_commands(add: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    drive = add("drive", "commands.drive.drive", "drive the bundled scenes and write an animation")
    drive.add_argument("words", metavar="PROMPT", nargs="?", help="how to drive, in plain language; as --prompt")
    drive.add_argument(
        "--out",
        type=Path,
        default=Path("drive.gif"),
        metavar="FILE",
        help=f"a film ({', '.join(FILMS)}) or a picture of one scene ({', '.join(STILLS)}) (default: %(default)s)",
    )
    drive.add_argument("--scene", type=int, metavar="N", help="drive only this scene, counted from 1")
    drive.add_argument("--all-styles", action="store_true", help="show every strategy side by side")

    explain = add("explain", "commands.explain.explain", "drive one scenario, and say what it lost and why")
    add_scenario_arguments(explain)
    explain.add_argument("scenario", metavar="SCENARIO", help="a token, the start of one, or a log's name")
    explain.add_argument(
        "--out",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help=f"a page ({PAGE}), a picture ({', '.join(STILLS)}) or a film ({', '.join(FILMS)}); may be repeated",
    )
    explain.add_argument(
        "--time", type=float, metavar="SECONDS", help="the moment of a picture or page (default: the worst fault's)"
    )
    explain.add_argument("--json", action="store_true", help="print only one JSON object")
    for parser in (drive, explain):
        parser.add_argument("--show-words", action="store_true", help="caption a picture or film with the prompts")
        add_planner_arguments(parser)
