"""`mdiff drive`."""

from __future__ import annotations

import argparse
import os
import re

from simulator_accel import Cache

from ..analysis.findings import key_moment
from ..analysis.trace import record, style_label
from ..backbones.heads import BASE
from ..language import interpret
from ..language.command import llm_from_arguments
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


def drive(args: argparse.Namespace) -> int:
    _refuse_path(args.prompt or "")
    check_suffix(args.out, (*FILMS, *STILLS))
    config, is_still = planner_config(args), args.out.suffix.lower() in STILLS
    policy, chosen, llm = config.policy(), config.style, llm_from_arguments(args)
    if config.prompt is not None:
        asked = interpret(config.prompt, llm)
        print(f"The prompt asks for {style_label(asked)}" if asked else "The prompt asks for no style")
        chosen = asked or chosen
    styles = [BASE] if chosen.strategy == BASE.strategy else [BASE, chosen]
    if args.all_styles:
        styles = [Style(strategy=name, intensity=config.intensity) for name in policy.model.heads.strategies]
    episodes = Cache(DEMO_SCENES).episodes()
    if args.scene is not None and not 1 <= args.scene <= len(episodes):
        raise ValueError(f"--scene must be from 1 to {len(episodes)}")
    if args.scene or is_still:
        episodes = [episodes[(args.scene or 1) - 1]]

    print("Driving. The first run compiles the engine, which takes a minute or two.", flush=True)
    print(f"{'scene':38}{'style':20}{'score':>6}{'m/s':>7}{'m/s3':>7}")
    drives = []
    for style in styles:
        policy.set_style(style)
        drives.append(record(episodes, policy, style_label(style), args.traffic, config.device))
        for trace in drives[-1]:
            metrics = trace.review.metrics
            figures = f"{trace.score:6.1f}{metrics['mean_speed']:7.2f}{metrics['mean_jerk']:7.2f}"
            print(f"{trace.episode.scenario_type[:36]:38}{trace.label:20}{figures}", flush=True)
    from ..analysis.pictures import write_film, write_still

    scenes = list(zip(*drives))
    if is_still:
        write_still(args.out, scenes[0], key_moment(scenes[0][0]))
    else:
        write_film(args.out, scenes, _PACE)
    print(f"Wrote {args.out}")
    return 0
