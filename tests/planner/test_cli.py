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


def test_evaluate_prints_only_json(generated_root, capsys):
    assert main(["evaluate", str(generated_root), "--traffic", "reactive", "--no-safety-check", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert set(result) == {"score", "failed", "fallback_share", "scenarios"}
    assert result["score"] == pytest.approx(sum(scenario["score"] for scenario in result["scenarios"]) / 2)
    assert set(result["scenarios"][0]) == {"log_name", "token", "score", "mean_speed", "mean_jerk", "metrics"}
    assert set(result["scenarios"][0]["metrics"]) == set(NUPLAN_METRICS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strategy", "reckless"], "unknown strategy 'reckless'"),
        (["--intensity", "nan"], "intensity"),
        (["--checkpoint", "nowhere"], "nowhere does not exist"),
        (["--split", "test"], "no split 'test'"),
        (["--filter", "nowhere.yaml"], "nowhere.yaml"),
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
