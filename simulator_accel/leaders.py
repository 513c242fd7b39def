"""Finds what a reactive vehicle must follow. Footprints and corridors are chains of rectangles, [pieces, 6].

Bodies are kept sorted along one axis, so that a search looks at neighbours only, however many bodies there are.
"""

from __future__ import annotations

from typing import NamedTuple

from .geometry import FAR, RECTANGLE, Rectangle, distance, load_rectangle, separation, to_frame
from .launch import Array, scalar


class _Body(NamedTuple):
    """What occupies a slot: a reactive vehicle, a replayed object, or the ego in the slot after the last."""

    pieces: int = 0  # of its footprint; 0 for an empty slot
    reactive: int = 1
    speed: int = 2
    target_speed: int = 3
    arc: int = 4  # on the first lane of its route
    vertex: int = 5
    x: int = 6  # a circle around its footprint
    y: int = 7
    radius: int = 8
    station: int = 9  # how far along the ego's heading its box was when the step began; FAR for an empty slot
    rank: int = 10  # in the order of stations
    right: int = 11  # how far its footprint spreads across the ego's heading
    left: int = 12


BODY = _Body()
_ROUNDING = 1e-6  # m


@scalar
def chain_touches(chain: Array, rectangle: Rectangle) -> bool:
    for i in range(len(chain)):
        if separation(load_rectangle(chain[i], 0), rectangle) <= 0:
            return True
    return False


@scalar
def chain_distance(chain: Array, rectangle: Rectangle, nearest: float) -> float:
    """The smaller of `nearest` and the distance to the chain."""
    for i in range(len(chain) - 1, -1, -1):
        piece = load_rectangle(chain[i], 0)
        if separation(piece, rectangle) < nearest:
            nearest = min(nearest, distance(piece, rectangle))
    return nearest


@scalar
def _spread(box: Rectangle, axis_x: float, axis_y: float) -> tuple[float, float]:
    """The least and the greatest distance of its points to the left of the axis."""
    along, across = to_frame(box.cos, box.sin, axis_x, axis_y)
    middle, half = box.y * axis_x - box.x * axis_y, box.half_length * abs(across) + box.half_width * abs(along)
    return middle - half - _ROUNDING, middle + half + _ROUNDING


@scalar
def measure_spread(body: Array, footprint: Array, axis_x: float, axis_y: float) -> None:
    """Must follow each change of a footprint."""
    right, left = FAR, -FAR
    for i in range(int(body[BODY.pieces])):
        low, high = _spread(load_rectangle(footprint[i], 0), axis_x, axis_y)
        right, left = min(right, low), max(left, high)
    body[BODY.right], body[BODY.left] = right, left


@scalar
def sort_bodies(bodies: Array, footprints: Array, order: Array, axis_x: float, axis_y: float) -> None:
    """Sorts the slots in `order` by station. They barely move between steps, so insertion takes linear time."""
    for slot in range(len(bodies)):
        station = footprints[slot, 0, RECTANGLE.x] * axis_x + footprints[slot, 0, RECTANGLE.y] * axis_y
        bodies[slot, BODY.station] = station if bodies[slot, BODY.pieces] > 0 else FAR
        measure_spread(bodies[slot], footprints[slot], axis_x, axis_y)
    for rank in range(1, len(bodies)):
        slot = order[rank]
        while rank > 0 and bodies[order[rank - 1], BODY.station] > bodies[slot, BODY.station]:
            order[rank] = order[rank - 1]
            rank -= 1
        order[rank] = slot
    for rank in range(len(bodies)):
        bodies[order[rank], BODY.rank] = rank


@scalar
def _bounds(corridor: Array, box: Rectangle) -> Rectangle:
    """A rectangle, parallel to the box that the corridor starts from, that holds the corridor."""
    x, y, cos, sin, _, half_width = box
    rear = front = right = left = 0.0
    for i in range(len(corridor)):
        piece = load_rectangle(corridor[i], 0)
        forward, sideways = to_frame(
            piece.x + piece.half_length * piece.cos - x, piece.y + piece.half_length * piece.sin - y, cos, sin
        )
        rear, front, right, left = min(rear, forward), max(front, forward), min(right, sideways), max(left, sideways)
    dx, dy = to_frame((rear + front) / 2, (right + left) / 2, cos, -sin)
    return Rectangle(x + dx, y + dy, cos, sin, (front - rear) / 2 + half_width, (left - right) / 2 + half_width)


@scalar
def _gap_to(own: Array, other: Array, corridor: Array, bounds: Rectangle, gap: float) -> float:
    """The smaller of `gap` and the distance between two footprints, if the other one meets the corridor."""
    for i in range(len(other)):
        piece = load_rectangle(other[i], 0)
        if separation(bounds, piece) <= 0 and chain_touches(corridor, piece):
            for j in range(len(other)):
                gap = chain_distance(own, load_rectangle(other[j], 0), gap)
            break
    return gap


@scalar
def find_leader(
    slot: int, bodies: Array, footprints: Array, order: Array, corridor: Array, axis: tuple[float, float], reach: float
) -> tuple[float, float]:
    """The gap to the nearest body that meets the corridor, or FAR, and its speed along this vehicle's heading.

    No footprint may extend farther than `reach` from its station.
    """
    own = footprints[slot, : int(bodies[slot, BODY.pieces])]
    bounds = _bounds(corridor, load_rectangle(own[0], 0))
    x, y, radius = bodies[slot, BODY.x], bodies[slot, BODY.y], bodies[slot, BODY.radius]
    along, across = to_frame(bounds.cos, bounds.sin, axis[0], axis[1])
    spread = bounds.half_length * abs(along) + bounds.half_width * abs(across)
    rightmost, leftmost = _spread(bounds, axis[0], axis[1])
    gap, speed = FAR, 0.0
    for side in range(2):
        way = 1 if (along > 0) == (side == 0) else -1  # ahead first, since a near leader ends the search
        corridor_end = way * (bounds.x * axis[0] + bounds.y * axis[1]) + spread
        own_end = way * (x * axis[0] + y * axis[1]) + radius
        rank = int(bodies[slot, BODY.rank]) + way
        while 0 <= rank < len(bodies):
            other = order[rank]
            rank += way
            if way * bodies[other, BODY.station] - reach > min(corridor_end, own_end + gap):
                break
            if (bodies[other, BODY.left] < rightmost) | (bodies[other, BODY.right] > leftmost):
                continue  # as are nearly all in other lanes of the ego's road
            other_x, other_y, other_radius = bodies[other, BODY.x], bodies[other, BODY.y], bodies[other, BODY.radius]
            forward, left = to_frame(other_x - bounds.x, other_y - bounds.y, bounds.cos, bounds.sin)
            outside = max(abs(left) - bounds.half_width, abs(forward) - bounds.half_length) > other_radius
            if outside | ((other_x - x) ** 2 + (other_y - y) ** 2 > (gap + radius + other_radius) ** 2):
                continue
            nearer = _gap_to(own, footprints[other, : int(bodies[other, BODY.pieces])], corridor, bounds, gap)
            if nearer < gap:
                gap = nearer
                speed = bodies[other, BODY.speed] * (
                    footprints[other, 0, RECTANGLE.cos] * bounds.cos + footprints[other, 0, RECTANGLE.sin] * bounds.sin
                )
    return gap, speed
