"""Gives the planner the map behind one of the devkit's map objects."""

from __future__ import annotations

import functools
import threading
from pathlib import Path

import torch
from nuplan.common.maps.abstract_map import AbstractMap

from simulator_accel import RoadMap, to_device
from simulator_accel.files import read_map
from simulator_accel.kernel_api import Roads

_loading = threading.Lock()


def load_map(map_api: AbstractMap, device: torch.device) -> tuple[RoadMap, Roads]:
    """The map's own file is read in bulk; the devkit's objects would take minutes for a city."""
    path = map_api._maps_db.get_gpkg_path_and_store_on_disk(map_api.map_name)
    with _loading:
        return _load_file(path, map_api.map_name, device)


@functools.lru_cache(maxsize=8)
def _load_file(path: str, name: str, device: torch.device) -> tuple[RoadMap, Roads]:
    road_map = read_map(Path(path), name)
    return road_map, to_device(road_map.roads, device)
