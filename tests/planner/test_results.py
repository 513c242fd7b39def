"""Reports, saved results, CSV and `mdiff compare`."""

import csv
import json

import numpy as np
import pytest

from nuplan_mdiff_planner.analysis.report import as_text
from nuplan_mdiff_planner.analysis.results import Result, ScenarioResult, flat_rows, write_csv, write_result
from nuplan_mdiff_planner.cli import main
from simulator_accel import NUPLAN_METRICS


def row(token, score, scenario_type="turn", log_name="log", **others):
    metrics = {**dict.fromkeys(NUPLAN_METRICS, 1.0), "no_ego_at_fault_collisions": float(score > 0)}
    return ScenarioResult(
        log_name=log_name, token=token, scenario_type=scenario_type, score=score, metrics=metrics, **others
    )


@pytest.fixture
def files(tmp_path):
    crash = row("12345678e1234567", 0, collision_time=3.2, collision_object="pedestrian")
    a = [crash, row("b", 80), row("c", 90, "stop"), row("gone", 10)]
    b = [row("new", 50), row("c", 84, "stop"), row("b", 80), row(crash.token, 96)]
    for name, rows in (("a", a), ("b", b)):
        write_result(tmp_path / f"{name}.json", Result(scenarios=rows))
    return [str(tmp_path / "a.json"), str(tmp_path / "b.json")]


def test_the_report_has_types_and_the_worst_scenarios_with_their_causes():
    rows = [row("good", 100), row("0123456789012345", 0, collision_time=3.2, collision_object="bicycle")]
    lines = as_text(Result(scenarios=[*rows, row("red", 98, "stop", red_light_compliance=0)])).splitlines()
    assert ["turn", "2", "50.0", "635.3", "1"] in [line.split() for line in lines]
    assert " ".join(lines[-2].split()) == "0123456789012345 log turn 0.0 hit a bicycle at 3.2 s"
    assert lines[-1].endswith("red light")


def test_names_and_prompts_stay_text(tmp_path):
    names = ["=cmd|' /C calc'!A0", 'a, "b"\nc', "\x1b[2J東京"]
    result = Result(settings={"prompt": "-1+1"}, scenarios=[row("t", 0, log_name=name) for name in names])
    write_csv(tmp_path / "rows.csv", flat_rows(result))
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [line["log_name"] for line in rows] == [f"'{names[0]}", *names[1:]]
    assert (rows[0]["prompt"], float(rows[0]["drivable_area_compliance"])) == ("'-1+1", 1)
    assert "\\x1b[2J東京" in as_text(result)


def test_compare_pairs_scenarios_and_names_the_rest(files, capsys):
    assert main(["compare", *files, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["difference"] == 30
    assert found["interval"] == pytest.approx(4.30265 * np.std([96, 0, -6], ddof=1) / 3**0.5)
    assert {name: part["difference"] for name, part in found["by_type"].items()} == {"stop": -6, "turn": 48}
    assert found["by_metric"]["no_ego_at_fault_collisions"]["difference"] == pytest.approx(1 / 3)
    assert [[one["token"] for one in found[f"only_in_{side}"]] for side in "ab"] == [["gone"], ["new"]]
    assert main(["compare", *files]) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ("12345678e1234567", "hit a pedestrian at 3.2 s", "only A has:\n  gone"))


def test_a_first_releases_result_opens_as_powershell_saves_it(files, tmp_path, capsys):
    rows = [row("b", 70).model_dump(include={"log_name", "token", "score", "mean_speed", "mean_jerk", "metrics"})]
    (tmp_path / "old.txt").write_text(json.dumps({"score": 70, "failed": 0, "scenarios": rows}), "utf-16")
    assert main(["compare", str(tmp_path / "old.txt"), files[1], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["by_type"]["turn"]["difference"] == 10


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"scenarios": [', "not a result in JSON"),
        ("[1]", "not a result of evaluate"),
        (Result(scenarios=[row("other", 1)]).model_dump_json(), "no scenario in common"),
        (Result(scenarios=[row("b", 1)] * 2).model_dump_json(), "twice"),
        ('{"scenarios": [{"log_name": "log", "token": "b", "score": 1, "metrics": {"x": 1}}]}', "no metric in common"),
    ],
)
def test_what_cannot_be_compared_ends_in_one_line(files, tmp_path, capsys, content, message):
    (tmp_path / "bad.json").write_text(content)
    assert main(["compare", files[0], str(tmp_path / "bad.json")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
