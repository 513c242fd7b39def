import json
import shutil

import pytest

from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.commands import doctor
from simulator_accel import Dataset


@pytest.fixture(autouse=True)
def _no_data(monkeypatch):
    for name in ("NUPLAN_DATA_ROOT", "NUPLAN_MAPS_ROOT"):
        monkeypatch.delenv(name, raising=False)


def findings(capsys, *arguments):
    status = main(["doctor", "--json", *map(str, arguments)])
    return status, {
        row["check"]: (row["status"], row["message"]) for row in json.loads(capsys.readouterr().out)["checks"]
    }


def test_a_sound_installation_drives_in_the_devkit(devkit, generated_root, capsys):
    status, found = findings(capsys, generated_root)
    assert status == 0, found
    assert {found[name][0] for name in ("versions", "devkit", "data", "maps", "drive")} == {"ok"}
    assert "in the devkit scored" in found["drive"][1]


def test_each_fault_is_named_with_its_remedy_and_the_engine_still_drives(generated_root, tmp_path, monkeypatch, capsys):
    shutil.copytree(generated_root / "nuplan-v1.1", tmp_path / "nuplan-v1.1")
    log = Dataset(tmp_path).logs[1]
    log.write_bytes(log.read_bytes()[:5000])
    monkeypatch.setenv("NUPLAN_DEVKIT_ROOT", str(tmp_path))
    monkeypatch.setattr(doctor.metadata, "requires", lambda name: ["numpy<1", "torch", "absent; extra == 'nuplan'"])
    status, found = findings(capsys, tmp_path)
    remedies = {
        "versions": "numpy<1 (found",
        "devkit": "NUPLAN_DEVKIT_ROOT",
        "data": log.name,
        "maps": "NUPLAN_MAPS_ROOT",
    }
    assert {name for name, (state, _) in found.items() if state == "problem"} == set(remedies)
    assert all(text in found[name][1] for name, text in remedies.items())
    assert (status, found["drive"][0], "absent" in found["versions"][1]) == (1, "ok", False)
