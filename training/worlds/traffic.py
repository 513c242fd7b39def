"""Runs SUMO, and turns its output into motion that a real vehicle could make."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from . import curves, sumo_tools
from .boxes import SMOOTHING_STEPS, Boxes
from .demand import Demand, Trip, draw_trips, route_elements
from .kerbside import Kerbside
from .network import Network, mirrored
from .timing import STEP
from .world import World

_RECORDED = 110.0


@dataclass(frozen=True)
class Traffic:
    start_time: float  # of the first step, on the signals' clock
    trips: list[Trip]
    boxes: Boxes  # one for each trip; headings are unwrapped
    road: np.ndarray  # (steps, trips) the road and lane nearest to each vehicle
    lane: np.ndarray
    to_end: np.ndarray  # (steps, trips) metres from each centre to the end of that road
    swerve: np.ndarray  # (steps, trips) metres moved aside for something at the kerb


def _run_sumo(rng: np.random.Generator, network: Network, routes: list[str], warm_up: float) -> list[str]:
    """Lines of the time, the vehicle, its position and its angle."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "network.xml").write_bytes(network.xml)
        sumo_tools.run(
            "sumo",
            {
                "net-file": folder / "network.xml",
                "route-files": sumo_tools.write_xml(folder / "routes.xml", "routes", routes),
                "seed": rng.integers(2**31),
                "end": warm_up + _RECORDED,
                "step-length": STEP,
                "step-method.ballistic": True,
                "lanechange.duration": rng.uniform(3.0, 4.5),
                "collision.action": "none",
                "time-to-teleport": -1,
                "max-depart-delay": 5,
                "ignore-route-errors": True,
                "no-step-log": True,
                "precision": 3,
                "device.fcd.begin": warm_up,
                "fcd-output": folder / "motion.csv",
                "fcd-output.attributes": "id,x,y,angle",
                "fcd-output.skip-empty": True,
            },
        )
        return (folder / "motion.csv").read_text().splitlines()[1:]


def simulate(rng: np.random.Generator, world: World, demand: Demand) -> Traffic | None:
    """Returns None if the roads stayed empty."""
    network, kerbside = world.network, world.kerbside
    warm_up = 70.0 if network.layout.highway else 30.0
    trips = draw_trips(rng, network, demand, warm_up + _RECORDED)
    lines = _run_sumo(rng, network, route_elements(rng, world, demand, trips), warm_up)
    rows = np.loadtxt(lines, delimiter=";", ndmin=2) if lines else np.zeros((0, 5))
    rows = rows[rows[:, 1] >= 0]
    if not len(rows):
        return None
    seen, column = np.unique(rows[:, 1].astype(int), return_inverse=True)
    trips = [trips[index] for index in seen]
    lengths = np.array([trip.simulated_size[0] for trip in trips])

    # SUMO gives the front bumper, and degrees clockwise from north.
    forward = mirrored(curves.direction(np.radians(90 - rows[:, 4])), network.kerb_side)
    centres = mirrored(rows[:, 2:4], network.kerb_side) - forward * lengths[column, None] / 2
    road, lane, to_end, shift = _locate(network, kerbside, centres)

    row_at = np.full((round(_RECORDED / STEP), len(trips)), -1)
    row_at[np.rint((rows[:, 0] - warm_up) / STEP).astype(int), column] = np.arange(len(rows))
    row_at, present = _hold_ends(row_at)
    categories, sizes = np.array([trip.category for trip in trips]), np.array([trip.size for trip in trips])
    boxes = Boxes.driven(
        categories, sizes, (centres + shift)[row_at], curves.bearing(forward[row_at[0]]), lengths, present
    )
    swerve = np.linalg.norm(shift, axis=1)
    return Traffic(warm_up, trips, boxes, road[row_at], lane[row_at], to_end[row_at], swerve[row_at])


def _hold_ends(row_at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeats each vehicle's first and last row, and marks the steps that smoothing leaves undistorted."""
    steps = np.arange(len(row_at))[:, None]
    first, last = (row_at >= 0).argmax(axis=0), len(row_at) - 1 - (row_at[::-1] >= 0).argmax(axis=0)
    margin = 3 * SMOOTHING_STEPS
    held = np.take_along_axis(row_at, np.clip(steps, first, last), axis=0)
    return held, (steps >= first + margin) & (steps <= last - margin)


def _locate(network: Network, kerbside: Kerbside, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """The road and lane nearest to each point, the road left ahead, and the shift around what stands at the kerb."""
    samples = []
    for index, road in enumerate(network.roads):
        away = road.away_from_kerb
        for lane in range(road.section.lanes):
            labels = np.tile([index, lane, road.section.lane_width / 2], (len(away), 1))
            swerve, to_end = kerbside.swerves[index] * (lane == 0), road.length - road.stations
            samples.append(np.column_stack([road.lane_line(lane), away, swerve, to_end, labels]))
    table = np.concatenate(samples)
    distance, nearest = cKDTree(table[:, :2]).query(centres)
    point, away, (swerve, to_end, road_index, lane_index, half_width) = (
        table[nearest, :2],
        table[nearest, 2:4],
        table[nearest, 4:].T,
    )
    # The shift fades as a vehicle leaves the lane, sideways or into a junction.
    aside = np.maximum(np.abs(((centres - point) * away).sum(axis=1)), distance - 0.5)
    shift = away * (swerve * np.clip(1 - aside / half_width, 0, 1))[:, None]
    return road_index.astype(int), lane_index.astype(int), to_end, shift
