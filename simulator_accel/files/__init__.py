"""Readers of nuPlan's logs and maps, and the cache."""

from .atomic import atomic_write
from .cache import episode_path, write_episode
from .dataset import MAP_INDEX, find_maps_root
from .folders import private_folder
from .logs import (
    UNTAGGED,
    BrokenScenario,
    ScenarioKey,
    list_scenarios,
    list_tags,
    localise_boxes,
    localise_lights,
    read_episode,
    seconds_logged,
    tag_types,
)
from .maps import read_map

__all__ = [
    "MAP_INDEX",
    "UNTAGGED",
    "BrokenScenario",
    "ScenarioKey",
    "atomic_write",
    "episode_path",
    "find_maps_root",
    "list_scenarios",
    "list_tags",
    "localise_boxes",
    "localise_lights",
    "private_folder",
    "read_episode",
    "read_map",
    "seconds_logged",
    "tag_types",
    "write_episode",
]
