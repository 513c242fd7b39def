"""Named columns of the engine's public arrays, and nuPlan's fixed quantities.

Units are SI. Positions are in the map frame less the map's origin, and headings run anticlockwise from its x axis.
"""

from typing import NamedTuple

STEP_SECONDS = 0.1
PLAN_POSES = 81  # the present and 8 s
HISTORY_FRAMES = 21  # the present and 2 s
LIGHT_HOLD_STEPS = 35  # for which an unreported light keeps its colour; gaps in nuPlan's logs last up to 2.5 s

WHEELBASE = 3.089
EGO_HALF_WIDTH = 2.297 / 2
EGO_FRONT = 4.049  # ahead of the rear axle
EGO_HALF_LENGTH = (EGO_FRONT + 1.127) / 2
EGO_CENTRE = EGO_FRONT - EGO_HALF_LENGTH  # ahead of the rear axle


class Vehicle(NamedTuple):
    """The ego's dimensions, in metres."""

    front: float  # from the rear axle to the front bumper
    centre: float  # from the rear axle to the box centre
    half_width: float
    wheelbase: float


PACIFICA = Vehicle(EGO_FRONT, EGO_CENTRE, EGO_HALF_WIDTH, WHEELBASE)  # nuPlan's car, which the engine drives


class _Ego(NamedTuple):
    """At the rear axle; speeds and accelerations are in the body frame. Only logged states move sideways."""

    x: int = 0
    y: int = 1
    heading: int = 2
    speed: int = 3
    acceleration: int = 4
    steering: int = 5
    yaw_rate: int = 6
    yaw_acceleration: int = 7
    side_speed: int = 8
    side_acceleration: int = 9


class _Box(NamedTuple):
    """At the box centre; the velocity is in the map frame. `track` tells apart objects that use a slot in turn."""

    present: int = 0
    x: int = 1
    y: int = 2
    heading: int = 3
    vx: int = 4
    vy: int = 5
    length: int = 6
    width: int = 7
    kind: int = 8
    track: int = 9


class _Kind(NamedTuple):
    """Named as nuPlan's categories. Those after `bicycle` are static objects."""

    vehicle: int = 0
    pedestrian: int = 1
    bicycle: int = 2
    traffic_cone: int = 3
    barrier: int = 4
    czone_sign: int = 5
    generic_object: int = 6


class _Light(NamedTuple):
    lane: int = 0  # counted from the first lane of its map
    colour: int = 1


class _Colour(NamedTuple):
    unknown: int = 0
    green: int = 1
    yellow: int = 2
    red: int = 3


class _Status(NamedTuple):
    map: int = 0
    step: int = 1  # since the scenario began
    slots: int = 2  # box slots in use
    lights: int = 3  # light rows in use


class _Metric(NamedTuple):
    """nuPlan's eight terms and their aggregate, all in [0, 1], then three measures outside the score."""

    no_ego_at_fault_collisions: int = 0
    drivable_area_compliance: int = 1
    driving_direction_compliance: int = 2
    ego_is_making_progress: int = 3
    ego_progress_along_expert_route: int = 4
    time_to_collision_within_bound: int = 5
    speed_limit_compliance: int = 6
    ego_is_comfortable: int = 7
    score: int = 8
    red_light_compliance: int = 9
    mean_speed: int = 10
    mean_jerk: int = 11


EGO = _Ego()
BOX = _Box()
KIND = _Kind()
LIGHT = _Light()
COLOUR = _Colour()
STATUS = _Status()
METRIC = _Metric()
NUPLAN_METRICS = METRIC._fields[: METRIC.score]
