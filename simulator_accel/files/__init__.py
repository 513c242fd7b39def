"""Readers of nuPlan's logs and maps, and the cache."""

from ..folders import private_folder
from ..shapes import mend_lines, mend_polygons, moved
from .atomic import atomic_path, atomic_write
from .cache import episode_path, map_path, write_episode, write_map
from .dataset import MAP_INDEX, find_maps_root, find_splits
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
from .map_parts import LaneParts, assemble_map, some
from .maps import map_origin, read_map

__all__ = [
    "MAP_INDEX",
    "UNTAGGED",
    "BrokenScenario",
    "LaneParts",
    "ScenarioKey",
    "assemble_map",
    "atomic_path",
    "atomic_write",
    "episode_path",
    "find_maps_root",
    "find_splits",
    "list_scenarios",
    "list_tags",
    "localise_boxes",
    "localise_lights",
    "map_origin",
    "map_path",
    "mend_lines",
    "mend_polygons",
    "moved",
    "private_folder",
    "read_episode",
    "read_map",
    "seconds_logged",
    "some",
    "tag_types",
    "write_episode",
    "write_map",
]
