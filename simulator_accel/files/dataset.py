"""Finds maps, logs and scenarios in a folder laid out as nuPlan's."""

from __future__ import annotations

import functools
import json
import os
from pathlib import Path

from ..episode import Episode
from ..road_map import MAPS_KEPT, RoadMap
from .logs import ScenarioKey, list_scenarios, read_episode
from .maps import read_map

MAP_INDEX = "nuplan-maps-v1.0.json"


def _variable(name: str) -> Path | None:
    return Path(os.environ[name]).expanduser().resolve() if os.environ.get(name) else None


def find_maps_root(root: Path | None) -> Path:
    """NUPLAN_MAPS_ROOT goes with NUPLAN_DATA_ROOT, and serves any other data root that has no maps of its own."""
    usual, named = _variable("NUPLAN_DATA_ROOT"), _variable("NUPLAN_MAPS_ROOT")
    own = (root or usual or Path.home() / "nuplan" / "dataset") / "maps"
    return named if named and (root in (None, usual) or not (own / MAP_INDEX).is_file()) else own


def _map_index(maps_root: Path, wanted: str) -> dict:
    index = maps_root / MAP_INDEX
    try:
        return dict(json.loads(index.read_bytes()))
    except FileNotFoundError:
        raise FileNotFoundError(f"cannot find {wanted}: there is no {index}; set NUPLAN_MAPS_ROOT") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{index} is not a JSON list of maps: {error}") from None


def _map_path(maps_root: Path, name: str) -> Path:
    location = name.removesuffix(".gpkg")  # as some logs spell it
    try:
        version = _map_index(maps_root, f"the map {name}")[location]["version"]
    except (KeyError, TypeError):
        raise FileNotFoundError(f"the map {name} is not listed in {maps_root / MAP_INDEX}") from None
    return maps_root / location / str(version) / "map.gpkg"


def _find_map(maps_root: Path, name: str) -> RoadMap:
    return read_map(_map_path(maps_root, name), name)


def _logs_in(folder: Path) -> list[Path]:
    """Leaves out hidden files, such as the `._LOG.db` that macOS puts beside each log."""
    return sorted(folder.glob("[!.]*.db"))


def find_splits(root: Path) -> dict[str, Path]:
    folders = [*root.glob("nuplan-v1.1/*"), *root.glob("nuplan-v1.1/splits/*")]
    return {folder.name: folder for folder in sorted(folders) if _logs_in(folder)}


class Dataset:
    """`root` holds `nuplan-v1.1/`, and is NUPLAN_DATA_ROOT by default. Without `split`, the one present is used."""

    def __init__(self, root: Path | str | None = None, split: str | None = None) -> None:
        root = root or _variable("NUPLAN_DATA_ROOT")
        if root is None:
            raise ValueError("name the DATA_ROOT that holds nuplan-v1.1/, or set NUPLAN_DATA_ROOT")
        self.root = Path(root).expanduser().resolve()
        self.maps_root = find_maps_root(self.root)
        splits = find_splits(self.root)
        if not splits and (self.root / "episodes").is_dir():
            raise FileNotFoundError(f"{self.root} is a cache, but this needs the data root that holds nuplan-v1.1/")
        if not splits:
            raise FileNotFoundError(f"there are no .db logs in any split of {self.root / 'nuplan-v1.1'}")
        if split is None and len(splits) > 1:
            raise ValueError(f"{self.root} has several splits; choose one of {', '.join(splits)}")
        if split is not None and split not in splits:
            raise ValueError(f"{self.root} has no split {split!r}; it has {', '.join(splits)}")
        self.log_folder = splits[split or next(iter(splits))]
        self.road_map = functools.lru_cache(MAPS_KEPT)(functools.partial(_find_map, self.maps_root))

    @property
    def logs(self) -> list[Path]:
        return _logs_in(self.log_folder)

    @property
    def map_names(self) -> list[str]:
        return list(_map_index(self.maps_root, "the maps"))

    def map_path(self, name: str) -> Path:
        return _map_path(self.maps_root, name)

    def tagged_scenarios(self) -> list[ScenarioKey]:
        return [key for log in self.logs for key in list_scenarios(log, tagged_only=True)]

    def episode(self, key: ScenarioKey) -> Episode:
        return read_episode(key, self.road_map(key.map_name))

    def episodes(self) -> list[Episode]:
        """Every tagged scenario."""
        return [self.episode(key) for key in self.tagged_scenarios()]
