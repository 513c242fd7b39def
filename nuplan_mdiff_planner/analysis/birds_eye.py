"""The bird's-eye view of one drive, on Matplotlib axes. Its artists are made once, and moved for each step."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from simulator_accel import BOX, EGO, KIND

from .palette import COLOURS, KINDS, LIGHTS
from .reasons import object_name
from .step import HORIZON, Step
from .street import Camera, Street, bumpers, ego_boxes, place
from .trace import Trace

COST_SCALE = LinearSegmentedColormap.from_list("cost", [COLOURS["cheap"], COLOURS["costly"]])
_BODY = np.array([0.5 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.5 - 0.5j])
_NOSE = np.array([0.16 + 0.3j, 0.38, 0.16 - 0.3j])
_SHAPE_COLUMNS = [BOX.x, BOX.y, BOX.heading, BOX.length, BOX.width]
_LEAD = 0.3  # of the view's width and height, by which its centre is ahead of the ego
_LETTERS_PER_INCH = 16  # of a caption
_DOTTED, _DASHED = (0, (1, 1.6)), (0, (3.5, 2))
_TAG = {"boxstyle": "round,pad=0.15", "facecolor": COLOURS["paper"], "alpha": 0.8, "linewidth": 0}


def candidate_colours(step: Step) -> np.ndarray:
    """[K, 4]. Safe candidates go from dark to light in the order of their cost, and unsafe ones are red."""
    safe = np.flatnonzero(~step.unsafe)
    colours = np.tile(to_rgba(COLOURS["fault"], 0.75), (len(step.unsafe), 1))
    colours[safe] = COST_SCALE(step.costs[safe].argsort().argsort() / max(len(safe) - 1, 1))
    return colours


def legend_entries(steps: Sequence[Step], street: Street, ego_colour: str) -> list[Artist]:
    """For what these steps show."""
    kinds = {KINDS[int(kind)] for step in steps for kind in set(step.seen.boxes[:, BOX.kind].tolist())}

    def line(label: str, colour: str, **style: Any) -> Line2D:
        return Line2D([], [], label=label, color=colour, **{"linewidth": 1.2, "markersize": 4.5, **style})

    entries = [
        line("ego's plan, 5 s", ego_colour, linewidth=2.8, marker="o"),
        line("low-cost candidate", COLOURS["cheap"], marker="o"),
        line("high-cost candidate", COLOURS["costly"], marker="o"),
        line("unsafe candidate", COLOURS["fault"], marker="x"),
        line("recorded driver", COLOURS["expert"], linestyle=_DASHED),
        line("forecast", COLOURS["forecast"], linestyle=_DOTTED),
        line("network's prediction", COLOURS["prediction"]),
        *(Patch(label=name, color=COLOURS[name]) for name in dict.fromkeys(KINDS) if name in kinds),
    ]
    if street.crosswalks:
        entries.append(Patch(label="crosswalk", facecolor=COLOURS["crosswalk"], edgecolor=COLOURS["kerb"], lw=0.5))
    lit = {colour for step in steps for _, colour in step.seen.lights.tolist()}
    entries += [line(f"{name} light", COLOURS[name], linewidth=3.5) for colour, name in LIGHTS.items() if colour in lit]
    if any(step.stop for step in steps):
        entries.append(line("where it must stop", COLOURS["ink"], linewidth=2.0))
    return entries


class BirdsEye:
    def __init__(self, axes: Axes, trace: Trace, street: Street, camera: Camera, colour: str) -> None:
        self._axes, self._trace, self._street, self._camera, self._colour = axes, trace, street, camera, colour
        self._size = camera.width * np.array([1, axes.bbox.height / axes.bbox.width])  # m
        self._to_view = Affine2D()
        self._world = self._to_view + axes.transData
        self.moving: list[Artist] = []  # in the order of drawing
        axes.set(xlim=self._size[0] * np.array([-0.5, 0.5]), ylim=self._size[1] * np.array([-0.5, 0.5]))
        axes.set(xticks=[], yticks=[], facecolor=COLOURS["ground"])
        axes.spines[:].set_visible(False)

        self._area(street.surface, "road")
        self._area(street.crosswalks, "crosswalk")
        self._area(street.stop_lines, "paper")
        self._lines(COLOURS["kerb"], 0.7).set_segments(street.surface)
        self._lines(COLOURS["paper"], 0.8).set_segments([*street.lane_lines, *street.arrows])
        self._signals = self._lines(None, 3.2)
        self._lines(COLOURS["expert"], 1.0, linestyle=_DASHED).set_segments([bumpers(trace.expert)])
        self._trail = self._lines(to_rgba(colour, 0.3), 2.8)
        self._expert = self._add(PolyCollection([], facecolor="none", edgecolor=COLOURS["expert"], linewidth=1.0))
        self._stop = self._lines(COLOURS["ink"], 2.0)
        self._forecasts = self._lines(COLOURS["forecast"], 1.0, linestyle=_DOTTED)
        self._predictions = self._lines(COLOURS["prediction"], 1.1)
        self._candidates = self._lines(None, 0.8)
        self._plan = self._lines(colour, 2.6)
        self._boxes = self._add(PolyCollection([]))
        self._noses = self._lines(COLOURS["paper"], 0.9)
        self._unsafe_ends = self._marks("x", 18, linewidths=1.1, color=COLOURS["fault"])
        self._safe_ends = self._marks("o", 20, linewidths=0.5, edgecolors=COLOURS["paper"])
        self._names = [self._text(0, 0, ha="center", va="center", bbox=_TAG) for _ in range(2)]
        self._add_scale_and_north()
        self._caption = self._text(0, 1.015, transform=axes.transAxes, va="bottom", fontsize=9, clip_on=False)

    def _keep(self, artist: Artist) -> None:
        artist.set_zorder(len(self.moving) + 1)
        self.moving.append(artist)

    def _add(self, collection: Any) -> Any:
        collection.set_transform(self._world)
        self._keep(self._axes.add_collection(collection, autolim=False))
        return collection

    def _area(self, rings: list[np.ndarray], colour: str) -> None:
        if rings:
            area = Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
            self._add(PathCollection([area], facecolor=COLOURS[colour], linewidth=0))

    def _lines(self, colour: Any, width: float, **style: Any) -> LineCollection:
        return self._add(LineCollection([], colors=colour, linewidths=width, **style))

    def _marks(self, marker: str, area: float, **style: Any) -> PathCollection:
        marks = self._axes.scatter([], [], area, marker=marker, transform=self._world, **style)
        self._keep(marks)
        return marks

    def _text(self, x: float, y: float, **style: Any) -> Any:
        self._keep(text := self._axes.text(x, y, "", **{"fontsize": 7.5, "clip_on": True, **style}))
        return text

    def _add_scale_and_north(self) -> None:
        unit = self._camera.width / self._axes.bbox.width * self._axes.figure.dpi / 10  # m in a tenth of an inch
        metres = max(length for length in (5, 10, 20, 50) if length <= max(10 * unit, 5))
        start = complex(*(-self._size / 2 + 1.3 * unit))
        bar = start + np.array([0.4j * unit, 0, metres, metres + 0.4j * unit])
        north = 1j * np.exp(-1j * self._camera.rightward) * unit
        hub = complex(self._size[0] / 2, -self._size[1] / 2) + unit * (-2.4 + 2.4j)
        needle = hub + north * np.array([-1.4, 0.4, -0.1 + 0.3j, 0.4, -0.1 - 0.3j])
        lines = self._lines(COLOURS["ink"], 0.9)
        lines.set(transform=self._axes.transData, segments=[np.c_[part.real, part.imag] for part in (bar, needle)])
        self._text(start.real + metres / 2, start.imag + 0.3 * unit, ha="center", va="bottom").set_text(f"{metres} m")
        self._text((hub + 1.2 * north).real, (hub + 1.2 * north).imag, ha="center", va="center").set_text("N")

    def show(self, index: int, blamed: Sequence[int] = ()) -> None:
        """`blamed` are the tracks that are in a fault at this step."""
        trace, step, reason = self._trace, self._trace.steps[index], self._trace.reasons[index]
        ego, turn = step.seen.ego, step.seen.ego[EGO.heading] - self._camera.rightward
        lead = _LEAD * self._size * [np.cos(turn), np.sin(turn)]
        self._to_view.clear().translate(*-ego[:2]).rotate(-self._camera.rightward).translate(*-lead)

        lights = [(lane, colour) for lane, colour in step.seen.lights[::-1].tolist() if colour in LIGHTS]
        self._signals.set_segments([self._street.signals[lane] for lane, _ in lights])
        self._signals.set_color([COLOURS[LIGHTS[colour]] for _, colour in lights])
        self._stop.set_segments([step.stop.ends] if step.stop else [])
        self._trail.set_segments([bumpers(trace.egos[: index + 1])])
        self._expert.set_verts(place(_BODY, ego_boxes(trace.expert[index : index + 1])))
        self._forecasts.set_segments(step.forecast_paths(reason.track))
        self._predictions.set_segments([future.start for future in step.predictions.values()])
        self._show_plans(step)
        self._show_boxes(step, {reason.track: COLOURS["ink"], **dict.fromkeys(blamed, COLOURS["fault"])})
        motion = f"{trace.times[index]:.1f} s  ·  {trace.speeds[index]:.1f} m/s  ·  "
        room = int(self._axes.bbox.width / self._axes.figure.dpi * _LETTERS_PER_INCH) - len(motion)
        self._caption.set_text(motion + textwrap.shorten(reason.text, room, placeholder="…"))

    def _show_plans(self, step: Step) -> None:
        order = np.argsort(np.where(step.unsafe, np.inf, step.costs))[::-1]  # the best is drawn last
        paths, plan = bumpers(step.candidates[order, : HORIZON + 1 : 2]), bumpers(step.plan[: HORIZON + 1])
        colours, unsafe = candidate_colours(step)[order], step.unsafe[order]
        self._candidates.set(segments=paths, color=colours)
        self._plan.set_segments([plan])
        self._unsafe_ends.set_offsets(paths[unsafe, -1])
        self._safe_ends.set_offsets([*paths[~unsafe, -1], plan[-1]])
        self._safe_ends.set_facecolor([*colours[~unsafe], self._colour])

    def _show_boxes(self, step: Step, marked: dict[int, str]) -> None:
        """`marked` gives some tracks an outline of that colour, and their names."""
        boxes = step.seen.boxes[np.hypot(*(step.seen.boxes[:, [BOX.x, BOX.y]] - step.seen.ego[:2]).T) < self._size[0]]
        kinds, tracks = (boxes[:, column].astype(int).tolist() for column in (BOX.kind, BOX.track))
        shapes = np.concatenate([boxes[:, _SHAPE_COLUMNS], ego_boxes(step.seen.ego[None])])
        self._boxes.set(
            verts=place(_BODY, shapes),
            facecolor=[*(COLOURS[KINDS[kind]] for kind in kinds), self._colour],
            edgecolor=[marked.get(track, COLOURS["paper"]) for track in tracks] + [COLOURS["paper"]],
            linewidth=[1.4 if track in marked else 0.4 for track in tracks] + [0.4],
        )
        self._noses.set_segments(list(place(_NOSE, shapes[np.array([*kinds, KIND.vehicle]) == KIND.vehicle])))
        rows = [row for row, track in enumerate(tracks) if track in marked]
        for text in self._names:
            text.set_text("")
        ego_height = self._to_view.transform(shapes[-1, :2])[1]
        for text, row in zip(self._names, rows):
            corners = self._to_view.transform(place(_BODY, shapes[row : row + 1])[0])
            side = 1 if corners[:, 1].mean() > ego_height - 1 else -1  # away from the plans
            clear = side * ((side * corners[:, 1]).max() + 0.015 * self._size[0])
            text.set(text=object_name(kinds[row], tracks[row]), position=(corners[:, 0].mean(), clear))
            text.set_color(marked[tracks[row]])
