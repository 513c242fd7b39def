"""Says in words why a step's plan was chosen, and why each other candidate was not.

The lines hold no measurements, so that steps with the same reason can be counted together.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from simulator_accel import EGO, KIND, STEP_SECONDS
from simulator_accel.kernel_api import NONE

from .step import Road, Step, Stop, speeds_along

_NOUNS = {KIND.traffic_cone: "cone", KIND.czone_sign: "road-work sign", KIND.generic_object: "object"}
_OBJECTIONS = {
    "collision": "would collide with {}",
    "close_call": "would close in on {}",
    "clearance": "would pass too near {}",
    "tailgating": "would follow {} too closely",
    "off_road": "would cross the road's edge",
    "wrong_way": "would not run along a lane",
    "speeding": "would break the speed limit",
    "discomfort": "would come close to nuPlan's comfort bounds",
    "progress": "makes less progress",
    "overspeed": "is faster than the road suggests",
    "acceleration": "changes speed more",
    "jerk": "is jerkier",
    "offset": "strays further from the reference line",
    "swerve": "steers more sharply",
    "manoeuvre": "belongs to a manoeuvre that promises less",
    "style": "suits the style less",
}
_VETOES = ("collision", "off_road", "stop_line", "close_call")  # the terms that can make a candidate unsafe
_HAZARDS = (*_VETOES, "clearance", "tailgating", "wrong_way")
_STOPS = {
    "red_light": "for a red light",
    "amber_light": "for an amber light",
    "stop_sign": "for a stop sign",
    "priority": "for traffic that has priority",
    "crosswalk": "for people on a crosswalk",
    "passenger": "as the passenger asked",
    "contact": "in contact with {}",
}
_MANOEUVRES = {
    "change_left": "Changing lane to the left",
    "change_right": "Changing lane to the right",
    "pass_left": "Passing {} on the left",
    "pass_right": "Passing {} on the right",
    "rejoin": "Returning to the lane",
    "pull_over": "Pulling over",
}
_REFUSALS = {
    "none": ": passing it would cost more",
    "no_road": ": no road to pass it on",
    "no_room": ": no room to pass it",
    "no_gap": ": no gap in the traffic to pass it",
    "ordered": ": the passenger asked to keep the lane",
}
_STANDING = 0.5  # m/s
_EASY_BRAKING = 1.5  # m/s2; a line that needs less than this is not yet a reason
_BINDING = 2.0  # m/s; a bound that is further above the present speed does not hold the car
_CRUISING = 1.0  # m/s under the advised speed
_BEND = 0.015  # 1/m
_FURTHER = 1.5  # m in the scored seconds, by which a candidate counts as faster
_LEAST_HAZARD = 0.5  # of cost
_PICKING_UP, _PICKING_UP_STEPS = 0.8, 20  # m/s that a plan gains in so many steps


class Reason(NamedTuple):
    text: str
    held: bool = False  # whether it keeps the car slower than the road allows
    track: int = NONE  # the object that it names

    @property
    def cause(self) -> int | str:
        """The same for all reasons that name one object, or that differ only in whether the car still moves."""
        return re.sub("^(Waiting|Stopping|Holding back)", "", self.text) if self.track == NONE else self.track


def noun(kind: int) -> str:
    return _NOUNS.get(kind, KIND._fields[kind])


def object_name(kind: int, track: int) -> str:
    return f"{noun(kind)} {track}"


def _name(step: Step, track: int) -> str:
    return object_name(step.kinds[track], track) if track in step.kinds else "an object"


def _stop_cause(step: Step, stop: Stop) -> str:
    return _STOPS.get(stop.reason, f"for {stop.reason.replace('_', ' ')}").format(_name(step, stop.track))


def _objection(step: Step, term: str, candidate: int) -> tuple[str, int]:
    text = _OBJECTIONS.get(term, f"costs more for {term.replace('_', ' ')}")
    if term == "stop_line" and step.stop:
        return f"would not stop {_stop_cause(step, step.stop)}", step.stop.track
    track = int(step.culprits[term][candidate]) if "{}" in text else NONE
    return text.format(_name(step, track)), track


def _veto(step: Step, candidate: int) -> tuple[str, int]:
    if not np.isfinite(step.costs[candidate]):
        return "is not finite", NONE
    return _objection(step, max(_VETOES, key=lambda term: step.terms[term][candidate]), candidate)


def _largest_excess(step: Step, candidate: int, other: int, terms: tuple[str, ...]) -> tuple[float, str]:
    return max((float(step.terms[term][candidate] - step.terms[term][other]), term) for term in terms)


def verdict(step: Step, candidate: int) -> str:
    """Why the candidate was taken or left."""
    if not step.terms:
        return "Driven without a safety check." if candidate == step.chosen else "Left: it is not finite."
    if candidate == step.chosen:
        if step.unsafe[candidate]:
            return f"Chosen as the least bad, although it {_veto(step, candidate)[0]}."
        return "Chosen: it is the safe candidate of least cost."
    if step.unsafe[candidate]:
        return f"Rejected as unsafe: it {_veto(step, candidate)[0]}."
    if step.chosen is None:
        return "Safe, but a rule brings the car to a full stop here."
    term = _largest_excess(step, candidate, step.chosen, tuple(step.terms))[1]
    return f"Safe, but it costs more than the chosen one, mostly because it {_objection(step, term, candidate)[0]}."


def _emergency(step: Step, speed: float) -> Reason | None:
    if step.stop and step.stop.reason == "contact":
        verb = "Waiting" if speed < _STANDING else "Stopping"
        return Reason(f"{verb} {_stop_cause(step, step.stop)}", True, step.stop.track)
    if step.terms and step.unsafe.all():
        objection, track = _veto(step, int(step.costs.argmin()) if step.chosen is None else step.chosen)
        driver = "Rule-made plan" if step.chosen is None else "No safe plan"
        return Reason(f"{driver}: even the best candidate {objection}", True, track)
    if step.chosen is None and not step.stop:
        return Reason("Driving a rule-made plan")
    return None


def _behind(step: Step, action: str, track: int, is_moving: bool) -> Reason:
    refusal = step.blocker.refusal if step.blocker and step.blocker.track == track else ""
    is_queuing = refusal == "queue" and not is_moving and step.kinds[track] == KIND.vehicle
    note = ", taken to be queuing" if is_queuing else _REFUSALS.get(refusal, "")
    return Reason(f"{action} {_name(step, track)}{note}", True, track)


def _obstruction(step: Step, speed: float) -> Reason | None:
    """The stop line, leader or road end that allows the lowest speed, if that binds."""
    is_standing, bounds = speed < _STANDING, []
    verb = "Waiting" if is_standing else "Stopping"

    def stopping_speed(room: float) -> float:
        return math.sqrt(2 * _EASY_BRAKING * max(room - 2.0, 0.0))

    if step.stop:
        bounds.append((stopping_speed(step.stop.room), Reason(f"{verb} {_stop_cause(step, step.stop)}", True)))
    if step.leader and step.leader.allowed_speed < step.road.advised_speed:
        action = f"{verb} behind"
        if step.leader.is_moving:
            is_followed = step.leader.speed > 0.3 and step.kinds[step.leader.track] != KIND.pedestrian
            action = "Following" if is_followed else "Giving way to"
        bounds.append((step.leader.allowed_speed, _behind(step, action, step.leader.track, step.leader.is_moving)))
    if step.blocker:
        bounds.append((stopping_speed(step.blocker.room), _behind(step, f"{verb} behind", step.blocker.track, False)))
    bounds.append((stopping_speed(step.road.room), Reason(f"{verb} where the mapped road ends", True)))
    allowed, reason = min(bounds)
    return reason if allowed < speed + _BINDING else None


def _against_hurrying(step: Step, speed: float) -> Reason:
    """What speaks against the faster candidates: a hazard if there is one, or else a preference."""
    verb = "Waiting" if speed < _STANDING else "Holding back"
    if step.chosen is None or not step.terms:
        return Reason(f"{verb}, as the only plan does", True)
    travel = speeds_along(step.candidates).sum(-1) * STEP_SECONDS
    alike = (np.array(step.manoeuvres) == step.manoeuvre) & np.isfinite(step.costs)
    faster = np.flatnonzero(alike & (travel > travel[step.chosen] + _FURTHER))
    if not len(faster):
        return Reason(f"{verb}: none of the network's samples goes faster", True)
    faster = faster[np.argsort(step.costs[faster])]
    for candidate in faster.tolist():
        excess, term = _largest_excess(step, candidate, step.chosen, _HAZARDS)
        if excess > _LEAST_HAZARD:
            objection, track = _objection(step, term, candidate)
            return Reason(f"{verb}: going faster {objection}", True, track)
    term = _largest_excess(step, faster[0], step.chosen, tuple(step.terms))[1]
    return Reason(f"{verb}: a faster plan {_objection(step, term, faster[0])[0]}", True)


def _manoeuvre(step: Step, speed: float) -> Reason | None:
    if step.manoeuvre == "keep_lane":
        return None
    track = step.blocker.track if step.blocker and step.manoeuvre.startswith("pass") else NONE
    text = _MANOEUVRES.get(step.manoeuvre, step.manoeuvre.replace("_", " ").capitalize())
    is_slow = track != NONE and speed < step.road.top_speed - _BINDING
    return Reason(text.format(_name(step, track)), is_slow, track)


def _free_road(road: Road) -> Reason:
    if road.advised_speed > road.top_speed - _CRUISING:
        if road.is_ordered:
            return Reason("Driving at the speed that the passenger asked for", True)
        return Reason("Driving at the speed limit" if road.limit else "Cruising; the map gives no speed limit")
    return Reason(f"Keeping to a safe speed for the {'bend' if road.curvature > _BEND else 'road ahead'}", True)


def reason_for(step: Step) -> Reason:
    speed = max(float(step.seen.ego[EGO.speed]), 0.0)
    is_picking_up = speeds_along(step.plan)[_PICKING_UP_STEPS] > speed + _PICKING_UP
    is_moving = speed >= _STANDING or is_picking_up
    if reason := _emergency(step, speed) or (is_moving and _manoeuvre(step, speed)) or _obstruction(step, speed):
        return reason
    if speed > step.road.advised_speed - _CRUISING:
        return _free_road(step.road)
    return Reason("Speeding up") if is_picking_up else _against_hurrying(step, speed)
