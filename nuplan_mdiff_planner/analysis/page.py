"""Writes a drive as one HTML page that needs no network."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from simulator_accel import BOX, KIND, STEP_SECONDS
from simulator_accel.files import atomic_write

from .findings import TITLES, holds, losses, main_cause, when
from .palette import COLOURS, KINDS, LIGHTS
from .plots import Plot, plots_of
from .reasons import noun, verdict
from .step import HORIZON, Step, speeds_along
from .street import SMALLEST_BOX, Camera, bumpers, ego_boxes, lay_street
from .trace import Trace

_POSES_APART = 5  # of a candidate, on the page
_FUTURE_POINTS = 5
_LINE_STATIONS = slice(12, 150, 3)


def _numbers(values: np.ndarray, digits: int) -> list:
    """As short as JSON allows, which has no NaN."""
    rounded = np.round(np.asarray(values, float), digits)
    numbers = rounded.astype(object)
    numbers[rounded == 0], numbers[~np.isfinite(rounded)] = 0, None
    return numbers.tolist()


class _Packer:
    """Makes the page's data small: positions are whole centimetres, and each text is stored once."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._centre = trace, trace.egos[0, :2]
        self.texts: dict[str, int] = {}

    def text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def path(self, points: np.ndarray) -> list[int]:
        """The first point, and then each one's step from the one before."""
        centimetres = np.rint(100 * (points[:, :2] - self._centre)).astype(int)
        return np.diff(centimetres, axis=0, prepend=0).ravel().tolist()

    def paths(self, paths: Iterable[np.ndarray]) -> list[list[int]]:
        return [self.path(points) for points in paths]

    def boxes(self, boxes: np.ndarray) -> list[list[int]]:
        """From [N, 5]: x, y, heading, length and width, all in hundredths."""
        drawn = np.column_stack([boxes[:, :2] - self._centre, boxes[:, 2], boxes[:, 3:].clip(min=SMALLEST_BOX)])
        return np.rint(100 * drawn).astype(int).tolist()

    def futures(self, paths: Iterable[np.ndarray]) -> list[list[int]]:
        return self.paths(path[np.linspace(0, len(path) - 1, _FUTURE_POINTS).round().astype(int)] for path in paths)

    def candidates(self, step: Step) -> dict[str, Any]:
        speeds = speeds_along(step.candidates)
        terms = {name: _numbers(values, 2) for name, values in step.terms.items() if abs(values).max() >= 0.005}
        return {
            "paths": self.paths(bumpers(step.candidates[:, : HORIZON + 1 : _POSES_APART])),
            "speeds": _numbers(speeds[:, ::_POSES_APART], 1),
            "metres": _numbers(speeds.sum(-1) * STEP_SECONDS, 1),
            "offsets": _numbers(step.offsets, 1),
            "manoeuvres": [self.text(name.replace("_", " ")) for name in step.manoeuvres],
            "unsafe": step.unsafe.astype(int).tolist(),
            "costs": _numbers(step.costs, 2),
            "terms": terms,
            "culprits": {name: tracks.tolist() for name, tracks in step.culprits.items() if name in terms},
            "verdicts": [self.text(verdict(step, candidate)) for candidate in range(len(speeds))],
        }

    def step(self, index: int) -> dict[str, Any]:
        trace, step, reason = self._trace, self._trace.steps[index], self._trace.reasons[index]
        boxes = step.seen.boxes
        return {
            "reason": self.text(reason.text),
            "held": int(reason.held),
            "named": reason.track,
            "blamed": trace.blamed_at(index),
            "tracks": boxes[:, BOX.track].astype(int).tolist(),
            "boxes": self.boxes(boxes[:, [BOX.x, BOX.y, BOX.heading, BOX.length, BOX.width]]),
            "lights": [[lane, LIGHTS[colour]] for lane, colour in step.seen.lights[::-1].tolist() if colour in LIGHTS],
            "stop": self.paths([step.stop.ends] if step.stop else []),
            "lines": self.paths(line[_LINE_STATIONS] for line in step.reference_lines.values()),
            "forecasts": self.futures(step.forecast_paths(reason.track)),
            "predictions": self.futures(future.start for future in step.predictions.values()),
            "plan": self.path(bumpers(step.plan[: HORIZON + 1 : _POSES_APART])),
            "chosen": step.chosen,
            "candidates": self.candidates(step),
        }


def _plot(plot: Plot) -> dict[str, Any]:
    return {
        **plot._asdict(),
        "values": _numbers(plot.values, 4),
        "expert": None if plot.expert is None else _numbers(plot.expert, 2),
        "faults": [[fault.first, fault.last, TITLES[fault.metric]] for fault in plot.faults],
    }


def _data(trace: Trace, moment: int) -> dict[str, Any]:
    packer, street = _Packer(trace), lay_street([trace])._asdict()
    signals = {lane: packer.path(points) for lane, points in street.pop("signals").items()}
    boxes = np.concatenate([seen.boxes for seen in trace.snapshots])
    return {
        "moment": moment,
        "times": _numbers(trace.times, 2),
        "candidateSeconds": _POSES_APART * STEP_SECONDS,
        "camera": Camera.for_drives([trace])._asdict(),
        "street": {name: packer.paths(paths) for name, paths in street.items()},
        "signals": signals,
        "kinds": [{"noun": noun(kind), "look": KINDS[kind]} for kind in KIND],
        "trackKinds": dict(boxes[:, [BOX.track, BOX.kind]].astype(int).tolist()),
        "egos": packer.boxes(ego_boxes(trace.egos)),
        "experts": packer.boxes(ego_boxes(trace.expert)),
        "egoPath": packer.path(bumpers(trace.egos)),
        "expertPath": packer.path(bumpers(trace.expert)),
        "plots": [_plot(plot) for plot in plots_of(trace)],
        "steps": [packer.step(index) for index in range(len(trace.steps))],
        "texts": list(packer.texts),
    }


def write_page(path: Path, trace: Trace, moment: int) -> None:
    """The page opens at the step `moment`."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "web"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template("page.html").render(
        trace=trace,
        cause=main_cause(trace),
        losses=losses(trace),
        holds=holds(trace),
        when=when,
        titles=TITLES,
        colours=COLOURS,
        data=_data(trace, moment),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name may not be valid Unicode
