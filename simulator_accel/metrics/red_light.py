"""Running a red light that the ego could have stopped for. nuPlan does not score this."""

from __future__ import annotations

from ..columns import COLOUR, EGO_HALF_LENGTH, STEP_SECONDS
from ..episode import INFO, Logs, light_rows
from ..launch import Array, scalar
from ..road_map import LANE, Roads
from ..road_queries import light_colour
from .comfort import TRACE
from .lanes import on_connector

_REACTION_SECONDS = 0.5
_BRAKING = 3.5  # m/s2, inside the comfort bound


@scalar
def _on_expert_route(roads: Roads, route: Array, lane: int) -> bool:
    for i in range(1, route[0] + 1):
        if roads.lanes[route[i], LANE.block] == roads.lanes[lane, LANE.block]:
            return True
    return False


@scalar
def _is_red(roads: Roads, logs: Logs, episode: int, step: int, connectors: Array) -> bool:
    """Connectors overlap where they begin. The one on the expert's route decides, or else all must be red."""
    lights = logs.lights[light_rows(logs, episode, step)]
    all_red = True
    for i in range(1, connectors[0] + 1):
        red = light_colour(roads, logs.info[episode, INFO.map], lights, connectors[i]) == COLOUR.red
        if _on_expert_route(roads, logs.expert_route[episode], connectors[i]):
            return red
        all_red = all_red and red
    return all_red


@scalar
def runs_red_light(roads: Roads, logs: Logs, episode: int, step: int, trace: Array, lanes: Array) -> bool:
    """Whether the box centre has just entered a connector that was already red at a stopping distance from it."""
    if step == 0 or not on_connector(roads, lanes[step]) or on_connector(roads, lanes[step - 1]):
        return False
    room = -EGO_HALF_LENGTH  # between the front bumper and the connector
    for earlier in range(step, -1, -1):
        if not _is_red(roads, logs, episode, earlier, lanes[step]):
            return False
        speed = trace[earlier, TRACE.speed]
        if room >= speed * _REACTION_SECONDS + speed * speed / (2 * _BRAKING):
            return True
        room += trace[max(earlier - 1, 0), TRACE.speed] * STEP_SECONDS
    return False
