"""The search teacher: the best motion of the lattice, refined by pattern search under the safety check's own cost.

It sees only what the network sees, so its labels need no clairvoyance.
"""

from __future__ import annotations

from torch import Tensor

from nuplan_mdiff_planner.policy import Decision, halt_where_due, only_plan
from nuplan_mdiff_planner.safety.check import Workspace
from nuplan_mdiff_planner.safety.costs import WEIGHTS
from nuplan_mdiff_planner.safety.lattice import copy_motion, follow_road, motion_cost, search, search_lattice
from nuplan_mdiff_planner.scene.context import SceneContext
from nuplan_mdiff_planner.scene.layout import Scene
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION, expand_motions
from simulator_accel import Observation
from simulator_accel.kernel_api import Array, Kernel, Roads

_CHECKED_KNOTS = 5  # later accelerations hardly reach the cost, and follow the road instead
# A move shifts one column of a run of knots: column, first knot, end knot.
_MOVES = (
    (MOTION.acceleration, 0, 2),
    (MOTION.offset, 0, KNOTS),
    (MOTION.acceleration, 2, _CHECKED_KNOTS),
    (MOTION.offset, 2, KNOTS),
    (MOTION.acceleration, 1, 2),
    (MOTION.offset, 1, 2),
    (MOTION.acceleration, 0, 1),
    (MOTION.offset, 0, 1),
)
_STEP_SIZES = (0.6, 0.35, 0.2, 0.1)  # m/s2; offsets move by 0.6 m for each


@Kernel
def search_motions(
    b: int, roads: Roads, seen: Observation, scene: Scene, weights: Array, work: Workspace, motions: Array, terms: Array
) -> None:
    best, trial = motions[b, 0], motions[b, 1]
    least = search_lattice(roads, seen, scene, b, weights, work, motions[b], terms[b])
    for size in _STEP_SIZES:
        for move in range(len(_MOVES)):
            column, first, end = _MOVES[move]
            for attempt in range(2):
                copy_motion(best, trial)
                for knot in range(first, end):
                    trial[knot, column] += (1 - 2 * attempt) * size * (0.6 if column == MOTION.offset else 1.0)
                cost = motion_cost(roads, seen, scene, b, trial, weights, work, terms[b])
                if cost < least - 1e-3:
                    least = cost
                    copy_motion(trial, best)
                    break
    follow_road(scene, b, best, _CHECKED_KNOTS, 1.0)


def teach(context: SceneContext) -> Tensor:
    """The teacher's motion [B, KNOTS, MOTION] for each row."""
    return search(context, search_motions, WEIGHTS)


def teacher_driver(context: SceneContext) -> Decision:
    return halt_where_due(context, only_plan(expand_motions(context, teach(context)[:, None]), rule_made=True))
