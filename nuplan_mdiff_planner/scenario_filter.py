"""Chooses scenarios as a devkit `scenario_filter` file would, without running the devkit."""

from __future__ import annotations

import logging
import math
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Optional, Union

from pydantic import BaseModel, ConfigDict, PositiveInt, confloat, field_validator
from tqdm import tqdm

from simulator_accel import Dataset
from simulator_accel.files import UNTAGGED, ScenarioKey, list_scenarios

from .devkit.simulate import devkit_root
from .yaml_files import read_yaml, validated

logger = logging.getLogger(__name__)

_LISTING_THREADS = 8  # SQLite lets them wait for the disk together
_SPLIT_REFERENCE = re.compile(r"\$\{splitter\.log_splits\.(\w+)\}")
_SPLITS = Path("nuplan/planning/script/config/common/splitter/nuplan.yaml")
_UNSUPPORTED = (
    *("ego_displacement_minimum_m", "ego_start_speed_threshold", "ego_stop_speed_threshold"),
    *("token_set_path", "fraction_in_token_set_threshold", "ego_route_radius"),
)
_WITHOUT_EFFECT = ("_target_", "_convert_", "expand_scenarios", "speed_noise_tolerance")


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

    @field_validator("limit_total_scenarios", mode="before")
    @classmethod
    def _whole_share(cls, limit: Any) -> Any:
        """With a decimal point it is a share, so 1.0 is every scenario and not one."""
        return None if re.fullmatch(r"1\.0*", str(limit)) else limit

    def admits(self, key: ScenarioKey) -> bool:
        return (
            (self.scenario_tokens is None or key.token in self.scenario_tokens)
            and (self.map_names is None or key.map_name in self.map_names)
            and (key.has_goal or not self.remove_invalid_goals)
        )

    def thin(self, keys: list[ScenarioKey], count: int) -> list[ScenarioKey]:
        if self.shuffle and count < len(keys):
            return random.Random(0).sample(keys, count)
        return keys[:: max(len(keys) // count, 1)][:count]


def read_filter(path: Path) -> ScenarioFilter:
    content: dict[str, Any] = {key: value for key, value in read_yaml(path).items() if key not in _WITHOUT_EFFECT}
    if set(map(str, content.get("defaults") or ())) <= {"all_scenarios", "_self_"}:  # which sets nothing
        content.pop("defaults", None)
    for key in _UNSUPPORTED:
        if str(content.pop(key, None)).lower() not in ("none", "false"):
            raise ValueError(f"{path}: {key} is not supported; list the scenarios under scenario_tokens instead")
    reference = _SPLIT_REFERENCE.fullmatch(str(content.get("log_names")))
    if reference:
        splits = read_yaml(devkit_root() / _SPLITS)["log_splits"]
        if reference[1] not in splits:
            raise ValueError(f"{path}: the devkit has no log split {reference[1]!r}")
        content["log_names"] = splits[reference[1]]
    return validated(ScenarioFilter, content, path)


def _by_type(keys: list[ScenarioKey]) -> dict[str, list[ScenarioKey]]:
    groups: dict[str, list[ScenarioKey]] = {}
    for key in keys:
        groups.setdefault(key.scenario_type, []).append(key)
    return groups


def _limit(keys: list[ScenarioKey], wanted: ScenarioFilter, limit: float) -> list[ScenarioKey]:
    """Untagged scenarios are the first to go."""
    count = int(limit) if limit >= 1 else math.ceil(limit * len(keys))
    if count >= len(keys):
        return keys
    tagged = [key for key in keys if key.scenario_type != UNTAGGED]
    if count > len(tagged):
        return tagged + wanted.thin([key for key in keys if key.scenario_type == UNTAGGED], count - len(tagged))
    return wanted.thin(sorted(tagged, key=lambda key: key.token), count)


def _spaced(keys: list[ScenarioKey], seconds: float) -> list[ScenarioKey]:
    kept: list[ScenarioKey] = []
    for key in sorted(keys, key=lambda key: key.timestamp):
        if not kept or key.timestamp * 1e-6 >= kept[-1].timestamp * 1e-6 + seconds:
            kept.append(key)
    return kept


def _list(dataset: Dataset, wanted: ScenarioFilter, tagged_only: bool, spacing: float | None) -> list[ScenarioKey]:
    def admitted(log: Path) -> tuple[int, list[ScenarioKey]]:
        keys = [key for key in list_scenarios(log, wanted.scenario_types, tagged_only) if wanted.admits(key)]
        return len(keys), _spaced(keys, spacing) if spacing else keys

    logs = [log for log in dataset.logs if wanted.log_names is None or log.stem in wanted.log_names]
    with ThreadPoolExecutor(_LISTING_THREADS) as pool:
        listed = list(tqdm(pool.map(admitted, logs), "Listing", len(logs), unit="log", disable=None, leave=False))
    tokens = sum(count for count, _ in listed)
    # A score on part of a benchmark would pass for the real one.
    for kind, named, found in (("logs", wanted.log_names, len(logs)), ("tokens", wanted.scenario_tokens, tokens)):
        if tokens and named and found < len(named):
            logger.warning("Only %d of the filter's %d %s are in %s", found, len(named), kind, dataset.log_folder)
    return [key for _, keys in listed for key in keys]


def _narrow(keys: list[ScenarioKey], wanted: ScenarioFilter) -> list[ScenarioKey]:
    if wanted.num_scenarios_per_type:
        keys = [key for group in _by_type(keys).values() for key in wanted.thin(group, wanted.num_scenarios_per_type)]
    if wanted.limit_total_scenarios:
        keys = _limit(keys, wanted, wanted.limit_total_scenarios)
    if wanted.timestamp_threshold_s is not None:
        keys = [key for group in _by_type(keys).values() for key in _spaced(group, wanted.timestamp_threshold_s)]
    return sorted(keys, key=lambda key: (key.log, key.timestamp))


def choose_scenarios(dataset: Dataset, filter_file: Path | None, spacing: float | None = None) -> list[ScenarioKey]:
    """Without a filter, the tagged scenarios. `spacing` first thins each log's to one in that many seconds."""
    wanted = ScenarioFilter() if filter_file is None else read_filter(filter_file)
    keys = _narrow(_list(dataset, wanted, filter_file is None, spacing), wanted)
    if not keys:
        cause = "no tagged scenarios" if filter_file is None else f"no scenarios that match {filter_file}"
        raise ValueError(f"{dataset.log_folder} has {cause}")
    return keys
