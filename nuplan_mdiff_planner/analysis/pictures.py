"""Writes drives as a still picture or a film."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from simulator_accel import STEP_SECONDS
from simulator_accel.files import atomic_write

from .birds_eye import COST_SCALE
from .palette import COLOURS, DRIVERS
from .sheet import STYLE, Sheet
from .trace import Trace

_STILL_DPI, _GIF_DPI, _VIDEO_DPI = 200, 90, 160


def write_still(path: Path, traces: Sequence[Trace], moment: int, words: bool = False) -> None:
    """Some drives of one scenario at that step, in the format of the suffix."""
    with matplotlib.rc_context(STYLE), atomic_write(path) as file:
        sheet = Sheet(traces, _STILL_DPI, moment, words)
        sheet.show(moment)
        sheet.figure.savefig(file, format=path.suffix[1:].lower())


def _frames(scenes: Sequence[Sequence[Trace]], dpi: float, pace: int, words: bool) -> Iterator[Image.Image]:
    for traces in scenes:
        sheet = Sheet(traces, dpi, words=words)
        for index in range(0, len(traces[0].steps), pace):
            yield Image.fromarray(sheet.frame(index)).convert("RGB")


def _gif_palette() -> Image.Image:
    """Each colour, and its blends with what it is drawn on, for smooth edges."""
    named = [to_rgb(colour) for colour in dict.fromkeys([*COLOURS.values(), *DRIVERS])]
    colours = np.array([*named, *COST_SCALE([0.25, 0.5, 0.75])[:, :3]])
    grounds = np.array([to_rgb(COLOURS[name]) for name in ("paper", "road")])
    blends = np.concatenate([ground + share * (colours - ground) for ground in grounds for share in (0.2, 0.45, 0.7)])
    blends = blends[abs(blends[:, None] - colours).max(-1).min(-1) > 0.04]  # or Pillow may take one for a plain colour
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.rint(255 * np.concatenate([colours, blends])).astype(np.uint8).tobytes())
    return palette


def _write_gif(path: Path, frames: Iterator[Image.Image]) -> None:
    palette = _gif_palette()
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with atomic_write(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 * STEP_SECONDS, loop=0, optimize=False)


def _write_video(path: Path, frames: Iterator[Image.Image]) -> None:
    import imageio_ffmpeg

    first = next(frames)
    with atomic_write(path) as file, tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "drive.mp4")  # ffmpeg must seek in its output, and reads meaning into some names
        options = ["-crf", "20", "-preset", "veryfast", "-movflags", "+faststart"]
        writer = imageio_ffmpeg.write_frames(
            str(video), first.size, fps=1 / STEP_SECONDS, quality=None, macro_block_size=2, output_params=options
        )
        writer.send(None)
        for frame in itertools.chain([first], frames):
            writer.send(frame.tobytes())
        writer.close()
        file.write(video.read_bytes())


def write_film(path: Path, scenes: Sequence[Sequence[Trace]], pace: int = 1, words: bool = False) -> None:
    """A GIF or an MP4 of the scenes in turn, at `pace` times real speed. Each scene has the same number of drives."""
    write, dpi = (_write_gif, _GIF_DPI) if path.suffix.lower() == ".gif" else (_write_video, _VIDEO_DPI)
    with matplotlib.rc_context(STYLE):
        write(path, _frames(scenes, dpi, pace, words))
