"""The Hydra overrides with which `mdiff simulate` runs the devkit: the user's, and our own."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ..settings import PlannerConfig
from .run_folder import CHALLENGES

_OURS = "mdiff_planner"
# Keys that `mdiff simulate` must set itself, and what to use in their place.
_TAKEN = {
    "scenario_filter": "--filter FILE",
    "output_dir": "--out FOLDER",
    "scenario_builder.data_root": "DATA_ROOT and --split",
    "scenario_builder.db_files": "DATA_ROOT and --split",
    "scenario_builder.map_root": "NUPLAN_MAPS_ROOT",
}


class Overrides(NamedTuple):
    passed_on: list[str]
    filter_changes: dict[str, Any]  # we choose the scenarios, so these go to our own filter
    challenge: str | None
    planner: str

    @property
    def drives_ours(self) -> bool:
        return self.planner == _OURS


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _as_text(value: Any) -> Any:
    """As our YAML reader gives values, so that the filter decides each type."""
    return [_as_text(item) for item in value] if isinstance(value, list) else value if value is None else str(value)


def read_overrides(texts: Sequence[str]) -> Overrides:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    passed_on, changes, challenge, planner = [], {}, None, _OURS
    for text in texts:
        key = _key(text)
        try:
            value = OverridesParser.create().parse_overrides([text])[0].value()
        except HydraException:
            raise ValueError(
                f"{key!r} does not begin a Hydra override of the form KEY=VALUE; text may need quotes"
            ) from None
        if key in _TAKEN:
            raise ValueError(f"{key} cannot be overridden here: use {_TAKEN[key]}")
        if key in ("scenario_filter.scenario_tokens", "scenario_filter.log_names") and isinstance(value, list):
            # Hydra would read a token such as 12345678e1234567 as a number.
            changes[key.partition(".")[2]] = re.findall(r"""[^\[\],'"\s][^\[\],'"]*""", text.partition("=")[2])
        elif key.startswith("scenario_filter."):
            changes[key.partition(".")[2]] = _as_text(value)
        elif key == "simulation":
            challenge = next((ours for ours, name in CHALLENGES.items() if name == value), None)
            if challenge is None:
                raise ValueError(f"simulation must be one of {', '.join(CHALLENGES.values())}")
        elif key == "planner":
            names = value if isinstance(value, list) else [value]
            if len(names) != 1:
                raise ValueError("name one planner in each run, and then use `mdiff compare`")
            planner = str(names[0])
        else:
            passed_on.append(text)
    return Overrides(passed_on, changes, challenge, planner)


def literal(value: Any) -> str:
    """A constructor's argument, written so that neither Hydra nor OmegaConf reads anything into its text."""
    if isinstance(value, Path):
        value = str(value.expanduser().resolve())
    if not isinstance(value, str):
        return json.dumps(value)
    escaped = quote(value, errors="surrogateescape")
    return f"'{value}'" if escaped == value else f"{{_target_:urllib.parse.unquote,string:'{escaped}'}}"


def _flattened(prefix: str, settings: dict[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}.{key}", value)
        else:
            yield f"++{prefix}.{key}={literal(value)}"


def planner_overrides(overrides: Overrides, config: PlannerConfig) -> list[str]:
    settings = config.model_dump(exclude_defaults=True)
    if settings and not overrides.drives_ours:
        raise ValueError(f"{overrides.planner} does not take our planner's options: {', '.join(settings)}")
    return [f"planner={overrides.planner}", *_flattened(f"planner.{_OURS}", settings)]


def merged(ours: Sequence[str], users: Sequence[str]) -> list[str]:
    """Where both set a key, the user's stands. Their choice of worker replaces our settings for it too."""
    keys = set(map(_key, users))
    if "worker" in keys:
        keys.update(_key(override) for override in ours if override.startswith("worker."))
    return [*(override for override in ours if _key(override) not in keys), *users]
