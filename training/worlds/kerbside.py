"""What stands still in a world: parked cars, double-parked cars, road works and street furniture."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import shapely

from . import curves
from .boxes import EGO_SIZE, Boxes
from .network import Network, Road

CONE, BARRIER, SIGN = (0.35, 0.35, 0.7), (2.0, 0.5, 1.0), (0.4, 0.9, 1.4)
_SWERVE_LENGTH = 14.0


@dataclass(frozen=True)
class Blockage:
    """A stretch of a kerb lane that traffic must change lanes to pass."""

    road: int
    end: float
    length: float


@dataclass(frozen=True)
class Forecourt:
    """A pick-up bay or a car park beside a road's kerb lane."""

    road: int
    start: float
    end: float
    depth: float  # from the lane's edge
    is_car_park: bool
    area: shapely.Polygon


@dataclass
class Kerbside:
    # For each road and each point of its axis: how far from the kerb lane's centre a car moves to get by.
    swerves: list[np.ndarray]
    blockages: list[Blockage] = field(default_factory=list)
    forecourts: list[Forecourt] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    sizes: list[tuple[float, float, float]] = field(default_factory=list)
    poses: list[tuple[float, float, float]] = field(default_factory=list)

    def boxes(self, frames: int) -> Boxes:
        sizes, poses = np.reshape(self.sizes, (-1, 3)), np.reshape(self.poses, (-1, 3))
        return Boxes.standing(np.array(self.categories, dtype=str), sizes, poses, frames)


def car_size(rng: np.random.Generator) -> tuple[float, float, float]:
    scale = rng.beta(3, 3)
    return 3.7 + 1.9 * scale, 1.65 + 0.5 * scale + rng.uniform(0, 0.1), 1.4 + 0.6 * scale


def furnish(rng: np.random.Generator, network: Network, *, blocked_lanes: bool, forecourts: bool) -> Kerbside:
    kerbside = Kerbside([np.zeros(len(road.axis)) for road in network.roads])
    if network.layout.highway:
        return kerbside
    parking_share = rng.choice([0.0, 0.85], p=[0.45, 0.55])
    blockage_share = rng.choice([0.0, 0.4]) * blocked_lanes
    for index, road in enumerate(network.roads):
        if road.section.is_fast or index in network.layout.roundabout:
            continue
        kerb = _Kerb(rng, kerbside, network, index)
        if forecourts and road.length > 70 and rng.random() < 0.6 and kerb.add_forecourt():
            continue
        if road.section.lanes > 1 and road.length > 110 and rng.random() < blockage_share:
            kerb.block_lane()
        elif rng.random() < parking_share:
            kerb.park_cars()
        elif road.length > 60 and rng.random() < 0.12:
            kerb.narrow_with_cones()
        kerb.add_furniture()
    return kerbside


class _Kerb:
    """Places objects along one road, by arc length and by distance outside its kerb lane."""

    def __init__(self, rng: np.random.Generator, kerbside: Kerbside, network: Network, index: int) -> None:
        self.rng, self.kerbside, self.index = rng, kerbside, index
        self.road: Road = network.roads[index]
        self.along = self.road.stations
        self.road_index = network.road_index
        section = self.road.section
        # Beside another lane, a car may lean over the line a little.
        room = section.lane_width + (0.35 if section.lanes > 1 else 0.0) - EGO_SIZE[1] - 0.5
        self.max_intrusion = max(room, 0.0)

    def is_near_other_road(self, shape: shapely.Geometry) -> bool:
        return bool((self.road_index.query(shape, predicate="dwithin", distance=1.3) != self.index).any())

    def add_forecourt(self) -> bool:
        """Returns whether there was room."""
        rng = self.rng
        is_car_park = rng.random() < 0.4
        depth = rng.uniform(15.0, 22.0) if is_car_park else rng.uniform(2.7, 3.6)
        length = rng.uniform(28.0, 45.0)
        start = rng.uniform(8.0, self.road.length - length - 15.0)
        within = (self.along > start) & (self.along < start + length)
        area = curves.between(self.road.kerb_line(0.0)[within], self.road.kerb_line(depth)[within])
        if not area.is_valid or self.is_near_other_road(area):
            return False
        self.kerbside.forecourts.append(Forecourt(self.index, start, start + length, depth, is_car_park, area))
        return True

    def place(self, category: str, size: tuple[float, float, float], station: float, beyond: float) -> None:
        road = self.road
        heading = np.interp(station, self.along, road.headings)
        lateral = road.kerb_side * (road.section.lane_width / 2 + beyond)
        x, y = [np.interp(station, self.along, values) for values in road.axis.T] + lateral * curves.leftward(heading)
        if self.is_near_other_road(shapely.Point(x, y)):
            return
        self.kerbside.categories.append(category)
        self.kerbside.sizes.append(size)
        self.kerbside.poses.append((x, y, heading + self.rng.normal(0, 0.015)))

    def intrude(self, category: str, size: tuple[float, float, float], station: float, intrusion: float) -> None:
        """Places an object that reaches `intrusion` metres into the lane, and makes traffic swerve around it."""
        clear = size[0] / 2 + EGO_SIZE[0] / 2 + 1.0
        swerve = intrusion + EGO_SIZE[1] / 2 + 0.45 - self.road.section.lane_width / 2
        if swerve > 0.1 and min(station, self.along[-1] - station) < clear + _SWERVE_LENGTH * min(swerve, 0.8):
            return
        self.place(category, size, station, size[1] / 2 - intrusion)
        fade = curves.ease((np.abs(self.along - station) - clear) / _SWERVE_LENGTH)
        profile = self.kerbside.swerves[self.index]
        np.maximum(profile, swerve * (1 - fade), out=profile)

    def park_cars(self) -> None:
        rng = self.rng
        # Cars stand against the kerb, so what the shoulder cannot hold is in the lane.
        usual = max(2.1 - self.road.section.shoulder, rng.uniform(-0.4, 0.7))
        occupancy = rng.uniform(0.25, 0.95)
        station = rng.uniform(5, 12)
        while station < self.along[-1] - 7:
            size = car_size(rng) if rng.random() < 0.95 else (rng.uniform(6, 8), 2.4, 3.0)
            if rng.random() < occupancy:
                intrusion = min(usual, self.max_intrusion) + rng.uniform(-0.3, 0.0)
                self.intrude("vehicle", size, station + size[0] / 2, intrusion)
            station += size[0] + rng.uniform(0.8, 2.5)

    def narrow_with_cones(self) -> None:
        rng = self.rng
        category, size = ("traffic_cone", CONE) if rng.random() < 0.6 else ("barrier", BARRIER)
        start, intrusion = rng.uniform(20, self.along[-1] - 35), min(rng.uniform(0.0, 1.2), self.max_intrusion)
        for station in start + np.arange(rng.integers(2, 9)) * rng.uniform(2.2, 4.0):
            self.intrude(category, size, min(station, self.along[-1]), intrusion)

    def block_lane(self) -> None:
        rng, width = self.rng, self.road.section.lane_width
        end = rng.uniform(70, self.along[-1] - 35)
        if rng.random() < 0.6:
            size = car_size(rng) if rng.random() < 0.7 else (rng.uniform(6, 11), 2.5, 3.2)
            length = size[0]
            self.place("vehicle", size, end - length / 2, -rng.uniform(0.6, width / 2))
        else:
            length = rng.uniform(14, 28)
            self.place("czone_sign", SIGN, end - length, -0.5)
            category, size = ("traffic_cone", CONE) if rng.random() < 0.7 else ("barrier", BARRIER)
            for distance in np.arange(1.5, length, 2.5):
                self.place(category, size, end - length + distance, -min(0.5 + distance * 0.3, width - 0.6))
        # The extra length keeps traffic from pulling out so late that it clips the obstacle.
        self.kerbside.blockages.append(Blockage(self.index, end, length + 7.0))

    def add_furniture(self) -> None:
        rng = self.rng
        for station in rng.uniform(0, self.along[-1], rng.poisson(self.along[-1] * rng.uniform(0, 0.025))):
            size = (rng.uniform(0.3, 1.0), rng.uniform(0.3, 0.8), rng.uniform(0.6, 1.8))
            self.place("generic_object", size, station, self.road.section.shoulder + rng.uniform(0.7, 2.5))
