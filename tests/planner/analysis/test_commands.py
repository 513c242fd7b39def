import dataclasses
import json

import pytest

from benchmarks.synthetic import episode
from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.sources import find_episode
from simulator_accel import NUPLAN_METRICS, Dataset
from simulator_accel.files import UNTAGGED, list_scenarios
from tests.scenes import DEMO_SCENES, cached


def test_explain_prints_only_json_and_agrees_with_evaluate(generated_root, tmp_path, capsys):
    key = Dataset(generated_root).tagged_scenarios()[0]
    (tmp_path / "filter.yaml").write_text(json.dumps({"scenario_tokens": [key.token]}))
    options = ["--traffic", "reactive", "--strategy", "conservative", "--json"]
    assert main(["evaluate", str(generated_root), "--filter", str(tmp_path / "filter.yaml"), *options]) == 0
    (row,) = json.loads(capsys.readouterr().out)["scenarios"]
    assert main(["explain", str(generated_root), key.token, *options, "--out", str(tmp_path / "drive.html")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["score"] == pytest.approx(row["score"])
    assert result["metrics"] == pytest.approx({name: row["metrics"][name] for name in NUPLAN_METRICS})
    first, scene = result["steps"][0], Dataset(generated_root).episode(key)
    assert set(first) == {"time", "x", "y", "heading", "speed", "reason"}
    assert [first["x"], first["y"]] == pytest.approx(scene.expert[scene.start, :2] + scene.road_map.origin, abs=1e-6)
    assert key.log.stem in (tmp_path / "drive.html").read_text(encoding="utf-8")


def test_a_scenario_is_found_by_log_token_or_any_frame(generated_root):
    key = Dataset(generated_root).tagged_scenarios()[1]
    for name in (key.log.stem, key.log.name, str(key.log), key.token, key.token.upper(), key.token[:6]):
        assert find_episode(generated_root, name).token == key.token
    untagged = next(other for other in list_scenarios(key.log) if other.scenario_type == UNTAGGED)
    assert find_episode(generated_root, untagged.token).token == untagged.token


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["synthetic"], "fits 2 scenarios; name one by its token, such as 0000000000000000, 0000000000000001"),
        (["another_lgo"], "did you mean another_log?"),
        ([""], "no scenario"),
        (["another_log", "--out", "drive.jpg"], "--out must name a .html, .png"),
        (["another_log", "--time", "99"], "--time must be from 0 to 10.0"),
    ],
)
def test_bad_input_ends_in_one_line(tmp_path, capsys, arguments, message):
    cached([episode(), episode(), dataclasses.replace(episode(), log_name="another_log")], tmp_path)
    assert main(["explain", str(tmp_path), *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("path", [str(DEMO_SCENES), "demo", "demo/episodes", "/no/such/root", "~/nuplan", "a_log.db"])
def test_a_data_path_as_the_prompt_points_to_explain(path, capsys, monkeypatch):
    monkeypatch.chdir(DEMO_SCENES.parent)
    assert main(["drive", path]) == 2
    assert "mdiff explain DATA_ROOT SCENARIO" in capsys.readouterr().err


@pytest.mark.parametrize("prompt", ["careful", "keep to 30 km/h", "fast/aggressive"])
def test_words_are_a_prompt_even_if_a_folder_has_that_name(prompt, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "careful").mkdir()
    assert main(["drive", prompt, "--out", "drive.txt"]) == 2
    assert "--out must name" in capsys.readouterr().err
