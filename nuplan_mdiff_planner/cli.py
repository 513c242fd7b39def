"""The `mdiff` command."""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import describe
from .language import command as language


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def add_scenario_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data_root", metavar="DATA_ROOT", type=Path, help="holds maps/ and nuplan-v1.1/")
    parser.add_argument("--split", help="such as mini or trainval (default: the one present)")
    parser.add_argument(
        "--filter", type=Path, metavar="FILE", help="a devkit scenario_filter file (default: tagged scenarios)"
    )


def _add_planner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--traffic", choices=("replay", "reactive"), default="replay", help="(default: replay)")
    parser.add_argument("--strategy", help="base (default), aggressive, conservative, comfortable, or your own")
    parser.add_argument("--intensity", type=float, help="from 0 (base) to 1 (default)")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="(default: the bundled weights)")
    parser.add_argument(
        "--no-safety-check", dest="safety_check", action="store_false", help="drive one unchecked sample"
    )
    parser.add_argument("--sampler", choices=("dpm_solver", "ddim"), help="(default: dpm_solver)")
    parser.add_argument("--sampling-steps", type=int, metavar="N", help="network calls (default: the backbone's own)")
    parser.add_argument("--device", help="cpu (default) or cuda")
    parser.add_argument("--seed", type=int, help="(default: 0)")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mdiff", description="A multi-head diffusion planner for nuPlan.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=f"{__package__}.{run}")
        return command

    drive = add("drive", "commands.drive.drive", "drive the bundled scenes and write an animation")
    drive.add_argument("prompt", metavar="PROMPT", nargs="?", help="how to drive, in plain language")
    drive.add_argument("--out", type=Path, default=Path("drive.gif"), metavar="FILE", help="(default: drive.gif)")
    drive.add_argument("--scene", type=int, metavar="N", help="drive only this scene, counted from 1")
    drive.add_argument("--all-styles", action="store_true", help="show every strategy side by side")
    _add_planner_arguments(drive)
    language.add_llm_arguments(drive)

    simulate = add("simulate", "commands.score.simulate", "score the planner with the devkit's run_simulation.py")
    evaluate = add("evaluate", "commands.score.evaluate", "the same evaluation in the engine, without the devkit")
    for command in (simulate, evaluate):
        add_scenario_arguments(command)
        _add_planner_arguments(command)
        command.add_argument("--json", action="store_true", help="print only one JSON object")
    simulate.add_argument(
        "--out", type=Path, metavar="FOLDER", help="keep the devkit's metrics and simulation logs here"
    )
    simulate.add_argument("--workers", type=positive, metavar="N", help="processes (default: one for each core)")

    language.add_arguments(add("interpret", "language.command.run", "show which style each text asks for"))

    convert = add("import-checkpoint", "commands.import_checkpoint.run", "convert Diffusion Planner's weights")
    convert.add_argument("model", metavar="MODEL_PTH", type=Path)
    convert.add_argument(
        "args", metavar="ARGS_JSON", type=Path, nargs="?", help="(default: args.json beside the model)"
    )
    convert.add_argument(
        "--out", type=Path, default=Path("diffusion-planner.safetensors"), metavar="FILE", help="(default: %(default)s)"
    )
    convert.add_argument("--no-ema", dest="ema", action="store_false", help="take the raw weights, not their average")
    return parser


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Calls the function that the chosen command names in `run`. Bad input ends in one line, not a traceback."""
    args = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    module, _, function = args.run.rpartition(".")
    try:
        return getattr(importlib.import_module(module), function)(args) or 0
    except (OSError, ValueError, ModuleNotFoundError) as error:
        print(f"{parser.prog}: {describe(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_parser(), argv)
