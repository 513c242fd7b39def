"""Counts what drivers decide on a cache: overtakes, drives outside the route's lanes, and abandoned manoeuvres."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import shapely

from benchmarks.scores import driver_named
from nuplan_mdiff_planner.evaluation import closed_loop, confidence_interval
from nuplan_mdiff_planner.policy import FALLBACK
from nuplan_mdiff_planner.scene.layout import MANOEUVRE, OBJECT, OWN
from simulator_accel import BOX, EGO, METRIC, Cache, Scenarios, Simulation
from simulator_accel.kernel_api import NONE, PACIFICA

CHANGES = {MANOEUVRE.change_left, MANOEUVRE.change_right}


def leaves_route(episode, egos):
    """Whether the car's centre ever left the route's roadblocks and the junctions, as for the opposite lane."""
    road_map, heading = episode.road_map, egos[:, EGO.heading]
    blocks = road_map.block_polygons[np.isin(road_map.block_ids.astype(str), episode.route)]
    centres = shapely.points(egos[:, :2] + PACIFICA.centre * np.column_stack([np.cos(heading), np.sin(heading)]))
    inside = shapely.STRtree([*blocks, *road_map.intersections]).query(centres, "dwithin", 0.05)[0]
    return len(set(inside)) < len(egos)


def overtakes(episode, egos, slot):
    """Whether the car ends ahead of the logged box that first held it back."""
    seen = episode.boxes[episode.start : episode.start + len(egos), slot]
    last = np.flatnonzero(seen[:, BOX.present])[-1]
    apart, heading = seen[last, [BOX.x, BOX.y]] - egos[last, :2], egos[last, EGO.heading]
    return apart @ [np.cos(heading), np.sin(heading)] < 0


def measure(episodes, driver, traffic):
    """A row of measures for each episode."""
    simulation, egos, manoeuvres, fallbacks = Simulation(Scenarios(episodes), traffic), [], [], []
    leaders, rows = np.full(len(episodes), NONE), np.arange(len(episodes))
    for context, decision in closed_loop(simulation, driver):
        own = context.scene.own.numpy()
        slots = context.scene.objects.numpy()[rows, own[:, OWN.blocker].astype(int), OBJECT.slot]
        first = (leaders == NONE) & (own[:, OWN.blocker] != NONE)
        leaders[first] = slots[first]
        egos.append(simulation.observation.ego.numpy().copy())
        manoeuvres.append(own[:, OWN.manoeuvre].copy())
        fallbacks.append((decision.chosen == FALLBACK).numpy())
    columns = (np.stack(column, 1) for column in (egos, manoeuvres, fallbacks))
    for episode, ego, chosen, fallback, leader, metrics in zip(
        episodes, *columns, leaders, simulation.metrics().numpy()
    ):
        ego, chosen = ego[: episode.steps], chosen[: episode.steps]
        yield {
            "score": 100 * metrics[METRIC.score],
            "collided": metrics[METRIC.no_ego_at_fault_collisions] < 1,
            "wrong way": metrics[METRIC.driving_direction_compliance] < 1,
            "ran a light": metrics[METRIC.red_light_compliance] < 1,
            "fallback share": fallback[: episode.steps].mean(),
            "began a manoeuvre": (chosen != MANOEUVRE.keep_lane).any(),
            "turned back": any({before, after} == CHANGES for before, after in zip(chosen, chosen[1:])),
            "left the route's lanes": leaves_route(episode, ego),
            "overtook": traffic == "replay" and chosen.any() and leader != NONE and overtakes(episode, ego, leader),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("traffic", choices=("replay", "reactive"))
    parser.add_argument("drivers", nargs="+", help="as in scores.py")
    options = parser.parse_args()
    cache = Cache(options.cache)
    for name in options.drivers:
        parts = (cache.select(range(len(cache))[first : first + 100]) for first in range(0, len(cache), 100))
        rows = [row for part in parts for row in measure(part.episodes(), driver_named(name), options.traffic)]
        means = {key: round(float(np.mean([row[key] for row in rows])), 4) for key in rows[0]}
        interval = round(confidence_interval(np.array([row["score"] for row in rows])), 2)
        print(json.dumps({"driver": name, "scenarios": len(rows), "interval": interval, **means}), flush=True)


if __name__ == "__main__":
    main()
