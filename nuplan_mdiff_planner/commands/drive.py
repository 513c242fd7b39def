"""`mdiff drive`."""

from __future__ import annotations

import argparse
import copy
import os
import re
import sys

from simulator_accel import Cache

from ..analysis.findings import key_moment
from ..analysis.trace import record
from ..backbones.heads import BASE
from ..policy import Policy
from ..sources import DEMO_SCENES
from ..strategy import Style
from .score import planner_config
from .viewing_options import FILMS, STILLS, check_suffix

_PACE = 2  # times real speed
_PATH = re.compile(r"(~|\.{1,2}|[A-Za-z]:)?[/\\]\S*|\S+\.db")


def _refuse_path(prompt: str) -> None:
    """A word that is also a folder's name, such as `fast`, is a prompt, unless that folder holds scenarios."""
    path = os.path.expanduser(prompt)
    holds_scenarios = any(os.path.isdir(os.path.join(path, name)) for name in ("nuplan-v1.1", "maps", "episodes"))
    if prompt and (_PATH.fullmatch(prompt) or holds_scenarios or (os.sep in prompt and os.path.exists(path))):
        raise ValueError(
            "the prompt is a path, but drive runs only the bundled scenes; "
            "to draw a scenario of your own, run: mdiff explain DATA_ROOT SCENARIO --out drive.gif"
        )


def _drivers(policy: Policy, intensity: float, all_styles: bool) -> dict[str, Policy]:
    """By label: every style under the same orders, or else base with none beside what was asked for."""
    if all_styles:
        styles = [Style(strategy=name, intensity=intensity) for name in policy.model.heads.styles]
        drivers = {style.label: copy.copy(policy) for style in styles}
        for style in styles:
            drivers[style.label].set_style(style)
        return drivers
    has_orders = any(request.has_orders or (request and seconds) for seconds, _, request in policy.prompts)
    label = policy.style.label + ", as told" * has_orders
    return {BASE.label: Policy(policy.model, policy.sampling), label: policy}


def drive(args: argparse.Namespace) -> int:
    if args.words is not None and args.prompt is not None:
        raise ValueError("give the prompt once, with or without --prompt")
    args.prompt = args.words or args.prompt
    _refuse_path(args.words or "")
    check_suffix(args.out, (*FILMS, *STILLS))
    config, is_still = planner_config(args), args.out.suffix.lower() in STILLS
    policy = config.policy()
    drivers = _drivers(policy, config.intensity, args.all_styles)
    episodes = Cache(DEMO_SCENES).episodes()
    if args.scene is not None and not 1 <= args.scene <= len(episodes):
        raise ValueError(f"--scene must be from 1 to {len(episodes)}")
    if args.scene or is_still:
        episodes = [episodes[(args.scene or 1) - 1]]

    print("Driving. The first run compiles the engine, which takes a minute or two.", flush=True)
    print(f"{'scene':38}{'style':20}{'score':>6}{'m/s':>7}{'m/s3':>7}")
    drives = []
    for label, driver in drivers.items():
        drives.append(record(episodes, driver, label, args.traffic, config.device))
        for trace in drives[-1]:
            metrics = trace.review.metrics
            figures = f"{trace.score:6.1f}{metrics['mean_speed']:7.2f}{metrics['mean_jerk']:7.2f}"
            print(f"{trace.episode.scenario_type[:36]:38}{trace.label:20}{figures}", flush=True)
            for receipt in trace.receipts:
                print(f"    {receipt}", file=sys.stderr)
    from ..analysis.pictures import write_film, write_still

    scenes = list(zip(*drives))
    if is_still:
        write_still(args.out, scenes[0], key_moment(scenes[0][0]), args.show_words)
    else:
        write_film(args.out, scenes, _PACE, args.show_words)
    print(f"Wrote {args.out}")
    return 0
