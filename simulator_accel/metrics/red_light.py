"""Running a red light that the ego could have stopped for. nuPlan does not score this."""

from __future__ import annotations

from ..columns import COLOUR, EGO_HALF_LENGTH, LIGHT_HOLD_STEPS, STEP_SECONDS
from ..episode import INFO, Logs, light_rows
from ..geometry import ego_rectangle
from ..launch import Array, scalar
from ..road_map import LANE, Roads
from ..road_queries import lane_holds, leads_to, light_colour
from .comfort import TRACE
from .lanes import on_connector

_REACTION_SECONDS = 0.5
_BRAKING = 3.5  # m/s2, inside the comfort bound


@scalar
def _on_expert_route(roads: Roads, logs: Logs, episode: int, lane: int) -> bool:
    """Where a log ends before two connectors part, nuPlan's route has either. So each counts."""
    route, info = logs.expert_route[episode], logs.info[episode]
    for i in range(1, route[0] + 1):
        if roads.lanes[route[i], LANE.block] == roads.lanes[lane, LANE.block]:
            return True
    last = ego_rectangle(logs.expert[info[INFO.start_frame] + info[INFO.steps]])
    return lane_holds(roads, info[INFO.map], lane, last.x, last.y)


@scalar
def _held_colour(roads: Roads, logs: Logs, episode: int, step: int, lane: int) -> int:
    """The last colour that was reported within LIGHT_HOLD_STEPS."""
    for earlier in range(step, max(step - LIGHT_HOLD_STEPS, 0) - 1, -1):
        colour = light_colour(
            roads, logs.info[episode, INFO.map], logs.lights[light_rows(logs, episode, earlier)], lane
        )
        if colour != COLOUR.unknown:
            return colour
    return COLOUR.unknown


@scalar
def _colour(roads: Roads, logs: Logs, episode: int, step: int, connectors: Array) -> int:
    """Connectors overlap where they begin. The most permissive decides, of those on the expert's route if any is."""
    mildest, mildest_on_route = COLOUR.red, COLOUR.red + 1
    for i in range(1, connectors[0] + 1):
        colour = _held_colour(roads, logs, episode, step, connectors[i])
        if _on_expert_route(roads, logs, episode, connectors[i]):
            mildest_on_route = min(mildest_on_route, colour)
        mildest = min(mildest, colour)
    return mildest_on_route if mildest_on_route <= COLOUR.red else mildest


@scalar
def _stays_on_connector(roads: Roads, before: Array, now: Array) -> bool:
    """False too where the lane between two connectors is so short that one step passes it."""
    if not on_connector(roads, before):
        return False
    return not leads_to(roads, roads.successors[roads.lanes[before[1], LANE.first_successor]], now[1])


@scalar
def runs_red_light(roads: Roads, logs: Logs, episode: int, step: int, trace: Array, lanes: Array) -> bool:
    """Whether the box centre has just entered a connector on red, which was amber or red at a stopping distance."""
    if step == 0 or not on_connector(roads, lanes[step]) or _stays_on_connector(roads, lanes[step - 1], lanes[step]):
        return False
    room = -EGO_HALF_LENGTH  # between the front bumper and the connector
    for earlier in range(step, -1, -1):
        if _colour(roads, logs, episode, earlier, lanes[step]) < (COLOUR.red if earlier == step else COLOUR.yellow):
            return False
        speed = trace[earlier, TRACE.speed]
        if room >= speed * _REACTION_SECONDS + speed * speed / (2 * _BRAKING):
            return True
        room += trace[max(earlier - 1, 0), TRACE.speed] * STEP_SECONDS
    return False
