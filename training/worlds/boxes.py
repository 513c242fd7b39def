"""Boxes that move through time: vehicles, people and obstacles alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from . import curves
from .timing import STEP

EGO_SIZE = (5.176, 2.297, 1.777)
EGO_AXLE_TO_CENTRE = 1.461
SMOOTHING_STEPS = 1.7


@dataclass(frozen=True)
class Boxes:
    """Box centres and velocities in the map's frame, with the origin near the map's middle."""

    category: np.ndarray  # (boxes,) nuPlan's category names
    size: np.ndarray  # (boxes, 3) length, width, height
    position: np.ndarray  # (frames, boxes, 2)
    heading: np.ndarray  # (frames, boxes)
    velocity: np.ndarray  # (frames, boxes, 2)
    present: np.ndarray  # (frames, boxes)

    @classmethod
    def standing(cls, category: np.ndarray, size: np.ndarray, pose: np.ndarray, frames: int) -> Boxes:
        """Boxes that keep their (boxes, 3) poses."""
        poses = np.broadcast_to(pose, (frames, *pose.shape))
        present = np.ones(poses.shape[:2], dtype=bool)
        return cls(category, size, poses[..., :2], poses[..., 2], np.zeros_like(poses[..., :2]), present)

    @classmethod
    def driven(
        cls,
        category: np.ndarray,
        size: np.ndarray,
        centres: np.ndarray,
        first_heading: np.ndarray,
        lengths: np.ndarray,
        present: np.ndarray,
    ) -> Boxes:
        """Vehicles that follow their (steps, boxes, 2) centres smoothly, and steer as cars of these lengths do."""
        position = gaussian_filter1d(centres, SMOOTHING_STEPS, axis=0, mode="nearest")
        heading = _trail(position, first_heading, lengths * EGO_AXLE_TO_CENTRE / EGO_SIZE[0])
        return cls(category, size, position, heading, np.gradient(position, STEP, axis=0), present)

    @classmethod
    def joined(cls, groups: list[Boxes]) -> Boxes:
        def join(name: str, axis: int) -> np.ndarray:
            return np.concatenate([getattr(group, name) for group in groups], axis=axis)

        motion = (join(name, 1) for name in ("position", "heading", "velocity", "present"))
        return cls(join("category", 0), join("size", 0), *motion)

    @cached_property
    def speed(self) -> np.ndarray:
        return np.hypot(self.velocity[..., 0], self.velocity[..., 1])

    def only(self, chosen: np.ndarray | list[int]) -> Boxes:
        motion = (values[:, chosen] for values in (self.position, self.heading, self.velocity, self.present))
        return Boxes(self.category[chosen], self.size[chosen], *motion)

    def during(self, frames: slice | np.ndarray) -> Boxes:
        motion = (values[frames] for values in (self.position, self.heading, self.velocity, self.present))
        return Boxes(self.category, self.size, *motion)

    def distance_to(self, one: Boxes) -> np.ndarray:
        """(frames, boxes) distances between centres; infinite while a box is absent."""
        apart = self.position - one.position
        return np.where(self.present, np.hypot(apart[..., 0], apart[..., 1]), np.inf)

    def seen_from(self, one: Boxes) -> tuple[np.ndarray, np.ndarray]:
        """How far each centre is ahead of a single box, and to its left."""
        x, y = np.moveaxis(self.position - one.position, -1, 0)
        cos, sin = np.cos(one.heading), np.sin(one.heading)
        return x * cos + y * sin, y * cos - x * sin

    def touches(self, one: Boxes, margin: float) -> np.ndarray:
        """(frames, boxes) whether each box comes within `margin` of a single box, by separating axes."""
        turn = self.heading - one.heading
        cos, sin = np.abs(np.cos(turn)), np.abs(np.sin(turn))
        touching = self.present & one.present
        for first, second in ((self, one), (one, self)):
            ahead, left = first.seen_from(second)
            (length, width, _), (own_length, own_width, _) = first.size.T / 2, second.size.T / 2
            touching &= np.abs(ahead) < own_length + length * cos + width * sin + margin
            touching &= np.abs(left) < own_width + length * sin + width * cos + margin
        return touching

    def corners(self) -> np.ndarray:
        """(4, frames, boxes, 2)"""
        ahead = curves.direction(self.heading) * self.size[:, :1] / 2
        left = curves.leftward(self.heading) * self.size[:, 1:2] / 2
        return self.position + np.stack([ahead + left, left - ahead, -ahead - left, ahead - left])


def _trail(position: np.ndarray, first_heading: np.ndarray, axle_to_centre: np.ndarray) -> np.ndarray:
    """Headings at which each rear axle trails its centre without slipping sideways (a tractrix)."""
    moves = np.diff(position, axis=0)
    course, decay = curves.bearing(moves), np.exp(-np.linalg.norm(moves, axis=-1) / axle_to_centre)
    heading = np.empty(position.shape[:2])
    heading[0] = first_heading
    for step in range(len(moves)):
        slip = curves.wrap(heading[step] - course[step])
        heading[step + 1] = heading[step] - slip + 2 * np.arctan(np.tan(slip / 2) * decay[step])
    return heading
