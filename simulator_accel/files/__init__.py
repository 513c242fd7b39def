"""Readers of nuPlan's logs and maps, and the cache."""

from .atomic import atomic_write
from .cache import episode_path, write_episode
from .logs import UNTAGGED, BrokenScenario, ScenarioKey, list_scenarios, localise_boxes, localise_lights, read_episode
from .maps import read_map

__all__ = [
    "UNTAGGED",
    "BrokenScenario",
    "ScenarioKey",
    "atomic_write",
    "episode_path",
    "list_scenarios",
    "localise_boxes",
    "localise_lights",
    "read_episode",
    "read_map",
    "write_episode",
]
