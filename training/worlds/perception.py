"""What the ego's sensors make of the boxes around it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from .boxes import Boxes

RANGE = 80.0
MAX_BOXES = 60
_NEAR = 25.0


def perceive(rng: np.random.Generator, ego: Boxes, boxes: Boxes) -> Boxes:
    """Keeps the nearest boxes, and in most logs adds jitter, dropouts and late detections. Frames are at 20 Hz."""
    distance = boxes.distance_to(ego)
    frames, count = distance.shape
    # No track starts late or is lost for long within the distance that the ego needs to stop.
    speed = ego.speed.max()
    surely_seen = np.clip(speed + speed**2 / 6.0, _NEAR, RANGE)
    reach = np.where(boxes.category == "vehicle", RANGE, max(0.6 * RANGE, surely_seen))
    present = np.ones_like(boxes.present)
    if rng.random() < 0.5:
        reach = np.where(rng.random(count) < 0.4, rng.uniform(surely_seen, reach), reach)
        for box in rng.integers(0, max(count, 1), rng.poisson(0.4 * count)):
            start = rng.integers(frames)
            present[start : start + rng.integers(2, 30 if distance[start, box] > surely_seen else 6), box] = False
    present &= distance < reach
    if count > MAX_BOXES:
        present &= distance < np.partition(np.where(present, distance, np.inf), MAX_BOXES, axis=1)[:, MAX_BOXES, None]
    seen = replace(boxes, present=present).only(np.flatnonzero(present.any(axis=0)))
    return _jittered(rng, seen) if rng.random() < 0.7 else seen


def _jittered(rng: np.random.Generator, boxes: Boxes) -> Boxes:
    memory = 0.9  # a tracker's errors drift from frame to frame
    white = rng.standard_normal((*boxes.heading.shape, 5))
    noise = np.clip(lfilter([np.sqrt(1 - memory**2)], [1, -memory], white, axis=0), -2.5, 2.5) * rng.uniform(0.2, 1.0)
    return replace(
        boxes,
        position=boxes.position + 0.04 * noise[..., :2],
        heading=boxes.heading + np.where(boxes.category == "pedestrian", 0.2, 0.01) * noise[..., 2],
        velocity=boxes.velocity + (0.08 + 0.015 * boxes.speed[..., None]) * noise[..., 3:],
    )
