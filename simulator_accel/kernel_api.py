"""The engine's API for kernel authors: the decorators, array layouts and scalar functions that a kernel may use.

Python callers need only `simulator_accel` and `simulator_accel.files`. Every other module is private.
"""

from .columns import (
    EGO_CENTRE,
    EGO_FRONT,
    EGO_HALF_LENGTH,
    EGO_HALF_WIDTH,
    LIGHT_HOLD_STEPS,
    PACIFICA,
    WHEELBASE,
    Vehicle,
)
from .episode import INFO, Logs, box_rows
from .geometry import (
    FAR,
    Rectangle,
    box_rectangle,
    clip,
    contact_interval,
    corner,
    ego_rectangle,
    load_rectangle,
    norm,
    separation,
    store_rectangle,
    to_frame,
    vehicle_rectangle,
    wrap,
)
from .launch import Array, Kernel, scalar
from .markings import MARKING, PAINT
from .metrics.collisions import AHEAD_COSINE, STOPPED_SPEED, bearing_cosine
from .metrics.comfort import centre_acceleration
from .metrics.score import weighted_terms
from .polygon_grid import GRID
from .road_map import LANE, LAYER, MEASURE, POINT, Roads
from .road_queries import (
    LANE_SET_SIZE,
    NONE,
    distance_off_road,
    lanes_at,
    light_colour,
    point_at,
    polygon_holds,
    project,
)
from .state import State, ago
from .vehicle import ACCELERATION_LAG, LOOK_AHEAD, PROFILE, fit_plan, lagged_acceleration, speed_gain, track_plan

__all__ = [
    "ACCELERATION_LAG",
    "AHEAD_COSINE",
    "EGO_CENTRE",
    "EGO_FRONT",
    "EGO_HALF_LENGTH",
    "EGO_HALF_WIDTH",
    "FAR",
    "GRID",
    "INFO",
    "LANE",
    "LANE_SET_SIZE",
    "LAYER",
    "LIGHT_HOLD_STEPS",
    "LOOK_AHEAD",
    "MARKING",
    "MEASURE",
    "NONE",
    "PACIFICA",
    "PAINT",
    "POINT",
    "PROFILE",
    "STOPPED_SPEED",
    "WHEELBASE",
    "Array",
    "Kernel",
    "Logs",
    "Rectangle",
    "Roads",
    "State",
    "Vehicle",
    "ago",
    "bearing_cosine",
    "box_rectangle",
    "box_rows",
    "centre_acceleration",
    "clip",
    "contact_interval",
    "corner",
    "distance_off_road",
    "ego_rectangle",
    "fit_plan",
    "lagged_acceleration",
    "lanes_at",
    "light_colour",
    "load_rectangle",
    "norm",
    "point_at",
    "polygon_holds",
    "project",
    "scalar",
    "separation",
    "speed_gain",
    "store_rectangle",
    "to_frame",
    "track_plan",
    "vehicle_rectangle",
    "weighted_terms",
    "wrap",
]
