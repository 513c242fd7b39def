"""What a policy sees: the planner's scene context and the map around it, as one vector in the ego's frame.

The frame's origin is the rear axle; x points forward and y to the left. Units are SI. Points and directions are complex
numbers here, so that a change of frame is one product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely
import torch
from scipy.spatial import cKDTree

from simulator_accel import COLOUR, EGO, KIND, LIGHT, STATUS, Scenarios, map_arrays
from simulator_accel.kernel_api import GRID, LANE, MEASURE, POINT

from ..scene.context import SceneContext
from ..scene.layout import FUTURE, LINE, OBJECT, OWN, STATIONS

LARGEST = 200.0  # values are clipped to this size
_ROUTE_METRES = np.array([0, 2, 4, 7, 10, 15, 20, 30, 45, 65, 90])
_LANE_METRES = np.array([0, 15, 40])  # along the route
_LANE_OFFSETS = np.array([3.5, 0.0, -3.5])
_LANE_SPACING = 1.0  # m between the centreline points that are searched
_LANE_REACH = 1.7  # m from a probe, within which a lane is found
_MAP_GAP = 1e3  # keeps maps apart in the search tree
_LIGHTS, _NEIGHBOURS = 4, 8
_STOP_RANGE = 100.0  # m
_ACROSS_COSINE = 0.5  # a light that faces further away than this is for other traffic


class Part(NamedTuple):
    rows: int
    columns: tuple[str, ...]


_POSE = ("x", "y", "cos", "sin")
PARTS = {
    "ego": Part(1, ("speed", "acceleration", "steering", "yaw_rate", "route_offset", "speed_limit", "room_to_stop")),
    "route": Part(len(_ROUTE_METRES), (*_POSE, "advised_speed")),
    "lanes": Part(len(_LANE_METRES) * len(_LANE_OFFSETS), ("present", *_POSE, "width")),
    "lights": Part(_LIGHTS, ("present", "x", "y", "turn", "red", "yellow", "green")),
    "neighbours": Part(_NEIGHBOURS, ("present", *_POSE, "speed", "length", "width", "route_offset", "is_person")),
}
_ENDS = np.cumsum([part.rows * len(part.columns) for part in PARTS.values()])
SIZE = int(_ENDS[-1])


def split_observation(observation: np.ndarray) -> dict[str, np.ndarray]:
    """Observations [..., SIZE] as a view [..., rows, columns] of each of the PARTS."""
    pieces = np.split(observation, _ENDS[:-1], axis=-1)
    return {name: piece.reshape(*piece.shape[:-1], part.rows, -1) for (name, part), piece in zip(PARTS.items(), pieces)}


def _pair(table: np.ndarray, column: int) -> np.ndarray:
    """That column and the next as one complex number."""
    return table[..., column] + 1j * table[..., column + 1]


def _rows(present: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Rows that begin with 1, and are all zero where nothing is present."""
    return np.where(present[..., None], np.stack([present, *columns], -1), 0.0)


def _search_keys(maps: np.ndarray, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Squaring a direction doubles its angle, so an oncoming lane is as near as ours, and a crossing one is far."""
    axes = directions**2
    return np.stack(np.broadcast_arrays(_MAP_GAP * maps, points.real, points.imag, axes.real, axes.imag), -1)


class _Frame:
    def __init__(self, egos: np.ndarray) -> None:
        self._origin, self._turn = _pair(egos, EGO.x)[:, None], np.exp(-1j * egos[:, [EGO.heading]])

    def pose(self, points: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The x, y, cos and sin of poses [B, N]."""
        points, directions = (points - self._origin) * self._turn, directions * self._turn
        return points.real, points.imag, directions.real, directions.imag


class Observer:
    """For the maps of one set of scenarios."""

    def __init__(self, scenarios: Scenarios) -> None:
        self._roads = map_arrays(torch.Tensor.numpy, scenarios.roads)
        lines = np.concatenate([road_map.centrelines for road_map in scenarios.maps])
        xy, lanes = shapely.get_coordinates(shapely.segmentize(lines, _LANE_SPACING), return_index=True)
        steps = np.diff(_pair(xy, 0))
        kept = np.flatnonzero((lanes[1:] == lanes[:-1]) & (steps != 0))
        self._lanes, self._points, self._directions = lanes[kept], _pair(xy[kept], 0), steps[kept] / abs(steps[kept])
        maps = np.searchsorted(self._roads.grids[:, GRID.first_lane], self._lanes, "right") - 1
        self._tree = cKDTree(_search_keys(maps, self._points, self._directions), balanced_tree=False)

    def __call__(self, context: SceneContext) -> np.ndarray:
        """[B, SIZE]"""
        seen, scene = (map_arrays(torch.Tensor.numpy, part) for part in (context.seen, context.scene))
        frame, own, maps = _Frame(seen.ego), scene.own, seen.status[:, [STATUS.map]]

        def line_at(metres: np.ndarray) -> np.ndarray:
            stations = (own[:, [OWN.station]] + metres).clip(0, STATIONS - 1.001)
            rows, first = np.arange(len(own))[:, None], stations.astype(int)
            before, after = scene.line[rows, first], scene.line[rows, first + 1]
            return before + (stations - first)[..., None] * (after - before)

        route = line_at(_ROUTE_METRES)
        room = np.minimum(own[:, OWN.stop_line] - own[:, OWN.station] - own[:, OWN.front], _STOP_RANGE)
        motion = seen.ego[:, [EGO.speed, EGO.acceleration, EGO.steering, EGO.yaw_rate]]
        parts = (
            np.column_stack([motion, own[:, OWN.offset], route[:, 0, LINE.limit], room]),
            np.stack([*frame.pose(_pair(route, LINE.x), _pair(route, LINE.cos)), route[..., LINE.ceiling]], -1),
            self._lanes_beside(frame, maps, line_at(_LANE_METRES)),
            self._lights_ahead(frame, maps, seen.lights, seen.status[:, [STATUS.lights]]),
            _neighbours(frame, scene.objects[:, :_NEIGHBOURS], scene.futures[:, 0, :_NEIGHBOURS], own),
        )
        flat = np.concatenate([part.reshape(len(own), -1) for part in parts], 1)
        return flat.clip(-LARGEST, LARGEST).astype(np.float32)

    def _lanes_beside(self, frame: _Frame, maps: np.ndarray, route: np.ndarray) -> np.ndarray:
        """The lanes to the left of, on, and to the right of some points of the route."""
        along = _pair(route, LINE.cos)
        probes = (_pair(route, LINE.x)[..., None] + 1j * along[..., None] * _LANE_OFFSETS).reshape(len(route), -1)
        keys = _search_keys(maps, probes, along.repeat(len(_LANE_OFFSETS), 1))
        distances, found = self._tree.query(keys, distance_upper_bound=_LANE_REACH)
        present = np.isfinite(distances)
        found = np.where(present, found, 0)
        widths = 2 * self._roads.measures[self._lanes[found], MEASURE.half_width]
        return _rows(present, *frame.pose(self._points[found], self._directions[found]), widths)

    def _lights_ahead(self, frame: _Frame, maps: np.ndarray, lights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The nearest lights that face the ego, each at the start of the lane connector that it controls."""
        roads, lights = self._roads, np.pad(lights, ((0, 0), (0, _LIGHTS), (0, 0)))
        in_use = np.arange(lights.shape[1]) < counts
        lanes = roads.lanes[roads.grids[maps, GRID.first_lane] + in_use * lights[..., LIGHT.lane]]
        first, last = roads.points[lanes[..., LANE.first_point]], roads.points[lanes[..., LANE.end_point] - 1]
        x, y, cos, _ = frame.pose(_pair(first, POINT.x), _pair(first, POINT.cos))
        present = in_use & (x > 0) & (cos > _ACROSS_COSINE) & (np.hypot(x, y) < _STOP_RANGE)
        turn = np.angle(_pair(last, POINT.cos) / _pair(first, POINT.cos))
        colours = (lights[..., LIGHT.colour] == colour for colour in (COLOUR.red, COLOUR.yellow, COLOUR.green))
        nearest = np.where(present, np.hypot(x, y), np.inf).argsort(1, kind="stable")[:, :_LIGHTS]
        return np.take_along_axis(_rows(present, x, y, turn, *colours), nearest[..., None], 1)


def _neighbours(frame: _Frame, objects: np.ndarray, now: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The objects that matter most to the route, in the scene context's order."""
    present = np.arange(_NEIGHBOURS) < own[:, [OWN.tracked]]
    now = np.where(present[..., None], now, 0.0)  # unused rows hold arbitrary memory
    return _rows(
        present,
        *frame.pose(_pair(now, FUTURE.x), _pair(now, FUTURE.cos)),
        now[..., FUTURE.speed],
        2 * now[..., FUTURE.half_length],
        2 * now[..., FUTURE.half_width],
        now[..., FUTURE.offset],
        np.isin(objects[..., OBJECT.kind], (KIND.pedestrian, KIND.bicycle)),
    )
