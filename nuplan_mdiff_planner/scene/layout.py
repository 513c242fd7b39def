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
WRONG_WAY_SPEED = 4.9  # m/s when passing by the opposite lane; nuPlan gives 0 for 6 m against the flow in 1.1 s
CONTROLS = 16  # lights, signs and crosswalks on a line, the nearest first
OPTIONS, STAY = 3, 0  # the lines that are weighed: the present lane, the left and the right
SHIFT_KNOTS = 28  # control points of a line's sideways shift
BODY_POINTS = 6  # of the car, that a shift keeps within bounds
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
    limit: int = 7  # the legal one or a lower ordered one, or 0
    ceiling: int = 8  # the highest sensible speed on an empty road, for the rear axle at this station
    arrival: int = 9  # s until the rear axle gets here on an empty road
    shift: int = 10  # m to the left of the lane's own line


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
    blocker: int = 16  # the row of the first object that stays in its lane, or NONE
    hindrance: int = 17  # what kind of HINDRANCE that is
    option: int = 18  # which of OPTIONS the line is
    manoeuvre: int = 19
    waiting_place: int = 20  # the station at which the bumper waits to pass a blockage, or FAR
    urgency: int = 21  # what progress counts for: 1, and more the longer that the ego has stood without a stop line
    limit: int = 22  # the legal one here, or 0
    leader_gap: int = 23  # m from the bumper to the vehicle that it follows, or FAR
    refusal: int = 24  # why an ordered manoeuvre must wait: one of REFUSAL
    halt_room: int = 25  # m from the bumper to where it has been ordered to halt, or FAR
    halting: int = 26  # it is there, and is held at rest
    exposed: int = 27  # it still rolls, and something is about to sweep close by


class _Manoeuvre(NamedTuple):
    keep_lane: int = 0
    change_left: int = 1
    change_right: int = 2
    pass_left: int = 3
    pass_right: int = 4
    rejoin: int = 5  # the lane, after a pass or from beside it
    pull_over: int = 6


class _Option(NamedTuple):
    cost: int = 0  # for what lies past the check's horizon, in metres of progress; FAR if it is closed
    manoeuvre: int = 1
    lane: int = 2  # to change to, or NONE
    arc: int = 3
    refusal: int = 4  # why it is closed


class _Refusal(NamedTuple):
    none: int = 0
    no_need: int = 1  # nothing is in the way, or too little would be gained
    queue: int = 2  # what is ahead waits for something
    no_road: int = 3
    no_room: int = 4  # between objects, or to turn out in
    no_gap: int = 5  # in the traffic
    off_route: int = 6  # the lane leaves the route too soon
    ordered: int = 7  # the ego is to keep its lane


class _Bound(NamedTuple):
    """How far to one side of a line the car may reach."""

    road: int = 0
    objects: int = 1  # with the clearance that it should leave to them
    contact: int = 2  # with the least that will do


class _Stop(NamedTuple):
    none: int = 0
    red_light: int = 1
    amber_light: int = 2
    stop_sign: int = 3
    priority: int = 4  # other traffic has it, at a yield line or a stop sign
    crosswalk: int = 5
    contact: int = 6
    passenger: int = 7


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
    passed: int = 11  # the line goes round it


LINE = _Line()
OWN = _Own()
FUTURE = _Future()
OBJECT = _Object()
STOP = _Stop()
MANOEUVRE = _Manoeuvre()
OPTION = _Option()
REFUSAL = _Refusal()
BOUND = _Bound()
CONTROL = _Control()


class Shaping(NamedTuple):
    """Working space for shifting a line."""

    bounds: Array  # [B, STATIONS, left and right, BOUND]
    body: Array  # [B, STATIONS, BODY_POINTS, station and offset]
    knots: Array  # [B, SHIFT_KNOTS]
    system: Array  # [B, SHIFT_KNOTS, 5] banded normal equations


class Scene(NamedTuple):
    line: Array  # [B, STATIONS, LINE]
    own: Array  # [B, OWN]
    objects: Array  # [B, TRACKED, OBJECT]
    futures: Array  # [B, FORECAST_FRAMES, TRACKED, FUTURE]
    controls: Array  # [B, CONTROLS, CONTROL]
    memory: Array  # [B, ...] for the next step; see `memory.py`
    wishes: Array  # [B, WISH]
    options: Array  # [B, OPTIONS, OPTION]
    shaping: Shaping
    lanes: Array  # [B, LANE_SET_SIZE] working space


def allocate_scene(count: int, wishes: torch.Tensor) -> Scene:
    device = wishes.device

    def empty(*shape: int) -> torch.Tensor:
        return torch.empty(count, *shape, dtype=torch.float64, device=device)

    return Scene(
        empty(STATIONS, len(LINE)),
        empty(len(OWN)),
        empty(TRACKED, len(OBJECT)),
        empty(FORECAST_FRAMES, TRACKED, len(FUTURE)),
        empty(CONTROLS, len(CONTROL)),
        blank_memory(count, device),
        wishes.expand(count, -1).contiguous(),
        empty(OPTIONS, len(OPTION)),
        Shaping(
            empty(STATIONS, 2, len(BOUND)), empty(STATIONS, BODY_POINTS, 2), empty(SHIFT_KNOTS), empty(SHIFT_KNOTS, 5)
        ),
        torch.zeros(count, LANE_SET_SIZE, dtype=torch.int32, device=device),
    )


@scalar
def vehicle_of(own: Array) -> Vehicle:
    return Vehicle(own[OWN.front], own[OWN.centre], own[OWN.half_width], own[OWN.wheelbase])
