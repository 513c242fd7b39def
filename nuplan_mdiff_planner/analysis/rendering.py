"""A bird's-eye animation of drives side by side, above a plot of their speeds."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image, ImageColor, ImageDraw, ImageFont

from simulator_accel import (
    BOX,
    COLOUR,
    EGO,
    HISTORY_FRAMES,
    KIND,
    STATUS,
    STEP_SECONDS,
    Episode,
    Observation,
    map_arrays,
)
from simulator_accel.files import atomic_write
from simulator_accel.kernel_api import Rectangle, box_rectangle, corner, ego_rectangle

from ..policy import FALLBACK, Decision

_PANEL_HEIGHT, _PLOT_HEIGHT = 400, 130  # pixels
_PIXELS_PER_METRE = 5.0
_OVERSAMPLING = 2
_STEPS_PER_FRAME = 2
_GROUND, _ROAD, _MARKING, _INK = "#eef1ec", "#c9cdd2", "#ffffff", "#22262b"
_CANDIDATE, _UNSAFE = "#8f7fc9", "#e8a0a0"
_STYLE_COLOURS = ("#1f6fd6", "#e0541b", "#12917c", "#a8329b", "#8a6d00")
_KIND_COLOURS = {KIND.vehicle: "#5d6670", KIND.pedestrian: "#d6249f", KIND.bicycle: "#00a2c7"}
_OBJECT_COLOUR = "#f08c00"
_LIGHT_COLOURS = {COLOUR.red: "#e01b24", COLOUR.yellow: "#f5c211", COLOUR.green: "#26b050"}


class _Moment(NamedTuple):
    """One step of every scene."""

    egos: np.ndarray
    boxes: np.ndarray
    lights: np.ndarray
    status: np.ndarray
    decision: Decision


class Recording:
    def __init__(self, label: str) -> None:
        self.label = label
        self.moments: list[_Moment] = []

    def add(self, seen: Observation, decision: Decision) -> None:
        newest = seen.boxes[range(len(seen.ego)), seen.status[:, STATUS.step].long() % HISTORY_FRAMES]
        moment = _Moment(seen.ego, newest, seen.lights, seen.status, decision)
        self.moments.append(map_arrays(lambda array: array.cpu().numpy().copy(), moment))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class _Camera:
    """Follows the ego, with a fixed direction up."""

    def __init__(self, width: int, ego: np.ndarray, up: float) -> None:
        self.image = Image.new("RGB", (width * _OVERSAMPLING, _PANEL_HEIGHT * _OVERSAMPLING), _GROUND)
        self.draw = ImageDraw.Draw(self.image)
        self.centre = ego[:2] + 14 * np.array([np.cos(ego[EGO.heading]), np.sin(ego[EGO.heading])])
        self.view = shapely.Point(self.centre).buffer(np.hypot(width, _PANEL_HEIGHT) / 2 / _PIXELS_PER_METRE, 2)
        self._to_pixels = (
            _PIXELS_PER_METRE * _OVERSAMPLING * np.array([[np.sin(up), -np.cos(up)], [-np.cos(up), -np.sin(up)]])
        )

    def pixels(self, xy: np.ndarray) -> list[float]:
        return ((xy - self.centre) @ self._to_pixels + np.array(self.image.size) / 2).ravel().tolist()

    def line(self, xy: np.ndarray, colour: str, width: int) -> None:
        self.draw.line(self.pixels(xy), colour, width)

    def rectangle(self, rectangle: Rectangle, colour: str) -> None:
        self.draw.polygon(self.pixels(np.array([corner(rectangle, i) for i in range(4)])), colour)


class _Street:
    def __init__(self, episode: Episode) -> None:
        self.map = road_map = episode.road_map
        surfaces = np.concatenate([road_map.areas, road_map.intersections, road_map.lane_polygons])
        self._surfaces = shapely.get_parts(shapely.simplify(surfaces, 0.05))
        self._markings = shapely.simplify(road_map.lane_polygons[: road_map.first_connector], 0.05)
        route = episode.expert[episode.start :, :2]
        self.up = float(np.arctan2(*(route[-1] - route[0])[::-1]))

    def paint(self, camera: _Camera, lights: np.ndarray) -> None:
        for surface in self._surfaces[shapely.intersects(self._surfaces, camera.view)]:
            camera.draw.polygon(camera.pixels(shapely.get_coordinates(surface.exterior)), _ROAD)
        for lane in self._markings[shapely.intersects(self._markings, camera.view)]:
            camera.line(shapely.get_coordinates(lane.boundary), _MARKING, 2)
        for lane, colour in lights[::-1].tolist():
            if colour in _LIGHT_COLOURS:
                stub = shapely.line_interpolate_point(self.map.centrelines[lane], np.arange(5.0))
                camera.line(shapely.get_coordinates(stub), _LIGHT_COLOURS[colour], 7)


def _panel(street: _Street, moment: _Moment, scene: int, width: int, label: str, colour: str) -> Image.Image:
    ego, decision = moment.egos[scene], moment.decision
    camera = _Camera(width, ego, street.up)
    street.paint(camera, moment.lights[scene, : moment.status[scene, STATUS.lights]])
    for candidate, unsafe in zip(decision.candidates[scene], decision.unsafe[scene]):
        camera.line(candidate[:, :2], _UNSAFE if unsafe else _CANDIDATE, 2)
    camera.line(np.asarray(decision.plan)[scene, :, :2], colour, 6)
    for box in moment.boxes[scene, : moment.status[scene, STATUS.slots]]:
        if box[BOX.present]:
            x, y, cos, sin, half_length, half_width = box_rectangle(box)
            shown = Rectangle(x, y, cos, sin, max(half_length, 0.45), max(half_width, 0.45))
            camera.rectangle(shown, _KIND_COLOURS.get(int(box[BOX.kind]), _OBJECT_COLOUR))
    camera.rectangle(ego_rectangle(ego), colour)
    image = camera.image.reduce(_OVERSAMPLING)
    note = "  fallback" if decision.chosen[scene] == FALLBACK else ""
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, width, 24), _MARKING)
    draw.text((8, 4), f"{label}  {max(ego[EGO.speed], 0):.1f} m/s{note}", colour, _font(15))
    draw.line((width - 1, 0, width - 1, _PANEL_HEIGHT), _MARKING, 3)
    return image


def _plot_speeds(image: Image.Image, speeds: np.ndarray, step: int, colours: Sequence[str]) -> None:
    """`speeds` is [drives, steps]."""
    draw = ImageDraw.Draw(image)
    left, right, top, bottom = 52, image.width - 14, _PANEL_HEIGHT + 12, image.height - 22
    highest = 5 * int(speeds.max() // 5 + 1)
    xs = np.linspace(left, right, speeds.shape[1])
    for speed in range(0, highest + 1, 5):
        y = bottom + (top - bottom) * speed / highest
        draw.line((left, y, right, y), _ROAD)
        draw.text((left - 5, y), f"{speed} m/s", _INK, _font(11), anchor="rm")
    for tick in range(0, speeds.shape[1], 20):
        draw.text((xs[tick], bottom + 5), f"{tick * STEP_SECONDS:.0f} s", _INK, _font(11), anchor="mt")
    for drive, colour in zip(speeds, colours):
        draw.line(
            np.column_stack([xs, bottom + (top - bottom) * drive / highest])[: step + 1].ravel().tolist(), colour, 2
        )


def _frames(episodes: Sequence[Episode], recordings: Sequence[Recording]) -> Iterator[Image.Image]:
    width = {1: 480, 2: 360}.get(len(recordings), 240)
    colours = [_STYLE_COLOURS[i % len(_STYLE_COLOURS)] for i in range(len(recordings))]
    for scene, episode in enumerate(episodes):
        street = _Street(episode)
        speeds = np.array(
            [[moment.egos[scene, EGO.speed] for moment in drive.moments[: episode.steps]] for drive in recordings]
        )
        for step in range(0, episode.steps, _STEPS_PER_FRAME):
            image = Image.new("RGB", (width * len(recordings), _PANEL_HEIGHT + _PLOT_HEIGHT), _MARKING)
            for i, (drive, colour) in enumerate(zip(recordings, colours)):
                image.paste(_panel(street, drive.moments[step], scene, width, drive.label, colour), (i * width, 0))
            _plot_speeds(image, speeds, step, colours)
            yield image


def write_animation(path: Path, episodes: Sequence[Episode], recordings: Sequence[Recording]) -> None:
    """A GIF of the scenes in turn, at twice real speed. Row i of each recording is episode i."""
    named = [_GROUND, _ROAD, _MARKING, _INK, _CANDIDATE, _UNSAFE, _OBJECT_COLOUR, *_STYLE_COLOURS]
    colours = np.array(
        [ImageColor.getrgb(name) for name in (*named, *_KIND_COLOURS.values(), *_LIGHT_COLOURS.values())]
    )
    palette = Image.new("P", (1, 1))
    # Each colour, and its halfway blends with the ground, the road and white, for smooth edges.
    palette.putpalette(np.concatenate([colours, *((colours + colours[i]) // 2 for i in range(3))]).ravel().tolist())
    first, *rest = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in _frames(episodes, recordings)
    )
    with atomic_write(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=100, loop=0, optimize=False)
