"""`mdiff-train generate`."""

from __future__ import annotations

import argparse
from pathlib import Path

from nuplan_mdiff_planner.commands.options import positive

# Spelled out, so that --help does not load the generator.
_SITUATIONS = (
    "mix, ordinary, signals, stop_sign, crossing, queue, blockage, slow_leader, lane_change, roundabout, u_turn, "
    "single_track, off_lane"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="DATA_ROOT", type=Path)
    parser.add_argument("--scenarios", type=positive, default=100, metavar="N", help="(default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="sets with different seeds share no map (default: 0)")
    parser.add_argument("--situation", default="mix", metavar="NAME", help=f"{_SITUATIONS} (default: mix)")
    parser.add_argument("--signalised", action="store_true", help="short for --situation signals")
    parser.add_argument("--network", type=Path, metavar="FILE", help="a SUMO network (.net.xml or .gz) to drive on")
    parser.add_argument("--workers", type=positive, metavar="N", help="(default: one for each core)")


def run(args: argparse.Namespace) -> None:
    import torch

    from .generate import generate

    workers = args.workers or torch.get_num_threads()
    generate(
        args.out,
        args.scenarios,
        args.seed,
        workers=workers,
        signalised=args.signalised,
        situation=args.situation,
        network=args.network,
    )
