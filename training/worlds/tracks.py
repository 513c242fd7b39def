"""Scripted driving: lines that follow a lane across junctions, and IDM along them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import minimum_filter1d

from . import curves
from .boxes import EGO_SIZE, Boxes
from .lights import GREEN, Signal
from .network import POINT_SPACING, Link, Network
from .timing import HISTORY_STEPS, LOG_STEPS, STEP

_SPARE_STEPS = 5  # before and after the log, where smoothing distorts the motion
TIMES = STEP * (np.arange(LOG_STEPS + 2 * _SPARE_STEPS) - _SPARE_STEPS - HISTORY_STEPS)  # from the scenario's start
LOGGED = slice(_SPARE_STEPS, -_SPARE_STEPS)
LEAST_GAP = 2.0  # m that IDM keeps from whatever stops it

_REACH = 320.0  # m before and after a track's own road
_SHARPEST_TURN = 0.6  # rad
_HEADWAY, _ACCELERATION, _BRAKING, _HARDEST_BRAKING = 1.2, 1.6, 2.0, 3.5
_BEND_ACCELERATION, _SLOWING = 2.0, 1.0  # m/s²


@dataclass(frozen=True)
class Track:
    line: np.ndarray
    limits: np.ndarray  # m/s at each point
    roads: list[int]
    signals: list[tuple[np.ndarray, Signal]]  # each with the point at which it stops traffic

    @cached_property
    def stations(self) -> np.ndarray:
        return curves.stations(self.line)

    @cached_property
    def cruise_speeds(self) -> np.ndarray:
        """The limits, lowered for bends and for slowing gently towards them."""
        squared = np.minimum(self.limits**2, _BEND_ACCELERATION / (np.abs(curves.curvatures(self.line)) + 1e-6))
        run_up = 2 * _SLOWING * self.stations
        return np.sqrt(np.minimum.accumulate((squared + run_up)[::-1])[::-1] - run_up)

    def speed_at(self, station: np.ndarray | float) -> np.ndarray:
        return np.interp(station, self.stations, self.cruise_speeds)

    def detour(self, left: float, leave: float, back: float, ramp: float) -> Track:
        """Moves `left` metres aside from station `leave`, and returns from station `back`, each over `ramp` metres."""
        share = curves.ease((self.stations - leave) / ramp) - curves.ease((self.stations - back) / ramp)
        return replace(self, line=curves.offset(self.line, left * share))

    def slowed(self, speed: float, start: float, end: float) -> Track:
        within = (self.stations > start) & (self.stations < end)
        return replace(self, limits=np.where(within, np.minimum(self.limits, speed), self.limits))

    def joined_from(self, position: np.ndarray, heading: float, station: float) -> Track:
        """Starts at a pose off the track, and meets it at a station."""
        first = min(int(np.searchsorted(self.stations, station)), len(self.line) - 2)
        lead_in = curves.join(np.array([position - curves.direction(heading), position]), self.line[first:], 0.5)[:-1]
        limits = np.append(np.full(len(lead_in), self.limits[first]), self.limits[first:])
        return replace(self, line=np.vstack([lead_in, self.line[first:]]), limits=limits)

    def drive(
        self,
        clock: float,
        starts: np.ndarray,
        paces: np.ndarray,
        barrier: np.ndarray | float = np.inf,
        *,
        from_rest: bool = False,
    ) -> np.ndarray:
        """The (times, vehicles) stations of a column of cars, front first, which obey the lights on `clock`.

        Each aims for its pace times the cruise speed. The first keeps its centre short of the barrier's station at
        each time.
        """
        barriers = np.broadcast_to(barrier, TIMES.shape)
        lights = [
            (curves.locate(self.line, point) - EGO_SIZE[0] / 2 + 1.0, signal.colours(clock + TIMES) != GREEN)
            for point, signal in self.signals
        ]
        station, speed = starts, paces * self.speed_at(starts) * (not from_rest)
        result = np.empty((len(TIMES), len(starts)))
        for step in range(len(TIMES)):
            result[step] = station
            gap = np.concatenate([barriers[step : step + 1], station[:-1] - EGO_SIZE[0]]) - station
            closing = speed - np.concatenate([[0.0], speed[:-1]])
            for line, is_closed in lights:
                if is_closed[step]:
                    stops = (line - station < gap) & (line - station > speed**2 / (2 * _HARDEST_BRAKING))
                    gap, closing = np.where(stops, line - station, gap), np.where(stops, speed, closing)
            wanted_gap = LEAST_GAP + speed * np.maximum(_HEADWAY + closing / (2 * np.sqrt(_ACCELERATION * _BRAKING)), 0)
            wanted_speed = paces * self.speed_at(station + speed)
            change = _ACCELERATION * (1 - (speed / wanted_speed) ** 4 - (wanted_gap / np.maximum(gap, 0.1)) ** 2)
            speed = np.maximum(speed + STEP * np.maximum(change, -_HARDEST_BRAKING), 0.0)
            station = station + STEP * speed
        return result

    def vehicles(self, stations: np.ndarray, sizes: np.ndarray) -> Boxes:
        """Boxes at (times, vehicles) stations, for the steps of the log. They are absent beyond the track's ends."""
        position, heading = curves.pose_at(self.line, stations)
        # The margin in time hides the jerk of a vehicle that comes onto the track or leaves it.
        on_track = minimum_filter1d((stations >= 0) & (stations < self.stations[-1]), 2 * _SPARE_STEPS + 1, axis=0)
        category = np.full(len(sizes), "vehicle")
        return Boxes.driven(category, sizes, position, heading[0], sizes[:, 0], on_track).during(LOGGED)


def track_through(network: Network, road: int, lane: int, onward: Link | None = None) -> Track:
    """A lane, continued both ways as far as traffic goes straight on with the right of way or with lights.

    It leaves its own road by `onward`, if that is given.
    """
    used = {road, onward.to_road} if onward else {road}
    before = _extend(network, used, (road, lane), forward=False)
    after = [onward] if onward else []
    after += _extend(network, used, (onward.to_road, onward.to_lane) if onward else (road, lane), forward=True)
    links = before[::-1] + after
    lanes = [(link.from_road, link.from_lane) for link in before[::-1]] + [(road, lane)]
    lanes += [(link.to_road, link.to_lane) for link in after]
    lines = [network.roads[index].lane_line(number) for index, number in lanes]
    joints = [curves.join(one, other, POINT_SPACING)[1:-1] for one, other in zip(lines, lines[1:])]
    pieces = [np.vstack([line, *joints[index : index + 1]]) for index, line in enumerate(lines)]
    limits = np.repeat([network.roads[index].section.speed for index, _ in lanes], [len(piece) for piece in pieces])
    signals = [(line[-1], link.signal) for line, link in zip(lines, links) if link.signal]
    return Track(np.vstack(pieces), limits, [index for index, _ in lanes], signals)


def _extend(network: Network, used: set[int], here: tuple[int, int], forward: bool) -> list[Link]:
    """The links that lead on from a road and lane, or back from it, by unused roads. These become used."""

    def ends(link: Link) -> list[tuple[int, int]]:
        return [(link.from_road, link.from_lane), (link.to_road, link.to_lane)][:: 1 if forward else -1]

    def turn(link: Link) -> float:
        before, after = network.roads[link.from_road], network.roads[link.to_road]
        return float(abs(curves.wrap(after.headings[0] - before.headings[-1])))

    covered, links = 0.0, []
    while covered < _REACH:
        choices = [link for link in network.links if ends(link)[0] == here and ends(link)[1][0] not in used]
        link = min(choices, key=turn, default=None)
        if not link or turn(link) > _SHARPEST_TURN or network.must_give_way(link.from_road):
            break
        here = ends(link)[1]
        links.append(link)
        used.add(here[0])
        covered += network.roads[here[0]].length
    return links
