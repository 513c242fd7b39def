"""Keeps the tally of a drive step by step, and turns it into metrics and rewards."""

from __future__ import annotations

from typing import NamedTuple

from ..columns import BOX, METRIC
from ..episode import INFO, Logs
from ..geometry import corner, ego_rectangle
from ..launch import Array, scalar
from ..road_map import Roads
from ..road_queries import NONE, distance_off_road, project
from .collisions import check_boxes
from .comfort import TRACE, check_comfort, record
from .lanes import follow_lanes, prune_connectors, speed_excess
from .progress import progress_ratio, route_advance, route_start
from .red_light import runs_red_light

OFF_ROAD_TOLERANCE = 0.3  # m
_SPEEDING_SCALE = 2.23  # m/s


class _Tally(NamedTuple):
    users_hit: int = 0
    objects_hit: int = 1
    left_road: int = 2
    close_calls: int = 3
    close_call_now: int = 4
    red_lights: int = 5
    progress: int = 6  # m
    route_index: int = 7
    route_arc: int = 8
    hit_step: int = 9  # of the first at-fault collision, or NONE
    hit_track: int = 10
    hit_kind: int = 11


TALLY = _Tally()


class Ledger(NamedTuple):
    """Everything that scoring remembers, with a row for each scenario."""

    tally: Array  # [B, TALLY]
    trace: Array  # [B, steps, TRACE]
    lanes: Array  # [B, steps, LANE_SET_SIZE]
    touched: Array  # [B, slots]
    corners: Array  # [B, 4, LANE_SET_SIZE] working space


@scalar
def tally_step(
    roads: Roads, logs: Logs, episode: int, step: int, ego: Array, boxes: Array, ledger: Ledger, b: int
) -> None:
    map_index, route = logs.info[episode, INFO.map], logs.expert_route[episode]
    tally, trace, lanes, touched = ledger.tally[b], ledger.trace[b], ledger.lanes[b], ledger.touched[b]
    box = ego_rectangle(ego)
    if step == 0:
        for column in range(len(tally)):
            tally[column] = 0.0
        tally[TALLY.hit_step] = tally[TALLY.hit_track] = tally[TALLY.hit_kind] = NONE
        for slot in range(len(touched)):
            touched[slot] = NONE
        index, arc = route_start(roads, route, box.x, box.y)
    else:
        index, arc = int(tally[TALLY.route_index]), tally[TALLY.route_arc]
        index, arc, gain = route_advance(roads, map_index, route, index, arc, box.x, box.y)
        tally[TALLY.progress] += gain
    tally[TALLY.route_index], tally[TALLY.route_arc] = index, arc

    record(ego, box.x, box.y, trace, step)
    follow_lanes(roads, map_index, box.x, box.y, lanes, step)
    for i in range(4):
        x, y = corner(box, i)
        if distance_off_road(roads, map_index, x, y, lanes[step]) >= OFF_ROAD_TOLERANCE:
            tally[TALLY.left_road] = 1.0
    speed = trace[step, TRACE.speed]
    users, objects, hit, close_call = check_boxes(roads, map_index, box, speed, boxes, touched, ledger.corners[b])
    if hit != NONE and tally[TALLY.hit_step] == NONE:
        tally[TALLY.hit_step], tally[TALLY.hit_track], tally[TALLY.hit_kind] = (
            step,
            boxes[hit, BOX.track],
            boxes[hit, BOX.kind],
        )
    tally[TALLY.users_hit] += users
    tally[TALLY.objects_hit] += objects
    tally[TALLY.close_calls] += close_call
    tally[TALLY.close_call_now] = close_call
    tally[TALLY.red_lights] += runs_red_light(roads, logs, episode, step, trace, lanes)


@scalar
def _direction_compliance(roads: Roads, trace: Array, lanes: Array, window: int) -> float:
    """Scores the worst distance driven against a lane in any `window` steps."""
    lane, arc_before, recent, worst = (lanes[0, 1] if lanes[0, 0] > 0 else NONE), -1.0, 0.0, 0.0
    for step in range(len(trace)):
        gain = 0.0
        if lanes[step, 0] > 0 and lanes[step, 1] == lane:
            arc = project(roads, lane, trace[step, TRACE.x], trace[step, TRACE.y])[0]
            gain = arc - arc_before if arc_before >= 0 and arc > 0 else 0.0
            arc_before = arc
        elif lanes[step, 0] > 0:
            lane, arc_before = lanes[step, 1], -1.0
        trace[step, TRACE.lane_gain] = gain
        recent += gain - (trace[step - window, TRACE.lane_gain] if step >= window else 0.0)
        worst = max(worst, -recent)
    return 1.0 if worst < 2 else 0.5 if worst < 6 else 0.0


@scalar
def weighted_terms(progress: Array, time_to_collision: Array, speed_limit: Array, comfort: Array) -> Array:
    """The part of nuPlan's score that its four gates multiply, for numbers or tensors."""
    return (5 * progress + 5 * time_to_collision + 4 * speed_limit + 2 * comfort) / 16


@scalar
def _aggregate(tally: Array, metrics: Array) -> None:
    """Adds the terms that come straight from the tally, and then the score."""
    collisions = 0.0 if tally[TALLY.users_hit] > 0 else max(1 - tally[TALLY.objects_hit] / 2, 0.0)
    metrics[METRIC.no_ego_at_fault_collisions] = collisions
    metrics[METRIC.drivable_area_compliance] = 1 - tally[TALLY.left_road]
    metrics[METRIC.red_light_compliance] = tally[TALLY.red_lights] == 0
    weighted = weighted_terms(
        metrics[METRIC.ego_progress_along_expert_route],
        metrics[METRIC.time_to_collision_within_bound],
        metrics[METRIC.speed_limit_compliance],
        metrics[METRIC.ego_is_comfortable],
    )
    gates = metrics[METRIC.driving_direction_compliance] * metrics[METRIC.ego_is_making_progress]
    metrics[METRIC.score] = collisions * metrics[METRIC.drivable_area_compliance] * gates * weighted


@scalar
def score_drive(roads: Roads, logs: Logs, episode: int, step: int, ledger: Ledger, b: int, metrics: Array) -> None:
    """nuPlan's metrics for the drive up to `step`. Prunes the ledger's lanes."""
    tally, trace, lanes = ledger.tally[b], ledger.trace[b, : step + 1], ledger.lanes[b, : step + 1]
    frame = logs.info[episode, INFO.start_frame] + step
    seconds = logs.seconds[frame] / step if step > 0 else 0.1
    prune_connectors(roads, lanes)
    total_speed = total_excess = 0.0
    for i in range(len(trace)):
        total_speed += trace[i, TRACE.speed]
        total_excess += speed_excess(roads, lanes[i], trace[i, TRACE.speed])
    progress = progress_ratio(logs.expert_route[episode], tally[TALLY.progress], logs.expert_progress[frame + 1])
    metrics[METRIC.ego_progress_along_expert_route] = progress
    metrics[METRIC.ego_is_making_progress] = progress >= 0.2
    metrics[METRIC.driving_direction_compliance] = _direction_compliance(
        roads, trace, lanes, int(1 / seconds + 1e-9) + 1
    )
    metrics[METRIC.time_to_collision_within_bound] = tally[TALLY.close_calls] == 0
    metrics[METRIC.speed_limit_compliance] = max(1 - total_excess / (_SPEEDING_SCALE * max(step, 1)), 0.0)
    metrics[METRIC.ego_is_comfortable], metrics[METRIC.mean_jerk] = check_comfort(trace, 0, seconds)
    metrics[METRIC.mean_speed] = total_speed / len(trace)
    _aggregate(tally, metrics)


@scalar
def score_step(roads: Roads, logs: Logs, episode: int, step: int, ledger: Ledger, b: int, metrics: Array) -> None:
    """The same terms for the latest step alone, whose aggregate is PlannerRFT's step reward.

    A collision, leaving the road or a red light counts at later steps too. Progress is against the expert's so far.
    """
    tally, trace, lanes = ledger.tally[b], ledger.trace[b, : step + 1], ledger.lanes[b, : step + 1]
    expert_metres = logs.expert_progress[logs.info[episode, INFO.start_frame] + step]
    speed, recent = trace[step, TRACE.speed], max(step - 11, 0)
    progress = progress_ratio(logs.expert_route[episode], tally[TALLY.progress], expert_metres)
    metrics[METRIC.ego_progress_along_expert_route] = progress
    metrics[METRIC.ego_is_making_progress] = 1.0
    metrics[METRIC.driving_direction_compliance] = _direction_compliance(roads, trace[recent:], lanes[recent:], 11)
    metrics[METRIC.time_to_collision_within_bound] = 1 - tally[TALLY.close_call_now]
    metrics[METRIC.speed_limit_compliance] = max(1 - speed_excess(roads, lanes[step], speed) / _SPEEDING_SCALE, 0.0)
    # The filters need a few samples before they say anything about the latest one.
    comfortable, metrics[METRIC.mean_jerk] = check_comfort(trace, step, 0.1)
    metrics[METRIC.ego_is_comfortable] = comfortable or step < 14
    metrics[METRIC.mean_speed] = speed
    _aggregate(tally, metrics)
