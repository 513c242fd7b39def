"""`mdiff drive`."""

from __future__ import annotations

import argparse
from pathlib import Path

from simulator_accel import METRIC, Cache, Scenarios, Simulation

from ..analysis.rendering import Recording, write_animation
from ..backbones.heads import BASE
from ..evaluation import closed_loop
from ..language import interpret
from ..language.command import llm_from_arguments
from ..strategy import Style
from .score import planner_config

DEMO_SCENES = Path(__file__).parents[1] / "demo"


def _label(style: Style) -> str:
    return (
        style.strategy
        if style.intensity == 1 or style.strategy == BASE.strategy
        else f"{style.strategy} {style.intensity:.0%}"
    )


def drive(args: argparse.Namespace) -> int:
    if args.out.suffix.lower() != ".gif":
        raise ValueError(f"--out must name a .gif file, not {args.out}")
    config = planner_config(args)
    policy, chosen, llm = config.policy(), config.style, llm_from_arguments(args)
    if config.prompt is not None:
        asked = interpret(config.prompt, llm)
        print(f"The prompt asks for {_label(asked)}" if asked else "The prompt asks for no style")
        chosen = asked or chosen
    styles = [BASE] if chosen.strategy == BASE.strategy else [BASE, chosen]
    if args.all_styles:
        styles = [Style(strategy=name, intensity=config.intensity) for name in policy.model.heads.strategies]
    episodes = Cache(DEMO_SCENES).episodes()
    if args.scene is not None:
        if not 1 <= args.scene <= len(episodes):
            raise ValueError(f"--scene must be from 1 to {len(episodes)}")
        episodes = [episodes[args.scene - 1]]

    print("Driving. The first run compiles the engine, which takes a minute or two.", flush=True)
    scenarios, recordings = Scenarios(episodes, config.device), []
    print(f"{'scene':38}{'style':20}{'score':>6}{'m/s':>7}{'m/s3':>7}")
    for style in styles:
        policy.set_style(style)
        simulation, recording = Simulation(scenarios, args.traffic), Recording(_label(style))
        for _, decision in closed_loop(simulation, policy):
            recording.add(simulation.observation, decision)
        recordings.append(recording)
        for episode, row in zip(episodes, simulation.metrics().tolist()):
            figures = f"{100 * row[METRIC.score]:6.1f}{row[METRIC.mean_speed]:7.2f}{row[METRIC.mean_jerk]:7.2f}"
            print(f"{episode.scenario_type[:36]:38}{recording.label:20}{figures}")
    write_animation(args.out, episodes, recordings)
    print(f"Wrote {args.out}")
    return 0
