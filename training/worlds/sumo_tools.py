"""Runs SUMO's programs, and writes the XML that they read."""

from __future__ import annotations

import importlib.util
import os
import subprocess
from pathlib import Path


def element(tag: str, attributes: dict[str, object], children: str = "") -> str:
    listed = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"<{tag} {listed}>{children}</{tag}>\n"


def write_xml(path: Path, root: str, elements: list[str]) -> Path:
    path.write_text(element(root, {}, "".join(elements)))
    return path


def home() -> Path:
    package = importlib.util.find_spec("sumo")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("Generating scenarios needs SUMO: install this package with its sumo extra")
    return Path(package.origin).parent


def run(program: str, options: dict[str, object]) -> None:
    # Validation would fetch schemas from the internet.
    command = [str(home() / "bin" / program), "--xml-validation=never", "--no-warnings"]
    command += [f"--{name}={value}" for name, value in options.items()]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "SUMO_HOME": str(home())})
    if result.returncode:
        raise ChildProcessError(f"{program} stopped with status {result.returncode}: {result.stderr.strip()}")
