"""Finds the checkouts and the data that benchmarks and tests compare on."""

from __future__ import annotations

import os
import sys
from pathlib import Path

# For each peer: its variable, its default folder in the home directory, and a package that it must hold.
_CHECKOUTS = {
    "devkit": ("NUPLAN_DEVKIT_ROOT", "nuplan-devkit", "nuplan"),
    "tuplan_garage": ("TUPLAN_GARAGE_ROOT", "tuplan_garage", "tuplan_garage"),
    "diffusion_planner": ("DIFFUSION_PLANNER_ROOT", "Diffusion-Planner", "diffusion_planner"),
}


def use_checkout(peer: str) -> Path:
    """Makes a peer importable and returns its root, or raises FileNotFoundError."""
    variable, default, package = _CHECKOUTS[peer]
    root = Path(os.environ.get(variable, Path.home() / default))
    if not (root / package).is_dir():
        raise FileNotFoundError(f"there is no checkout of {default} at {root}: set {variable}")
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # or the devkit's boto3 looks for cloud credentials
    if str(root) not in sys.path:
        sys.path.append(str(root))
    return root


def data_root() -> Path:
    """The scenarios to time everything on, or FileNotFoundError."""
    if "NUPLAN_DATA_ROOT" not in os.environ:
        raise FileNotFoundError("there are no scenarios: set NUPLAN_DATA_ROOT")
    return Path(os.environ["NUPLAN_DATA_ROOT"])
