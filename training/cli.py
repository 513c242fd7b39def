"""The `mdiff-train` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from nuplan_mdiff_planner.cli import run_command
from nuplan_mdiff_planner.commands.options import add_scenario_arguments, positive

from .worlds import command as worlds


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mdiff-train",
        description="Makes weights. Every stage resumes when run again, and the trainers run under torchrun.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=f"{__package__}.commands.run_{name}")
        return command

    generate = add("generate", "generate scenarios with SUMO, as nuPlan files")
    generate.set_defaults(run=f"{worlds.__name__}.run")
    worlds.add_arguments(generate)

    cache = add("cache", "copy scenarios from nuPlan files into a compact cache")
    add_scenario_arguments(cache)
    cache.add_argument("out", metavar="CACHE", type=Path)
    cache.add_argument("--spacing", type=positive, metavar="SECONDS", help="keep a log's scenarios this far apart")

    imitate = add("imitate", "learn from the search teacher or the logged driver")
    rft = add("rft", "fine-tune in closed loop with PlannerRFT")
    grpo = add("grpo", "tune one style's head")
    everything = add("all", "rebuild the bundled weights from nothing")
    for command in (imitate, rft, grpo):
        command.add_argument("cache", metavar="CACHE", type=Path, help="training scenarios")
        start = {imitate: "random weights", rft: "the bundled imitation weights", grpo: "the bundled weights"}[command]
        command.add_argument("--checkpoint", type=Path, metavar="FILE", help=f"start from this (default: {start})")
    for command in (imitate, rft):
        command.add_argument(
            "--validation", type=Path, required=True, metavar="CACHE", help="scenarios that choose the result"
        )
    grpo.add_argument("--style", required=True, metavar="NAME|FILE", help="a bundled style, or a YAML file of your own")
    for command in (imitate, rft, grpo, everything):
        command.add_argument(
            "--out", type=Path, required=True, metavar="FOLDER", help="for state, logs and model.safetensors"
        )
        command.add_argument(
            "--recipe", metavar="paper|FILE", help="the papers' settings, or YAML that overrides the defaults"
        )
        command.add_argument("--device", default="cpu", help="cpu (default) or cuda")
    for command in (cache, everything):
        command.add_argument("--workers", type=positive, metavar="N", help="(default: one for each core)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_parser(), argv)
