"""Draws the vehicles of a world: what they are, how they are driven, and where they go."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from .boxes import EGO_SIZE
from .kerbside import car_size
from .network import Network, StopLine
from .sumo_tools import element
from .world import World

_MAX_TRIPS = 260  # in a town; more would only jam it


@dataclass(frozen=True)
class Demand:
    flow: tuple[float, float] = (0.035, 0.17)  # the range of vehicles a second on a town's lane
    halts: bool = True  # whether some drivers stop in the road for no reason
    crossing_share: float = 0.0  # of drivers, who wait at a crosswalk that has no light or sign


@dataclass(frozen=True)
class Trip:
    depart: float
    roads: list[int]
    category: str
    size: tuple[float, float, float]
    is_car: bool
    speed_factor: float  # desired speed over the road's

    @property
    def simulated_size(self) -> tuple[float, float, float]:
        """Every car takes up the ego's room, so that any of them can become the ego."""
        return EGO_SIZE if self.is_car else self.size


def draw_trips(rng: np.random.Generator, network: Network, demand: Demand, duration: float) -> list[Trip]:
    highway = network.layout.highway
    onward = defaultdict(set)
    for link in network.links:
        onward[link.from_road].add(link.to_road)
    entries = sorted(set(onward) - {link.to_road for link in network.links})
    # No vehicle appears just before a junction, unless the network has no better way in.
    entries = [entry for entry in entries if network.roads[entry].length > 30.0] or entries or sorted(onward)
    flow_per_lane = np.exp(rng.uniform(*np.log(demand.flow)))
    if highway:
        flow_per_lane = min(0.2 + 2.0 * flow_per_lane, 0.55)
    else:
        entry_lanes = sum(network.roads[entry].section.lanes for entry in entries)
        flow_per_lane = min(flow_per_lane, _MAX_TRIPS / (duration * max(entry_lanes, 1)))
    pace = rng.uniform(0.35, 0.7) if highway and rng.random() < 0.4 else rng.uniform(0.85, 1.05)
    long_share = rng.uniform(0.0, 0.12)
    bicycle_share = 0.0 if highway else rng.choice([0.0, 0.05])

    trips = []
    for entry in entries:
        section = network.roads[entry].section
        count = rng.poisson(flow_per_lane * section.lanes * duration * (1.0 if section.priority > 1 else 0.7))
        for depart in rng.uniform(0, duration, count):
            roads = [entry]
            while choices := sorted(onward[roads[-1]] - set(roads)):
                weights = np.array([network.roads[road].section.lanes for road in choices])
                roads.append(choices[np.searchsorted(weights.cumsum(), rng.uniform(0, weights.sum()))])
            factor = float(np.clip(rng.normal(pace, 0.12 * pace), 0.25, 1.25))
            kind = rng.random()
            if kind < bicycle_share:
                trips.append(Trip(depart, roads, "bicycle", (1.8, 0.65, 1.7), False, factor))
            elif kind < bicycle_share + long_share:
                size = (rng.uniform(6.5, 12.5), rng.uniform(2.3, 2.6), 3.3)
                trips.append(Trip(depart, roads, "vehicle", size, False, 0.9 * factor))
            else:
                trips.append(Trip(depart, roads, "vehicle", car_size(rng), True, factor))
    return sorted(trips, key=lambda trip: trip.depart)


def route_elements(rng: np.random.Generator, world: World, demand: Demand, trips: list[Trip]) -> list[str]:
    """SUMO's route file. A trip's id is its index; blockages are vehicles that never move, with negative ids."""
    network, elements = world.network, []
    for index, blockage in enumerate(world.kerbside.blockages, start=1):
        stop = element("stop", {"lane": f"{blockage.road}_0", "endPos": blockage.end, "duration": 10_000})
        start: dict[str, object] = {"depart": 0, "departLane": 0, "departPos": blockage.end}
        elements += _vehicle(-index, {"length": blockage.length}, start, [blockage.road], stop)
    halt_share = rng.choice([0.0, 0.015] if network.layout.highway else [0.02, 0.12]) * demand.halts
    for index, trip in enumerate(trips):
        lane = 0 if trip.category == "bicycle" else "random" if rng.random() < 0.5 else "best"
        start = {"depart": f"{trip.depart:.1f}", "departLane": lane, "departSpeed": "max"}
        halt = _halt(rng, network, trip) if rng.random() < halt_share else ""
        crossings = [road for road in trip.roads if world.road_map.controls.get(road) == StopLine.PED_CROSSING]
        if crossings and rng.random() < demand.crossing_share:
            halt = element(
                "stop", {"edge": crossings[0], "endPos": -rng.uniform(1, 2.5), "duration": rng.uniform(4, 9)}
            )
        elements += _vehicle(index, _driver(rng, trip), start, trip.roads, halt)
    return elements


def _vehicle(name: int, driver: dict[str, object], start: dict[str, object], roads: list[int], stop: str) -> list[str]:
    route = element("route", {"edges": " ".join(map(str, roads))})
    return [
        element("vType", {"id": f"type{name}", **driver}),
        element("vehicle", {"id": name, "type": f"type{name}", **start}, route + stop),
    ]


def _halt(rng: np.random.Generator, network: Network, trip: Trip) -> str:
    """A short stop in the road, which makes those behind brake hard, queue or pull out."""
    road = trip.roads[rng.integers(len(trip.roads))]
    length = network.roads[road].length
    if length < 100:
        return ""
    return element("stop", {"edge": road, "endPos": length * rng.uniform(0.6, 0.9), "duration": rng.uniform(1, 6)})


def _driver(rng: np.random.Generator, trip: Trip) -> dict[str, object]:
    abrupt = rng.random() < 0.15
    return {
        "length": trip.simulated_size[0],
        "width": trip.simulated_size[1],
        "carFollowModel": "Krauss" if abrupt else "IDM",
        "sigma": 0.1,
        "maxSpeed": rng.uniform(3.5, 7.0) if trip.category == "bicycle" else 34.0,
        "speedFactor": trip.speed_factor,
        "speedDev": 0,
        "accel": rng.uniform(1.1, 2.3) if trip.is_car else rng.uniform(0.7, 1.3),
        "decel": rng.uniform(3.5, 6.0) if abrupt else rng.uniform(2.0, 3.2),
        "tau": rng.uniform(0.9, 1.8),
        "minGap": rng.uniform(1.2, 3.2),
        "jmStoplineGap": rng.uniform(0.8, 2.5),
        "jmStoplineGapMinor": rng.uniform(1.0, 2.0),
        "jmStopSignWait": rng.uniform(1.4, 2.4),
        "jmAllwayStopWait": rng.uniform(1.4, 2.4),
        "lcAssertive": 1.0 if rng.random() < 0.5 else rng.uniform(1.5, 3.5),  # above 1, the driver cuts in
        "lcSpeedGain": 0.0 if trip.category == "bicycle" else rng.uniform(0.2, 2.0),
        "lcKeepRight": 0.0,
        "maxSpeedLat": rng.uniform(0.7, 1.2),
        "lcMaxSpeedLatStanding": 0.0,
        "lcMaxSpeedLatFactor": 0.3,
    }
