"""Scalar geometry of oriented rectangles."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .columns import BOX, EGO, PACIFICA, Vehicle
from .launch import Array, scalar


class Rectangle(NamedTuple):
    x: float  # of the centre
    y: float
    cos: float  # of the heading
    sin: float
    half_length: float
    half_width: float


RECTANGLE: Any = Rectangle(*range(len(Rectangle._fields)))  # its columns, when stored in an array
FAR = 1e9


@scalar
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@scalar
def norm(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)  # several times faster than hypot


@scalar
def wrap(angle: float) -> float:
    """The same direction in [-pi, pi)."""
    return angle - 2 * math.pi * math.floor((angle + math.pi) / (2 * math.pi))


@scalar
def to_frame(dx: float, dy: float, cos: float, sin: float) -> tuple[float, float]:
    """A vector's forward and leftward parts for an observer with that heading."""
    return dx * cos + dy * sin, dy * cos - dx * sin


@scalar
def vehicle_rectangle(ego: Array, vehicle: Vehicle) -> Rectangle:
    cos, sin = math.cos(ego[EGO.heading]), math.sin(ego[EGO.heading])
    x, y = ego[EGO.x] + vehicle.centre * cos, ego[EGO.y] + vehicle.centre * sin
    return Rectangle(x, y, cos, sin, vehicle.front - vehicle.centre, vehicle.half_width)


@scalar
def ego_rectangle(ego: Array) -> Rectangle:
    return vehicle_rectangle(ego, PACIFICA)


@scalar
def box_rectangle(box: Array) -> Rectangle:
    x, y, heading = np.float64(box[BOX.x]), np.float64(box[BOX.y]), np.float64(box[BOX.heading])
    return Rectangle(
        x, y, math.cos(heading), math.sin(heading), np.float64(box[BOX.length]) / 2, np.float64(box[BOX.width]) / 2
    )


@scalar
def load_rectangle(row: Array, at: int) -> Rectangle:
    return Rectangle(row[at], row[at + 1], row[at + 2], row[at + 3], row[at + 4], row[at + 5])


@scalar
def store_rectangle(row: Array, at: int, rectangle: Rectangle) -> None:
    row[at], row[at + 1], row[at + 2], row[at + 3], row[at + 4], row[at + 5] = rectangle


@scalar
def corner(rectangle: Rectangle, index: int) -> tuple[float, float]:
    """Corners 0 to 3 are front left, rear left, rear right and front right."""
    x, y, cos, sin, half_length, half_width = rectangle
    forward = half_length if index == 0 or index == 3 else -half_length
    left = half_width if index < 2 else -half_width
    return x + forward * cos - left * sin, y + forward * sin + left * cos


@scalar
def _axis_extents(a: Rectangle, b: Rectangle) -> tuple[float, float, float, float]:
    """The centre distances at which two rectangles touch: along a, across a, along b and across b."""
    cos, sin = to_frame(b.cos, b.sin, a.cos, a.sin)
    cos, sin = abs(cos), abs(sin)
    return (
        a.half_length + b.half_length * cos + b.half_width * sin,
        a.half_width + b.half_length * sin + b.half_width * cos,
        b.half_length + a.half_length * cos + a.half_width * sin,
        b.half_width + a.half_length * sin + a.half_width * cos,
    )


@scalar
def _on_axes(a: Rectangle, b: Rectangle, x: float, y: float) -> tuple[float, float, float, float]:
    along_a, across_a = to_frame(x, y, a.cos, a.sin)
    along_b, across_b = to_frame(x, y, b.cos, b.sin)
    return along_a, across_a, along_b, across_b


@scalar
def separation(a: Rectangle, b: Rectangle) -> float:
    """The widest gap along any edge normal: at most 0 when they touch, and never above their distance."""
    extent = _axis_extents(a, b)
    offset = _on_axes(a, b, b.x - a.x, b.y - a.y)
    return max(
        max(abs(offset[0]) - extent[0], abs(offset[1]) - extent[1]),
        max(abs(offset[2]) - extent[2], abs(offset[3]) - extent[3]),
    )


@scalar
def _narrow(first: float, last: float, offset: float, rate: float, extent: float) -> tuple[float, float]:
    if abs(rate) < 1e-12:
        return (first, last) if abs(offset) <= extent else (FAR, -FAR)
    middle, half = -offset / rate, extent / abs(rate)
    return max(first, middle - half), min(last, middle + half)


@scalar
def contact_interval(a: Rectangle, speed_a: float, b: Rectangle, speed_b: float) -> tuple[float, float]:
    """The first and last time of contact if both keep speed and heading. First exceeds last if there is none."""
    extent = _axis_extents(a, b)
    offset = _on_axes(a, b, b.x - a.x, b.y - a.y)
    rate = _on_axes(a, b, speed_b * b.cos - speed_a * a.cos, speed_b * b.sin - speed_a * a.sin)
    first, last = _narrow(-FAR, FAR, offset[0], rate[0], extent[0])
    first, last = _narrow(first, last, offset[1], rate[1], extent[1])
    first, last = _narrow(first, last, offset[2], rate[2], extent[2])
    return _narrow(first, last, offset[3], rate[3], extent[3])


@scalar
def _nearest_corner_squared(corners: Rectangle, target: Rectangle) -> float:
    nearest = FAR
    for index in range(4):
        x, y = corner(corners, index)
        forward, left = to_frame(x - target.x, y - target.y, target.cos, target.sin)
        nearest = min(
            nearest, max(abs(forward) - target.half_length, 0.0) ** 2 + max(abs(left) - target.half_width, 0.0) ** 2
        )
    return nearest


@scalar
def distance(a: Rectangle, b: Rectangle) -> float:
    if separation(a, b) <= 0:
        return 0.0
    return math.sqrt(min(_nearest_corner_squared(a, b), _nearest_corner_squared(b, a)))
