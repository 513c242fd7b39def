"""Small maps and episodes whose right answers can be worked out by hand.

The street runs along x. Lane 0 is at y = 0 and further eastbound lanes lie to its right; one westbound lane lies to its
left. A junction spans JUNCTION, with a stop line just before it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Callable, NamedTuple

import numpy as np
import shapely
import torch

from simulator_accel import BOX, COLOUR, EGO, KIND, Episode, RoadMap, Scenarios, Simulation
from simulator_accel.columns import HISTORY_FRAMES, PLAN_POSES, STEP_SECONDS
from simulator_accel.episode import assign_slots

LANE_WIDTH = 3.5
JUNCTION = (60.0, 80.0)
_ENDS = (-200.0, 500.0)


class Actor(NamedTuple):
    """A box that keeps its speed and heading, and is at (x, y) when the scenario starts."""

    x: float
    y: float = 0.0
    speed: float = 0.0
    heading: float = 0.0
    kind: int = KIND.vehicle
    length: float = 4.5
    width: float = 2.0


def street(lanes: int = 2, limit: float = 15.0, signalised: bool = False) -> RoadMap:
    """Roadblocks "1", "5" and "3" are the eastbound route. A NaN limit is none."""
    offsets = [-LANE_WIDTH * lane for lane in range(lanes)] + [LANE_WIDTH]
    spans = [(_ENDS[0], JUNCTION[0]), (JUNCTION[1], _ENDS[1]), JUNCTION]
    lines = np.array(
        [shapely.LineString([(x, y) for x in (span[::-1] if y > 0 else span)]) for span in spans for y in offsets]
    )
    polygons = shapely.buffer(lines, LANE_WIDTH / 2, cap_style="flat")
    blocks = np.array([2 * span + (y > 0) for span in range(3) for y in offsets])
    block_polygons = np.array([shapely.union_all(polygons[blocks == block]) for block in range(6)])
    count = len(offsets)
    stop_xs = [JUNCTION[0] - 1] * lanes + [JUNCTION[1]]
    stop_lines = [shapely.box(x, y - LANE_WIDTH / 2, x + 1, y + LANE_WIDTH / 2) for x, y in zip(stop_xs, offsets)]
    return RoadMap(
        name=f"street-{lanes}-{limit}-{signalised}",
        origin=np.array([664_000.0, 3_997_000.0]),
        lane_ids=np.arange(100, 100 + len(lines)),
        lane_blocks=blocks,
        lane_limits=np.full(len(lines), limit),
        centrelines=shapely.segmentize(lines, 0.5),  # reactive vehicles, as nuPlan's, never use a last segment
        lane_polygons=polygons,
        boundaries=np.column_stack([shapely.offset_curve(lines, side * LANE_WIDTH / 2) for side in (1, -1)]).ravel(),
        connections=np.array([[lane, count + lane] for lane in range(lanes)] + [[count + lanes, lanes]]),
        stop_lines=np.array(stop_lines if signalised else [shapely.Polygon()] * count),
        block_ids=np.arange(1, 7),
        block_polygons=block_polygons,
        intersections=np.array([shapely.union_all(block_polygons[4:])]),
        areas=block_polygons[:4],
    )


def tiled(road_map: RoadMap, copies: int) -> RoadMap:
    """The map and unconnected copies of it, in a square. Connectors get new indices, which lights must follow."""
    size = np.ptp(shapely.total_bounds(road_map.lane_polygons).reshape(2, 2), axis=0) + 20
    shifts = np.column_stack(np.divmod(np.arange(copies), int(np.ceil(np.sqrt(copies))))) * size

    def moved(shapes: np.ndarray) -> np.ndarray:
        return np.stack([shapely.transform(shapes, shift.__add__) for shift in shifts])

    def counted(values: np.ndarray, stride: float) -> np.ndarray:
        return np.stack([values + copy * stride for copy in range(copies)])

    def lanes_first(values: np.ndarray, each: int = 1) -> np.ndarray:
        return np.concatenate([part.ravel() for part in np.split(values, [each * road_map.first_connector], axis=1)])

    layers = ("stop_lines", "block_polygons", "intersections", "areas", "stop_signs", "yield_lines", "crosswalks")
    return dataclasses.replace(
        road_map,
        name=f"{road_map.name}-x{copies}",
        lane_ids=lanes_first(counted(road_map.lane_ids, road_map.lane_ids.max() + 1)),
        lane_blocks=lanes_first(counted(road_map.lane_blocks, len(road_map.block_ids))),
        lane_limits=lanes_first(counted(road_map.lane_limits, 0)),
        centrelines=lanes_first(moved(road_map.centrelines)),
        lane_polygons=lanes_first(moved(road_map.lane_polygons)),
        boundaries=lanes_first(moved(road_map.boundaries), 2),
        connections=counted(road_map.connections, road_map.first_connector).reshape(-1, 2),
        block_ids=counted(road_map.block_ids, road_map.block_ids.max() + 1).ravel(),
        **{name: moved(getattr(road_map, name)).ravel() for name in layers},
    )


def episode(
    actors: Sequence[Actor] = (),
    road_map: RoadMap | None = None,
    speed: float = 10.0,
    steps: int = 100,
    start: tuple[float, float, float] = (0.0, 0.0, 0.0),
    red_from: float | None = None,
    colour_at: Callable[[float], int | None] | None = None,
) -> Episode:
    """The logged ego holds `speed` from the pose `start`.

    With `red_from`, all lights are green until that second. Or `colour_at` gives their colour, or None, at each second.
    """
    if red_from is not None:
        colour_at = lambda now: COLOUR.red if now >= red_from else COLOUR.green  # noqa: E731
    road_map = road_map or street(signalised=colour_at is not None)
    first = HISTORY_FRAMES - 1
    seconds = np.arange(-first, steps + 2) * STEP_SECONDS
    expert = np.zeros((len(seconds), len(EGO)))
    expert[:, :3] = start + np.outer(seconds * speed, [np.cos(start[2]), np.sin(start[2]), 0])
    expert[:, EGO.speed] = speed
    rows = np.zeros((len(seconds), len(actors), len(BOX)), np.float32)
    for track, actor in enumerate(actors):
        vx, vy = actor.speed * np.cos(actor.heading), actor.speed * np.sin(actor.heading)
        pose = actor.x + vx * seconds, actor.y + vy * seconds, actor.heading
        rows[:, track] = np.column_stack(
            np.broadcast_arrays(1, *pose, vx, vy, actor.length, actor.width, actor.kind, track)
        )
    frames = np.repeat(np.arange(len(seconds)), len(actors))
    signals = range(road_map.first_connector, len(road_map.lane_ids))
    colours = [colour_at and colour_at(round(now, 3)) for now in seconds]
    lights = [[(lane, colour) for lane in signals if colour is not None] for colour in colours]
    return Episode(
        log_name="synthetic",
        token="0123456789abcdef",
        scenario_type="following_lane_without_lead",
        road_map=road_map,
        route=("1", "5", "3"),
        goal=expert[-1:, :2].copy(),
        start=first,
        times=1_600_000_000_000_000 + np.arange(len(seconds)) * 100_000,
        expert=expert,
        boxes=assign_slots(frames, rows.reshape(-1, rows.shape[2]), len(seconds), first),
        lights=np.array([row for rows in lights for row in rows], np.int32).reshape(-1, 2),
        light_bounds=np.cumsum([0, *map(len, lights)]),
    )


def straight_plans(egos: torch.Tensor, speed: float | torch.Tensor) -> torch.Tensor:
    """[B, PLAN_POSES, 3] along each ego's heading, at one speed or at one for each."""
    heading = egos[:, EGO.heading]
    velocity = torch.stack([heading.cos() * speed, heading.sin() * speed, 0 * heading], dim=1)
    seconds = torch.arange(PLAN_POSES, dtype=egos.dtype, device=egos.device) * STEP_SECONDS
    return egos[:, None, :3] + seconds[:, None] * velocity[:, None]


def drive_straight(scene: Episode, speed: float, traffic: str = "replay") -> Simulation:
    """The finished drive of an ego that aims for one speed and never steers."""
    simulation = Simulation(Scenarios([scene]), traffic)
    for _ in range(scene.steps):
        simulation.step(straight_plans(simulation.observation.ego, speed))
    return simulation
