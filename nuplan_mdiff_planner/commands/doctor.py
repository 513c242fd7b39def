"""`mdiff doctor`. Each check imports what it needs, since any import may be what is broken."""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Callable, NamedTuple

from ..errors import describe

if TYPE_CHECKING:
    from simulator_accel import Dataset
    from simulator_accel.files import ScenarioKey

OK, NOTE, PROBLEM = "ok", "note", "problem"
_PACKAGE = "nuplan-mdiff-planner"
_DRIVE_SECONDS = 3
_MOST_LOGS = 100  # that are opened


class Finding(NamedTuple):
    check: str
    status: str
    message: str


def unmet_requirements(extra: str) -> list[str]:
    """Those of this package with an extra, such as `numpy<2.4 (found 2.4.1)`."""
    from packaging.requirements import Requirement

    unmet = []
    for wanted in map(Requirement, metadata.requires(_PACKAGE) or ()):
        if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
            continue
        found = _version(wanted.name) or _version(wanted.name.removesuffix("-headless"))
        if found is None or not wanted.specifier.contains(found, prereleases=True):
            unmet.append(f"{wanted.name}{wanted.specifier} (found {found or 'none'})")
    return unmet


def _version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


class Doctor:
    """A check returns its status and message, or raises. It leaves what it has found for the later ones."""

    def __init__(self, data_root: str | None, split: str | None) -> None:
        self._data_root, self._split = data_root or os.environ.get("NUPLAN_DATA_ROOT"), split
        self._has_devkit = self._has_maps = False
        self._dataset: Dataset | None = None
        self._keys: list[ScenarioKey] = []

    def versions(self) -> tuple[str, str]:
        from ..devkit.numerics import check_numpy

        unmet = unmet_requirements("")
        if unmet:
            return PROBLEM, f"needs {', '.join(unmet)}: run `pip install .` in this project's folder"
        check_numpy()
        packages = ", ".join(f"{name} {_version(name)}" for name in (_PACKAGE, "torch", "numpy", "numba"))
        return OK, f"Python {platform.python_version()}, {packages}"

    def devkit(self) -> tuple[str, str]:
        from ..devkit.checkout import devkit_root

        try:
            root = devkit_root()
        except FileNotFoundError as error:
            return PROBLEM if os.environ.get("NUPLAN_DEVKIT_ROOT") else NOTE, f"{error}; `mdiff evaluate` needs none"
        unmet = unmet_requirements("nuplan")
        # Some of the packages serve only one of the devkit's tools, and the drive shows whether it needs them.
        self._has_devkit = all(text.endswith("(found none)") for text in unmet)
        if unmet:
            remedy = "run `pip install '.[nuplan]'` in this project's folder"
            return NOTE if self._has_devkit else PROBLEM, f"needs {', '.join(unmet)}: {remedy}"
        launcher = "; start its scripts with `python -m nuplan_mdiff_planner.devkit.launch SCRIPT`"
        return OK, f"{root}, with Hydra {_version('hydra-core')}" + launcher * (sys.version_info >= (3, 14))

    def nuboard(self) -> tuple[str, str]:
        majors = [str(_version(name)).partition(".")[0] for name in ("bokeh", "numpy")]
        if majors == ["2", "1"] and _version("selenium") and _version("nest_asyncio"):
            return OK, f"bokeh {_version('bokeh')}"
        return NOTE, "it needs bokeh 2, NumPy 1 and selenium: run `pip install '.[nuboard]'`, on Python 3.12 or earlier"

    def data(self) -> tuple[str, str]:
        from simulator_accel import Dataset
        from simulator_accel.files import find_splits, list_tags, some

        if not self._data_root:
            return NOTE, "none: name a DATA_ROOT, set NUPLAN_DATA_ROOT, or make one with `mdiff-train generate`"
        splits = find_splits(Path(self._data_root).expanduser())
        smallest = min(splits, key=lambda name: len(os.listdir(splits[name])), default=None)
        self._dataset = dataset = Dataset(self._data_root, self._split or smallest)
        logs, damaged = dataset.logs, []
        for log in logs[:: -(-len(logs) // _MOST_LOGS)]:
            try:
                self._keys += list_tags(log)[:1]
            except (ValueError, OSError):
                damaged.append(log.name)
        if damaged:
            return PROBLEM, f"{some(damaged)} in {dataset.log_folder} cannot be read: download or remove each"
        if not self._keys:
            return PROBLEM, f"{dataset.log_folder} has no tagged scenarios: a log needs five scenes or more"
        return OK, f"{len(logs):,} logs in {dataset.log_folder}"

    def maps(self) -> tuple[str, str]:
        from simulator_accel.files import some

        from ..nuplan_names import CITIES

        if self._dataset is None:
            return NOTE, "not checked, without data"
        dataset, root = self._dataset, self._dataset.maps_root
        # The devkit opens all four cities as it starts, whichever it drives in.
        names = sorted({key.map_name for key in self._keys} | set(CITIES if self._has_devkit else ()))
        missing = [name for name in names if not dataset.map_path(name).is_file()]
        if missing:
            return (
                PROBLEM,
                f"{root} lacks map.gpkg for {some(missing)}: unpack nuPlan's maps there, or set NUPLAN_MAPS_ROOT",
            )
        if self._has_devkit and not os.access(root / ".maplocks" if (root / ".maplocks").exists() else root, os.W_OK):
            return PROBLEM, f"the devkit must write to {root}: copy it, and set NUPLAN_MAPS_ROOT to the copy"
        if self._keys:
            dataset.road_map(self._keys[0].map_name)
            self._has_maps = True
        return OK, f"{len(dataset.map_names)} in {root}"

    def gpu(self) -> tuple[str, str]:
        import torch

        from simulator_accel import resolve_device

        if not torch.cuda.is_available():
            if shutil.which("nvidia-smi"):
                return NOTE, f"torch {torch.__version__} finds none: check CUDA_VISIBLE_DEVICES, and its CUDA build"
            return NOTE, "none, and the planner needs none"
        try:
            resolve_device("cuda")
        except ValueError as error:
            return NOTE, str(error)
        return OK, f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"

    def drive(self) -> tuple[str, str]:
        if self._dataset and self._has_maps and self._has_devkit:
            return _drive_in_devkit(self._dataset, self._keys[0])
        return _drive_in_engine(self._dataset if self._has_maps else None, self._keys)

    def findings(self) -> Iterator[Finding]:
        checks: list[Callable[[], tuple[str, str]]] = [self.versions, self.devkit, self.nuboard, self.data, self.maps]
        for check in (*checks, self.gpu, self.drive):
            try:
                yield Finding(check.__name__, *check())
            except ImportError as error:
                yield Finding(check.__name__, PROBLEM, f"{describe(error)}: install {error.name or 'it'} again")
            except Exception as error:  # a broken installation fails in any way, and the other checks still count
                yield Finding(check.__name__, PROBLEM, describe(error) or type(error).__name__)


def _drive_in_devkit(dataset: Dataset, key: ScenarioKey) -> tuple[str, str]:
    from ..devkit import simulate as devkit
    from ..devkit.overrides import read_overrides
    from ..settings import PlannerConfig

    run = devkit.DevkitRun(dataset, [key], "replay", PlannerConfig(), read_overrides([]), 1, False, _DRIVE_SECONDS)
    with tempfile.TemporaryDirectory(prefix="mdiff-") as scratch:
        (row,) = devkit.simulate(run, devkit.output_folder(Path(scratch), run.challenge)).scenarios
    if row.error:
        return PROBLEM, f"{key.token} fails in the devkit: {row.error}; `mdiff simulate` keeps the whole message"
    return OK, f"{_DRIVE_SECONDS} s of {key.token} in the devkit scored {row.score:.0f}"


def _drive_in_engine(dataset: Dataset | None, keys: list[ScenarioKey]) -> tuple[str, str]:
    from simulator_accel import Cache

    from ..evaluation import evaluate
    from ..settings import PlannerConfig
    from ..sources import DEMO_SCENES

    episode = dataset.episode(keys[0]) if dataset else Cache(DEMO_SCENES)[0]
    (score,) = evaluate([episode], PlannerConfig().policy(), "replay").scores
    if dataset is None and score < 50:
        return PROBLEM, f"a bundled scene scored only {score:.0f}: install this package again, with numpy>=1.24"
    return OK, f"{episode.token if dataset else 'a bundled scene'} in the engine scored {score:.0f}"


def run(args: argparse.Namespace) -> int:
    findings = []
    for finding in Doctor(args.data_root, args.split).findings():
        findings.append(finding)
        if not args.json:
            print(f"{finding.status:9}{finding.check:10}{finding.message}", flush=True)
    problems = sum(finding.status == PROBLEM for finding in findings)
    if args.json:
        print(json.dumps({"problems": problems, "checks": [finding._asdict() for finding in findings]}))
    return int(problems > 0)
