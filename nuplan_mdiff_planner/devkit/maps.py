"""Gives the planner the map behind one of the devkit's map objects."""

from __future__ import annotations

import functools
import threading
from pathlib import Path

import torch
from nuplan.common.maps.abstract_map import AbstractMap
from nuplan.common.maps.nuplan_map.nuplan_map import NuPlanMap
from nuplan.database.maps_db.gpkg_mapsdb import GPKGMapsDB

from simulator_accel import RoadMap, to_device
from simulator_accel.files import read_map
from simulator_accel.kernel_api import Roads

from .map_objects import read_map_objects

_loading = threading.Lock()


class _Identity:
    """A key for one map object. Two of them may share a name, and need not be hashable."""

    def __init__(self, map_api: AbstractMap) -> None:
        self.map_api = map_api

    def __hash__(self) -> int:
        return id(self.map_api)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.map_api is self.map_api


def load_map(map_api: AbstractMap, device: torch.device) -> tuple[RoadMap, Roads]:
    """nuPlan's own file is read in bulk; the devkit's objects would take minutes for a city."""
    source: Path | _Identity = _Identity(map_api)
    if isinstance(map_api, NuPlanMap) and isinstance(getattr(map_api, "_maps_db", None), GPKGMapsDB):
        source = Path(map_api._maps_db.get_gpkg_path_and_store_on_disk(map_api.map_name.removesuffix(".gpkg")))
    with _loading:
        return _load(source, map_api.map_name, device)


@functools.lru_cache(maxsize=8)
def _load(source: Path | _Identity, name: str, device: torch.device) -> tuple[RoadMap, Roads]:
    road_map = read_map(source, name) if isinstance(source, Path) else read_map_objects(source.map_api)
    return road_map, to_device(road_map.roads, device)
