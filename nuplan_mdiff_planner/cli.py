"""The `mdiff` command."""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from .commands.options import add_planner_arguments, add_scenario_arguments, positive
from .commands.viewing_options import add_viewing_commands
from .errors import describe
from .language import command as language


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mdiff", description="A multi-head diffusion planner for nuPlan.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=f"{__package__}.{run}")
        return command

    add_viewing_commands(add)

    simulate = add("simulate", "commands.score.simulate", "score the planner with the devkit's run_simulation.py")
    evaluate = add("evaluate", "commands.score.evaluate", "the same evaluation in the engine, without the devkit")
    for command in (simulate, evaluate):
        add_scenario_arguments(command)
        add_planner_arguments(command)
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
