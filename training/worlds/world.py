"""One generated place, with a couple of minutes of its traffic."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from . import layout
from .boxes import Boxes
from .kerbside import furnish
from .network import Network, build_network
from .road_map import RoadMap, build_road_map, is_sound
from .situations import Situation
from .traffic import Traffic, simulate


@dataclass(frozen=True)
class World:
    network: Network
    road_map: RoadMap
    drivable_area: shapely.Geometry
    has_speed_limits: bool
    obstacles: Boxes
    traffic: Traffic
    crowding: float  # pedestrians on each metre of pavement


def build_world(rng: np.random.Generator, situation: Situation, *, highway: bool) -> World | None:
    """Returns None if the draw is of no use, as when its roads run into each other."""
    plan = layout.highway(rng) if highway else layout.town(rng, situation.controls)
    kerb_side = 1 if rng.random() < 0.25 else -1
    with tempfile.TemporaryDirectory() as folder:
        network = build_network(rng, plan, kerb_side, Path(folder))
        if not is_sound(network):
            return None
        kerbside = furnish(rng, network)
        traffic = simulate(rng, network, kerbside, Path(folder))
    if traffic is None:
        return None
    road_map = build_road_map(rng, network)
    drivable_area = road_map.drivable_area().buffer(0.1)
    shapely.prepare(drivable_area)
    has_speed_limits = situation.needs_speed_limits or rng.random() < 0.6
    crowding = 0.0 if highway else rng.choice([0.002, 0.01, 0.035])
    return World(network, road_map, drivable_area, has_speed_limits, kerbside.boxes(), traffic, crowding)
