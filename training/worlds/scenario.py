"""Chooses egos in a world, and builds a scenario around each one whose drive is a fair task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from . import curves, fairness
from .boxes import EGO_SIZE, Boxes
from .events import Drive, find_drives
from .lights import RED, with_gaps, without_amber
from .pedestrians import draw_pedestrians
from .perception import RANGE, perceive
from .road_map import Connector, Roadblock, RoadblockConnector
from .timing import FRAME_PERIOD, FRAMES_PER_STEP, HISTORY_STEPS, SCENARIO_STEPS, START_FRAME, STEP
from .world import World

_SIGNAL_RANGE = 70.0
_TRIES_PER_EVENT = 12


@dataclass(frozen=True)
class Scenario:
    scenario_type: str
    ego: Boxes
    others: Boxes
    route: list[int]
    goal: tuple[float, float, float]  # x, y, heading
    signals: dict[int, np.ndarray]  # for each nearby connector, its reported colour in each frame


def draw_scenarios(rng: np.random.Generator, world: World, event_shares: dict[str, float]) -> Iterator[Scenario]:
    """Yields scenarios until the world has no more. No two share a stretch of one vehicle's drive."""
    drives = find_drives(rng, world, event_shares)
    used: list[Drive] = []
    while drives:
        shares = np.array([event_shares[event] for event in drives])
        event = str(rng.choice(list(drives), p=shares / shares.sum()))
        for _ in range(min(_TRIES_PER_EVENT, len(drives[event]))):
            drive = drives[event].pop()
            if any(drive.vehicle == old.vehicle and abs(drive.start - old.start) < SCENARIO_STEPS for old in used):
                continue
            scenario = _build(rng, world, drive)
            if scenario is not None:
                used.append(drive)
                yield scenario
                break
        if not drives[event]:
            del drives[event]
        if set(drives) == {"wait"}:
            return


def _build(rng: np.random.Generator, world: World, drive: Drive) -> Scenario | None:
    traffic = world.traffic
    vehicles = traffic.boxes.during(drive.steps)
    ego = replace(vehicles.only([drive.vehicle]), size=np.array([EGO_SIZE]))
    if (
        not fairness.moves_plausibly(ego)
        or not shapely.contains_xy(world.drivable_area, ego.corners().reshape(-1, 2)).all()
    ):
        return None
    times = traffic.start_time + STEP * np.arange(drive.steps.start, drive.steps.stop)
    route = _route(world, drive, ego)
    on_route = [each for part in route if isinstance(part, RoadblockConnector) for each in part.connectors]
    has_amber = rng.random() < 0.8
    if (
        not route
        or not fairness.obeys_lights(ego, on_route, times, has_amber)
        or not fairness.obeys_stop_signs(ego, world.network, traffic.trips[drive.vehicle].roads)
    ):
        return None

    fixed = world.obstacles
    poses = np.column_stack([fixed.position[0], fixed.heading[0]])
    others = Boxes.joined([vehicles, Boxes.standing(fixed.category, fixed.size, poses, len(times))])
    closest = others.distance_to(ego).min(axis=0)
    closest[drive.vehicle] = np.inf
    if not fairness.is_safe(world.road_map, ego, others.only(closest < 40.0)):
        return None
    people = draw_pedestrians(rng, world, ego, others.only(closest < 50.0))
    others = _at_frame_rate(Boxes.joined([others.only(closest < RANGE), *people]))
    ego = _at_frame_rate(ego)

    last = route[-1]
    assert isinstance(last, Roadblock)
    final_lane = last.lanes[0].centre
    frame_times = times[0] + FRAME_PERIOD * np.arange(len(ego.position))
    signals = _report_lights(rng, world, ego, on_route, frame_times, has_amber)
    goal = (*final_lane[-1], curves.headings(final_lane)[-1])
    return Scenario(drive.scenario_type, ego, perceive(rng, ego, others), [part.id for part in route], goal, signals)


def _route(world: World, drive: Drive, ego: Boxes) -> list[Roadblock | RoadblockConnector]:
    """From the ego's roadblock to well past where it stops; empty if the road ends too soon for that."""
    route = world.road_map.route(world.traffic.trips[drive.vehicle].roads)
    blocks = [part for part in route if isinstance(part, Roadblock)]
    # Roadblocks and connectors alternate, and these lines each span one of each.
    starts = [block.lanes[0].centre[0] for block in blocks[1:]]
    lines = [np.vstack([block.lanes[0].centre, *starts[i : i + 1]]) for i, block in enumerate(blocks)]
    axis = shapely.LineString(np.concatenate(lines))
    ends = np.cumsum([curves.stations(line)[-1] for line in lines])
    begin, finish = shapely.line_locate_point(axis, shapely.points(ego.position[[HISTORY_STEPS, -1], 0]))
    speed = ego.speed[:, 0].max()
    if ends[-1] - finish < 30.0 + 3.0 * speed:
        return []
    first, last = np.searchsorted(ends, [begin - EGO_SIZE[0], finish + 100.0 + 8.0 * speed])
    return route[2 * first : 2 * last + 1]


def _report_lights(
    rng: np.random.Generator, world: World, ego: Boxes, on_route: list[Connector], times: np.ndarray, has_amber: bool
) -> dict[int, np.ndarray]:
    approaches = defaultdict(list)
    for connector in world.road_map.signals():
        if np.linalg.norm(ego.position[::10, 0] - connector.lane.centre[0], axis=1).min() < _SIGNAL_RANGE:
            approaches[connector.stop_line].append(connector)
    has_gaps = rng.random() < 0.7
    reported: dict[int, np.ndarray] = {}
    for stop_line, connectors in approaches.items():
        colours = np.stack([each.signal.colours(times) for each in connectors if each.signal], axis=1)
        colours = colours if has_amber else without_amber(colours)
        # A gap matters most while the ego closes on its red light.
        closing = np.zeros(len(times), dtype=bool)
        for own in on_route:
            if own.signal and own.stop_line == stop_line:
                to_line = fairness.to_line(ego, own.lane.centre)
                closing |= (own.signal.colours(times) == RED) & (to_line > 0) & (to_line < 5.0 * ego.speed[:, 0])
        closing[: START_FRAME + 10] = False
        if has_gaps:
            colours = with_gaps(rng, colours, FRAME_PERIOD, START_FRAME, closing)
        reported.update(zip((each.lane.id for each in connectors), colours.T))
    return reported


def _at_frame_rate(boxes: Boxes) -> Boxes:
    steps = np.arange(len(boxes.position))
    frames = np.arange(steps[-1] * FRAMES_PER_STEP + 1) / FRAMES_PER_STEP
    # A spline is linear in its values, so one set of weights serves every box.
    weights = CubicSpline(steps, np.eye(len(steps)))(frames)
    motion = boxes.position, boxes.heading, boxes.velocity
    position, heading, velocity = (np.tensordot(weights, values, axes=1) for values in motion)
    present = boxes.present[np.floor(frames).astype(int)] & boxes.present[np.ceil(frames).astype(int)]
    return Boxes(boxes.category, boxes.size, position, heading, velocity, present)
