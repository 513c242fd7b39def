"""Rule-made motions: a few offsets and speed laws. The best is the fallback, and the teacher's first guess."""

from __future__ import annotations

from torch import Tensor

from simulator_accel import Observation
from simulator_accel.kernel_api import FAR, Array, Kernel, Roads, clip, scalar

from ..scene.context import SceneContext
from ..scene.frenet import following_speed, line_value
from ..scene.layout import FORECAST_FRAMES, FORECAST_SECONDS, LINE, OWN, Scene
from ..scene.motion import HOLD, KNOTS, MOTION, expand_motion, knot_spacing, offset_at, speed_change
from .check import Workspace, allocate_workspace, check_plan
from .costs import SAFETY_FIRST, TERM, Terms

# Offsets in metres and caps on acceleration in m/s2. The first two offsets, the reference line and wherever the ego is
# now, are tried with every cap, and the others with the first two.
_OFFSETS = (0.0, 0.0, 0.6, -0.6, 1.3, -1.3, 2.1, -2.1, 3.4, -3.4)
_CAPS = (1.8, -0.3, 0.7, -1.2, -2.2, -3.5, -7.0)


@scalar
def follow_road(scene: Scene, b: int, motion: Array, first: int, cap: float) -> None:
    """Sets the accelerations from knot `first` on, keeping under the ceiling, behind leaders and below `cap`."""
    line, own = scene.line[b], scene.own[b]
    station, speed, before = own[OWN.station], own[OWN.speed], own[OWN.acceleration]
    for knot in range(KNOTS):
        acceleration = motion[knot, MOTION.acceleration]
        if knot >= first:
            frame = min(int((knot + 1) / FORECAST_SECONDS + 0.5), FORECAST_FRAMES - 1)
            others, later = scene.futures[b, frame, : int(own[OWN.tracked])], knot + 1 - frame * FORECAST_SECONDS
            offset = offset_at(own, motion, knot_spacing(own), station + speed + 2.5)[0]
            wanted = following_speed(scene.objects[b], others, later, station + speed, offset)
            wanted = min(wanted, line_value(line, station + speed, LINE.ceiling))
            change = speed_change(speed, wanted)
            acceleration = min(max(change * (0.75 if change < 0 else 1.0), -3.5), cap if knot < 3 or cap > 0 else 1.0)
            if cap > -3.0:
                acceleration = clip(acceleration, before - 1.0 - knot, before + 0.8 + knot)
        before = motion[knot, MOTION.acceleration] = max(acceleration, -speed - HOLD)
        after = max(speed + before, 0.0)
        station, speed, before = station + (speed + after) / 2, after, after - speed


@scalar
def motion_cost(
    roads: Roads,
    seen: Observation,
    scene: Scene,
    b: int,
    motion: Array,
    weights: Array,
    work: Workspace,
    terms: Array,
) -> float:
    expand_motion(scene.line[b], scene.own[b], motion, work.plan[b])
    check_plan(roads, seen, scene, b, work.plan[b], work, b, terms)
    cost = 0.0
    for term in range(len(TERM)):
        cost += weights[term] * terms[term]
    return cost


@scalar
def copy_motion(source: Array, target: Array) -> None:
    for knot in range(KNOTS):
        target[knot, MOTION.acceleration] = source[knot, MOTION.acceleration]
        target[knot, MOTION.offset] = source[knot, MOTION.offset]


@scalar
def search_lattice(
    roads: Roads,
    seen: Observation,
    scene: Scene,
    b: int,
    weights: Array,
    work: Workspace,
    motions: Array,
    terms: Array,
) -> float:
    """Leaves the cheapest motion in `motions[0]` and returns its cost. `motions[1]` and `terms` are working space."""
    own, trial, least = scene.own[b], motions[1], FAR
    heading_for = own[OWN.offset] + 0.5 * knot_spacing(own) * own[OWN.slope]
    for i in range(len(_OFFSETS)):
        target = heading_for if i == 1 else _OFFSETS[i]
        for knot in range(KNOTS):
            trial[knot, MOTION.offset] = heading_for + clip(target - heading_for, -0.9 - 1.3 * knot, 0.9 + 1.3 * knot)
        for j in range(len(_CAPS) if i < 2 else 2):
            follow_road(scene, b, trial, 0, _CAPS[j])
            cost = motion_cost(roads, seen, scene, b, trial, weights, work, terms)
            if cost < least - 1e-3:
                least = cost
                copy_motion(trial, motions[0])
    return least


@Kernel
def find_fallbacks(
    b: int, roads: Roads, seen: Observation, scene: Scene, weights: Array, work: Workspace, motions: Array, terms: Array
) -> None:
    search_lattice(roads, seen, scene, b, weights, work, motions[b], terms[b])


def search(context: SceneContext, kernel: Kernel, weights: Terms) -> Tensor:
    """The motions [B, KNOTS, MOTION] from a kernel that has the arguments of `find_fallbacks`."""
    motions, terms = context.empty(2, KNOTS, len(MOTION)).zero_(), context.empty(len(TERM))
    work = allocate_workspace(len(context), context.device)
    kernel(len(context), context.roads, context.seen, context.scene, terms.new_tensor(weights), work, motions, terms)
    return motions[:, 0]


def best_lattice_motion(context: SceneContext) -> Tensor:
    return search(context, find_fallbacks, SAFETY_FIRST)
