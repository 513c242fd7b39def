"""At-fault collisions and time to collision."""

from __future__ import annotations

import math

from ..columns import BOX, EGO_CENTRE, EGO_HALF_LENGTH, EGO_HALF_WIDTH, KIND, STEP_SECONDS
from ..geometry import Rectangle, box_rectangle, contact_interval, norm, separation, to_frame
from ..launch import Array, scalar
from ..road_map import LAYER, Roads
from ..road_queries import NONE, polygon_holds
from .lanes import in_one_lane

STOPPED_SPEED = 0.05
AHEAD_COSINE = math.cos(math.radians(30))
_TTC_LEAST_SPEED = 0.005
_TTC_HORIZON = 0.9  # the last of nuPlan's projections under its bound of 0.95 s


@scalar
def bearing_cosine(ego: Rectangle, centre: float, x: float, y: float) -> float:
    """Seen from the rear axle, which is `centre` m back. Ahead is above AHEAD_COSINE, behind below its negative."""
    forward, left = to_frame(x - ego.x, y - ego.y, ego.cos, ego.sin)
    return (forward + centre) / (norm(forward + centre, left) + 1e-12)


@scalar
def _front_edge(ego: Rectangle) -> Rectangle:
    return Rectangle(
        ego.x + ego.half_length * ego.cos, ego.y + ego.half_length * ego.sin, ego.cos, ego.sin, 0.0, ego.half_width
    )


@scalar
def _touches_soon(ego: Rectangle, speed: float, other: Rectangle, other_speed: float) -> bool:
    first, last = contact_interval(ego, speed, other, other_speed)
    if first > _TTC_HORIZON + 1e-9:
        return False
    projection = math.ceil(max(first, STEP_SECONDS / 2) / STEP_SECONDS) * STEP_SECONDS
    return projection <= last


@scalar
def check_boxes(
    roads: Roads, map_index: int, ego: Rectangle, speed: float, boxes: Array, touched: Array, corners: Array
) -> tuple[int, int, int, bool]:
    """New at-fault collisions with road users and with objects, the slot of one or NONE, and any close call.

    `touched` holds, for each slot, the track that has already met the ego; a track counts only once.
    """
    users = objects = 0
    hit, close_call = NONE, False
    for slot in range(len(boxes)):
        if boxes[slot, BOX.present] == 0:
            continue
        # Most boxes are ruled out here, in the ego's frame and without trigonometry.
        forward, left = to_frame(boxes[slot, BOX.x] - ego.x, boxes[slot, BOX.y] - ego.y, ego.cos, ego.sin)
        other_speed = norm(boxes[slot, BOX.vx], boxes[slot, BOX.vy])
        reach = (boxes[slot, BOX.length] + boxes[slot, BOX.width]) / 2 + other_speed * _TTC_HORIZON
        if abs(left) > reach + EGO_HALF_WIDTH or abs(forward) > reach + EGO_HALF_LENGTH + speed * _TTC_HORIZON:
            continue
        if touched[slot] == boxes[slot, BOX.track]:
            continue
        other = box_rectangle(boxes[slot])
        bearing = bearing_cosine(ego, EGO_CENTRE, other.x, other.y)
        if separation(ego, other) <= 0:
            touched[slot] = boxes[slot, BOX.track]
            if speed <= STOPPED_SPEED or (other_speed > STOPPED_SPEED and bearing < -AHEAD_COSINE):
                continue
            head_on = other_speed <= STOPPED_SPEED or separation(_front_edge(ego), other) <= 0
            if head_on or not in_one_lane(roads, map_index, ego, corners):
                hit, close_call = slot, True
                if boxes[slot, BOX.kind] <= KIND.bicycle:
                    users += 1
                else:
                    objects += 1
        elif speed > _TTC_LEAST_SPEED and bearing >= -AHEAD_COSINE and _touches_soon(ego, speed, other, other_speed):
            axle_x, axle_y = ego.x - EGO_CENTRE * ego.cos, ego.y - EGO_CENTRE * ego.sin
            close_call = (
                close_call
                or bearing > AHEAD_COSINE
                or polygon_holds(roads, map_index, LAYER.intersection, NONE, axle_x, axle_y)
                or not in_one_lane(roads, map_index, ego, corners)
            )
    return users, objects, hit, close_call
