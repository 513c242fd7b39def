"""A road on which one scripted drive is set, with traffic that leaves the ego the gap it takes."""

from __future__ import annotations

from typing import Callable

import numpy as np
import shapely

from . import curves
from .boxes import EGO_SIZE, Boxes
from .kerbside import car_size
from .network import Link, Road
from .scenario import Take
from .timing import LOG_STEPS, STEP
from .tracks import LEAST_GAP, LOGGED, TIMES, Track, track_through
from .world import World

BUSY, LIGHT = (1.8, 3.6), (3.0, 16.0)  # ranges of the seconds between vehicles


class Stage:
    """Stations are measured along the ego's track, and `inward` offsets from its lane's centre, away from the kerb."""

    def __init__(
        self, rng: np.random.Generator, world: World, road: int, lane: int, onward: Link | None = None
    ) -> None:
        self.rng, self.world, self.index, self.lane = rng, world, road, lane
        self.road = world.network.roads[road]
        self.track = track_through(world.network, road, lane, onward)
        self.start = curves.locate(self.track.line, self.road.lane_line(lane)[0])
        self.end = self.start + self.road.length
        self.clock = rng.uniform(10.0, 200.0)
        self._traffic: list[Boxes] = []
        self._cast: list[Boxes] = []
        self._props: list[Boxes] = []
        self._lines_in_use: list[np.ndarray] = []

    def left(self, inward: float) -> float:
        return -self.road.kerb_side * inward

    def pose(self, station: float, inward: float, turn: float = 0.0) -> tuple[np.ndarray, float]:
        """A position and a heading, which is turned away from the kerb by `turn`."""
        point, heading = curves.pose_at(self.track.line, station)
        return point + self.left(inward) * curves.leftward(heading), float(heading) + self.left(turn)

    def place(
        self, category: str, size: tuple[float, float, float], station: float, inward: float, turn: float
    ) -> None:
        position, heading = self.pose(station, inward, turn)
        self._props.append(
            Boxes.standing(np.array([category]), np.array([size]), np.array([[*position, heading]]), LOG_STEPS)
        )

    def add_vehicle(self, stations: np.ndarray) -> None:
        """Adds a car on the ego's track that is part of the plot, and so is never taken out."""
        self._cast.append(self.track.vehicles(stations, np.array([car_size(self.rng)])))
        self._lines_in_use.append(self.track.line)

    def add_traffic(
        self,
        near: float,
        lanes: dict[int, tuple[float, float]],
        oncoming: tuple[float, float],
        pace: float | None = None,
    ) -> None:
        """Fills the given lanes of the road, and the oncoming ones, around a station, at the given headways."""
        for lane, headways in lanes.items():
            self.add_stream(self.index, lane, near, headways, pace)
        opposite = self.world.network.oncoming(self.index, near - self.start)
        if opposite is not None:
            for lane in range(self.world.network.roads[opposite].section.lanes):
                self.add_stream(opposite, lane, near, oncoming)

    def add_stream(
        self, road: int, lane: int, near: float, headways: tuple[float, float], pace: float | None = None
    ) -> None:
        """Sends cars along any lane, past a station of the ego's track."""
        is_own = (road, lane) == (self.index, self.lane)
        track = self.track if is_own else track_through(self.world.network, road, lane)
        here = curves.locate(track.line, self.pose(near, 0.0)[0])
        pace = pace or self.rng.uniform(0.7, 1.0)
        speed = pace * float(track.speed_at(here))
        starts = here + 60.0 - np.cumsum(EGO_SIZE[0] + speed * self.rng.uniform(*headways, size=20))
        starts = starts[starts > here - 60.0 - speed * (TIMES[-1] - TIMES[0])]
        if len(starts):
            stations = track.drive(self.clock, starts, pace * self.rng.uniform(0.95, 1.0, len(starts)))
            self._traffic.append(track.vehicles(stations, np.array([car_size(self.rng) for _ in starts])))
            self._lines_in_use.append(track.line)

    def drive_ego(self, path: Track, start: float, hold: float, until: float, *, from_rest: bool = False) -> np.ndarray:
        """The ego's stations on its path, when it may not pass station `hold` before the time `until`."""
        barrier = np.where(until > TIMES, hold + LEAST_GAP, np.inf)
        return path.drive(self.clock, np.array([start]), self.rng.uniform(0.85, 0.98, 1), barrier, from_rest=from_rest)

    def take(self, scenario_type: str, path: Track, stations: np.ndarray, time_margin: float = 1.6) -> Take:
        """Leaves out the traffic that would be on the same spot as the ego within `time_margin` seconds."""
        ego = path.vehicles(stations, np.array([EGO_SIZE]))
        traffic = [group.only(~_crowds(group, ego, time_margin)) for group in self._traffic]
        # Scripted vehicles do not swerve, so what reaches into their lanes is left out.
        fixed = self.world.kerbside.boxes(LOG_STEPS)
        outlines = shapely.polygons(fixed.during(slice(1)).corners()[:, 0].transpose(1, 0, 2))
        in_the_way = shapely.dwithin(shapely.MultiLineString(self._lines_in_use), outlines, 1.4)
        in_the_way |= fixed.touches(ego, margin=0.5).any(axis=0)
        for prop in self._props:
            in_the_way |= fixed.during(slice(1)).touches(prop.during(slice(1)), margin=0.5)[0]
        others = Boxes.joined([*self._cast, *traffic, *self._props, fixed.only(~in_the_way)])
        return Take(scenario_type, ego, others, path.roads, self.clock + TIMES[LOGGED])


def _crowds(vehicles: Boxes, ego: Boxes, time_margin: float) -> np.ndarray:
    """Which vehicles would meet the ego if it came a little earlier or later."""
    steps, reach = np.arange(LOG_STEPS), round(time_margin / STEP)
    crowding = np.zeros(len(vehicles.size), dtype=bool)
    for shift in range(-reach, reach + 1, 2):
        crowding |= vehicles.touches(ego.during(np.clip(steps + shift, 0, LOG_STEPS - 1)), margin=0.25).any(axis=0)
    return crowding


def draw_road(rng: np.random.Generator, world: World, is_suitable: Callable[[int, Road], bool]) -> int | None:
    """One of the suitable roads, by length."""
    roads = world.network.roads
    lengths = np.array([road.length * is_suitable(index, road) for index, road in enumerate(roads)])
    return int(rng.choice(len(roads), p=lengths / lengths.sum())) if lengths.any() else None
