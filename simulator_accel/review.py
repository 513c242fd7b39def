"""Goes through a finished drive again, to find when each metric failed and which object was involved."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from .columns import BOX, EGO_CENTRE, HISTORY_FRAMES, METRIC, STATUS, STEP_SECONDS
from .episode import Episode, assign_slots
from .geometry import box_rectangle, contact_interval, ego_rectangle
from .metrics.collisions import AHEAD_COSINE, bearing_cosine, check_boxes
from .metrics.comfort import JERK_WINDOW, TRACE, savitzky_golay
from .metrics.lanes import in_one_lane, prune_connectors, speed_excess
from .metrics.score import TALLY
from .road_map import LAYER, Roads
from .road_queries import LANE_SET_SIZE, NONE, polygon_holds
from .simulation import Scenarios, Simulation
from .state import Observation

LONGEST_TIME_TO_COLLISION = 3.0  # s; nuPlan looks no further
LEAST_TIME_TO_COLLISION = 0.95
COMFORT_BOUNDS = {
    "acceleration": (-4.05, 2.40),
    "lateral_acceleration": (-4.89, 4.89),
    "longitudinal_jerk": (-4.13, 4.13),
    "jerk": (-8.37, 8.37),
    "yaw_rate": (-0.95, 0.95),
    "yaw_acceleration": (-1.93, 1.93),
}
_LEAST_METRES_AGAINST = 2.0  # in a second, from which nuPlan counts driving against a lane
_STEPS_JOINED = 5  # a fault that pauses for no longer than this is one fault


class Snapshot(NamedTuple):
    """One row of an observation at its newest step, copied."""

    ego: np.ndarray  # [EGO]
    boxes: np.ndarray  # [present boxes, BOX]
    lights: np.ndarray  # [lights, LIGHT]

    @classmethod
    def of(cls, seen: Observation, row: int = 0) -> Snapshot:
        status = seen.status[row].tolist()
        boxes = seen.boxes[row, status[STATUS.step] % HISTORY_FRAMES, : status[STATUS.slots]].cpu().numpy()
        ego, lights = seen.ego[row].cpu().numpy(), seen.lights[row, : status[STATUS.lights]].cpu().numpy()
        return cls(ego.copy(), boxes[boxes[:, BOX.present] > 0], lights.copy())


class Fault(NamedTuple):
    metric: str
    first: int  # steps
    last: int
    track: int = NONE  # of the other object
    worst: float = 0.0  # s to a collision, m/s over the limit, m against a lane, or the value of a comfort signal
    signal: str = ""  # one of COMFORT_BOUNDS


class Review(NamedTuple):
    """The arrays have an entry for each snapshot."""

    metrics: dict[str, float]
    faults: list[Fault]  # in the order of time; too little progress has no time, and is not among them
    acceleration: np.ndarray  # filtered, as the comfort metric sees it
    time_to_collision: np.ndarray  # NaN where there is none
    progress: np.ndarray  # m along the logged driver's route
    expert_progress: float


def _as_log(episode: Episode, snapshots: Sequence[Snapshot]) -> Episode:
    """The episode with the traffic that was seen, which reactive agents make differ from the logged one."""
    frames = np.repeat(np.arange(len(snapshots)), [len(seen.boxes) for seen in snapshots])
    return dataclasses.replace(
        episode,
        start=0,
        times=episode.times[episode.start :],
        expert=episode.expert[episode.start :],
        boxes=assign_slots(frames, np.concatenate([seen.boxes for seen in snapshots]), len(snapshots) + 1, 0),
        lights=np.concatenate([seen.lights for seen in snapshots]),
        light_bounds=np.cumsum([0, *(len(seen.lights) for seen in snapshots), 0]),
    )


def _spans(failing: np.ndarray) -> Iterator[slice]:
    steps = np.flatnonzero(failing)
    for run in np.split(steps, np.flatnonzero(np.diff(steps) > _STEPS_JOINED) + 1) if len(steps) else ():
        yield slice(int(run[0]), int(run[-1]) + 1)


def _beyond(metric: str, values: np.ndarray, failing: np.ndarray, signal: str = "") -> list[Fault]:
    return [
        Fault(metric, span.start, span.stop - 1, NONE, float(max(values[span][failing[span]], key=abs)), signal)
        for span in _spans(failing)
    ]


def _comfort_signals(trace: np.ndarray, seconds: float) -> dict[str, np.ndarray]:
    """Those of `check_comfort`, from a trace that has been scored."""

    def filtered(column: int, window: int, order: int, derivative: int) -> np.ndarray:
        values = [savitzky_golay(trace, column, i, window, order, derivative) for i in range(len(trace))]
        return np.array(values) / seconds**derivative

    return {
        "acceleration": trace[:, TRACE.smooth_forward],
        "lateral_acceleration": filtered(TRACE.sideways, 8, 2, 0),
        "longitudinal_jerk": filtered(TRACE.smooth_forward, JERK_WINDOW, 2, 1),
        "jerk": filtered(TRACE.smooth_magnitude, JERK_WINDOW, 2, 1),
        "yaw_rate": filtered(TRACE.heading, 5, 2, 1),
        "yaw_acceleration": filtered(TRACE.heading, 5, 3, 2),
    }


def _time_to_collision(roads: Roads, seen: Snapshot, speed: float, touched: np.ndarray) -> tuple[float, int]:
    """The least one and its track, among the boxes that nuPlan counts; NaN without any."""
    ego, boxes = ego_rectangle(seen.ego), seen.boxes[~np.isin(seen.boxes[:, BOX.track], touched)]
    speeds = np.hypot(boxes[:, BOX.vx], boxes[:, BOX.vy])
    reach = (speed + speeds) * LONGEST_TIME_TO_COLLISION + boxes[:, BOX.length] + boxes[:, BOX.width] + ego.half_length
    near = (np.hypot(boxes[:, BOX.x] - ego.x, boxes[:, BOX.y] - ego.y) < reach) & (speed > 0.005)
    least, track = LONGEST_TIME_TO_COLLISION, NONE
    for box, other_speed in zip(boxes[near].tolist(), speeds[near].tolist()):
        other = box_rectangle(box)
        first, last = contact_interval(ego, speed, other, other_speed)
        seconds = math.ceil(max(first, STEP_SECONDS / 2) / STEP_SECONDS) * STEP_SECONDS  # nuPlan projects in steps
        if seconds > last or seconds >= least:
            continue
        bearing = bearing_cosine(ego, EGO_CENTRE, other.x, other.y)
        if bearing > AHEAD_COSINE or (
            bearing >= -AHEAD_COSINE
            and (
                polygon_holds(roads, 0, LAYER.intersection, NONE, *seen.ego[:2])
                or not in_one_lane(roads, 0, ego, np.zeros((4, LANE_SET_SIZE), np.int32))
            )
        ):
            least, track = seconds, int(box[BOX.track])
    return (math.nan if track == NONE else least), track


def _hit_at_fault(roads: Roads, seen: Snapshot, speed: float, tracks: np.ndarray) -> Iterator[int]:
    """Those of the newly touched tracks for which nuPlan blames the ego."""
    corners = np.zeros((4, LANE_SET_SIZE), np.int32)
    for box in seen.boxes[np.isin(seen.boxes[:, BOX.track], tracks)]:
        if any(check_boxes(roads, 0, ego_rectangle(seen.ego), speed, box[None], np.array([NONE]), corners)[:2]):
            yield int(box[BOX.track])


def _encounters(
    roads: Roads, snapshots: Sequence[Snapshot], speeds: np.ndarray, touched: np.ndarray, close_calls: np.ndarray
) -> tuple[list[Fault], np.ndarray]:
    """The collisions and close calls, and the time to collision at each step."""
    faults, before = [], np.array([NONE])
    times, tracks = np.zeros(len(snapshots)), np.zeros(len(snapshots), int)
    for step, (seen, speed, now) in enumerate(zip(snapshots, speeds, touched)):
        times[step], tracks[step] = _time_to_collision(roads, seen, speed, now)
        for track in _hit_at_fault(roads, seen, speed, np.setdiff1d(now, before)):
            faults.append(Fault("no_ego_at_fault_collisions", step, step, track))
            times[step], tracks[step] = 0.0, track
        before = now
    for span in _spans(close_calls > 0):
        worst = span.start + int(np.nan_to_num(times[span], nan=np.inf).argmin())
        closest = int(tracks[worst]), float(times[worst])
        faults.append(Fault("time_to_collision_within_bound", span.start, span.stop - 1, *closest))
    return faults, times


def review_drive(episode: Episode, snapshots: Sequence[Snapshot]) -> Review:
    """`snapshots` has one for the start and one after each of the episode's steps, from the engine or the devkit."""
    if len(snapshots) != episode.steps + 1:
        raise ValueError(f"a drive of {episode.steps} steps has {episode.steps + 1} snapshots, not {len(snapshots)}")
    simulation, roads = Simulation(Scenarios([_as_log(episode, snapshots)])), episode.road_map.roads
    ledger, logs, only = simulation.state.ledger, simulation.scenarios.logs, torch.zeros(1, dtype=torch.int64)
    simulation.reset(only, only, torch.from_numpy(snapshots[0].ego)[None])
    history = [(ledger.tally[0].clone(), ledger.touched[0].clone())]
    for seen in snapshots[1:]:
        simulation.place(torch.from_numpy(seen.ego)[None])
        history.append((ledger.tally[0].clone(), ledger.touched[0].clone()))
    tallies, touched = (torch.stack(column).numpy() for column in zip(*history))
    metrics = dict(zip(METRIC._fields, simulation.metrics()[0].tolist()))  # which also fills the trace's filters
    trace, lanes, seconds = ledger.trace[0].numpy(), ledger.lanes[0].numpy(), float(logs.seconds[-2]) / episode.steps
    speeds = trace[:, TRACE.speed]

    faults, times = _encounters(roads, snapshots, speeds, touched, tallies[:, TALLY.close_call_now])
    for metric, column in (("drivable_area_compliance", TALLY.left_road), ("red_light_compliance", TALLY.red_lights)):
        faults += [Fault(metric, step, step) for step in np.diff(tallies[:, column], prepend=0).nonzero()[0].tolist()]
    against = -np.convolve(trace[:, TRACE.lane_gain], np.ones(int(1 / seconds + 1e-9) + 1))[: len(trace)]
    faults += _beyond("driving_direction_compliance", against, against >= _LEAST_METRES_AGAINST)
    prune_connectors(roads, lanes)
    excess = np.array([speed_excess(roads, step_lanes, speed) for step_lanes, speed in zip(lanes, speeds)])
    faults += _beyond("speed_limit_compliance", excess, excess > 0)
    signals = _comfort_signals(trace, seconds)
    for name, (low, high) in COMFORT_BOUNDS.items():
        faults += _beyond("ego_is_comfortable", signals[name], (signals[name] <= low) | (signals[name] >= high), name)
    faults.sort(key=lambda fault: fault.first)
    progress = tallies[:, TALLY.progress], float(logs.expert_progress[-1])
    return Review(metrics, faults, signals["acceleration"], times, *progress)
