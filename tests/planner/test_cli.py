import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from nuplan_mdiff_planner.cli import main
from simulator_accel import NUPLAN_METRICS, Dataset


def test_help_loads_neither_torch_nor_numba():
    code = "import sys, nuplan_mdiff_planner.training.cli; assert not {'torch', 'numba', 'openai'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_drive_shows_the_asked_style_beside_base(tmp_path, capsys):
    assert main(["drive", "conservative", "--scene", "1", "--out", str(tmp_path / "drive.gif")]) == 0
    (base, base_score, base_speed, _), (style, _, speed, _) = (
        line.split()[1:] for line in capsys.readouterr().out.splitlines()[-3:-1]
    )
    assert (base, style) == ("base", "conservative")
    assert float(base_score) > 90
    assert float(speed) < float(base_speed)
    with Image.open(tmp_path / "drive.gif") as animation:
        assert animation.n_frames > 50


def test_evaluate_prints_only_json_and_saves_the_same(generated_root, tmp_path, capsys):
    files = ["--out", str(tmp_path / "result.json"), "--csv", str(tmp_path / "rows.csv")]
    assert main(["evaluate", "--traffic", "reactive", str(generated_root), "--no-safety-check", "--json", *files]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert printed.err.startswith("Driving 2 scenarios")
    assert set(result) > {"score", "failed", "fallback_share", "scenarios"}
    assert result["score"] == pytest.approx(sum(scenario["score"] for scenario in result["scenarios"]) / 2)
    assert set(result["scenarios"][0]) > {"log_name", "token", "score", "mean_speed", "mean_jerk", "metrics"}
    assert set(result["scenarios"][0]["metrics"]) == set(NUPLAN_METRICS)
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert result["scenarios"][1]["token"] in (tmp_path / "rows.csv").read_text().splitlines()[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strategy", "reckless"], "unknown strategy 'reckless'"),
        (["--intensity", "nan"], "intensity"),
        (["--checkpoint", "nowhere"], "nowhere does not exist"),
        (["--split", "test"], "no split 'test'"),
        (["--filter", "nowhere.yaml"], "nowhere.yaml"),
        (["--out", "model.safetensors"], "must name a .json file"),
    ],
)
def test_bad_options_end_in_one_line(generated_root, capsys, options, message):
    assert main(["evaluate", str(generated_root), *options]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_a_missing_map_is_named(generated_root, tmp_path, capsys):
    shutil.copytree(generated_root / "nuplan-v1.1", tmp_path / "nuplan-v1.1")
    assert main(["evaluate", str(tmp_path)]) == 2
    assert Dataset(generated_root).tagged_scenarios()[0].map_name in capsys.readouterr().err


def test_the_devkits_variables_name_the_data_and_its_maps(generated_root, tmp_path, monkeypatch):
    root = tmp_path / "data"
    shutil.copytree(generated_root / "nuplan-v1.1", root / "nuplan-v1.1")
    monkeypatch.delenv("NUPLAN_DATA_ROOT", raising=False)
    with pytest.raises(ValueError, match="set NUPLAN_DATA_ROOT"):
        Dataset()
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(generated_root / "maps"))
    assert len(Dataset(root).episodes()) == 2
    shutil.copytree(generated_root / "maps", root / "maps")
    assert Dataset(root).maps_root == root / "maps"  # other data, such as generated worlds, keeps its own
    monkeypatch.setenv("NUPLAN_DATA_ROOT", str(root))
    assert (Dataset().root, Dataset().maps_root) == (root, generated_root / "maps")
