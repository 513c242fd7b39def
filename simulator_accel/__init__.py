"""nuPlan's closed loop (tracker, vehicle model, traffic and score), compiled and batched, without the devkit.

This is the API for Python callers. `files` has the readers, and `kernel_api` is for kernel authors.
"""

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
from .env import DrivingEnv, has_crashed
from .episode import Episode
from .files.cache import Cache
from .files.dataset import Dataset
from .launch import map_arrays, resolve_device, to_device
from .road_map import RoadMap
from .simulation import TRAFFIC_MODES, Scenarios, Simulation
from .state import Observation

__all__ = [
    "BOX",
    "COLOUR",
    "EGO",
    "HISTORY_FRAMES",
    "KIND",
    "LIGHT",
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
    "Observation",
    "RoadMap",
    "Scenarios",
    "Simulation",
    "has_crashed",
    "map_arrays",
    "resolve_device",
    "to_device",
]
