"""Builds a scenario around an ego's drive, if that drive is a fair task."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from . import curves, fairness
from .boxes import EGO_SIZE, Boxes
from .lights import RED, with_gaps, without_amber
from .pedestrians import Halt, crossing_before, draw_pedestrians
from .perception import RANGE, perceive
from .road_map import Connector, Roadblock, RoadblockConnector
from .timing import FRAME_PERIOD, FRAMES_PER_STEP, HISTORY_STEPS, LOG_STEPS, START_FRAME
from .world import World

_SIGNAL_RANGE = 70.0
_FRAME_STEPS = np.arange((LOG_STEPS - 1) * FRAMES_PER_STEP + 1) / FRAMES_PER_STEP
# A spline is linear in its values, so one set of weights serves every box.
_FRAME_WEIGHTS = CubicSpline(np.arange(LOG_STEPS), np.eye(LOG_STEPS))(_FRAME_STEPS)


@dataclass(frozen=True)
class Take:
    """The motion of the ego and of everything but people, for the steps of a log."""

    scenario_type: str
    ego: Boxes
    others: Boxes
    roads: list[int]  # the ego's
    times: np.ndarray  # on the signals' clock
    halt: Halt | None = None  # of a vehicle that waits for people to cross


@dataclass(frozen=True)
class Scenario:
    scenario_type: str
    ego: Boxes
    others: Boxes
    route: list[int]
    goal: tuple[float, float, float]  # x, y, heading
    signals: dict[int, np.ndarray]  # for each nearby connector, its reported colour in each frame


def build_scenario(rng: np.random.Generator, world: World, take: Take) -> Scenario | None:
    ego, others = take.ego, take.others
    if not ego.present.all() or not fairness.moves_plausibly(ego):
        return None
    if not shapely.contains_xy(world.drivable_area, ego.corners().reshape(-1, 2)).all():
        return None
    route = _route(world, take.roads, ego)
    on_route = [each for part in route if isinstance(part, RoadblockConnector) for each in part.connectors]
    has_amber = rng.random() < 0.8
    closest = others.distance_to(ego).min(axis=0)
    if not (
        route
        and fairness.obeys_lights(ego, on_route, take.times, has_amber)
        and fairness.obeys_stop_signs(ego, world.network, take.roads)
        and fairness.is_safe(world.road_map, ego, others.only(closest < 40.0))
    ):
        return None
    near = others.only(closest < 50.0)
    people = crossing_before(rng, world, take.halt, ego, near) if take.halt else []
    if take.halt and not people:
        return None
    people += draw_pedestrians(rng, world, ego, near)
    others = _at_frame_rate(Boxes.joined([others.only(closest < RANGE), *people]))
    ego = _at_frame_rate(ego)

    last = route[-1]
    assert isinstance(last, Roadblock)
    final_lane = last.lanes[0].centre
    frame_times = take.times[0] + FRAME_PERIOD * np.arange(len(ego.position))
    signals = _report_lights(rng, world, ego, on_route, frame_times, has_amber)
    goal = (*final_lane[-1], curves.headings(final_lane)[-1])
    return Scenario(take.scenario_type, ego, perceive(rng, ego, others), [part.id for part in route], goal, signals)


def _route(world: World, roads: list[int], ego: Boxes) -> list[Roadblock | RoadblockConnector]:
    """From the ego's roadblock to well past where it stops; empty if the road ends too soon for that."""
    route = world.road_map.route(roads)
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
    motion = boxes.position, boxes.heading, boxes.velocity
    position, heading, velocity = (np.tensordot(_FRAME_WEIGHTS, values, axes=1) for values in motion)
    present = boxes.present[np.floor(_FRAME_STEPS).astype(int)] & boxes.present[np.ceil(_FRAME_STEPS).astype(int)]
    return Boxes(boxes.category, boxes.size, position, heading, velocity, present)
