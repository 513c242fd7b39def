"""nuPlan's closed loop (tracker, vehicle model, traffic and score), compiled and batched, without the devkit."""

from .columns import BOX, COLOUR, EGO, KIND, LIGHT, METRIC, NUPLAN_METRICS, STATUS
from .env import DrivingEnv
from .episode import Episode
from .files.cache import Cache
from .files.dataset import Dataset
from .road_map import RoadMap
from .simulation import Scenarios, Simulation
from .state import Observation

__all__ = [
    "BOX",
    "COLOUR",
    "EGO",
    "KIND",
    "LIGHT",
    "METRIC",
    "NUPLAN_METRICS",
    "STATUS",
    "Cache",
    "Dataset",
    "DrivingEnv",
    "Episode",
    "Observation",
    "RoadMap",
    "Scenarios",
    "Simulation",
]
