"""What a drive lost, when and to which object, and what held the car back: as records, as JSON and as text."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simulator_accel import BOX, COMFORT_BOUNDS, EGO, LEAST_TIME_TO_COLLISION, NUPLAN_METRICS, STEP_SECONDS, Fault
from simulator_accel.kernel_api import NONE, weighted_terms

from .reasons import Reason, object_name
from .report import printable
from .trace import Trace

TITLES = {
    "no_ego_at_fault_collisions": "Collision",
    "drivable_area_compliance": "Drivable area",
    "driving_direction_compliance": "Driving direction",
    "ego_is_making_progress": "Making progress",
    "ego_progress_along_expert_route": "Progress",
    "time_to_collision_within_bound": "Time to collision",
    "speed_limit_compliance": "Speed limit",
    "ego_is_comfortable": "Comfort",
    "red_light_compliance": "Red light",
}
_GATES, _WEIGHTED = NUPLAN_METRICS[:4], NUPLAN_METRICS[4:]
_PROGRESS = ("ego_is_making_progress", "ego_progress_along_expert_route")
_UNITS = {"longitudinal_jerk": "m/s3", "jerk": "m/s3", "yaw_rate": "rad/s", "yaw_acceleration": "rad/s2"}
_LEAST_POINTS = 0.05  # a smaller loss rounds to nothing
_TYPICAL_SHARE = 0.75
_LEAST_SECONDS = 0.5  # for which something must hold the car to be listed
_LATE_SIGHT = 15  # steps; an object that is first seen this shortly before a fault gave little warning
_EARLY_STEPS, _MOVED_METRES = 30, 0.5  # for a fault to be put down to where the traffic model placed a vehicle
_OFF_ROUTE_METRES = 5.0  # driven without any progress


class Event(NamedTuple):
    first: int  # steps
    last: int
    text: str
    track: int = NONE


class Loss(NamedTuple):
    metric: str
    effect: str  # on the score
    events: list[Event]


class Hold(NamedTuple):
    reason: Reason
    steps: list[int]

    @property
    def seconds(self) -> float:
        return len(self.steps) * STEP_SECONDS


def _commonest(reasons: list[Reason]) -> Reason:
    """Without why the object was not passed, unless that is the same for most of the time."""
    reason = statistics.mode(reasons)
    head, _, note = reason.text.partition(": no ")
    is_typical = sum(other.text.endswith(note) for other in reasons) >= _TYPICAL_SHARE * len(reasons)
    return reason if is_typical else reason._replace(text=head)


def holds(trace: Trace) -> list[Hold]:
    """What kept the car slower than the road allows, the longest first. Each cause has its commonest wording."""
    by_cause: dict[int | str, list[int]] = {}
    for index, reason in enumerate(trace.reasons):
        if reason.held:
            by_cause.setdefault(reason.cause, []).append(index)
    found = (Hold(_commonest([trace.reasons[step] for step in steps]), steps) for steps in by_cause.values())
    return sorted((hold for hold in found if hold.seconds >= _LEAST_SECONDS), key=lambda hold: -hold.seconds)


def _placement(trace: Trace, fault: Fault) -> str:
    """nuPlan's reactive traffic begins by moving each vehicle to the middle of a lane, even a parked one."""
    logged, placed = (
        boxes[(boxes[:, BOX.track] == fault.track) & (boxes[:, BOX.present] > 0)][:, [BOX.x, BOX.y]]
        for boxes in (trace.episode.boxes[trace.episode.start], trace.snapshots[0].boxes)
    )
    moved = np.linalg.norm(placed - logged) if len(logged) and len(placed) and fault.first < _EARLY_STEPS else 0.0
    return f", which the reactive traffic placed {moved:.1f} m from where it was logged" * bool(moved > _MOVED_METRES)


def _other(trace: Trace, fault: Fault) -> str:
    """The other object: its name, where it was and how it moved."""
    sightings = [
        (step, box)
        for step, seen in enumerate(trace.snapshots)
        for box in seen.boxes[seen.boxes[:, BOX.track] == fault.track]
    ]
    if not sightings:
        return "an object"
    box, ego = min(sightings, key=lambda sighting: abs(sighting[0] - fault.first))[1], trace.egos[fault.first]
    turn = np.exp(-1j * ego[EGO.heading])
    place, velocity = (complex(*(box[BOX.x : BOX.y + 1] - ego[:2])) * turn, complex(box[BOX.vx], box[BOX.vy]) * turn)
    side = "ahead" if place.real > 2 * abs(place.imag) + 2 else f"on the {'left' if place.imag > 0 else 'right'}"
    way = ("going the same way", "crossing", "oncoming")[int(np.digitize(abs(np.angle(velocity)), [0.7, 2.4]))]
    motion = "standing" if abs(velocity) < 0.5 else f"{way} at {abs(velocity):.1f} m/s"
    warning, late = fault.first - sightings[0][0], ""
    if sightings[0][0] > 0 and 0 <= warning < _LATE_SIGHT:
        late = f", first seen {warning * STEP_SECONDS:.1f} s before" if warning else ", first seen only at that moment"
    return f"{object_name(int(box[BOX.kind]), fault.track)} ({side}, {motion}{late}){_placement(trace, fault)}"


def _describe(trace: Trace, fault: Fault) -> str:
    speed = f"at {trace.speeds[fault.first]:.1f} m/s"
    if fault.metric == "no_ego_at_fault_collisions":
        return f"{speed.capitalize()}, hit {_other(trace, fault)}"
    if fault.metric == "time_to_collision_within_bound":
        return f"Fell to {fault.worst:.1f} s (bound {LEAST_TIME_TO_COLLISION}) with {_other(trace, fault)}"
    if fault.metric == "drivable_area_compliance":
        return f"A corner left the road {speed}" if fault.first else "The scenario starts with a corner off the road"
    if fault.metric == "driving_direction_compliance":
        return f"Drove {fault.worst:.1f} m against a lane in one second"
    if fault.metric == "speed_limit_compliance":
        return f"Up to {fault.worst:.1f} m/s over the limit{'' if fault.first else ', from the start'}"
    if fault.metric == "ego_is_comfortable":
        name, bound = fault.signal.replace("_", " ").capitalize(), COMFORT_BOUNDS[fault.signal][fault.worst > 0]
        return f"{name} of {fault.worst:.2f} {_UNITS.get(fault.signal, 'm/s2')} (bound {bound})"
    return f"Entered the junction on red {speed}"


def _progress_events(trace: Trace) -> Iterator[Event]:
    progress, last = trace.review.progress, len(trace.steps)
    covered = max(progress[-1], 0)  # nuPlan's sum can be negative for a car that hardly moves
    yield Event(0, last, f"Covered {covered:.0f} m of the recorded driver's {trace.review.expert_progress:.0f} m")
    left = int(np.flatnonzero(progress != progress[-1]).max(initial=-1)) + 1
    if trace.speeds[left:].sum() * STEP_SECONDS > _OFF_ROUTE_METRES:
        yield Event(left, last, "Drove off the recorded driver's route, which earns no progress")
    for hold in holds(trace)[:1]:
        text = f"{hold.reason.text} ({hold.seconds:.1f} s in all)"
        yield Event(hold.steps[0], hold.steps[-1], text, hold.reason.track)


def losses(trace: Trace) -> list[Loss]:
    """The metrics that multiply the score come first, then those that are averaged, by the points that they lose."""
    metrics, found = trace.review.metrics, []
    for metric in TITLES:
        points = 100 * (1 - weighted_terms(*(metrics[name] if name == metric else 1.0 for name in _WEIGHTED)))
        if metrics[metric] == 1 or (metric in _WEIGHTED and points < _LEAST_POINTS):
            continue
        if metric == "ego_is_making_progress":
            events = [Event(0, len(trace.steps), "Covered less than a fifth of the recorded driver's distance")]
        elif metric == "ego_progress_along_expert_route":
            events = list(_progress_events(trace))
        else:
            faults = [fault for fault in trace.review.faults if fault.metric == metric]
            events = [Event(fault.first, fault.last, _describe(trace, fault), fault.track) for fault in faults]
        if metric in _GATES:
            found.append((np.inf, Loss(metric, f"score x {metrics[metric]:g}", events)))
        else:
            found.append((points, Loss(metric, f"-{points:.1f} points" if points else "not scored", events)))
    return [loss for _, loss in sorted(found, key=lambda item: -item[0])]


def main_cause(trace: Trace) -> str | None:
    """The costliest loss in one line. Too little progress is put down to what held the car back for longest."""
    lost = [loss for loss in losses(trace) if loss.events and loss.metric != "red_light_compliance"]
    if not lost:
        return None
    if lost[0].metric not in _PROGRESS:
        event = lost[0].events[0]
        return f"{TITLES[lost[0].metric]} at {trace.times[event.first]:.1f} s. {event.text}."
    covered, *causes = _progress_events(trace)
    return " ".join(f"{event.text}." for event in [covered, *causes[:1]])


def key_moment(trace: Trace) -> int:
    """The step that is most worth seeing: that of the costliest fault, or else one at which the car is held back."""
    timed = {fault.metric for fault in trace.review.faults}
    for loss in losses(trace):
        if loss.metric in timed and loss.events:
            return min(loss.events[0].first, len(trace.steps) - 1)
        if holds(trace):
            break
    steps = holds(trace)[0].steps if holds(trace) else range(len(trace.steps))
    return steps[len(steps) // 2]


def when(trace: Trace, first: int, last: int) -> str:
    start, end = trace.times[[first, last]]
    return f"{start:.1f} s" if first == last else f"{start:.1f} to {end:.1f} s"


def as_json(trace: Trace) -> dict[str, Any]:
    """Positions are the rear axle's, in the map's projected frame, as the devkit's are."""
    episode, times = trace.episode, trace.times.round(3).tolist()
    poses = (trace.egos[:, :3] + [*episode.road_map.origin, 0]).tolist()

    def track(number: int) -> int | None:
        return None if number == NONE else number

    return {
        "log_name": episode.log_name,
        "token": episode.token,
        "scenario_type": episode.scenario_type,
        "score": trace.score,
        "metrics": {name: trace.review.metrics[name] for name in NUPLAN_METRICS},
        "red_light_compliance": trace.review.metrics["red_light_compliance"],
        "cause": main_cause(trace),
        "losses": [
            {"metric": loss.metric, "start": times[first], "end": times[last], "object": track(other), "text": text}
            for loss in losses(trace)
            for first, last, text, other in loss.events
        ],
        "held_back": [
            {"reason": hold.reason.text, "object": track(hold.reason.track), "seconds": round(hold.seconds, 1)}
            for hold in holds(trace)
        ],
        "steps": [
            {"time": time, "x": x, "y": y, "heading": heading, "speed": speed, "reason": reason.text}
            for time, (x, y, heading), speed, reason in zip(times, poses, trace.speeds.tolist(), trace.reasons)
        ],
    }


def _timeline(trace: Trace) -> Iterator[str]:
    """Runs of one reason. Brief ones are left out, unless a fault begins in them."""
    faulty = {min(fault.first, len(trace.steps) - 1) for fault in trace.review.faults}
    runs = [list(run) for _, run in itertools.groupby(range(len(trace.steps)), trace.reasons.__getitem__)]
    kept = [step for run in runs if len(run) * STEP_SECONDS >= _LEAST_SECONDS or faulty & set(run) for step in run]
    for reason, run in itertools.groupby(kept, trace.reasons.__getitem__):
        steps = list(run)
        first, last = steps[0], steps[-1] + 1
        speeds = f"{trace.speeds[first]:.1f} to {trace.speeds[last]:.1f} m/s"
        yield f"  {when(trace, first, last):>15}  {speeds:>16}  {reason.text}"


def as_text(trace: Trace) -> str:
    episode, lost, held = trace.episode, losses(trace), holds(trace)
    lines = [
        f"{episode.log_name}  {episode.token}  {episode.scenario_type}",
        f"Score {trace.score:.1f} for {trace.label}",
    ]
    if cause := main_cause(trace):
        lines.append(f"Main loss: {cause}")
    lines += ["", "What was lost" if lost else "Nothing was lost."]
    for loss in lost:
        lines.append(f"  {TITLES[loss.metric]}: {loss.effect}")
        lines += [f"  {when(trace, event.first, event.last):>15}  {event.text}" for event in loss.events]
    lines += ["", "What held the car back" if held else "Nothing held the car back."]
    lines += [f"  {f'for {hold.seconds:.1f} s':>15}  {hold.reason.text}" for hold in held]
    return "\n".join(map(printable, [*lines, "", "What the car did", *_timeline(trace)]))
