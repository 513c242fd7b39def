"""What the planner carries from one step to the next. It is one row of numbers, and starts afresh with a scenario."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from simulator_accel import COLOUR
from simulator_accel.kernel_api import LIGHT_HOLD_STEPS, NONE, Array, scalar

_LIGHTS = 12  # remembered at once; only those on a reference line are asked for


class _Memory(NamedTuple):
    """NONE stands for nothing."""

    step: int = 0  # at which it was written
    stopping_for: int = 1  # the connector or painted area that the ego has decided to stop at
    served_sign: int = 2  # the painted area of the last stop sign at which it stood still
    crosswalk_step: int = 3  # when the crosswalk that it stops for was last seen occupied
    leader_moved: int = 4  # the step at which what is ahead in the lane last moved
    leader_excused: int = 5  # and last had a reason to wait, or was first seen
    pusher: int = 6  # the track of a vehicle that ran into the ego from behind, and still touches it
    manoeuvre: int = 7  # of a shifted line. The next seven describe that line at the ego's station.
    x: int = 8  # of the lane's own line
    y: int = 9
    heading: int = 10
    shift: int = 11  # and its three derivatives
    slope: int = 12
    bend: int = 13
    twist: int = 14
    free_step: int = 15  # when the ego last moved, or had a stop line
    halt_order: int = 16  # the ORDER for which a place to halt has been chosen
    halt_room: int = 17  # m to that place
    halt_step: int = 18  # when it was that far
    halting: int = 19
    lights: int = 20  # from here on, rows of _HELD


class _Held(NamedTuple):
    lane: int = 0
    colour: int = 1
    step: int = 2  # when it was last reported


MEMORY = _Memory()
_HELD = _Held()
_WIDTH = MEMORY.lights + _LIGHTS * len(_HELD)


def blank_memory(count: int, device: torch.device) -> Tensor:
    return torch.full((count, _WIDTH), NONE, dtype=torch.float64, device=device)


@scalar
def recall(before: Array, step: int, memory: Array) -> None:
    """Copies the memory of an earlier step, unless a new scenario has begun since."""
    is_new = step == 0 or step < before[MEMORY.step]
    for column in range(_WIDTH):
        memory[column] = NONE if is_new else before[column]
    memory[MEMORY.step] = step


@scalar
def held_colour(memory: Array, lane: int, reported: int) -> int:
    """The colour of a connector's light. While none is reported, the last one holds for LIGHT_HOLD_STEPS."""
    at = MEMORY.lights
    for other in range(MEMORY.lights, _WIDTH, len(_HELD)):
        if memory[other + _HELD.lane] == lane:
            at = other
            break
        if memory[other + _HELD.step] < memory[at + _HELD.step]:
            at = other
    if reported != COLOUR.unknown:
        memory[at + _HELD.lane], memory[at + _HELD.colour], memory[at + _HELD.step] = (
            lane,
            reported,
            memory[MEMORY.step],
        )
    is_fresh = memory[at + _HELD.lane] == lane and memory[MEMORY.step] - memory[at + _HELD.step] <= LIGHT_HOLD_STEPS
    return int(memory[at + _HELD.colour]) if is_fresh else COLOUR.unknown
