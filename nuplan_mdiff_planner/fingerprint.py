"""Tells whether a stopped run may be carried on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

import simulator_accel
from simulator_accel import Dataset
from simulator_accel.files import ScenarioKey

from .backbones.checkpoint import bundled_checkpoint
from .settings import PlannerConfig


def fingerprint(dataset: Dataset, keys: Sequence[ScenarioKey], config: PlannerConfig, *options: object) -> str:
    """Changes with the scenarios, the settings, the code, and the size or date of any file that they name."""
    packages = Path(__file__).parent, Path(simulator_accel.__file__).parent
    files = {
        *(path for package in packages for path in package.rglob("*.py")),
        *(value.expanduser().resolve() for _, value in config if isinstance(value, Path)),
        *(key.log for key in keys),
        *map(dataset.map_path, {key.map_name for key in keys}),
        bundled_checkpoint(),
    }
    versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)]
    return hashlib.sha256(repr((versions, list(keys), config.model_dump_json(), options)).encode()).hexdigest()[:32]
