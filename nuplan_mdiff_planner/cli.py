"""The `mdiff` command."""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from .commands.options import add_data_arguments, add_planner_arguments, add_scenario_arguments, positive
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
        command.add_argument("--workers", type=positive, metavar="N", help="processes (default: one for each core)")
    evaluate.add_argument("--out", type=Path, metavar="FILE", help="save the result as JSON, for `mdiff compare`")
    simulate.add_argument(
        "--out", type=Path, metavar="FOLDER", help="keep the result, and the devkit's metrics and simulation logs"
    )
    simulate.add_argument("--open-loop", action="store_true", help="score plans against the recorded driver's path")
    simulate.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="Hydra overrides, such as planner=idm_planner"
    )

    compare = add("compare", "commands.compare.run", "show how result B differs from result A, scenario by scenario")
    for name in "AB":
        compare.add_argument(
            name.lower(), metavar=name, help="a saved result, or a devkit run's FOLDER or FOLDER:PLANNER"
        )
    for command in (simulate, evaluate, compare):
        command.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each scenario")
        command.add_argument("--json", action="store_true", help="print only one JSON object")

    doctor = add("doctor", "commands.doctor.run", "check the installation, and say how to mend it")
    add_data_arguments(doctor)
    doctor.add_argument("--json", action="store_true", help="print only one JSON object")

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


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    command = getattr(parser.parse_known_args(argv)[0], "intermixed", None)
    args = command.parse_intermixed_args(argv[1:]) if command else parser.parse_args(argv)
    vars(args).pop("intermixed", None)
    return args


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Calls the function that the chosen command names in `run`. Bad input ends in one line, not a traceback."""
    args = _parse(parser, sys.argv[1:] if argv is None else argv)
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
