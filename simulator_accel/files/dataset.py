"""Finds maps, logs and scenarios in a folder laid out as nuPlan's."""

from __future__ import annotations

import functools
import json
from pathlib import Path

from ..episode import Episode
from ..road_map import MAPS_KEPT, RoadMap
from .logs import ScenarioKey, list_scenarios, read_episode
from .maps import read_map


def _find_map(maps_root: Path, name: str) -> RoadMap:
    index = maps_root / "nuplan-maps-v1.0.json"
    try:
        version = json.loads(index.read_bytes())[name]["version"]
    except (FileNotFoundError, KeyError, TypeError):
        raise FileNotFoundError(f"the map {name} is not listed in {index}") from None
    except ValueError as error:
        raise ValueError(f"{index} is not JSON: {error}") from None
    return read_map(maps_root / name / str(version) / "map.gpkg", name)


class Dataset:
    """`root` holds `maps/` and `nuplan-v1.1/`. Without `split`, the one split present is used."""

    def __init__(self, root: Path | str, split: str | None = None) -> None:
        self.root = Path(root).resolve()
        self.maps_root = self.root / "maps"
        folders = [*self.root.glob("nuplan-v1.1/*"), *self.root.glob("nuplan-v1.1/splits/*")]
        splits = {folder.name: folder for folder in sorted(folders) if next(folder.glob("*.db"), None)}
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
        return sorted(self.log_folder.glob("*.db"))

    def tagged_scenarios(self) -> list[ScenarioKey]:
        return [key for log in self.logs for key in list_scenarios(log, tagged_only=True)]

    def episode(self, key: ScenarioKey) -> Episode:
        return read_episode(key, self.road_map(key.map_name))

    def episodes(self) -> list[Episode]:
        """Every tagged scenario."""
        return [self.episode(key) for key in self.tagged_scenarios()]
