"""One planning step as plain NumPy arrays. Nothing else in this package reads the policy's or the scene's arrays."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

import numpy as np
import torch

from simulator_accel import BOX, HISTORY_FRAMES, STATUS, STEP_SECONDS, Snapshot, map_arrays
from simulator_accel.kernel_api import FAR, NONE, to_frame

from ..backbones.interface import Backbone
from ..policy import FALLBACK, Decision
from ..safety.check import check_plans
from ..safety.costs import SAFETY_FIRST, TERM, WEIGHTS
from ..scene.context import SceneContext
from ..scene.frenet import following_speed, line_point
from ..scene.layout import (
    FORECAST_FRAMES,
    FORECAST_SECONDS,
    FUTURE,
    LINE,
    MANOEUVRE,
    OBJECT,
    OPTION,
    OWN,
    REFUSAL,
    STATIONS,
    STAY,
    STOP,
    Scene,
)
from ..scene.wishes import WISH

HORIZON = round((FORECAST_FRAMES - 1) * FORECAST_SECONDS / STEP_SECONDS)  # the last pose of a plan that is scored
_SHOWN_SECONDS = 3.0  # of forecasts and predictions in a drawing; more would bury the road
_OBJECT_TERMS = ("collision", "close_call", "clearance", "tailgating")
_SUSPECTS = 8  # objects that are tried as the cause of a cost, the most relevant first
_BEND_METRES = 50  # ahead of the ego
_OF_CANDIDATES = ("candidates", "unsafe", "terms", "costs", "manoeuvres")


class Future(NamedTuple):
    times: np.ndarray  # [T] seconds from the step, starting with 0
    positions: np.ndarray  # [T, 2] of the box centre

    def until(self, seconds: float) -> np.ndarray:
        return self.positions[self.times <= seconds + 1e-6]

    @property
    def start(self) -> np.ndarray:
        return self.until(_SHOWN_SECONDS)


class Stop(NamedTuple):
    reason: str  # a name in STOP
    room: float  # m from the bumper
    ends: np.ndarray  # [2, 2] of the line across the ego's path
    track: int  # of an object that the ego touches, or NONE


class Leader(NamedTuple):
    track: int
    speed: float  # along the reference line
    is_moving: bool
    allowed_speed: float  # from which the ego could stop behind it


class Blocker(NamedTuple):
    """The first object that stays in the ego's lane."""

    track: int
    refusal: str  # why no way past it is open: a name in REFUSAL
    room: float  # m from the bumper to where the ego waits to pass it, or FAR


class _Line(NamedTuple):
    points: np.ndarray  # [STATIONS, LINE]
    cost: float


class Road(NamedTuple):
    limit: float  # 0 where the map has none
    advised_speed: float  # here, on an empty road
    top_speed: float  # the limit, or without one the highest advised speed
    curvature: float  # the sharpest ahead
    room: float  # m to the end of the mapped road
    is_ordered: bool = False  # whether `limit` is a speed that the passenger asked for


@dataclass(frozen=True, eq=False)
class Step:
    """Positions are in the map's frame less `origin`. Objects are named by their track, as in `BOX.track`."""

    time: float  # s since the scenario began
    origin: np.ndarray
    seen: Snapshot
    plan: np.ndarray  # [poses, 3] rear-axle x, y and heading, 0.1 s apart
    candidates: np.ndarray  # [K, poses, 3]
    chosen: int | None  # None if the plan is rule-made
    unsafe: np.ndarray  # [K]
    manoeuvre: str  # of the plan; a name in MANOEUVRE
    manoeuvres: list[str]  # [K]
    offsets: np.ndarray  # [K] m to the left of the reference line, at the end of the scored seconds
    costs: np.ndarray  # [K] NaN without the safety check
    terms: dict[str, np.ndarray]  # [K] each, weighted, so that they add up to the costs
    predictions: dict[int, Future]  # the network's, for the neighbours that it denoises with the ego
    forecasts: dict[int, Future]  # the rule-made ones of moving objects, against which candidates are checked
    kinds: dict[int, int]  # of the objects that are forecast
    reference_lines: dict[str, np.ndarray]  # [points, 2] for each manoeuvre
    stop: Stop | None
    leader: Leader | None
    blocker: Blocker | None
    road: Road
    _find_culprits: Callable[[], dict[str, np.ndarray]] = field(repr=False)

    @functools.cached_property
    def culprits(self) -> dict[str, np.ndarray]:
        """For each term that objects cause, [K] the track that causes most of it, or NONE."""
        return self._find_culprits()

    def forecast_paths(self, named: int) -> list[np.ndarray]:
        """For a drawing. That of the track `named` is whole, since it may reach the ego's path only late."""
        return [future.positions if track == named else future.start for track, future in self.forecasts.items()]


def _tracks(context: SceneContext, row: int, slots: np.ndarray) -> np.ndarray:
    """The last track that was seen in each slot."""
    ages = (int(context.seen.status[row, STATUS.step]) - np.arange(HISTORY_FRAMES)) % HISTORY_FRAMES
    boxes = context.seen.boxes[row].cpu().numpy()[ages[:, None], slots.astype(int)]
    return boxes[boxes[..., BOX.present].argmax(0), np.arange(len(slots)), BOX.track].astype(int)


def _candidates_of(decision: Decision, row: int) -> Any:
    """One row as NumPy arrays, without the room that other rows' candidates take."""
    parts = decision._asdict().items()
    own: dict[str, Any] = {name: part if part is None else part[row].cpu().numpy().copy() for name, part in parts}
    drawn = np.ones(len(own["unsafe"]), bool) if own["drawn"] is None else own["drawn"]
    kept = {name: own[name][drawn] for name in _OF_CANDIDATES if own[name] is not None}
    chosen = FALLBACK if own["chosen"] == FALLBACK else drawn[: own["chosen"]].sum()
    return Decision(**{**own, **kept, "chosen": chosen})


def _lines(context: SceneContext, scene: Scene, manoeuvres: np.ndarray) -> dict[int, _Line]:
    """The reference line of each manoeuvre that was tried. The context holds only the one that won."""
    lines = {int(scene.own[OWN.manoeuvre]): _Line(scene.line, scene.options[int(scene.own[OWN.option]), OPTION.cost])}
    if not lines.keys() >= set(manoeuvres.tolist()):
        options = (context.scene.options[0, :, OPTION.cost] < FAR).nonzero()[:, 0]
        others = context.along(torch.zeros_like(options), options).scene
        for option, own, line in zip(options.tolist(), others.own.tolist(), others.line.cpu().numpy()):
            if own[OWN.manoeuvre] in manoeuvres:
                lines.setdefault(int(own[OWN.manoeuvre]), _Line(line, scene.options[option, OPTION.cost]))
    return lines


def _costs(own: Any, line_costs: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    if own.terms is None:
        return np.full(len(line_costs), np.nan), {}
    costs = own.costs - SAFETY_FIRST.unsafe * own.terms[:, TERM.unsafe]
    terms = {name: weight * column for name, weight, column in zip(TERM._fields, WEIGHTS, own.terms.T) if weight}
    terms["manoeuvre"] = line_costs
    return costs, {**terms, "style": (costs - sum(terms.values())).round(6)}


def _culprits(context: SceneContext, candidates: np.ndarray, tracks: np.ndarray) -> dict[str, np.ndarray]:
    """Checks the candidates again with one object at a time. The context has one row."""
    suspects = (context.scene.objects[0, : len(tracks), OBJECT.ignored] == 0).nonzero()[:_SUSPECTS, 0]
    if not len(suspects):
        return {name: np.full(len(candidates), NONE) for name in _OBJECT_TERMS}
    alone = context.select(torch.zeros_like(suspects))
    alone.scene.objects[:, 0] = context.scene.objects[0, suspects]
    alone.scene.futures[:, :, 0] = context.scene.futures[0, :, suspects].transpose(0, 1)
    alone.scene.own[:, OWN.tracked] = 1
    plans = torch.from_numpy(candidates).to(context.device).expand(len(suspects), -1, -1, -1)
    terms, tracks = check_plans(alone, plans).cpu().numpy(), tracks[suspects.cpu().numpy()]
    columns = {name: terms[..., getattr(TERM, name)] for name in _OBJECT_TERMS}
    return {name: np.where(costs.max(0) > 0, tracks[costs.argmax(0)], NONE) for name, costs in columns.items()}


def _predictions(
    context: SceneContext, decision: Decision, row: int, model: Backbone | None, boxes: np.ndarray
) -> dict[int, Future]:
    if model is None or decision.sample is None:
        return {}
    futures = map_arrays(lambda array: array.cpu().numpy(), model.neighbour_futures(context, decision.sample))
    used = futures.slots[row] != NONE
    tracks = _tracks(context, row, futures.slots[row, used]).tolist()
    now = {int(box[BOX.track]): box[[BOX.x, BOX.y]] for box in boxes}
    return {
        track: Future(np.append(0.0, futures.times), np.vstack([now[track], path]))
        for track, path in zip(tracks, futures.positions[row, used])
        if track in now
    }


def _stop(scene: Scene, tracks: np.ndarray) -> Stop | None:
    own = scene.own
    if own[OWN.stop_reason] == STOP.none:
        return None
    ends = np.array([line_point(scene.line, own[OWN.stop_line], side * 1.8) for side in (1, -1)])
    room = own[OWN.stop_line] - own[OWN.station] - own[OWN.front]
    track = NONE if own[OWN.held_by] == NONE else int(tracks[int(own[OWN.held_by])])
    return Stop(STOP._fields[int(own[OWN.stop_reason])], float(room), ends, track)


def _leader(scene: Scene, tracks: np.ndarray) -> Leader | None:
    now, place = scene.futures[0], (scene.own[OWN.station], scene.own[OWN.offset])
    allowed = [following_speed(scene.objects[i : i + 1], now[i : i + 1], 0.0, *place) for i in range(len(tracks))]
    if min(allowed, default=FAR) >= FAR:
        return None
    first = int(np.argmin(allowed))
    return Leader(
        int(tracks[first]),
        float(now[first, FUTURE.speed_along]),
        bool(scene.objects[first, OBJECT.moving]),
        float(allowed[first]),
    )


def _blocker(scene: Scene, tracks: np.ndarray) -> Blocker | None:
    if scene.own[OWN.blocker] == NONE:
        return None
    sides = np.delete(scene.options, STAY, 0)
    # The later that a way past was refused, the nearer it came to being taken.
    refusal = REFUSAL.none if (sides[:, OPTION.cost] < FAR).any() else int(sides[:, OPTION.refusal].max())
    room = scene.own[OWN.waiting_place] - scene.own[OWN.station] - scene.own[OWN.front]
    return Blocker(int(tracks[int(scene.own[OWN.blocker])]), REFUSAL._fields[refusal], float(room))


def _offset(line: np.ndarray, point: np.ndarray) -> float:
    apart = point[:2] - line[:, [LINE.x, LINE.y]]
    nearest = np.square(apart).sum(-1).argmin()
    return to_frame(*apart[nearest], *line[nearest, [LINE.cos, LINE.sin]])[1]


def _road(scene: Scene) -> Road:
    ahead = scene.line[int(np.clip(scene.own[OWN.station], 0, STATIONS - 1)) :]
    return Road(
        limit=float(ahead[0, LINE.limit]),
        advised_speed=float(ahead[0, LINE.ceiling]),
        top_speed=float(ahead[0, LINE.limit] or scene.line[:, LINE.ceiling].max()),
        curvature=float(abs(ahead[:_BEND_METRES, LINE.curvature]).max()),
        room=float(scene.own[OWN.road_end] - scene.own[OWN.station] - scene.own[OWN.front]),
        is_ordered=bool(0 < scene.wishes[WISH.speed] <= ahead[0, LINE.limit]),
    )


@torch.no_grad()
def read_step(context: SceneContext, decision: Decision, model: Backbone | None = None, row: int = 0) -> Step:
    """Call it before the simulation moves on. `model` is the policy's, and gives the predictions."""
    own_copy = context.select(torch.tensor([row], device=context.device))
    scene = map_arrays(lambda array: array[0].cpu().numpy(), own_copy.scene)
    objects, own = scene.objects[: int(scene.own[OWN.tracked])], _candidates_of(decision, row)
    tracks, seen = _tracks(context, row, objects[:, OBJECT.slot]), Snapshot.of(context.seen, row)
    manoeuvre = int(scene.own[OWN.manoeuvre])
    manoeuvres = np.full(len(own.unsafe), manoeuvre) if own.manoeuvres is None else own.manoeuvres
    lines = _lines(own_copy, scene, manoeuvres)
    costs, terms = _costs(own, np.array([lines[index].cost for index in manoeuvres]))
    forecast_times = np.arange(FORECAST_FRAMES) * FORECAST_SECONDS
    return Step(
        time=round(int(context.seen.status[row, STATUS.step]) * STEP_SECONDS, 3),
        origin=context.route_context.maps[int(context.seen.status[row, STATUS.map])].origin,
        seen=seen,
        plan=own.plan,
        candidates=own.candidates,
        chosen=None if own.chosen == FALLBACK else int(own.chosen),
        unsafe=own.unsafe,
        manoeuvre=MANOEUVRE._fields[manoeuvre],
        manoeuvres=[MANOEUVRE._fields[index] for index in manoeuvres],
        offsets=np.array(
            [_offset(lines[index].points, end) for index, end in zip(manoeuvres, own.candidates[:, HORIZON])]
        ),
        costs=costs,
        terms=terms,
        predictions=_predictions(context, decision, row, model, seen.boxes),
        forecasts={
            int(tracks[i]): Future(forecast_times, scene.futures[:, i, [FUTURE.x, FUTURE.y]])
            for i in np.flatnonzero(objects[:, OBJECT.moving])
        },
        kinds=dict(zip(tracks.tolist(), objects[:, OBJECT.kind].astype(int).tolist())),
        reference_lines={MANOEUVRE._fields[index]: line.points[:, [LINE.x, LINE.y]] for index, line in lines.items()},
        stop=_stop(scene, tracks),
        leader=_leader(scene, tracks),
        blocker=_blocker(scene, tracks),
        road=_road(scene),
        _find_culprits=functools.partial(_culprits, own_copy, own.candidates, tracks),
    )


def speeds_along(plans: np.ndarray) -> np.ndarray:
    """[..., HORIZON] m/s of plans [..., poses, 3]."""
    return np.linalg.norm(np.diff(plans[..., : HORIZON + 1, :2], axis=-2), axis=-1) / STEP_SECONDS
