"""The smoothest sideways shift of a reference line that keeps the whole car between given bounds.

The shift d is a uniform cubic B-spline over stations. It minimises the integral of
d^2 + 3 l^2 d'^2 + 3 l^4 d''^2 + l^6 d'''^2, which returns to the lane without overshoot over a few lengths l, plus
stiff springs wherever a point of the car passes a bound. That is convex, and Newton's method solves it on a band.
"""

from __future__ import annotations

from typing import NamedTuple

from simulator_accel.kernel_api import FAR, Array, clip, scalar

from .frenet import line_point, line_value, locate
from .layout import BODY_POINTS, BOUND, LINE, OWN, SHIFT_KNOTS, STATIONS, Shaping

_RETURN_RATE = 1.2  # 1/s: the speed over l
_LEAST_SPEED = 4.5  # m/s, which sets l for a car that stands
_KNOTS_PER_LENGTH = 2
# For differences of the control points of order 0 to 3: the integral's weights, with l in knots.
_WEIGHTS = (1.0, 3.0 * _KNOTS_PER_LENGTH**2, 3.0 * _KNOTS_PER_LENGTH**4, 1.0 * _KNOTS_PER_LENGTH**6)
_DIFFERENCES = ((1.0, 0.0, 0.0, 0.0), (-1.0, 1.0, 0.0, 0.0), (1.0, -2.0, 1.0, 0.0), (-1.0, 3.0, -3.0, 1.0))
_STIFFNESS = (400.0, 40.0, 600.0)  # by BOUND, for each station: clearance gives way first
_BAND, _FIXED = 4, 3  # control points that meet in one row, and those that the start fixes
_MOST_ITERATIONS, _TOLERANCE = 14, 0.005  # m
_BEHIND = 6.0  # m behind the ego over which the start is continued


class Start(NamedTuple):
    """The shift at the ego's station, and its first two derivatives."""

    shift: float
    slope: float
    bend: float


@scalar
def shift_spacing(own: Array) -> float:
    return max(own[OWN.speed], _LEAST_SPEED) / _RETURN_RATE / _KNOTS_PER_LENGTH


@scalar
def shift_range(own: Array) -> tuple[int, int]:
    """The stations that a shift covers, half open."""
    end = own[OWN.station] + (SHIFT_KNOTS - _BAND) * shift_spacing(own)
    return int(clip(own[OWN.station] + 1, 0.0, STATIONS - 1.0)), int(clip(end, 0.0, STATIONS - 16.0))


@scalar
def _basis(own: Array, station: float, lever: float) -> tuple[int, tuple[float, float, float, float]]:
    """The first of four control points, and their weights in the shift of a point that far ahead of the rear axle."""
    spacing = shift_spacing(own)
    along = clip((station - own[OWN.station]) / spacing, 0.0, SHIFT_KNOTS - _BAND + 0.999)
    t, turn = along - int(along), lever / spacing
    u = 1 - t
    return int(along), (
        u * u * (u / 6 - turn / 2),
        2 / 3 - t * t * (1 - t / 2) - turn * t * (2 - 1.5 * t),
        2 / 3 - u * u * (1 - u / 2) + turn * u * (2 - 1.5 * u),
        t * t * (t / 6 + turn / 2),
    )


@scalar
def shift_at(own: Array, knots: Array, station: float, lever: float) -> float:
    """The shift of the point of the car that is `lever` m ahead of a rear axle at that station."""
    if station < own[OWN.station]:
        back = max(station - own[OWN.station], -_BEHIND)
        start = start_of(own, knots)
        return start.shift + back * (start.slope + back * start.bend / 2)
    first, weights = _basis(own, station, lever)
    return _weighted(weights, knots, first)


@scalar
def _weighted(weights: tuple[float, float, float, float], knots: Array, first: int) -> float:
    return (
        weights[0] * knots[first]
        + weights[1] * knots[first + 1]
        + weights[2] * knots[first + 2]
        + weights[3] * knots[first + 3]
    )


@scalar
def start_of(own: Array, knots: Array) -> Start:
    spacing = shift_spacing(own)
    bend = knots[0] - 2 * knots[1] + knots[2]
    return Start(knots[1] + bend / 6, (knots[2] - knots[0]) / (2 * spacing), bend / spacing**2)


@scalar
def _lever(own: Array, point: int) -> float:
    """Even points are on the car's left and odd ones on its right: at the rear axle, the middle and the front."""
    return own[OWN.front] * (point // 2) / (BODY_POINTS // 2 - 1)


@scalar
def place_body(line: Array, own: Array, body: Array) -> None:
    """Notes where the car's points are while its rear axle is on the unshifted line. In a bend, the front runs wide."""
    first, end = shift_range(own)
    for station in range(first, end):
        cos, sin = line_value(line, station, LINE.cos), line_value(line, station, LINE.sin)
        for point in range(BODY_POINTS):
            lever = _lever(own, point)
            x, y = line_point(line, station, own[OWN.half_width] * (1 - 2 * (point % 2)))
            at, offset = locate(line, x + lever * cos, y + lever * sin, station + lever)
            body[station, point, 0], body[station, point, 1] = clip(at + 0.5, first, STATIONS - 1.0), offset


@scalar
def _add_row(
    system: Array, first: int, weights: tuple[float, float, float, float], target: float, stiffness: float
) -> None:
    """Adds a squared term to the normal equations: the band's upper half, and then the right-hand side."""
    for i in range(_BAND):
        system[first + i, _BAND] += stiffness * weights[i] * target
        for j in range(i, _BAND):
            system[first + i, j - i] += stiffness * weights[i] * weights[j]


@scalar
def _solve_band(system: Array, knots: Array) -> float:
    """Gaussian elimination for all but the fixed control points. Returns the largest change."""
    for i in range(SHIFT_KNOTS):
        for j in range(1, min(_BAND, SHIFT_KNOTS - i)):
            if i < _FIXED:
                system[i + j, _BAND] -= system[i, j] * knots[i]
                continue
            factor = system[i, j] / system[i, 0]
            system[i + j, _BAND] -= factor * system[i, _BAND]
            for k in range(j, _BAND):
                system[i + j, k - j] -= factor * system[i, k]
    change = 0.0
    for i in range(SHIFT_KNOTS - 1, _FIXED - 1, -1):
        value = system[i, _BAND]
        for j in range(1, min(_BAND, SHIFT_KNOTS - i)):
            value -= system[i, j] * knots[i + j]
        change, knots[i] = max(change, abs(value / system[i, 0] - knots[i])), value / system[i, 0]
    return change


@scalar
def solve_shift(own: Array, start: Start, work: Shaping, b: int) -> tuple[float, float]:
    """Fills `work.knots`. Returns the least room that is left to BOUND.contact, and how far the car is off the road."""
    knots, system, bounds, body = work.knots[b], work.system[b], work.bounds[b], work.body[b]
    spacing, (first, end) = shift_spacing(own), shift_range(own)
    for i in range(SHIFT_KNOTS):
        knots[i] = 0.0
    for i in range(_FIXED):
        knots[i] = start.shift + (i - 1) * spacing * start.slope + ((i - 1) ** 2 / 2 - 1 / 6) * spacing**2 * start.bend
    room, past_road = FAR, 0.0
    for _ in range(_MOST_ITERATIONS):
        for i in range(SHIFT_KNOTS):
            for j in range(_BAND + 1):
                system[i, j] = _WEIGHTS[0] * (j == 0 and i > SHIFT_KNOTS - _BAND)
        for i in range(SHIFT_KNOTS - _BAND + 1):
            for order in range(_BAND):
                _add_row(system, i, _DIFFERENCES[order], 0.0, _WEIGHTS[order])
        room, past_road = FAR, 0.0
        for station in range(first, end):
            # The next metre or two cannot be changed, and pulling at them would only bend what follows.
            leverage = min((station - own[OWN.station]) / (1.5 * spacing), 1.0) ** 2
            for point in range(BODY_POINTS):
                knot, weights = _basis(own, station, _lever(own, point))
                side, limits, placed = (
                    1 - 2 * (point % 2),
                    bounds[int(body[station, point, 0]), point % 2],
                    body[station, point, 1],
                )
                outward = side * (placed + _weighted(weights, knots, knot))
                for bound in range(len(BOUND)):
                    if outward > limits[bound]:
                        _add_row(system, knot, weights, side * limits[bound] - placed, leverage * _STIFFNESS[bound])
                room = min(room, limits[BOUND.contact] - outward)
                past_road = max(past_road, leverage * (outward - limits[BOUND.road]))
        if _solve_band(system, knots) < _TOLERANCE:
            break
    return room, past_road


@scalar
def sharpest_bend(own: Array, knots: Array) -> float:
    """The greatest curvature in the shift's first half."""
    sharpest = 0.0
    for i in range(SHIFT_KNOTS // 2):
        sharpest = max(sharpest, abs(knots[i] - 2 * knots[i + 1] + knots[i + 2]))
    return sharpest / shift_spacing(own) ** 2
