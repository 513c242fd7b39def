"""Holds the car to an ordered speed or stop where the network's plan would not."""

from __future__ import annotations

from simulator_accel.kernel_api import FAR

from ..policy import FALLBACK, Decision, fallback_driver
from ..safety.check import check_plans
from ..safety.costs import TERM
from ..safety.stops import FIRM, aimed_speeds, stopping_plans
from ..scene.context import SceneContext
from ..scene.layout import OWN
from ..scene.orders import ARRIVAL
from ..scene.wishes import ORDER, WISH

_TOLERANCE = 0.2  # m/s over the ordered speed that a plan may aim for
_LEAST_SLOWING = 0.3  # m/s in the next second, of a car that is faster than that
_LAST_OF_A_STOP = 2.0  # m/s, from which the tracker alone would creep on for seconds


def govern(context: SceneContext, decision: Decision, sees_stop_lines: bool) -> Decision:
    """Puts a rule-made plan in place of each that breaks an order, unless the check finds that less safe."""
    own, (ordered, order) = context.scene.own, context.scene.wishes[:, [WISH.speed, WISH.order]].T
    allowed = (ordered + _TOLERANCE).maximum(own[:, OWN.speed] - _LEAST_SLOWING)
    breaks = (ordered > 0) & (aimed_speeds(decision.plan) > allowed)
    is_there = (order == ORDER.stop) | (own[:, OWN.halt_room] < ARRIVAL)
    halts = (own[:, OWN.halting] > 0) | (is_there & (own[:, OWN.speed] < _LAST_OF_A_STOP))
    breaks |= halts if sees_stop_lines else own[:, OWN.halt_room] < FAR
    rows = (breaks & (decision.chosen != FALLBACK)).nonzero()[:, 0]
    if len(rows):
        selected = context.select(rows)
        plans, driving = stopping_plans(selected)[:, FIRM], (~halts[rows]).nonzero()[:, 0]
        if len(driving):
            smooth, speeds = fallback_driver(selected.select(driving)).plan, own[rows[driving], OWN.speed]
            # A smooth plan cannot end a brisk acceleration in time, so the car then brakes for a step.
            bound = ordered[rows[driving]] + _TOLERANCE
            overshoots = (bound > _TOLERANCE) & (speeds < bound) & (aimed_speeds(smooth) > bound)
            plans[driving[~overshoots]] = smooth[~overshoots]
        ours, theirs = (
            check_plans(selected, part[:, None])[:, 0, TERM.unsafe] for part in (plans, decision.plan[rows])
        )
        taken = ours <= theirs
        decision.plan[rows[taken]], decision.chosen[rows[taken]] = plans[taken], FALLBACK
    return decision
