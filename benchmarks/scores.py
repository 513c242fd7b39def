"""Scores drivers in the engine on a cache. Each is compared, scenario by scenario, with the first."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from nuplan_mdiff_planner.evaluation import confidence_interval, evaluate
from nuplan_mdiff_planner.policy import Driver, fallback_driver
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.training.imitation.teacher import teacher_driver
from simulator_accel import METRIC, Cache

RULE_MADE = {"fallback": fallback_driver, "teacher": teacher_driver}


def driver_named(name: str) -> Driver:
    if name in RULE_MADE:
        return RULE_MADE[name]
    return PlannerConfig(**dict(pair.split("=", 1) for pair in name.split(",") if pair != "default")).policy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("traffic", choices=("replay", "reactive"))
    parser.add_argument("drivers", nargs="+", help="default, fallback, teacher, or planner keys as KEY=VALUE,KEY=VALUE")
    options = parser.parse_args()
    episodes, first = Cache(options.cache), None
    for name in options.drivers:
        outcome = evaluate(episodes, driver_named(name), options.traffic, progress=True)
        first = outcome.scores if first is None else first
        measured = {
            **dict(zip(METRIC._fields, outcome.metrics.mean(axis=0))),
            "score": outcome.scores.mean(),
            "interval": confidence_interval(outcome.scores),
            "gain": (outcome.scores - first).mean(),
            "gain_interval": confidence_interval(outcome.scores - first),
            "collided": (outcome.metrics[:, METRIC.no_ego_at_fault_collisions] < 1).mean(),
            "fallback_share": outcome.fallback_share,
        }
        print(
            json.dumps({"driver": name, **{key: round(float(value), 4) for key, value in measured.items()}}), flush=True
        )


if __name__ == "__main__":
    main()
