"""Opens the scenarios that a user names: a data root, a cache, or the bundled scenes."""

from __future__ import annotations

import difflib
import re
from pathlib import Path

from simulator_accel import Cache, Dataset, Episode
from simulator_accel.files import ScenarioKey, list_scenarios, list_tags

from .scenario_filter import choose_scenarios

DEMO_SCENES = Path(__file__).parent / "demo"
_TOKEN = re.compile("[0-9a-fA-F]{16}")
_TOKENS_SHOWN = 5


def _cache_at(folder: Path | str | None) -> Cache | None:
    return Cache(Path(folder).expanduser()) if folder and Path(folder, "episodes").expanduser().is_dir() else None


def load_episodes(folder: Path | str, split: str | None = None) -> list[Episode]:
    """Every scenario of a cache, or those that `mdiff evaluate` drives in a data root."""
    if cache := _cache_at(folder):
        return cache.episodes()
    dataset = Dataset(folder, split)
    return [dataset.episode(key) for key in choose_scenarios(dataset, None)]


def _only_match(name: str, names: list[tuple[str, str]], folder: Path) -> int:
    """The index of the one (log name, token) that `name` means. The start of a token is enough."""
    matches = [i for i, (log, _) in enumerate(names) if log == name] or [
        i for i, (_, token) in enumerate(names) if name and token.startswith(name.lower())
    ]
    if len(matches) > 1:
        tokens = ", ".join(names[i][1] for i in matches[:_TOKENS_SHOWN])
        raise ValueError(f"{name!r} fits {len(matches)} scenarios; name one by its token, such as {tokens}")
    if not matches:
        close = difflib.get_close_matches(name, {word for pair in names for word in pair}, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ValueError(f"{folder} has no scenario with the token or log name {name!r}{hint}")
    return matches[0]


def _keys_to_search(dataset: Dataset, name: str) -> list[ScenarioKey]:
    """That log's scenarios, or the frame with that token, tagged or not, or else every log's tagged scenarios."""
    logs = dataset.logs
    named = [log for log in logs if log.stem == name]
    for log in logs if _TOKEN.fullmatch(name) and not named else ():
        if keys := list_scenarios(log, tokens={name.lower()}):
            return keys
    keys = [key for log in named or logs for key in list_tags(log)] or [
        key for log in named for key in list_scenarios(log)
    ]
    return list({(key.log, key.token): key for key in keys}.values())


def _as_evaluated(dataset: Dataset, key: ScenarioKey) -> ScenarioKey:
    """A frame with several tags gets the type under which `mdiff evaluate` lists it."""
    if all(tag.scenario_type == key.scenario_type for tag in list_tags(key.log) if tag.token == key.token):
        return key
    return next((one for one in choose_scenarios(dataset, None) if (one.log, one.token) == (key.log, key.token)), key)


def find_episode(
    folder: Path | str | None, name: str, split: str | None = None, filter_file: Path | None = None
) -> Episode:
    """The scenario of a data root or cache that has this token or log name. None stands for NUPLAN_DATA_ROOT."""
    name = Path(name.strip()).name.removesuffix(".db")
    if cache := _cache_at(folder):
        names = [(path.stem.rpartition(".")[0], path.stem.rpartition(".")[2]) for path in cache.paths]
        return cache[_only_match(name, names, cache.folder)]
    dataset = Dataset(folder, split)
    keys = choose_scenarios(dataset, filter_file) if filter_file else _keys_to_search(dataset, name)
    names = [(key.log.stem, key.token) for key in keys]
    key = keys[_only_match(name, names, filter_file or dataset.log_folder)]
    return dataset.episode(key if filter_file else _as_evaluated(dataset, key))
