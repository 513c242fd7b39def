"""A recorded scenario, and many of them as flat arrays for kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .columns import BOX, EGO, KIND, LIGHT
from .launch import Array, scalar
from .road_map import RoadMap

MAX_ROUTE_BLOCKS = 96
_SLOT_REST = 5  # frames for which a slot stays empty between two tracks


@dataclass(frozen=True, eq=False)
class Episode:
    """Frames are about 0.1 s apart. Those before `start` are history; the scenario runs from there to the end."""

    log_name: str
    token: str
    scenario_type: str
    road_map: RoadMap
    route: tuple[str, ...]  # roadblock ids as logged, faults included
    goal: np.ndarray  # [0 or 1, 2] the mission goal's position, if the log has one
    start: int
    times: np.ndarray  # [frames] microseconds
    expert: np.ndarray  # [frames, EGO] the logged ego
    boxes: np.ndarray  # [frames, slots, BOX] float32
    lights: np.ndarray  # [rows, LIGHT] int32, frame after frame
    light_bounds: np.ndarray  # [frames + 1] each frame's first row

    @property
    def steps(self) -> int:
        """nuPlan simulates the last frame but does not score it, so the engine stops one short."""
        return len(self.times) - self.start - 2


def assign_slots(frames: np.ndarray, rows: np.ndarray, frame_count: int, start: int) -> np.ndarray:
    """Spreads box rows over [frames, slots, BOX], so that a track keeps its slot and finished tracks free theirs.

    Tracks seen at `start` come first and in their logged order, which decides the order of reactive agents.
    """
    track = rows[:, BOX.track].astype(np.int64)
    tracks = int(track.max(initial=-1)) + 1
    first, last = np.full(tracks, frame_count), np.zeros(tracks, np.int64)
    np.minimum.at(first, track, frames)
    np.maximum.at(last, track, frames)
    # A reactive vehicle may outlive its log.
    last[track[(frames == start) & (rows[:, BOX.kind] == KIND.vehicle)]] = frame_count
    at_start = list(dict.fromkeys(track[frames == start].tolist()))
    slot = np.zeros(tracks, np.int64)
    slot[at_start] = np.arange(len(at_start))
    free_from = last[at_start] + _SLOT_REST
    for other in sorted(set(track.tolist()) - set(at_start), key=lambda index: (first[index], index)):
        free = np.flatnonzero(free_from < first[other])
        slot[other] = free[0] if len(free) else len(free_from)
        if not len(free):
            free_from = np.append(free_from, 0)
        free_from[slot[other]] = last[other] + _SLOT_REST
    boxes = np.zeros((frame_count, len(free_from), len(BOX)), np.float32)
    boxes[frames, slot[track]] = rows
    return boxes


class _Info(NamedTuple):
    map: int = 0
    first_frame: int = 1  # frames are counted over all episodes
    start_frame: int = 2
    steps: int = 3
    slots: int = 4
    first_box: int = 5


INFO = _Info()


class Logs(NamedTuple):
    """Episodes end to end. The last two arrays are filled by `progress.survey_expert`."""

    info: Array  # [episodes, INFO]
    seconds: Array  # [frames] since the scenario's start
    expert: Array  # [frames, EGO]
    boxes: Array  # [rows, BOX]
    lights: Array  # [rows, LIGHT]
    light_bounds: Array  # [frames + 1]
    expert_route: Array  # [episodes, 1 + MAX_ROUTE_BLOCKS] a count, then a lane in each roadblock that the expert used
    expert_progress: Array  # [frames] metres along that route


def join_episodes(episodes: Sequence[Episode], maps: Sequence[RoadMap]) -> Logs:
    map_index = {road_map: index for index, road_map in enumerate(maps)}
    info, light_bounds = [], [np.zeros(1, np.int64)]
    frames = boxes = 0
    for episode in episodes:
        count, slots = episode.boxes.shape[:2]
        info.append([map_index[episode.road_map], frames, frames + episode.start, episode.steps, slots, boxes])
        light_bounds.append(light_bounds[-1][-1] + episode.light_bounds[1:])
        frames, boxes = frames + count, boxes + count * slots
    return Logs(
        info=np.array(info, np.int64),
        seconds=np.concatenate([(episode.times - episode.times[episode.start]) * 1e-6 for episode in episodes]),
        expert=np.concatenate([episode.expert.reshape(-1, len(EGO)) for episode in episodes]),
        boxes=np.concatenate([episode.boxes.reshape(-1, len(BOX)) for episode in episodes]),
        lights=np.concatenate([episode.lights.reshape(-1, len(LIGHT)) for episode in episodes]),
        light_bounds=np.concatenate(light_bounds),
        expert_route=np.zeros((len(episodes), 1 + MAX_ROUTE_BLOCKS), np.int32),
        expert_progress=np.zeros(frames),
    )


@scalar
def box_rows(logs: Logs, episode: int, step: int) -> slice:
    """The slots of one step in `logs.boxes`. Negative steps are history, and must be in the log."""
    slots = logs.info[episode, INFO.slots]
    frame = logs.info[episode, INFO.start_frame] + step - logs.info[episode, INFO.first_frame]
    first = logs.info[episode, INFO.first_box] + frame * slots
    return slice(first, first + slots)


@scalar
def light_rows(logs: Logs, episode: int, step: int) -> slice:
    frame = logs.info[episode, INFO.start_frame] + step
    return slice(logs.light_bounds[frame], logs.light_bounds[frame + 1])
