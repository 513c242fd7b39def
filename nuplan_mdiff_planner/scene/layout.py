"""The arrays in which a scene context holds its reference line and forecasts."""

from __future__ import annotations

from typing import NamedTuple

import torch

from simulator_accel.kernel_api import LANE_SET_SIZE, Array

STATIONS = 256  # about 1 m apart
STATIONS_BEHIND = 24
TRACKED = 40  # objects that are forecast, the most relevant first
FORECAST_SECONDS = 0.2  # between frames
RED_LIGHT_OVERHANG = 2.0  # m that the bumper may pass the line by; the box centre is then still before it
FORECAST_FRAMES = 26  # the present and 5 s


class _Line(NamedTuple):
    """The reference line: the smoothed centreline of the lanes to follow. Positions along it are in stations."""

    x: int = 0
    y: int = 1
    heading: int = 2  # unwrapped
    cos: int = 3
    sin: int = 4
    curvature: int = 5
    spacing: int = 6  # metres per station
    limit: int = 7  # the legal one, or 0
    ceiling: int = 8  # the highest sensible speed on an empty road, for the rear axle at this station


class _Own(NamedTuple):
    """The ego's rear axle against the reference line. Offsets are to the left."""

    station: int = 0
    offset: int = 1
    slope: int = 2  # change of offset per station
    speed: int = 3  # never negative
    acceleration: int = 4
    red_light: int = 5  # station of the next red light that it can stop for, or FAR
    tracked: int = 6  # rows in use among the forecast objects
    lost: int = 7  # no lane nearby runs its way, so the line follows its heading
    touching: int = 8  # it overlaps an object


class _Future(NamedTuple):
    """An object at one forecast frame. The first six columns are its rectangle."""

    x: int = 0
    y: int = 1
    cos: int = 2
    sin: int = 3
    half_length: int = 4
    half_width: int = 5
    speed: int = 6
    station: int = 7
    offset: int = 8
    half_along: int = 9  # extents and speed, against the reference line
    half_across: int = 10
    speed_along: int = 11


class _Object(NamedTuple):
    remoteness: int = 0
    slot: int = 1
    age: int = 2  # steps since it was last seen
    kind: int = 3
    moving: int = 4
    ignored: int = 5  # it follows the ego, or already touches it


LINE = _Line()
OWN = _Own()
FUTURE = _Future()
OBJECT = _Object()


class Scene(NamedTuple):
    line: Array  # [B, STATIONS, LINE]
    own: Array  # [B, OWN]
    objects: Array  # [B, TRACKED, OBJECT]
    futures: Array  # [B, FORECAST_FRAMES, TRACKED, FUTURE]
    lanes: Array  # [B, LANE_SET_SIZE] working space


def allocate_scene(count: int, device: torch.device) -> Scene:
    shapes = (STATIONS, len(LINE)), (len(OWN),), (TRACKED, len(OBJECT)), (FORECAST_FRAMES, TRACKED, len(FUTURE))
    line, own, objects, futures = (torch.empty(count, *shape, dtype=torch.float64, device=device) for shape in shapes)
    return Scene(line, own, objects, futures, torch.zeros(count, LANE_SET_SIZE, dtype=torch.int32, device=device))
