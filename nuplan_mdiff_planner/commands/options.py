"""Options that several commands share. Importing this is quick, so that `--help` is."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..language.command import add_llm_arguments


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(intermixed=parser)  # or an option after DATA_ROOT would make argparse take it as left out
    parser.add_argument(
        "data_root", metavar="DATA_ROOT", nargs="?", help="holds nuplan-v1.1/ (default: NUPLAN_DATA_ROOT)"
    )
    parser.add_argument("--split", help="such as mini or trainval (default: the one present)")


def add_scenario_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument(
        "--filter",
        type=Path,
        metavar="FILE",
        help="a devkit scenario_filter file (default: tagged scenarios that do not overlap)",
    )


def add_planner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--traffic", choices=("replay", "reactive"), default="replay", help="(default: replay)")
    parser.add_argument("--strategy", help="base (default), aggressive, conservative, comfortable, or your own")
    parser.add_argument("--intensity", type=float, help="from 0 (base) to 1 (default)")
    parser.add_argument("--prompt", metavar="TEXT", help="a style or orders, in plain language")
    parser.add_argument("--prompt-file", type=Path, metavar="FILE", help="the same from a file, or a timed list")
    parser.add_argument("--speed", type=float, metavar="M/S", help="drive at this, and never above it or the limit")
    parser.add_argument("--headway", type=float, metavar="SECONDS", help="to keep behind the vehicle ahead")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="(default: the bundled weights)")
    parser.add_argument(
        "--no-safety-check", dest="safety_check", action="store_false", help="drive one unchecked sample"
    )
    parser.add_argument("--sampler", choices=("dpm_solver", "ddim"), help="(default: dpm_solver)")
    parser.add_argument("--sampling-steps", type=int, metavar="N", help="network calls (default: the backbone's own)")
    parser.add_argument("--device", help="cpu (default) or cuda")
    parser.add_argument("--seed", type=int, help="(default: 0)")
    add_llm_arguments(parser)
