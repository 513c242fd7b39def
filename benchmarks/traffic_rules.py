"""Counts red lights run and stop signs obeyed on a cache, from the drives and the map alone."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import shapely

from benchmarks.scores import driver_named
from nuplan_mdiff_planner.evaluation import closed_loop
from simulator_accel import BOX, EGO, HISTORY_FRAMES, KIND, METRIC, STATUS, Cache, Scenarios, Simulation
from simulator_accel.kernel_api import PACIFICA

STANDSTILL = 0.1  # m/s
REACH = 4.0  # m from the bumper to a stop line within which a stop counts
LONG_WAIT = 40  # steps of standing at a line with nothing moving nearby, and nothing in the way
NEARBY, IN_THE_WAY = 45.0, 10.0  # m


def record(episodes, driver, traffic):
    """The egos [B, steps, EGO], whether the road about each is clear [B, steps], and the metrics."""
    simulation, egos, clear = Simulation(Scenarios(episodes), traffic), [], []
    for _ in closed_loop(simulation, driver):
        seen = simulation.observation
        ego = seen.ego.numpy().copy()
        boxes = seen.boxes[range(len(ego)), seen.status[:, STATUS.step].long() % HISTORY_FRAMES].numpy()
        apart = boxes[..., BOX.x] - ego[:, [EGO.x]] + 1j * (boxes[..., BOX.y] - ego[:, [EGO.y]])
        apart *= np.exp(-1j * ego[:, [EGO.heading]])
        range_by_kind = np.where(boxes[..., BOX.kind] == KIND.pedestrian, NEARBY / 3, NEARBY)
        moving = (np.hypot(boxes[..., BOX.vx], boxes[..., BOX.vy]) > 0.35) & (np.abs(apart) < range_by_kind)
        ahead = (np.abs(apart.imag) < 2.5) & (np.abs(apart) < PACIFICA.front + IN_THE_WAY)
        egos.append(ego)
        clear.append(~((boxes[..., BOX.present] > 0) & (moving | ahead) & (apart.real > 0)).any(1))
    return np.stack(egos, 1), np.stack(clear, 1), simulation.metrics().numpy()


def stop_signs(episode, egos, clear):
    """How many stop lines the ego came to, how many of them it stood still at, and at how many it waited needlessly."""
    facing = np.column_stack([np.cos(egos[:, EGO.heading]), np.sin(egos[:, EGO.heading])])
    bumpers = shapely.points(egos[:, :2] + PACIFICA.front * facing)
    path, counts = shapely.LineString(egos[:, :2] + PACIFICA.centre * facing), np.zeros(3, int)
    for line in episode.road_map.stop_signs:
        distances = shapely.distance(bumpers, line)
        ahead = shapely.get_coordinates(shapely.shortest_line(bumpers[0], line))[1] - egos[0, :2]
        if distances[0] < REACH and ahead @ facing[0] <= PACIFICA.front:  # it began on the line, or past it
            continue
        noses = shapely.linestrings(np.stack([egos[:, :2], egos[:, :2] + (PACIFICA.front + REACH) * facing], 1))
        standing = shapely.intersects(noses, line) & (np.abs(egos[:, EGO.speed]) < STANDSTILL)
        if path.intersects(line) or standing.any():
            counts += 1, standing.any(), not path.intersects(line) and (standing & clear)[-LONG_WAIT:].all()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("traffic", choices=("replay", "reactive"))
    parser.add_argument("driver", nargs="?", default="default", help="as in scores.py")
    options = parser.parse_args()
    cache, driver = Cache(options.cache), driver_named(options.driver)
    totals, scores, faults = np.zeros(3, int), [], {"red lights run": [], "signs missed": [], "needless waits": []}
    for first in range(0, len(cache), 100):
        episodes = cache.select(range(len(cache))[first : first + 100]).episodes()
        for episode, egos, clear, metrics in zip(episodes, *record(episodes, driver, options.traffic)):
            met, stopped, waited = counts = stop_signs(episode, egos[: episode.steps], clear[: episode.steps])
            totals += counts
            scores.append(100 * metrics[METRIC.score])
            for names, at_fault in zip(
                faults.values(), (not metrics[METRIC.red_light_compliance], stopped < met, waited)
            ):
                names += [episode.log_name] * bool(at_fault)
    print(json.dumps({"score": np.mean(scores), "signs met": int(totals[0]), "stopped at": int(totals[1]), **faults}))


if __name__ == "__main__":
    main()
