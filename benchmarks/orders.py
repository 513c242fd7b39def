"""Gives each order in closed loop, with reactive traffic, and measures whether it was carried out."""

from __future__ import annotations

import argparse
import copy
import functools
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
import torch

from benchmarks.order_cases import LANE, OVERTAKING_SECONDS, Start
from benchmarks.scores import driver_named
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.language import Request, TimedRequest
from nuplan_mdiff_planner.orders import Chauffeur, Receipt
from nuplan_mdiff_planner.orders.pace import Pace
from nuplan_mdiff_planner.orders.situation import kerb_side
from nuplan_mdiff_planner.policy import FALLBACK, Policy
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.layout import LINE, MANOEUVRE, OWN, STATIONS_BEHIND
from nuplan_mdiff_planner.scene.route_context import route_context_for
from simulator_accel import BOX, EGO, HISTORY_FRAMES, METRIC, STATUS, Cache, Episode, Scenarios, Simulation
from simulator_accel.kernel_api import FAR

_BATCH, _DEADLINE, _RESUME = 50, 100, 90  # scenarios, and steps
_AT_REST = 0.05  # m/s
_CHANGES = (MANOEUVRE.change_left, MANOEUVRE.change_right)


class Drive(NamedTuple):
    name: str
    start: Start
    egos: np.ndarray  # [steps, EGO]
    own: np.ndarray  # [steps, OWN]
    boxes: np.ndarray  # [steps, slots, BOX]
    ceilings: np.ndarray  # [steps] the ceiling speed at the ego
    fallbacks: np.ndarray  # [steps]
    metrics: np.ndarray
    pace: Pace  # at the end
    receipts: list[Receipt]

    @property
    def speeds(self) -> np.ndarray:
        return abs(self.egos[:, EGO.speed])

    @property
    def centres(self) -> np.ndarray:
        heading = self.egos[:, EGO.heading]
        return self.egos[:, :2] + self.start.own.centre * np.column_stack([np.cos(heading), np.sin(heading)])


def drive(episodes: Sequence[Episode], policy: Policy, prompts: dict[float, Request]) -> list[Drive]:
    simulation, policy, steps = Simulation(Scenarios(episodes), "reactive"), copy.copy(policy), []
    seen, rows = simulation.observation, np.arange(len(episodes))
    in_lane = torch.zeros_like(simulation.episodes)
    first = SceneContext(route_context_for(simulation.scenarios), seen, simulation.episodes, options=in_lane).scene
    policy.prompts = tuple(TimedRequest(seconds, "", request) for seconds, request in prompts.items())
    chauffeur = Chauffeur(policy, len(episodes))
    for context, decision in closed_loop(simulation, chauffeur):
        boxes = context.seen.boxes[rows, context.seen.status[:, STATUS.step] % HISTORY_FRAMES]
        ceilings = context.scene.line[:, STATIONS_BEHIND, LINE.ceiling]
        parts = context.seen.ego, context.scene.own, boxes, ceilings, decision.chosen == FALLBACK
        steps.append([part.numpy().copy() for part in parts])
    columns, metrics = [np.stack(column, 1) for column in zip(*steps)], simulation.metrics().numpy()
    return [
        Drive(
            episode.log_name,
            Start(episode, first.line[row].numpy(), first.own[row].numpy(), columns[2][row, 0]),
            *(column[row, : episode.steps] for column in columns),
            metrics[row],
            chauffeur.books[row].pace,
            chauffeur.receipts[row],
        )
        for row, episode in enumerate(episodes)
    ]


# Each of these says whether an order was carried out, or gives None for a drive that cannot show it.


def keeps_speed(drive: Drive) -> bool:
    """It gets down to the cap, and is never 0.3 m/s over it from then on."""
    after = drive.speeds[round(10 * drive.receipts[0].applied_at) :] - drive.pace.speed
    return bool(after.min() < 0.05 and after[np.argmax(after < 0.05) :].max() <= 0.3)


def keeps_gap(drive: Drive) -> bool | None:
    """Within 15% for the last 2 s, behind a leader that it has had for 10 s and could have caught up with."""
    gaps, speeds = drive.own[-_DEADLINE:, OWN.leader_gap], drive.speeds[-_DEADLINE:]
    wanted = drive.pace.gap + drive.pace.headway * speeds
    if gaps.max() >= FAR or abs(np.diff(gaps)).max() > 2 or speeds[-40:].min() < 3:
        return None
    is_held_back = (drive.ceilings[-_DEADLINE:] - speeds)[-60:].min() < 1 and gaps[-20:].mean() > wanted[-1]
    return None if is_held_back else bool(abs(gaps / wanted - 1)[-20:].max() <= 0.15)


def stops(drive: Drive) -> bool:
    """And stays there."""
    after = drive.speeds[10:]
    return bool(after[-1] < _AT_REST and after[np.argmax(after < _AT_REST) :].max() < 0.2)


def goes_on(drive: Drive) -> bool | None:
    """Over 1 m/s by the end, unless a stop line or something in its lane is within 10 m."""
    own = OWN._make(drive.own[-1])
    if drive.speeds[_RESUME + 20 :].max() > 1:
        return True
    is_held = min(own.stop_line, own.road_end, own.waiting_place) - own.station - own.front < 10 or own.leader_gap < 10
    return None if is_held else False


def changes_lane(side: int, drive: Drive) -> bool | None:
    """Its centre is at least 0.8 of a lane aside within 10 s."""
    if not drive.start.has_room_to_change(side):
        return None
    ahead, left = drive.start.locate(drive.centres[:_DEADLINE])
    return bool((side * left[ahead < 225] > 0.8 * LANE).any())


def overtakes(drive: Drive) -> bool | None:
    """Its centre is ahead of the leader's within 10 s."""
    start = drive.start
    if start.leader is None:
        return None
    boxes = drive.boxes[:_DEADLINE]
    steps, slots = np.nonzero(boxes[..., BOX.present] * (boxes[..., BOX.track] == start.boxes[start.leader, BOX.track]))
    path = boxes[steps, slots][:, [BOX.x, BOX.y]]
    if not start.has_room_to_overtake(np.hypot(*np.diff(path[steps <= 10 * OVERTAKING_SECONDS], axis=0).T).sum()):
        return None
    apart, heading = drive.centres[steps] - path, drive.egos[steps, EGO.heading]
    return bool((apart[:, 0] * np.cos(heading) + apart[:, 1] * np.sin(heading) > 0).any())


def pulls_over(drive: Drive) -> bool | None:
    """At rest within 10 s, outside junctions, and with no lane between it and the kerb."""
    start = drive.start
    if not start.has_room_to_pull_over():
        return None
    (ahead,), (left,) = start.locate(drive.centres[_DEADLINE, None])
    is_by_kerb = not start.is_lane(ahead, left + kerb_side(start.map) * 0.8 * LANE) and not start.is_junction(ahead)
    return bool(drive.speeds[_DEADLINE] < _AT_REST and is_by_kerb)


def keeps_lane(drive: Drive) -> bool:
    """It chooses no lane change. One that the route demands is reported as a refusal."""
    return not np.isin(drive.own[:, OWN.manoeuvre], _CHANGES).any()


class Order(NamedTuple):
    roads: str  # the cache that it is given on
    prompts: dict[float, Request]
    verdict: Callable[[Drive], bool | None]


ORDERS = {
    "speed": Order("mix", {1: Request(speed=7)}, keeps_speed),
    "speed_change": Order("mix", {1: Request(speed_change=-3)}, keeps_speed),
    "stop": Order("mix", {1: Request(action="stop")}, stops),
    "resume": Order("mix", {0: Request(action="stop"), _RESUME / 10: Request(action="resume")}, goes_on),
    "pull_over": Order("mix", {0: Request(action="pull_over")}, pulls_over),
    "gap": Order("lanes", {0: Request(gap=20, action="keep_lane")}, keeps_gap),
    "headway": Order("lanes", {0: Request(headway=2.5, action="keep_lane")}, keeps_gap),
    "gap_change": Order("lanes", {0: Request(action="keep_lane"), 3: Request(gap_change=6)}, keeps_gap),
    "change_left": Order("lanes", {0: Request(action="change_left")}, functools.partial(changes_lane, 1)),
    "change_right": Order("lanes", {0: Request(action="change_right")}, functools.partial(changes_lane, -1)),
    "overtake": Order("lanes", {0: Request(action="overtake")}, overtakes),
    "keep_lane": Order("lanes", {0: Request(action="keep_lane")}, keeps_lane),
}


def faults(drives: Sequence[Drive]) -> dict[str, float]:
    metrics = np.array([drive.metrics for drive in drives])
    return {
        "scenarios": len(drives),
        "at-fault collisions": int((metrics[:, METRIC.no_ego_at_fault_collisions] < 1).sum()),
        "off the road": int((metrics[:, METRIC.drivable_area_compliance] < 1).sum()),
        "lights run": int((metrics[:, METRIC.red_light_compliance] < 1).sum()),
        "speed limit compliance": round(metrics[:, METRIC.speed_limit_compliance].mean(), 4),
        "fallback share": round(np.concatenate([drive.fallbacks for drive in drives]).mean(), 4),
    }


def report(order: Order, drives: Sequence[Drive], unordered: Sequence[Drive]) -> dict:
    verdicts = {drive.name: order.verdict(drive) for drive in drives}
    figures = {"cases": sum(verdict is not None for verdict in verdicts.values())}
    figures["carried out"] = sum(map(bool, verdicts.values()))
    if order.verdict not in (keeps_speed, keeps_gap, goes_on):
        figures["without the order"] = sum(bool(order.verdict(drive)) for drive in unordered)
    return {
        **figures,
        **faults(drives),
        "receipts": Counter(drive.receipts[-1].status for drive in drives),
        "missed": [name for name, verdict in verdicts.items() if verdict is False],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mix", type=Path, help="a cache of the default mix")
    parser.add_argument("lanes", type=Path, help="a cache of the situations slow_leader and blockage_next_lane")
    parser.add_argument("--scenarios", type=int, default=200, help="taken evenly from each (default: 200)")
    parser.add_argument("--only", nargs="+", choices=ORDERS, default=list(ORDERS))
    parser.add_argument("--driver", default="default", help="as in scores.py")
    options = parser.parse_args()
    torch.set_num_threads(1)
    policy = driver_named(options.driver)
    for roads in dict.fromkeys(ORDERS[name].roads for name in options.only):
        cache = Cache(getattr(options, roads))
        chosen = range(len(cache))[:: max(len(cache) // options.scenarios, 1)][: options.scenarios]
        batches = [cache.select(chosen[at : at + _BATCH]).episodes() for at in range(0, len(chosen), _BATCH)]
        unordered = [one for batch in batches for one in drive(batch, policy, {})]
        print(json.dumps({"order": None, "roads": roads, **faults(unordered)}), flush=True)
        for name in (name for name in options.only if ORDERS[name].roads == roads):
            drives = [one for batch in batches for one in drive(batch, policy, ORDERS[name].prompts)]
            print(json.dumps({"order": name, "roads": roads, **report(ORDERS[name], drives, unordered)}), flush=True)


if __name__ == "__main__":
    main()
