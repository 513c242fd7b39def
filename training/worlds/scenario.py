"""Chooses egos in a world, and builds a scenario around each one whose drive is a fair task."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from . import curves
from .boxes import EGO_SIZE, Boxes
from .events import EVENT_SHARES, HISTORY_STEPS, SCENARIO_STEPS, Drive, find_drives
from .pedestrians import draw_pedestrians
from .perception import RANGE, perceive
from .road_map import Connector, Roadblock, RoadblockConnector
from .traffic import STEP
from .world import World

FRAME_PERIOD = 0.05
_FRAMES_PER_STEP = round(STEP / FRAME_PERIOD)
START_FRAME = HISTORY_STEPS * _FRAMES_PER_STEP
END_FRAME = START_FRAME + SCENARIO_STEPS * _FRAMES_PER_STEP
_SIGNAL_RANGE = 70.0
_TRIES_PER_EVENT = 12


@dataclass(frozen=True)
class Scenario:
    scenario_type: str
    ego: Boxes
    others: Boxes
    route: list[int]
    goal: tuple[float, float, float]  # x, y, heading
    signals: dict[int, np.ndarray]  # for each nearby connector, whether it is green in each frame


def draw_scenarios(rng: np.random.Generator, world: World, signalised: bool) -> Iterator[Scenario]:
    """Yields scenarios until the world has no more. No two share a stretch of one vehicle's drive."""
    drives = find_drives(rng, world, signalised)
    used: list[Drive] = []
    while drives:
        shares = np.array([EVENT_SHARES[event] for event in drives])
        event = str(rng.choice(list(drives), p=shares / shares.sum()))
        for _ in range(min(_TRIES_PER_EVENT, len(drives[event]))):
            drive = drives[event].pop()
            if any(drive.vehicle == old.vehicle and abs(drive.start - old.start) < SCENARIO_STEPS for old in used):
                continue
            scenario = _build(rng, world, drive, signalised)
            if scenario is not None:
                used.append(drive)
                yield scenario
                break
        if not drives[event]:
            del drives[event]
        if set(drives) == {"wait"}:
            return


def _build(rng: np.random.Generator, world: World, drive: Drive, signalised: bool) -> Scenario | None:
    traffic = world.traffic
    vehicles = traffic.boxes.during(drive.steps)
    ego = replace(vehicles.only([drive.vehicle]), size=np.array([EGO_SIZE]))
    if not _moves_plausibly(ego) or not shapely.contains_xy(world.drivable_area, ego.corners().reshape(-1, 2)).all():
        return None
    times = traffic.start_time + STEP * np.arange(drive.steps.start, drive.steps.stop)
    route = _route(world, drive, ego)
    on_route = [each for part in route if isinstance(part, RoadblockConnector) for each in part.connectors]
    entered = _signals_entered(ego, on_route, times)
    if not route or not all(entered) or (signalised and not entered):
        return None

    fixed = world.obstacles
    poses = np.column_stack([fixed.position[0], fixed.heading[0]])
    others = Boxes.joined([vehicles, Boxes.standing(fixed.category, fixed.size, poses, len(times))])
    closest = others.distance_to(ego).min(axis=0)
    closest[drive.vehicle] = np.inf
    if not _is_safe(ego, others.only(closest < 40.0)):
        return None
    people = draw_pedestrians(rng, world, ego, others.only(closest < 50.0))
    others = _at_frame_rate(Boxes.joined([others.only(closest < RANGE), *people]))
    ego = _at_frame_rate(ego)

    last = route[-1]
    assert isinstance(last, Roadblock)
    final_lane = last.lanes[0].centre
    frame_times = times[0] + FRAME_PERIOD * np.arange(len(ego.position))
    signals = {
        signal.lane.id: signal.is_green(frame_times)
        for signal in world.road_map.signals()
        if np.linalg.norm(ego.position[::10, 0] - signal.lane.centre[0], axis=1).min() < _SIGNAL_RANGE
    }
    goal = (*final_lane[-1], curves.headings(final_lane)[-1])
    return Scenario(drive.scenario_type, ego, perceive(rng, ego, others), [part.id for part in route], goal, signals)


def _moves_plausibly(ego: Boxes) -> bool:
    """Whether a car could steer the whole drive, and starts it within nuPlan's comfort bounds."""
    speed = ego.speed[:, 0]
    acceleration = np.gradient(speed, STEP)
    yaw_rate = np.gradient(ego.heading[:, 0], STEP)
    start = slice(HISTORY_STEPS - 3, HISTORY_STEPS + 6)
    return bool(
        (np.abs(yaw_rate) < np.minimum(0.27 * speed + 0.02, 0.95)).all()
        and np.abs(yaw_rate * speed).max() < 4.8
        and -5.0 < acceleration.min() <= acceleration.max() < 3.0
        and -2.5 < acceleration[start].min() <= acceleration[start].max() < 2.0
        and np.abs(np.gradient(acceleration, STEP)[start]).max() < 2.5
        and np.abs(yaw_rate * speed)[start].max() < 3.0
    )


def _is_safe(ego: Boxes, others: Boxes) -> bool:
    """Whether the ego touches nothing, and is on no collision course when the scenario starts."""
    if others.touches(ego, margin=0.15).any():
        return False

    def coasting(boxes: Boxes) -> Boxes:
        now = boxes.during(slice(HISTORY_STEPS, HISTORY_STEPS + 1))
        lead_times = np.arange(0.2, 1.5, 0.2)[:, None, None]
        moved = now.position + lead_times * now.speed[..., None] * curves.direction(now.heading)
        return replace(now, position=moved, present=np.repeat(now.present, len(lead_times), axis=0))

    return not coasting(others).touches(coasting(ego), margin=0.0).any()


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


def _signals_entered(ego: Boxes, connectors: list[Connector], times: np.ndarray) -> list[bool]:
    """For each signalised connector that the ego's front enters, whether it was green then or just before."""
    front = ego.position[:, 0] + curves.direction(ego.heading[:, 0]) * EGO_SIZE[0] / 2
    entered = []
    for connector in connectors:
        if connector.green is None:
            continue
        line = connector.lane.centre
        past = (front - line[0]) @ (line[1] - line[0]) > 0
        crossing = past[1:] & ~past[:-1] & (np.linalg.norm(front[1:] - line[0], axis=1) < 6.0)
        entered += [bool(connector.is_green(np.array([time - 1.0, time])).any()) for time in times[1:][crossing]]
    return entered


def _at_frame_rate(boxes: Boxes) -> Boxes:
    steps = np.arange(len(boxes.position))
    frames = np.arange(steps[-1] * _FRAMES_PER_STEP + 1) / _FRAMES_PER_STEP
    # A spline is linear in its values, so one set of weights serves every box.
    weights = CubicSpline(steps, np.eye(len(steps)))(frames)
    motion = boxes.position, boxes.heading, boxes.velocity
    position, heading, velocity = (np.tensordot(weights, values, axes=1) for values in motion)
    present = boxes.present[np.floor(frames).astype(int)] & boxes.present[np.ceil(frames).astype(int)]
    return Boxes(boxes.category, boxes.size, position, heading, velocity, present)
