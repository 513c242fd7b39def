"""Chooses scenarios: by default those that do not overlap, or else as a devkit `scenario_filter` file would."""

from __future__ import annotations

import bisect
import difflib
import filecmp
import logging
import math
import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar, Union

from pydantic import BaseModel, ConfigDict, PositiveInt, confloat, field_validator
from tqdm import tqdm

from simulator_accel import Dataset
from simulator_accel.files import UNTAGGED, ScenarioKey, list_scenarios, list_tags, some, tag_types

from .devkit.checkout import devkit_root
from .nuplan_names import CITIES, SCENARIO_TYPES
from .yaml_files import read_yaml, validated

Listed = TypeVar("Listed")

logger = logging.getLogger(__name__)

_LISTING_THREADS = 8  # SQLite lets them wait for the disk together
_SPLIT_REFERENCE = re.compile(r"\$\{splitter\.log_splits\.(\w+)\}")
_SPLITS = Path("nuplan/planning/script/config/common/splitter/nuplan.yaml")
_UNSUPPORTED = (
    *("ego_displacement_minimum_m", "ego_start_speed_threshold", "ego_stop_speed_threshold"),
    *("token_set_path", "fraction_in_token_set_threshold", "ego_route_radius"),
)
_WITHOUT_EFFECT = ("_target_", "_convert_", "speed_noise_tolerance")
_DEVKIT_SEED = 0  # `run_simulation.py` shuffles with its `seed`


class ScenarioFilter(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    scenario_types: Optional[list[str]] = None
    scenario_tokens: Optional[frozenset[str]] = None
    log_names: Optional[frozenset[str]] = None
    map_names: Optional[frozenset[str]] = None
    num_scenarios_per_type: Optional[PositiveInt] = None
    limit_total_scenarios: Union[PositiveInt, confloat(gt=0, lt=1), None] = None  # type: ignore[valid-type]
    timestamp_threshold_s: Optional[float] = None
    remove_invalid_goals: Optional[bool] = None
    shuffle: Optional[bool] = None
    expand_scenarios: Optional[bool] = None

    @field_validator("limit_total_scenarios", mode="before")
    @classmethod
    def _whole_share(cls, limit: Any) -> Any:
        """With a decimal point it is a share, so 1.0 is every scenario and not one."""
        return None if re.fullmatch(r"1\.0*", str(limit)) else limit

    def admits(self, key: ScenarioKey) -> bool:
        return (self.map_names is None or key.map_name in self.map_names) and (
            key.has_goal or not self.remove_invalid_goals
        )


def read_filter(path: Path | None, changes: dict[str, Any] | None = None) -> ScenarioFilter:
    """`changes` replace the file's keys."""
    content: dict[str, Any] = {**(read_yaml(path) if path else {}), **(changes or {})}
    content = {key: value for key, value in content.items() if key not in _WITHOUT_EFFECT}
    source = path or "scenario_filter"
    if set(map(str, content.get("defaults") or ())) <= {"all_scenarios", "_self_"}:  # which sets nothing
        content.pop("defaults", None)
    for key in _UNSUPPORTED:
        if str(content.pop(key, None)).lower() not in ("none", "false"):
            raise ValueError(f"{source}: {key} is not supported; list the scenarios under scenario_tokens instead")
    reference = _SPLIT_REFERENCE.fullmatch(str(content.get("log_names")))
    if reference:
        splits = read_yaml(devkit_root() / _SPLITS)["log_splits"]
        if reference[1] not in splits:
            raise ValueError(f"{source}: the devkit has no log split {reference[1]!r}")
        content["log_names"] = splits[reference[1]]
    return validated(ScenarioFilter, content, source)


def _by_type(keys: list[ScenarioKey]) -> dict[str, list[ScenarioKey]]:
    groups: dict[str, list[ScenarioKey]] = {}
    for key in keys:
        groups.setdefault(key.scenario_type, []).append(key)
    return groups


def _thin(keys: list[ScenarioKey], count: int, shuffler: random.Random | None) -> list[ScenarioKey]:
    if shuffler and count < len(keys):
        return shuffler.sample(keys, count)
    return keys[:: max(len(keys) // count, 1)][:count]


def _limit(keys: list[ScenarioKey], limit: float, shuffler: random.Random | None) -> list[ScenarioKey]:
    """Untagged scenarios are the first to go."""
    count = int(limit) if limit >= 1 else math.ceil(limit * len(keys))
    if count >= len(keys):
        return keys
    tagged = [key for key in keys if key.scenario_type != UNTAGGED]
    if count > len(tagged):
        return tagged + _thin([key for key in keys if key.scenario_type == UNTAGGED], count - len(tagged), shuffler)
    return _thin(sorted(tagged, key=lambda key: key.token), count, shuffler)


def _spaced(keys: list[ScenarioKey], seconds: float) -> list[ScenarioKey]:
    kept: list[ScenarioKey] = []
    for key in sorted(keys, key=lambda key: key.timestamp):
        if not kept or key.timestamp * 1e-6 >= kept[-1].timestamp * 1e-6 + seconds:
            kept.append(key)
    return kept


def _narrow(keys: list[ScenarioKey], wanted: ScenarioFilter) -> list[ScenarioKey]:
    """In the devkit's order, and with its draws from one generator."""
    shuffler = random.Random(_DEVKIT_SEED) if wanted.shuffle else None
    if wanted.num_scenarios_per_type:
        groups = _by_type(keys).values()
        keys = [key for group in groups for key in _thin(group, wanted.num_scenarios_per_type, shuffler)]
    if wanted.limit_total_scenarios:
        keys = _limit(keys, wanted.limit_total_scenarios, shuffler)
    if wanted.timestamp_threshold_s is not None:
        keys = [key for group in _by_type(keys).values() for key in _spaced(group, wanted.timestamp_threshold_s)]
    return keys


def _each_log(read: Callable[[Path], Listed], logs: Sequence[Path]) -> list[Listed]:
    with ThreadPoolExecutor(_LISTING_THREADS) as pool:
        return list(tqdm(pool.map(read, logs), "Listing", len(logs), unit="log", disable=None, leave=False))


def _without_copies(listed: list[list[ScenarioKey]]) -> list[list[ScenarioKey]]:
    """Takes each log's keys. Of identical logs, the one with the shortest name is the original."""
    originals: dict[str, list[Path]] = {}
    copies = set()
    for first in sorted((keys[0] for keys in listed if keys), key=lambda key: len(key.log.name)):
        alike = originals.setdefault(first.token, [])
        same = next((log for log in alike if filecmp.cmp(log, first.log, shallow=False)), None)
        if same:
            logger.warning("Left out %s, which is a copy of %s", first.log.name, same.name)
            copies.add(first.log)
            continue
        if alike:
            logger.warning("%s has the tokens of %s, but other content; both count", first.log.name, alike[0].name)
        alike.append(first.log)
    return [keys for keys in listed if keys and keys[0].log not in copies]


def _apart(tags: list[ScenarioKey], frequency: Counter[str]) -> list[ScenarioKey]:
    """Scenarios of one log that do not overlap. The types take turns to pick their earliest, the rarest first."""
    groups = _by_type(tags)
    queues = [iter(groups[name]) for name in sorted(groups, key=lambda name: (frequency[name], name))]
    kept: list[ScenarioKey] = []
    windows: list[tuple[int, int]] = []

    def is_free(key: ScenarioKey) -> bool:
        begin, end = key.window
        after = bisect.bisect(windows, key.window)
        return all(end <= other[0] or other[1] <= begin for other in windows[max(after - 1, 0) : after + 1])

    while queues:
        queue = queues.pop(0)
        picked = next(filter(is_free, queue), None)
        if picked:
            kept.append(picked)
            bisect.insort(windows, picked.window)
            queues.append(queue)
    return kept


def _independent(dataset: Dataset) -> list[ScenarioKey]:
    listed = _without_copies(_each_log(list_tags, dataset.logs))
    frequency = Counter(key.scenario_type for tags in listed for key in tags)
    return [key for tags in listed for key in _apart(tags, frequency)]


def _check_entries(key: str, unmatched: set[str], known: Collection[str], source: object) -> None:
    for name in sorted(unmatched.difference(known)):
        hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{source}: {key} lists {name!r}, which neither nuPlan nor these logs use{hint}")
    if unmatched:
        logger.warning("No scenario matches %d of the filter's %s: %s", len(unmatched), key, some(sorted(unmatched)))


def _check_names(dataset: Dataset, wanted: ScenarioFilter, keys: list[ScenarioKey], source: object) -> None:
    unmatched = set(wanted.scenario_types or ()) - {key.scenario_type for key in keys}
    own_types = _each_log(tag_types, dataset.logs) if unmatched - SCENARIO_TYPES else []
    _check_entries("scenario_types", unmatched, SCENARIO_TYPES.union(*own_types), source)
    unmatched = set(wanted.map_names or ()) - {key.map_name for key in keys}
    own_maps = dataset.map_names if unmatched.difference(CITIES) else []
    _check_entries("map_names", unmatched, {*CITIES, *own_maps}, source)


def _filtered(dataset: Dataset, wanted: ScenarioFilter, source: object, spacing: float | None) -> list[ScenarioKey]:
    """Without a `source`, there is no filter, and only tagged frames count."""
    found_tokens: set[str] = set()

    def admitted(log: Path) -> list[ScenarioKey]:
        keys = list(
            filter(wanted.admits, list_scenarios(log, wanted.scenario_types, not source, wanted.scenario_tokens))
        )
        if wanted.scenario_tokens:
            found_tokens.update([key.token for key in keys])
        return _spaced(keys, spacing) if spacing else keys

    logs = [log for log in dataset.logs if wanted.log_names is None or log.stem in wanted.log_names]
    keys = [key for keys in _without_copies(_each_log(admitted, logs)) for key in keys]
    _check_names(dataset, wanted, keys, source)
    # A score on part of a benchmark would pass for the real one.
    found_logs = {log.stem for log in logs}
    for kind, named, found in (
        ("logs", wanted.log_names, found_logs),
        ("tokens", wanted.scenario_tokens, found_tokens),
    ):
        if keys and named and named - found:
            counts = f"{len(found)} of the filter's {len(named)} {kind}"
            logger.warning("Only %s are in %s; it lacks %s", counts, dataset.log_folder, some(sorted(named - found)))
    return _narrow(keys, wanted)


def choose_scenarios(
    dataset: Dataset,
    filter_file: Path | None,
    spacing: float | None = None,
    changes: dict[str, Any] | None = None,
    scored: bool = False,
) -> list[ScenarioKey]:
    """By default, tagged scenarios that do not overlap, each named for the type that it was picked for.

    `spacing` thins each log's frames to one in that many seconds, before a filter's limits apply. `changes` replace
    the filter's keys. Scenarios that are to be `scored` must be the devkit's own in length.
    """
    source = filter_file or ("scenario_filter" if changes else None)
    wanted = read_filter(filter_file, changes)
    if wanted.expand_scenarios:
        problem = f"{source}: expand_scenarios cuts the devkit's scenarios to one frame"
        if scored:
            raise ValueError(f"{problem}, which cannot be driven; set it to false")
        logger.warning("%s, but here they keep their full length", problem)
    keys = _independent(dataset) if source is None and spacing is None else _filtered(dataset, wanted, source, spacing)
    if not keys:
        cause = f"no scenarios that match {source}" if source else "no tagged scenarios"
        raise ValueError(f"{dataset.log_folder} has {cause} (a log's first two and last two scenes hold none)")
    return sorted(keys, key=lambda key: (key.log.name, key.timestamp))
