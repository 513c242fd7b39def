"""The compact form of a plan, and its expansion into poses.

A motion is [KNOTS, MOTION]: the acceleration during each second, and the control points of a quadratic B-spline of
offset from the reference line. The spline leaves from the ego's pose, so a plan is smooth and starts where the car is.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from torch import Tensor

from simulator_accel import PLAN_POSES, STEP_SECONDS
from simulator_accel.kernel_api import Array, Kernel, norm, scalar

from .context import SceneContext
from .frenet import line_point, line_value, locate, stretch
from .layout import LINE, OWN

KNOTS = 8
STEPS_PER_KNOT = 10
LEAST_KNOT_SPACING = 3.5  # m
HOLD = 0.5  # m/s2 of braking beyond what stops the car, so that noise does not start it again


class _Motion(NamedTuple):
    acceleration: int = 0
    offset: int = 1


MOTION = _Motion()
MOTION_DEVIATIONS = (0.2, 0.05)  # by which the plans in a group differ when a style is tuned


@scalar
def knot_spacing(own: Array) -> float:
    """Stations between control points: about a second's travel, and no less than a tight turn needs."""
    return math.sqrt(own[OWN.speed] ** 2 + LEAST_KNOT_SPACING**2)


@scalar
def speed_change(speed: float, wanted: float) -> float:
    """The acceleration that reaches a speed in one knot. A crawl counts as a stop."""
    return wanted - speed if wanted > 0.2 else -speed - HOLD


@scalar
def _control_point(own: Array, motion: Array, spacing: float, index: int) -> float:
    if index < 2:
        return own[OWN.offset] + (index - 0.5) * spacing * own[OWN.slope]
    return motion[min(index - 2, KNOTS - 1), MOTION.offset]


@scalar
def offset_at(own: Array, motion: Array, spacing: float, station: float) -> tuple[float, float]:
    """The offset at a station, and its change per station."""
    along = max(station - own[OWN.station], 0.0) / spacing
    span = int(along)
    share = along - span
    first, second = _control_point(own, motion, spacing, span), _control_point(own, motion, spacing, span + 1)
    bend = first - 2 * second + _control_point(own, motion, spacing, span + 2)
    return (first + second) / 2 + share * (second - first + share * bend / 2), (second - first + share * bend) / spacing


@scalar
def expand_motion(line: Array, own: Array, motion: Array, plan: Array) -> None:
    """Fills `plan` [poses, 3]. The speed stops at zero, so a negative acceleration holds a standing car."""
    station, speed, spacing = own[OWN.station], own[OWN.speed], knot_spacing(own)
    for step in range(len(plan)):
        offset, slope = offset_at(own, motion, spacing, station)
        along = stretch(line, station, offset)
        plan[step, 0], plan[step, 1] = line_point(line, station, offset)
        plan[step, 2] = line_value(line, station, LINE.heading) + math.atan(slope / along)
        station += speed * STEP_SECONDS / math.sqrt(along * along + slope * slope)
        speed = max(speed + motion[min(step // STEPS_PER_KNOT, KNOTS - 1), MOTION.acceleration] * STEP_SECONDS, 0.0)


@Kernel
def expand_each_motion(i: int, lines: Array, owns: Array, motions: Array, plans: Array) -> None:
    b, k = i // motions.shape[1], i % motions.shape[1]
    expand_motion(lines[b], owns[b], motions[b, k], plans[b, k])


def expand_motions(context: SceneContext, motions: Tensor) -> Tensor:
    """Motions [B, K, KNOTS, MOTION] as plans [B, K, PLAN_POSES, 3]."""
    scene, plans = context.scene, context.empty(motions.shape[1], PLAN_POSES, 3)
    expand_each_motion(len(context) * motions.shape[1], scene.line, scene.own, motions.double().contiguous(), plans)
    return plans


@scalar
def fit_motion(line: Array, own: Array, plan: Array, motion: Array) -> None:
    """Fills `motion` so that it expands to about `plan` [PLAN_POSES, 3]."""
    station, speed, spacing, knot = own[OWN.station], own[OWN.speed], knot_spacing(own), 0
    offset = own[OWN.offset]
    for step in range(1, len(plan)):
        station, offset = locate(line, plan[step, 0], plan[step, 1], station)
        while knot < KNOTS and station >= own[OWN.station] + (knot + 1.5) * spacing:
            motion[knot, MOTION.offset] = offset
            knot += 1
        if step % STEPS_PER_KNOT == 0:
            last = min(step + 2, len(plan) - 1)  # over 0.3 s, since logged poses are noisy
            after = norm(plan[last, 0] - plan[last - 3, 0], plan[last, 1] - plan[last - 3, 1]) / (3 * STEP_SECONDS)
            motion[step // STEPS_PER_KNOT - 1, MOTION.acceleration] = speed_change(speed, after)
            speed = after
    for unreached in range(knot, KNOTS):
        motion[unreached, MOTION.offset] = offset
