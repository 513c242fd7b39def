"""What blocks a lane: parked cars, cones, road works or a crash.

nuPlan's reactive mode drives off any vehicle whose centre is in a lane, unless an object stands in front of it. So
crashes, and half of the parked cars, have cones at both ends.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .kerbside import BARRIER, CONE, SIGN, car_size


class Prop(NamedTuple):
    category: str
    size: tuple[float, float, float]
    along: float  # of its centre, from the obstruction's near end
    back: float  # from the side on which the obstruction is passed to the prop's nearest corner
    turn: float = 0.0

    @property
    def extent(self) -> tuple[float, float]:
        """Its length along the road, and its width across it."""
        (length, width, _), cos, sin = self.size, abs(np.cos(self.turn)), abs(np.sin(self.turn))
        return length * cos + width * sin, length * sin + width * cos


def _in_line(rng: np.random.Generator, props: list[Prop]) -> list[Prop]:
    placed, along = [], 0.0
    for prop in props:
        placed.append(prop._replace(along=along + prop.extent[0] / 2))
        along += prop.extent[0] + rng.uniform(1.0, 2.0)
    return placed


def _coned_off(rng: np.random.Generator, props: list[Prop]) -> list[Prop]:
    first, last = (Prop("traffic_cone", CONE, 0.0, rng.uniform(0.0, 0.4)) for _ in range(2))
    return [first, *props, last]


def _parked(rng: np.random.Generator, count: int) -> list[Prop]:
    sizes = [car_size(rng) if rng.random() < 0.88 else (rng.uniform(6, 9), 2.4, 3.0) for _ in range(count)]
    return [Prop("vehicle", size, 0.0, rng.uniform(0.0, 0.15), rng.normal(0, 0.02)) for size in sizes]


def parked_cars(rng: np.random.Generator) -> tuple[str, list[Prop]]:
    cars = _parked(rng, 1 if rng.random() < 0.8 else 2)
    return "traversing_narrow_lane", _in_line(rng, _coned_off(rng, cars) if rng.random() < 0.5 else cars)


def parked_row(rng: np.random.Generator) -> tuple[str, list[Prop]]:
    return "traversing_narrow_lane", _in_line(rng, _parked(rng, int(rng.integers(2, 6))))


def crash(rng: np.random.Generator) -> tuple[str, list[Prop]]:
    cars = [Prop("vehicle", car_size(rng), 0.0, rng.uniform(0.0, 0.3), rng.uniform(-0.3, 0.3)) for _ in range(2)]
    return "near_multiple_vehicles", _in_line(rng, _coned_off(rng, cars))


def cones(rng: np.random.Generator) -> tuple[str, list[Prop]]:
    """One to three rows across the lane, of cones or of a lost load."""
    load = (rng.uniform(0.4, 1.0), rng.uniform(0.4, 0.7), 0.6)
    category, size = ("traffic_cone", CONE) if rng.random() < 0.75 else ("generic_object", load)
    rows = 0.5 + np.arange(rng.integers(1, 4)) * rng.uniform(2.0, 4.0)
    backs = np.arange(0.0, 2.4, rng.uniform(0.8, 1.2))
    return "near_trafficcone_on_driveable", [Prop(category, size, along, back) for along in rows for back in backs]


def road_works(rng: np.random.Generator) -> tuple[str, list[Prop]]:
    """A sign, a taper that goes on as a fence, and a barrier across the far end."""
    category, size = ("traffic_cone", CONE) if rng.random() < 0.6 else ("barrier", BARRIER)
    length = rng.uniform(8.0, 18.0)
    fence = [Prop(category, size, along, max(1.8 - 0.3 * along, 0.0)) for along in np.arange(2.0, length, 2.4)]
    end = Prop("barrier", BARRIER, length + 1.5, 0.0, np.pi / 2)
    return "near_construction_zone_sign", [Prop("czone_sign", SIGN, 0.2, 1.6), *fence, end]
