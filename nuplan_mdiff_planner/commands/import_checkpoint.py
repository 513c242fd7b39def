"""`mdiff import-checkpoint`."""

from __future__ import annotations

import argparse

from ..backbones.checkpoint import save_checkpoint
from ..backbones.diffusion_planner.importer import import_checkpoint
from ..strategy import STRATEGIES


def run(args: argparse.Namespace) -> None:
    if args.out.exists():
        raise FileExistsError(f"{args.out} exists already; remove it, or choose another --out")
    settings = args.args or args.model.with_name("args.json")
    save_checkpoint(args.out, *import_checkpoint(args.model, settings, STRATEGIES, args.ema))
    print(f"Wrote {args.out}. Every style drives as base until `mdiff-train grpo` tunes it.")
