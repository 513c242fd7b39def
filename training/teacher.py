"""The search teacher: the best motion of the lattice, refined by pattern search under the safety check's own cost.

It sees only what the network sees, so its labels need no clairvoyance.
"""

from __future__ import annotations

from torch import Tensor

from nuplan_mdiff_planner.policy import Decision, only_plan
from nuplan_mdiff_planner.scene.judge import WEIGHTS, Workspace
from nuplan_mdiff_planner.scene.lattice import copy_motion, follow_road, price_motion, search_lattice
from nuplan_mdiff_planner.scene.layout import Scene
from nuplan_mdiff_planner.scene.motion import KNOTS, MOTION
from nuplan_mdiff_planner.scene.reading import Reading
from simulator_accel.columns import STATUS
from simulator_accel.launch import Array, Kernel
from simulator_accel.road_map import Roads
from simulator_accel.state import Observation

_JUDGED_KNOTS = 5  # later accelerations hardly reach the cost, and follow the road instead
# A move shifts one column of a run of knots: column, first knot, end knot.
_MOVES = (
    (MOTION.acceleration, 0, 2),
    (MOTION.offset, 0, KNOTS),
    (MOTION.acceleration, 2, _JUDGED_KNOTS),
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
    map_index, ego, best, trial = seen.status[b, STATUS.map], seen.ego[b], motions[b, 0], motions[b, 1]
    least = search_lattice(roads, map_index, ego, scene, b, weights, work, motions[b], terms[b])
    for size in _STEP_SIZES:
        for move in range(len(_MOVES)):
            column, first, end = _MOVES[move]
            for attempt in range(2):
                copy_motion(best, trial)
                for knot in range(first, end):
                    trial[knot, column] += (1 - 2 * attempt) * size * (0.6 if column == MOTION.offset else 1.0)
                cost = price_motion(roads, map_index, ego, scene, b, trial, weights, work, terms[b])
                if cost < least - 1e-3:
                    least = cost
                    copy_motion(trial, best)
                    break
    follow_road(scene, b, best, _JUDGED_KNOTS, 1.0)


def teach(reading: Reading) -> Tensor:
    """The teacher's motion [B, KNOTS, MOTION] for each row."""
    return reading.search(search_motions, WEIGHTS)


def teacher_driver(reading: Reading) -> Decision:
    return only_plan(reading.expand(teach(reading)[:, None]), rule_made=True)
