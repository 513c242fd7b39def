"""The arrays in which a scene context holds its reference line and forecasts."""

from __future__ import annotations

from typing import NamedTuple

import torch

from simulator_accel.kernel_api import LANE_SET_SIZE, Array, Vehicle, scalar

from .memory import blank_memory

STATIONS = 256  # about 1 m apart
STATIONS_BEHIND = 24
TRACKED = 40  # objects that are forecast, the most relevant first
FORECAST_SECONDS = 0.2  # between frames
STOP_LINE_OVERHANG = 2.0  # m that the bumper may pass the line by; the box centre is then still before it
CONTROLS = 16  # lights, signs and crosswalks on a line, the nearest first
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
    tracked: int = 5  # rows in use among the forecast objects
    controls: int = 6  # and among the controls
    lost: int = 7  # no lane nearby runs its way, so the line follows its heading
    road_end: int = 8  # a station, or FAR
    stop_line: int = 9  # the station that the bumper must not pass, or FAR
    stop_reason: int = 10  # one of STOP
    held_by: int = 11  # the row of an object that it touches and must not drive on against, or NONE
    front: int = 12  # this and the next three are its Vehicle
    centre: int = 13
    half_width: int = 14
    wheelbase: int = 15


class _Stop(NamedTuple):
    none: int = 0
    red_light: int = 1
    amber_light: int = 2
    stop_sign: int = 3
    priority: int = 4  # other traffic has it, at a yield line or a stop sign
    crosswalk: int = 5
    contact: int = 6


class _Control(NamedTuple):
    """A place on the line at which the ego may have to stop."""

    station: int = 0
    kind: int = 1  # the STOP that it can cause: red_light, stop_sign, priority or crosswalk
    name: int = 2  # tells it from others between steps
    colour: int = 3  # of a light
    marking: int = 4  # the row of anything else in `Roads.markings`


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
    vx: int = 3  # as believed, in the map frame
    vy: int = 4
    kind: int = 5
    moving: int = 6
    ignored: int = 7  # it follows the ego, or already touches it
    reach: int = 8  # m beside the ego's centre line within which it is in the way
    gap: int = 9  # m from the ego's rear axle to it, when the ego has stopped behind it
    headway: int = 10  # s more for each m/s of the ego's


LINE = _Line()
OWN = _Own()
FUTURE = _Future()
OBJECT = _Object()
STOP = _Stop()
CONTROL = _Control()


class Scene(NamedTuple):
    line: Array  # [B, STATIONS, LINE]
    own: Array  # [B, OWN]
    objects: Array  # [B, TRACKED, OBJECT]
    futures: Array  # [B, FORECAST_FRAMES, TRACKED, FUTURE]
    controls: Array  # [B, CONTROLS, CONTROL]
    memory: Array  # [B, ...] for the next step; see `memory.py`
    lanes: Array  # [B, LANE_SET_SIZE] working space


def allocate_scene(count: int, device: torch.device) -> Scene:
    def empty(*shape: int) -> torch.Tensor:
        return torch.empty(count, *shape, dtype=torch.float64, device=device)

    return Scene(
        empty(STATIONS, len(LINE)),
        empty(len(OWN)),
        empty(TRACKED, len(OBJECT)),
        empty(FORECAST_FRAMES, TRACKED, len(FUTURE)),
        empty(CONTROLS, len(CONTROL)),
        blank_memory(count, device),
        torch.zeros(count, LANE_SET_SIZE, dtype=torch.int32, device=device),
    )


@scalar
def vehicle_of(own: Array) -> Vehicle:
    return Vehicle(own[OWN.front], own[OWN.centre], own[OWN.half_width], own[OWN.wheelbase])
