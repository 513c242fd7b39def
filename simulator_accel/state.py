"""The state of a batch of drives, and the kernels that reset, advance and score it."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .columns import BOX, EGO, HISTORY_FRAMES, LIGHT, METRIC, PLAN_POSES, STATUS, WHEELBASE
from .episode import INFO, Logs, box_rows, light_rows
from .launch import Array, Kernel, scalar
from .leaders import BODY
from .metrics.comfort import TRACE
from .metrics.score import TALLY, Ledger, score_drive, score_step, tally_step
from .road_map import Roads
from .road_queries import LANE_SET_SIZE
from .traffic import CORRIDOR_PIECES, FOOTPRINT_PIECES, ROUTE_LANES, Traffic, advance_traffic, create_traffic
from .vehicle import PROFILE, fit_plan, track_plan


class Observation(NamedTuple):
    """All that a policy may see. It holds no future."""

    ego: Array  # [B, EGO] float64
    boxes: Array  # [B, HISTORY_FRAMES, slots, BOX] float32; a ring, with step s at s % HISTORY_FRAMES
    lights: Array  # [B, rows, LIGHT] int32
    status: Array  # [B, STATUS] int32


class State(NamedTuple):
    seen: Observation
    episode: Array  # [B] int64
    reactive: Array  # [B] int64, 0 or 1
    profile: Array  # [B, PROFILE, plan steps]
    ledger: Ledger
    traffic: Traffic


def allocate(count: int, steps: int, slots: int, lights: int, reactive: bool, device: torch.device) -> State:
    def zeros(*shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.zeros(count, *shape, dtype=dtype, device=device)

    bodies = slots + 1 if reactive else 1
    return State(
        Observation(
            zeros(len(EGO)),
            zeros(HISTORY_FRAMES, slots, len(BOX), dtype=torch.float32),
            zeros(lights, len(LIGHT), dtype=torch.int32),
            zeros(len(STATUS), dtype=torch.int32),
        ),
        zeros(dtype=torch.int64),
        zeros(dtype=torch.int64),
        zeros(len(PROFILE), PLAN_POSES - 1),
        Ledger(
            zeros(len(TALLY)),
            zeros(steps + 1, len(TRACE)),
            zeros(steps + 1, LANE_SET_SIZE, dtype=torch.int32),
            zeros(slots, dtype=torch.int32),
            zeros(4, LANE_SET_SIZE, dtype=torch.int32),
        ),
        Traffic(
            zeros(bodies, len(BODY)),
            zeros(bodies, 1 + ROUTE_LANES, dtype=torch.int32),
            zeros(bodies, FOOTPRINT_PIECES, 6),
            zeros(bodies, dtype=torch.int32),
            zeros(CORRIDOR_PIECES, 6),
        ),
    )


@scalar
def ago(seen: Observation, b: int, steps: int) -> tuple[int, int, slice]:
    """Indexes the slots in use in `seen.boxes`, as they were that many steps ago (at most HISTORY_FRAMES - 1)."""
    frame = (seen.status[b, STATUS.step] + HISTORY_FRAMES - steps) % HISTORY_FRAMES
    return b, frame, slice(0, seen.status[b, STATUS.slots])


@scalar
def _copy_boxes(source: Array, target: Array) -> None:
    for slot in range(len(source)):
        for column in range(len(BOX)):
            target[slot, column] = source[slot, column]


@scalar
def _finish_step(b: int, roads: Roads, logs: Logs, state: State) -> None:
    seen, episode, step = state.seen, state.episode[b], int(state.seen.status[b, STATUS.step])
    lights = logs.lights[light_rows(logs, episode, step)]
    seen.status[b, STATUS.lights] = len(lights)
    for row in range(len(lights)):
        for column in range(len(LIGHT)):
            seen.lights[b, row, column] = lights[row, column]
    tally_step(roads, logs, episode, step, seen.ego[b], seen.boxes[ago(seen, b, 0)], state.ledger, b)


@scalar
def _is_over(b: int, logs: Logs, state: State) -> bool:
    return state.seen.status[b, STATUS.step] >= logs.info[state.episode[b], INFO.steps]


@scalar
def _advance_world(b: int, roads: Roads, logs: Logs, state: State) -> float:
    """Moves everything but the ego on by a step, and returns its duration."""
    seen, episode = state.seen, state.episode[b]
    seen.status[b, STATUS.step] += 1
    step = int(seen.status[b, STATUS.step])
    frame = logs.info[episode, INFO.start_frame] + step
    seconds = logs.seconds[frame] - logs.seconds[frame - 1]
    logged, boxes = logs.boxes[box_rows(logs, episode, step)], seen.boxes[ago(seen, b, 0)]
    if state.reactive[b]:
        map_index, lights, before = (
            logs.info[episode, INFO.map],
            logs.lights[light_rows(logs, episode, step)],
            seen.boxes[ago(seen, b, 1)],
        )
        advance_traffic(roads, map_index, seen.ego[b], logged, lights, before, boxes, seconds, state.traffic, b)
    else:
        _copy_boxes(logged, boxes)
    return seconds


@Kernel
def reset(i: int, roads: Roads, logs: Logs, state: State, rows: Array, egos: Array) -> None:
    """Starts row `rows[i]` on the episode that it names, with the ego at `egos[i]`."""
    b, seen = rows[i], state.seen
    episode = state.episode[b]
    map_index = logs.info[episode, INFO.map]
    seen.status[b, STATUS.map], seen.status[b, STATUS.step] = map_index, 0
    seen.status[b, STATUS.slots] = logs.info[episode, INFO.slots]
    for column in range(len(EGO)):
        seen.ego[b, column] = egos[i, column]
    history = logs.info[episode, INFO.start_frame] - logs.info[episode, INFO.first_frame]
    for age in range(HISTORY_FRAMES):
        for slot in range(seen.boxes.shape[2]):
            seen.boxes[b, (HISTORY_FRAMES - age) % HISTORY_FRAMES, slot, BOX.present] = 0
        if age <= history:
            _copy_boxes(logs.boxes[box_rows(logs, episode, -age)], seen.boxes[ago(seen, b, age)])
    if state.reactive[b]:
        create_traffic(
            roads,
            map_index,
            seen.ego[b],
            logs.boxes[box_rows(logs, episode, 0)],
            seen.boxes[ago(seen, b, 0)],
            state.traffic,
            b,
        )
    _finish_step(b, roads, logs, state)


@Kernel
def follow(
    b: int, roads: Roads, logs: Logs, state: State, plans: Array, egos: Array, steps: int, step_metrics: Array
) -> None:
    """Tracks one plan for some steps, or to the scenario's end. Fills `step_metrics` [B, steps or 0, METRIC].

    If `egos` has rows, the ego moves to that state instead. A second kernel would compile the whole world again.
    """
    if len(plans) and not _is_over(b, logs, state):
        fit_plan(plans[b], state.profile[b])
    for elapsed in range(steps):
        if not _is_over(b, logs, state):
            seconds = _advance_world(b, roads, logs, state)
            if len(egos):
                for column in range(len(EGO)):
                    state.seen.ego[b, column] = egos[b, column]
            else:
                track_plan(state.seen.ego[b], plans[b], state.profile[b], elapsed, seconds, WHEELBASE)
            _finish_step(b, roads, logs, state)
        if elapsed < step_metrics.shape[1]:
            step = int(state.seen.status[b, STATUS.step])
            score_step(roads, logs, state.episode[b], step, state.ledger, b, step_metrics[b, elapsed])


@Kernel
def score(b: int, roads: Roads, logs: Logs, episodes: Array, status: Array, ledger: Ledger, metrics: Array) -> None:
    score_drive(roads, logs, episodes[b], int(status[b, STATUS.step]), ledger, b, metrics[b])


def empty_metrics(*shape: int, device: torch.device) -> torch.Tensor:
    return torch.zeros(*shape, len(METRIC), dtype=torch.float64, device=device)
