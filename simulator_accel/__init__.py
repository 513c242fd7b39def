"""nuPlan's closed loop (tracker, vehicle model, traffic and score), compiled and batched, without the devkit.

This is the API for Python callers. `files` has the readers, and `kernel_api` is for kernel authors.
"""

from .arguments import map_arrays
from .columns import (
    BOX,
    COLOUR,
    EGO,
    HISTORY_FRAMES,
    KIND,
    LIGHT,
    METRIC,
    NUPLAN_METRICS,
    PLAN_POSES,
    STATUS,
    STEP_SECONDS,
)
from .devices import resolve_device, to_device
from .env import DrivingEnv, has_crashed
from .episode import Episode
from .files.cache import Cache
from .files.dataset import Dataset
from .review import (
    COMFORT_BOUNDS,
    LEAST_TIME_TO_COLLISION,
    LONGEST_TIME_TO_COLLISION,
    Fault,
    Review,
    Snapshot,
    review_drive,
)
from .road_map import RoadMap
from .simulation import TRAFFIC_MODES, Scenarios, Simulation
from .state import Observation

__all__ = [
    "BOX",
    "COLOUR",
    "COMFORT_BOUNDS",
    "EGO",
    "HISTORY_FRAMES",
    "KIND",
    "LEAST_TIME_TO_COLLISION",
    "LIGHT",
    "LONGEST_TIME_TO_COLLISION",
    "METRIC",
    "NUPLAN_METRICS",
    "PLAN_POSES",
    "STATUS",
    "STEP_SECONDS",
    "TRAFFIC_MODES",
    "Cache",
    "Dataset",
    "DrivingEnv",
    "Episode",
    "Fault",
    "Observation",
    "Review",
    "RoadMap",
    "Scenarios",
    "Simulation",
    "Snapshot",
    "has_crashed",
    "map_arrays",
    "resolve_device",
    "review_drive",
    "to_device",
]
