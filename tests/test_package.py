import ast
import configparser
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {
    **{name: name for name in ("simulator_accel", "nuplan_mdiff_planner", "hydra_plugins")},
    **{name: f"nuplan_mdiff_planner/{name}" for name in ("training", "config", "checkpoints")},
}


def imports(folder):
    """Each source file with the absolute name of everything that it imports."""
    for path in (ROOT / folder).rglob("*.py"):
        package = Path(INSTALLED_AS.get(folder, folder), path.relative_to(ROOT / folder)).parts
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, ".".join(filter(None, [*package[: -node.level], node.module]))


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("simulator_accel", "nuplan"),
        ("nuplan_mdiff_planner", "nuplan_mdiff_planner.training"),
        ("training", "nuplan."),
        ("benchmarks", "tests"),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    assert [(path, name) for path, name in imports(folder) if name.startswith(forbidden)] == []


@pytest.mark.parametrize("folder", ["nuplan_mdiff_planner", "training"])
def test_only_the_engines_public_modules_are_imported(folder):
    used = {name for _, name in imports(folder) if name.startswith("simulator_accel")}
    assert used <= {"simulator_accel", "simulator_accel.files", "simulator_accel.kernel_api"}


def test_only_the_devkit_folder_imports_the_devkit():
    assert {path.parent.name for path, name in imports("nuplan_mdiff_planner") if name.startswith("nuplan.")} == {
        "devkit"
    }


def test_the_extras_hold_what_nuboard_imports_and_the_devkit_pins(devkit):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = setup["options.extras_require"]
    assert "from selenium" in (devkit / "nuplan/planning/nuboard/base/simulation_tile.py").read_text()
    assert "selenium" in extras["nuplan"].split()
    assert re.search(r"bokeh==[\d.]+", (devkit / "requirements.txt").read_text())[0] in extras["nuboard"].split()


def test_the_wheel_holds_every_source_file(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "build", "*.egg-info"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source], check=True, capture_output=True
    )
    expected = {
        f"{target}/{path.relative_to(source / folder).as_posix()}"
        for folder, target in INSTALLED_AS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
