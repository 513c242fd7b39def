"""One scenario on one Matplotlib figure: a bird's-eye view of each drive, a legend, and plots over time."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from simulator_accel import STEP_SECONDS

from .birds_eye import BirdsEye, candidate_colours, legend_entries
from .findings import TITLES, main_cause
from .palette import COLOURS, DRIVERS
from .plots import Plot, plots_of
from .report import printable
from .step import HORIZON, speeds_along
from .street import Camera, lay_street
from .trace import Trace

STYLE: Any = {
    "font.size": 8,
    "text.parse_math": False,  # log names are the user's text
    "text.color": COLOURS["ink"],
    "axes.edgecolor": COLOURS["kerb"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 8.5,
    "axes.titlepad": 6,
    "grid.color": COLOURS["grid"],
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("color", COLOURS["faint"]), ("major.size", 2))},
    "svg.fonttype": "none",
    "svg.hashsalt": "mdiff",
    "pdf.fonttype": 42,
}
# Inches.
_WIDTH, _MARGIN, _GAP = 10.0, 0.2, 0.15
_TITLE, _CAPTION, _LEGEND, _PLOTS = 0.58, 0.26, 0.62, 1.45
_VIEW_HEIGHT, _GRID_VIEW_HEIGHT = 3.5, 2.3
_PLOT_LEFT, _PLOT_BELOW, _PLOT_ABOVE = 0.32, 0.28, 0.22
_CAUSE_LETTERS, _WORDS_LETTERS = 160, 90


class Sheet:
    """With `moment`, it is a still that is framed for that step. Make and draw it under STYLE.

    A passenger's words may be private, so they are drawn only with `words`.
    """

    def __init__(self, traces: Sequence[Trace], dpi: float, moment: int | None = None, words: bool = False) -> None:
        self._traces, first = traces, traces[0]
        columns = min(len(traces), 2)
        rows = -(-len(traces) // columns)
        view_height, caption = (_VIEW_HEIGHT if rows == 1 else _GRID_VIEW_HEIGHT), _CAPTION * columns**0.8
        self._height = round(_TITLE + rows * (caption + view_height) + _LEGEND + _PLOTS, 1)
        self.figure = Figure((_WIDTH, self._height), dpi)
        self._canvas, self._background = FigureCanvasAgg(self.figure), None
        self._colours = [DRIVERS[i % len(DRIVERS)] for i in range(len(traces))]

        camera, street = Camera.for_drives(traces, moment), lay_street(traces)
        width, self._views = (_WIDTH - 2 * _MARGIN + _GAP) / columns - _GAP, []
        for i, (trace, colour) in enumerate(zip(traces, self._colours)):
            left, top = (
                _MARGIN + i % columns * (width + _GAP),
                _TITLE + caption + i // columns * (caption + view_height),
            )
            self._views.append(BirdsEye(self._axes(left, top, width, view_height), trace, street, camera, colour))
            # A lone drive is named in the title's line.
            x, y, align = (left, top - 0.24, "left") if columns > 1 else (_WIDTH - _MARGIN, 0.3, "right")
            self._write(x, y, f"{trace.label}: score {trace.score:.1f}", color=colour, ha=align, weight="bold")
        self._write(_MARGIN, 0.3, f"{first.episode.scenario_type.replace('_', ' ')}  ·  {first.episode.log_name}")
        self._words = [self._write(_MARGIN, 0.52, "", fontsize=12, weight="bold")] if words else []
        if len(traces) == 1 and not words and (cause := main_cause(first)):
            self._write(_MARGIN, 0.5, textwrap.shorten(cause, _CAUSE_LETTERS), color=COLOURS["faint"], fontsize=8.5)
        shown = [step for trace in traces for step in (trace.steps if moment is None else [trace.steps[moment]])]
        entries = legend_entries(shown, street, self._colours[0])
        self.figure.legend(
            handles=entries,
            loc="center",
            bbox_to_anchor=(0.5, (_PLOTS + _LEGEND / 2) / self._height),
            ncols=min(-(-len(entries) // 2), 7),
            frameon=False,
            columnspacing=1.2,
            handletextpad=0.5,
        )
        self._cursors: list[Line2D] = []
        self._fan = LineCollection([], linewidths=0.8, zorder=1.9)
        self._add_plots()

    def _axes(self, left: float, top: float, width: float, height: float) -> Axes:
        bottom = self._height - top - height
        return self.figure.add_axes((left / _WIDTH, bottom / self._height, width / _WIDTH, height / self._height))

    def _write(self, x: float, y: float, text: str, **style: Any) -> Text:
        return self.figure.text(x / _WIDTH, 1 - y / self._height, printable(text), **{"fontsize": 10, **style})

    def _add_plots(self) -> None:
        by_drive, times = [plots_of(trace) for trace in self._traces], self._traces[0].times
        slot = (_WIDTH - 2 * _MARGIN + _GAP) / len(by_drive[0])
        for i, plots in enumerate(zip(*by_drive)):
            left, top = _MARGIN + _PLOT_LEFT + i * slot, self._height - _PLOTS + _PLOT_ABOVE
            axes = self._axes(left, top, slot - _PLOT_LEFT - _GAP, _PLOTS - _PLOT_ABOVE - _PLOT_BELOW)
            axes.set(xlim=(0, times[-1]), ylim=(min(plot.low for plot in plots), max(plot.high for plot in plots)))
            axes.set_title(plots[0].title)
            axes.xaxis.set_major_formatter("{x:g} s")
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
            axes.grid(axis="y")
            for bound in plots[0].bounds:
                axes.axhline(bound, color=COLOURS["fault"], linewidth=0.7, linestyle=(0, (4, 3)))
            if plots[0].expert is not None:
                axes.plot(times, plots[0].expert, color=COLOURS["expert"], linewidth=1, linestyle=(0, (3.5, 2)))
                axes.add_collection(self._fan, autolim=False)
            for plot, colour in zip(plots, self._colours):
                axes.plot(times, plot.values, color=colour, linewidth=1.5)
                _mark_faults(axes, plot, times)
            self._cursors.append(axes.axvline(0, color=COLOURS["ink"], linewidth=0.8))

    @property
    def _moving(self) -> list[Artist]:
        return [*(artist for view in self._views for artist in view.moving), self._fan, *self._cursors, *self._words]

    def show(self, index: int) -> None:
        for view, trace in zip(self._views, self._traces):
            view.show(index, trace.blamed_at(index))
        now, step = self._traces[0].times[index], self._traces[0].steps[index]
        for caption in self._words:
            said = printable(self._traces[-1].words_at(index))
            caption.set_text(said and f"“{said[:_WORDS_LETTERS]}{'…' * (len(said) > _WORDS_LETTERS)}”")
        for cursor in self._cursors:
            cursor.set_xdata([now, now])
        if len(self._traces) == 1:  # most candidates share a path, and differ in speed
            speeds = speeds_along(step.candidates)
            lines = np.stack(np.broadcast_arrays(now + np.arange(HORIZON) * STEP_SECONDS, speeds), -1)
            self._fan.set(segments=lines, color=candidate_colours(step))

    def frame(self, index: int) -> np.ndarray:
        """[height, width, RGBA], until the next call. What does not move is drawn only once."""
        if self._background is None:
            for artist in self._moving:
                artist.set_animated(True)
            self._canvas.draw()
            self._background = self._canvas.copy_from_bbox(self.figure.bbox)
        self.show(index)
        self._canvas.restore_region(self._background)
        for artist in self._moving:
            self.figure.draw_artist(artist)
        return np.asarray(self._canvas.buffer_rgba())


def _mark_faults(axes: Axes, plot: Plot, times: np.ndarray) -> None:
    on_top = axes.get_xaxis_transform()
    for fault in plot.faults:
        start, end = times[fault.first] - STEP_SECONDS / 2, times[fault.last] + STEP_SECONDS / 2
        axes.axvspan(start, end, color=COLOURS["fault"], alpha=0.18, linewidth=0)
        axes.plot(times[fault.first], 1, "v", color=COLOURS["fault"], markersize=4, transform=on_top, clip_on=False)
    metrics = dict.fromkeys(fault.metric for fault in plot.faults if fault.metric != "time_to_collision_within_bound")
    if names := ", ".join(TITLES[metric].lower() for metric in metrics):
        axes.set_title(names, loc="right", color=COLOURS["fault"], fontsize=7.5)
