"""Episodes in compact files that need neither SQLite nor a map projection.

A cache is a folder of `.npz` files: `maps/NAME.npz`, and `episodes/LOG.TOKEN.npz` for each scenario.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import weakref
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..episode import Episode
from ..road_map import MAPS_KEPT, RoadMap
from .atomic import atomic_write

FORMAT_VERSION = 3
_OLDEST_FORMAT = 2
_PAINTED_FIELDS = ("stop_signs", "yield_lines", "crosswalks")  # format 2 lacks them
_GEOMETRY_FIELDS = (
    "centrelines",
    "lane_polygons",
    "boundaries",
    "stop_lines",
    "block_polygons",
    "intersections",
    "areas",
    *_PAINTED_FIELDS,
)
# For each map, the file that was last found to agree with it, and that file's date.
_agreed: weakref.WeakKeyDictionary[RoadMap, tuple[Path, int]] = weakref.WeakKeyDictionary()


def _write(path: Path, arrays: dict[str, Any]) -> None:
    """As `np.savez_compressed`, whose fixed level takes over twice as long to save 6%."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {"format_version": FORMAT_VERSION, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _read(path: Path, kind: type) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        version = int(arrays.pop("format_version"))
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is not a whole cache file") from None
    if version == 2 and kind is RoadMap:
        for name in _PAINTED_FIELDS:
            arrays.update({name: np.zeros(0, np.uint8), f"{name}_bounds": np.zeros(1, np.int64)})
    if not _OLDEST_FORMAT <= version <= FORMAT_VERSION or not arrays.keys() >= _fields(kind):
        formats = f"{_OLDEST_FORMAT} to {FORMAT_VERSION}"
        raise ValueError(f"{path} is not a {kind.__name__} of cache formats {formats}; it has format {version}")
    return {name: array.item() if array.ndim == 0 else array for name, array in arrays.items()}


def _fields(kind: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def _differences(boxes: np.ndarray) -> np.ndarray:
    """Each column's change of bits from frame to frame, in byte planes: lossless, and it compresses well."""
    bits = boxes.transpose(2, 1, 0).copy().view(np.int32)
    return np.moveaxis(np.diff(bits, prepend=np.int32(0))[..., None].view(np.uint8), -1, 0).copy()


def _from_differences(planes: np.ndarray) -> np.ndarray:
    changes = np.moveaxis(planes, 0, -1).copy().view(np.int32)[..., 0]
    return np.cumsum(changes, axis=-1, dtype=np.int32).view(np.float32).transpose(2, 1, 0).copy()


def episode_path(cache: Path, log_name: str, token: str) -> Path:
    return cache / "episodes" / f"{log_name}.{token}.npz"


def map_path(cache: Path, name: str) -> Path:
    return cache / "maps" / f"{name}.npz"


def _same(field: str, cached: RoadMap, present: RoadMap) -> bool:
    """To a millimetre, since versions of PROJ differ in the last digits."""
    old, new = getattr(cached, field), getattr(present, field)
    if old.shape != new.shape:
        return False
    if field in _GEOMETRY_FIELDS:
        return bool(shapely.equals_exact(old, new, 1e-3).all())
    return np.array_equal(old, new, equal_nan=old.dtype.kind == "f")


def write_map(cache: Path, road_map: RoadMap) -> None:
    """Refuses to change a map that is there already, since the cached episodes' positions and lights refer to it."""
    path = map_path(cache, road_map.name)
    changed = _fields(RoadMap)
    if path.exists():
        if _agreed.get(road_map) == (path, path.stat().st_mtime_ns):
            return
        cached = _read_map(cache, road_map.name)
        changed = {field for field in _fields(RoadMap) - {"name"} if not _same(field, cached, road_map)}
        # A map of format 2 gains what it lacks.
        if any(field not in _PAINTED_FIELDS or len(getattr(cached, field)) for field in changed):
            raise FileExistsError(
                f"the map {road_map.name} has changed since it was cached in {cache}; cache into a new folder"
            )
    if changed:
        arrays = {name: getattr(road_map, name) for name in sorted(_fields(RoadMap))}
        for name in _GEOMETRY_FIELDS:
            blobs = shapely.to_wkb(arrays[name])
            arrays[name] = np.frombuffer(b"".join(blobs), np.uint8)
            arrays[f"{name}_bounds"] = np.cumsum([0] + [len(blob) for blob in blobs])
        _write(path, arrays)
    _agreed[road_map] = path, path.stat().st_mtime_ns


def write_episode(cache: Path, episode: Episode) -> None:
    """Writes the episode, and its map if that is new to the cache."""
    road_map = episode.road_map
    write_map(cache, road_map)
    arrays = {name: getattr(episode, name) for name in sorted(_fields(Episode))}
    arrays.update(road_map=road_map.name, boxes=_differences(episode.boxes))
    _write(episode_path(cache, episode.log_name, episode.token), arrays)


def _read_map(cache: Path, name: str) -> RoadMap:
    arrays = _read(map_path(cache, name), RoadMap)
    for field in _GEOMETRY_FIELDS:
        data, bounds = arrays[field].tobytes(), arrays.pop(f"{field}_bounds")
        arrays[field] = shapely.from_wkb(np.array([data[a:b] for a, b in zip(bounds, bounds[1:])], object))
    return RoadMap(**arrays)


class Cache:
    """A sequence of episodes, read on demand."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.paths = sorted(self.folder.glob("episodes/[!.]*.npz"))
        if not self.paths:
            raise FileNotFoundError(f"{self.folder} is not a cache: it has no episodes/*.npz")
        self._road_map = functools.lru_cache(MAPS_KEPT)(functools.partial(_read_map, self.folder))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Episode:
        arrays = _read(self.paths[index], Episode)
        arrays.update(
            road_map=self._road_map(arrays["road_map"]),
            route=tuple(arrays["route"].tolist()),
            boxes=_from_differences(arrays["boxes"]),
        )
        return Episode(**arrays)

    def episodes(self) -> list[Episode]:
        return [self[index] for index in range(len(self))]

    def select(self, indices: Iterable[int]) -> Cache:
        """A view of some of the episodes."""
        selected = copy.copy(self)
        selected.paths = [self.paths[index] for index in indices]
        return selected
