"""The map around a drive, tidied for drawing, and the camera that follows the ego over it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from simulator_accel import BOX, EGO, RoadMap
from simulator_accel.kernel_api import EGO_CENTRE, EGO_FRONT, EGO_HALF_LENGTH, EGO_HALF_WIDTH

from .step import HORIZON
from .trace import Trace

_RANGE = 170.0  # m around the drive
_SEAM = 0.2  # m; narrower gaps between the map's polygons are closed
_TOLERANCE = 0.04  # m
_ARROW_SPACING, _SHORTEST_ARROWED = 25.0, 8.0  # m
_ARROW = np.array([-0.5 + 0.5j, 0.3, -0.5 - 0.5j])
_SIGNAL_METRES = np.linspace(0, 5, 6)  # of a lane connector, that take its light's colour
SMALLEST_BOX = 0.8  # m; anything less would not be seen
_NARROWEST_VIEW, _WIDEST_VIEW = 65.0, 200.0  # m


class Street(NamedTuple):
    """Lists of [points, 2]."""

    surface: list[np.ndarray]  # rings; those of holes run the other way
    lane_lines: list[np.ndarray]
    arrows: list[np.ndarray]
    crosswalks: list[np.ndarray]  # rings too
    stop_lines: list[np.ndarray]  # and those of signs and yield lines
    signals: dict[int, np.ndarray]  # by lane connector


def _coordinates(shapes: np.ndarray) -> list[np.ndarray]:
    parts = shapely.get_parts(shapely.simplify(shapes, _TOLERANCE))
    return [shapely.get_coordinates(part) for part in parts if not part.is_empty]


def _rings(area: shapely.Geometry) -> list[np.ndarray]:
    polygons = [shapely.geometry.polygon.orient(part) for part in shapely.get_parts(area) if part.area]
    return _coordinates(shapely.get_rings(np.array(polygons, object)))


def _along(lines: np.ndarray, metres: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.line_interpolate_point(lines, metres))


def _points(numbers: np.ndarray) -> np.ndarray:
    return np.stack([numbers.real, numbers.imag], -1)


def _arrows(centrelines: np.ndarray) -> list[np.ndarray]:
    arrows = []
    for line in centrelines[shapely.length(centrelines) > _SHORTEST_ARROWED]:
        count = max(round(line.length / _ARROW_SPACING), 1)
        metres = (np.arange(count) + 0.5) * line.length / count
        here, ahead = (_along(line, metres + step) @ [1, 1j] for step in (0, 1))
        arrows += list(_points(here[:, None] + (ahead - here)[:, None] * _ARROW))
    return arrows


def _surface(road_map: RoadMap, view: shapely.Polygon) -> shapely.Geometry:
    pieces = np.concatenate([road_map.areas, road_map.intersections, road_map.lane_polygons])
    pieces = shapely.make_valid(shapely.simplify(pieces[shapely.intersects(view, pieces)], _TOLERANCE))
    joined = shapely.union_all(shapely.buffer(pieces, _SEAM, join_style="mitre"))
    return shapely.intersection(joined.buffer(-_SEAM, join_style="mitre"), view).buffer(0)  # without stray lines


def lay_street(traces: Sequence[Trace]) -> Street:
    """For some drives of one scenario."""
    road_map = traces[0].episode.road_map
    places = np.concatenate([path[:, :2] for trace in traces for path in (trace.egos, trace.expert)])
    view = shapely.box(*places.min(0) - _RANGE, *places.max(0) + _RANGE)
    shapely.prepare(view)
    surface = _surface(road_map, view)
    lanes = np.flatnonzero(shapely.intersects(view, road_map.centrelines[: road_map.first_connector]))
    sides = shapely.simplify(road_map.boundaries.reshape(-1, 2)[lanes].ravel(), _TOLERANCE)
    lit = np.unique(np.concatenate([seen.lights[:, 0] for seen in traces[0].snapshots]))

    def painted(shapes: np.ndarray) -> list[np.ndarray]:
        paint = shapely.buffer(shapely.make_valid(shapes[shapely.intersects(view, shapes)]), 0)
        return _rings(shapely.union_all(shapely.intersection(paint, surface)))

    return Street(
        surface=_rings(surface),
        lane_lines=_coordinates(shapely.intersection(sides, surface.buffer(-2 * _SEAM, join_style="mitre"))),
        arrows=_arrows(road_map.centrelines[lanes]),
        crosswalks=painted(road_map.crosswalks),
        stop_lines=painted(np.concatenate([road_map.stop_signs, road_map.yield_lines])),
        signals={lane: _along(road_map.centrelines[lane], _SIGNAL_METRES) for lane in lit.tolist()},
    )


def bumpers(poses: np.ndarray) -> np.ndarray:
    """[..., 2] the middle of the front bumper, from rear-axle poses. A slow axle's path would lie under the car."""
    return poses[..., :2] + EGO_FRONT * _points(np.exp(1j * poses[..., EGO.heading]))


def ego_boxes(egos: np.ndarray) -> np.ndarray:
    """Rear-axle poses [N, 3 or more] as boxes [N, 5]: the centre's x and y, heading, length and width."""
    centres = egos[:, :2] + EGO_CENTRE * _points(np.exp(1j * egos[:, EGO.heading]))
    return np.column_stack(
        [centres, egos[:, EGO.heading], np.tile([2 * EGO_HALF_LENGTH, 2 * EGO_HALF_WIDTH], (len(egos), 1))]
    )


def place(shape: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[N, points, 2] of a shape, given as complex points in a unit square, in each of the boxes [N, 5]."""
    x, y, heading, length, width = boxes.T[..., None]
    scaled = shape.real * np.maximum(length, SMALLEST_BOX) + 1j * shape.imag * np.maximum(width, SMALLEST_BOX)
    return _points(x + 1j * y + scaled * np.exp(1j * heading))


class Camera(NamedTuple):
    rightward: float  # the direction on the map that points to the picture's right
    width: float  # m

    @classmethod
    def for_drives(cls, traces: Sequence[Trace], moment: int | None = None) -> Camera:
        """For one step, or for all: it does not turn or zoom, so that a film stays calm. Plans point to the right."""
        steps = [step for trace in traces for step in (trace.steps if moment is None else [trace.steps[moment]])]
        plans = np.array([step.plan for step in steps])
        moves = (plans[:, HORIZON, :2] - plans[:, 0, :2]) @ [1, 1j]
        rightward = float(np.angle((moves + np.exp(1j * plans[:, 0, 2])).sum()))
        width = 1.45 * abs(moves).max() + 35
        if moment is not None:  # a still must show the objects that it names
            seen, named = steps[0].seen, [traces[0].reasons[moment].track, *traces[0].blamed_at(moment)]
            boxes = seen.boxes[np.isin(seen.boxes[:, BOX.track], named)]
            for apart in (boxes[:, [BOX.x, BOX.y]] - seen.ego[:2]) @ [1, 1j] * np.exp(-1j * rightward):
                width = max(width, 1.4 * apart.real + 10, -5 * apart.real + 20, 6 * abs(apart.imag) + 25)
        return cls(rightward, float(np.clip(width, _NARROWEST_VIEW, _WIDEST_VIEW)))
