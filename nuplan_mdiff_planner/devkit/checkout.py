"""Finds the devkit, without importing it."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

SCRIPT = Path("nuplan/planning/script/run_simulation.py")


def devkit_root() -> Path:
    """NUPLAN_DEVKIT_ROOT, or else the checkout that Python imports, or else ~/nuplan-devkit."""
    installed = importlib.util.find_spec("nuplan")
    default = Path(installed.origin).parents[1] if installed and installed.origin else "~/nuplan-devkit"
    root = Path(os.path.expanduser(os.environ.get("NUPLAN_DEVKIT_ROOT") or default)).resolve()
    if not (root / SCRIPT).is_file():
        raise FileNotFoundError(f"there is no nuplan-devkit checkout at {root}: set NUPLAN_DEVKIT_ROOT")
    if not all(importlib.util.find_spec(module) for module in ("hydra", "pandas")):
        raise FileNotFoundError("the devkit's dependencies are missing: install this package with its nuplan extra")
    return root


def devkit_environment() -> dict[str, str]:
    """For a process that imports the devkit: on one thread, and with no search for cloud storage."""
    return {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # The devkit reads the last two to wait for other machines.
        **{
            key: value
            for key, value in os.environ.items()
            if key not in ("NUPLAN_DATA_STORE", "NUM_NODES", "NODE_RANK")
        },
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(devkit_root()), os.environ.get("PYTHONPATH")])),
    }
