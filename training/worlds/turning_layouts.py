"""Layouts around one sharp manoeuvre: a roundabout, or a gap in a median for U-turns."""

from __future__ import annotations

import numpy as np

from . import curves
from .layout import SIGNAL, Layout, Node, Section

_TURN_ACCELERATION = 2.2  # m/s², sideways


def roundabout(rng: np.random.Generator) -> Layout:
    """A ring of one or two lanes, with three to five two-way arms."""
    layout = Layout(highway=False)
    lanes = 1 if rng.random() < 0.75 else 2
    arms = int(rng.choice([3, 4, 5], p=[0.3, 0.6, 0.1]))
    inner_radius = rng.uniform(3.6, 6.0) * arms + 6.0 * (lanes - 1)
    speed = rng.choice([8.9, 11.2, 13.4])
    ring = Section(lanes, round(rng.uniform(4.0, 5.5), 2), speed, rng.uniform(0.0, 0.8), priority=5)
    angles = (
        rng.uniform(-np.pi, np.pi)
        + 2 * np.pi * (np.arange(arms + 1) + np.resize(rng.uniform(-0.1, 0.1, arms), arms + 1)) / arms
    )
    radius = rng.uniform(4.0, 7.0)
    mouths = [layout.add_node(Node(inner_radius * curves.direction(angle), radius=radius)) for angle in angles[:-1]]
    for index, mouth in enumerate(mouths):
        arc = inner_radius * curves.direction(np.linspace(angles[index], angles[index + 1], 60))
        bend_speed = np.sqrt(_TURN_ACCELERATION * (inner_radius + 2.0))
        layout.roundabout.add(layout.add_edge(mouth, mouths[(index + 1) % arms], arc, ring, bend_speed))
        arm = Section(
            int(rng.integers(1, lanes + 1)), round(rng.uniform(3.0, 4.0), 2), speed, rng.choice([0.0, 0.5]), 2
        )
        axis = curves.winding(rng, arc[0], angles[index] + rng.normal(0, 0.1), rng.uniform(150, 200), 0.006)
        far = layout.add_node(Node(axis[-1]))
        island = 0.06 + rng.uniform(0.0, 1.5) * (1 - curves.ease(curves.stations(axis) / 45.0))
        layout.add_edge(mouth, far, curves.offset(axis, -island), arm)
        layout.add_edge(far, mouth, curves.offset(axis[::-1], -island[::-1]), arm)
    return layout


def median_gap(rng: np.random.Generator) -> Layout:
    """A divided road, whose inner lane may turn into the far lane of the other direction."""
    layout = Layout(highway=False)
    lanes, width = int(rng.choice([1, 2, 3], p=[0.3, 0.5, 0.2])), round(rng.uniform(3.1, 3.9), 2)
    section = Section(lanes, width, rng.choice([8.9, 11.2, 13.4, 15.6]), rng.uniform(0.4, 2.0), priority=3)
    median = max(rng.uniform(8.5, 15.0) - lanes * width, 0.5)
    diameter = median + lanes * width
    half_gap = diameter / 4 + rng.uniform(1.5, 3.0)  # the turn and the car's nose fit in the gap
    heading = rng.uniform(-np.pi, np.pi)
    ends = half_gap * curves.direction(heading) * np.array([[-1.0], [1.0]])
    reach = median / 2 + section.width + section.shoulder
    outline = np.array(curves.strip(ends, -reach, reach).exterior.coords)
    gap = layout.add_node(Node(np.zeros(2), SIGNAL if rng.random() < 0.3 else "priority", outline=outline))
    arms = []
    for end, outward in zip(ends, (heading + np.pi, heading)):
        axis = curves.winding(rng, end, outward, rng.uniform(190, 240), 0.004)
        far = layout.add_node(Node(axis[-1]))
        inbound = layout.add_edge(far, gap, curves.offset(axis[::-1], -median / 2), section)
        arms.append((inbound, layout.add_edge(gap, far, curves.offset(axis, -median / 2), section)))
    for (inbound, _), (_, onward) in zip(arms, arms[::-1]):
        layout.links += [(inbound, lane, onward, lane) for lane in range(lanes)]
    inbound, back = arms[0]
    layout.links.append((inbound, lanes - 1, back, 0))
    return layout
