"""Plane curves, held as (points, 2) arrays in metres. Lateral offsets are positive to the left."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d


def direction(heading: np.ndarray | float) -> np.ndarray:
    """Unit vectors along headings, on a new last axis."""
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


def leftward(heading: np.ndarray | float) -> np.ndarray:
    return direction(heading + np.pi / 2)


def bearing(vectors: np.ndarray) -> np.ndarray:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def stations(curve: np.ndarray) -> np.ndarray:
    """The arc length at each point."""
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1))])


def headings(curve: np.ndarray) -> np.ndarray:
    return np.unwrap(bearing(np.gradient(curve, axis=0)))


def curvatures(curve: np.ndarray) -> np.ndarray:
    return np.gradient(headings(curve)) / np.maximum(np.gradient(stations(curve)), 1e-3)


def ease(progress: np.ndarray) -> np.ndarray:
    """Rises smoothly from 0 to 1 as its argument does."""
    return (1 - np.cos(np.pi * np.clip(progress, 0, 1))) / 2


def smoothed(curve: np.ndarray, points: float) -> np.ndarray:
    """Rounds off the kinks of an evenly spaced curve, and keeps its ends."""
    padding = int(4 * points) + 1
    padded = np.pad(curve, ((padding, padding), (0, 0)), mode="reflect", reflect_type="odd")
    return gaussian_filter1d(padded, points, axis=0)[padding:-padding]


def points_at(curve: np.ndarray, distances: np.ndarray) -> np.ndarray:
    along = stations(curve)
    return np.stack([np.interp(distances, along, curve[:, axis]) for axis in range(2)], axis=-1)


def pose_at(curve: np.ndarray, distances: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Points and headings at arc lengths."""
    return points_at(curve, np.asarray(distances)), np.interp(distances, stations(curve), headings(curve))


def locate(curve: np.ndarray, point: np.ndarray) -> float:
    """The arc length at which a curve is nearest to a point."""
    return float(shapely.LineString(curve).project(shapely.Point(point)))


def resample(curve: np.ndarray, spacing: float, start: float = 0.0, end: float = np.inf) -> np.ndarray:
    """Evenly spaced points, at least three, between two arc lengths."""
    end = min(end, stations(curve)[-1])
    return points_at(curve, np.linspace(start, end, max(3, int(np.ceil((end - start) / spacing)) + 1)))


def offset(curve: np.ndarray, distance: np.ndarray | float) -> np.ndarray:
    return curve + np.reshape(distance, (-1, 1)) * leftward(headings(curve))


def between(one_side: np.ndarray, other_side: np.ndarray) -> shapely.Polygon:
    """The area between two curves that run the same way."""
    return shapely.polygons(np.concatenate([one_side, other_side[::-1]]))


def strip(curve: np.ndarray, near: float, far: float) -> shapely.Polygon:
    """The area between two lateral offsets of a curve."""
    return between(offset(curve, near), offset(curve, far))


def winding(
    rng: np.random.Generator, start: np.ndarray, heading: float, length: float, max_curvature: float
) -> np.ndarray:
    """A road's axis, a point a metre, whose curvature varies smoothly and is zero at both ends."""
    along = np.arange(int(length) + 1.0)
    wave = np.sin(2 * np.pi * along / rng.uniform(90, 500) + rng.uniform(0, 2 * np.pi))
    fade = np.clip((np.minimum(along, along[::-1]) - 15) / 20, 0, 1)
    turned = np.cumsum(max_curvature * wave * fade)
    turned *= min(1.0, 1.6 / (np.abs(turned).max() + 1e-9))  # a road that turned further would meet its neighbours
    steps = direction(heading + turned)
    return start + np.cumsum(steps, axis=0) - steps[0]


def join(before: np.ndarray, after: np.ndarray, spacing: float) -> np.ndarray:
    """A Bezier curve from the end of one curve to the start of another, tangent to both."""
    start, end = before[-1], after[0]
    leave, arrive = direction(bearing(start - before[-2])), direction(bearing(after[1] - end))
    reach = np.full(2, np.linalg.norm(end - start) / 3)
    tangents = np.stack([leave, arrive], axis=1)
    if abs(np.linalg.det(tangents)) > 0.3:
        to_corner = np.linalg.solve(tangents, end - start)
        if to_corner.min() > 0.5:
            reach = to_corner * 2 / 3  # the parabola that SUMO's vehicles drive
    if leave @ arrive < -0.95:
        reach *= 2  # close to a half circle
    t = np.linspace(0, 1, 100)[:, None]
    curve = (1 - t) ** 3 * start + t**3 * end
    curve += 3 * t * (1 - t) * ((1 - t) * (start + reach[0] * leave) + t * (end - reach[1] * arrive))
    return resample(curve, spacing)
