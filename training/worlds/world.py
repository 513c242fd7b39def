"""One generated place: its roads, its map and what stands in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from .kerbside import Kerbside, furnish
from .layout import Layout
from .network import Network, build_network
from .road_map import RoadMap, build_road_map


@dataclass(frozen=True)
class Setting:
    """What a world needs besides its layout."""

    speed_limit_share: float = 0.6  # of maps
    crosswalk_share: float = 0.5  # of junctions without signals
    blocked_lanes: bool = True
    forecourts: bool = False


@dataclass(frozen=True)
class World:
    network: Network
    road_map: RoadMap
    kerbside: Kerbside
    has_speed_limits: bool
    crowding: float  # pedestrians on each metre of pavement

    @cached_property
    def drivable_area(self) -> shapely.Geometry:
        area = self.road_map.drivable_area().buffer(0.1)
        shapely.prepare(area)
        return area


def build_world(rng: np.random.Generator, layout: Layout, setting: Setting) -> World | None:
    """Returns None if the layout is of no use, as when its roads run into each other."""
    network = build_network(rng, layout)
    if network is None:
        return None
    kerbside = furnish(rng, network, blocked_lanes=setting.blocked_lanes, forecourts=setting.forecourts)
    road_map = build_road_map(rng, network, setting.crosswalk_share)
    for forecourt in kerbside.forecourts:
        road_map.add_forecourt(forecourt.area, forecourt.is_car_park)
    crowding = 0.0 if layout.highway else rng.choice([0.002, 0.01, 0.035])
    return World(network, road_map, kerbside, rng.random() < setting.speed_limit_share, crowding)
