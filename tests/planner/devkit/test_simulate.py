"""`mdiff simulate` with the devkit's own `run_simulation.py`."""

import json
import subprocess
import sys
import time

import pytest

from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.devkit.overrides import merged, planner_overrides, read_overrides
from nuplan_mdiff_planner.devkit.run_folder import OPEN_LOOP_METRICS, read_run
from nuplan_mdiff_planner.settings import PlannerConfig
from simulator_accel import Dataset
from tests.data_roots import real_root
from tests.planner.test_scenario_filter import devkit_scenarios

pytestmark = pytest.mark.usefixtures("devkit")


def test_a_peers_open_loop_run_on_real_logs_is_stopped_resumed_and_compared(
    real_logs, generated_root, tmp_path, capfd, caplog, monkeypatch
):
    import psutil

    root, out = real_root(tmp_path / "data", real_logs), tmp_path / "run"
    monkeypatch.setenv("NUPLAN_DATA_ROOT", str(root))
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(generated_root / "maps"))
    wanted = {"scenario_types": ["starting_left_turn", "near_long_vehicle"], "num_scenarios_per_type": 2}
    command = ["simulate", "planner=simple_planner", "--open-loop", "--workers", "1", "--out", str(out), "--json"]
    command += ["callback=[]", *(f"scenario_filter.{key}={value}" for key, value in wanted.items())]
    command += [f"scenario_builder.scenario_mapping.scenario_map.{name}=[2,-3]" for name in wanted["scenario_types"]]
    with subprocess.Popen([sys.executable, "-m", "nuplan_mdiff_planner", *command]) as process:
        while process.poll() is None and not any(out.rglob("*.done")):
            time.sleep(0.01)
        children = psutil.Process(process.pid).children(recursive=True)
        # Python's own resource tracker ends only after its parent has.
        children = [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]
        process.terminate()
    assert (process.returncode, len(children) > 0, any(child.is_running() for child in children)) == (143, True, False)

    assert main([*command, "seed=1"]) == 2
    assert "other settings" in capfd.readouterr().err
    assert main(command) == 0
    printed = capfd.readouterr()
    assert "Resuming" in caplog.text
    assert len(printed.err.splitlines()) <= 4
    rows = json.loads(printed.out)["scenarios"]
    assert {(row["token"], row["scenario_type"]) for row in rows} == {
        (scenario.token, scenario.scenario_type) for scenario in devkit_scenarios(Dataset(root), wanted)
    }
    assert (len(rows), tuple(rows[0]["metrics"])) == (4, OPEN_LOOP_METRICS)
    assert main(["compare", str(out), f"{out}:SimplePlanner", "--json"]) == 0  # ours, and the devkit's own tables
    comparison = json.loads(capfd.readouterr().out)
    assert (comparison["difference"], comparison["count"], comparison["challenges"]) == (0, 4, ["open_loop"] * 2)


def test_a_devkit_folder_with_two_planners_and_a_failure(tmp_path):
    import pandas as pd

    runs = [("t1", "A", True), ("t2", "A", False), ("t1", "B", True)]
    report = pd.DataFrame(runs, columns=["scenario_name", "planner_name", "succeeded"])
    report.assign(log_name="log", error_message="Traceback\nKeyError: 7\n").to_parquet(
        tmp_path / "runner_report.parquet"
    )
    with pytest.raises(ValueError, match="no score"):
        read_run(tmp_path)
    scores = [("t1", "log", "A", 0.5), ("final_score", None, "A", 0.5), ("t1", "log", "B", 0.7)]
    (tmp_path / "aggregator_metric").mkdir()
    frame = pd.DataFrame(scores, columns=["scenario", "log_name", "planner_name", "score"])
    frame.assign(scenario_type="stop").to_parquet(
        tmp_path / "aggregator_metric" / "closed_loop_reactive_agents.parquet"
    )
    with pytest.raises(ValueError, match="A, B; name one"):
        read_run(tmp_path)
    assert [(row.score, row.error) for row in read_run(tmp_path, "A").scenarios] == [(50, None), (0, "KeyError: 7")]


@pytest.mark.filterwarnings(r"ignore:\s*The version_base")
def test_planner_keys_reach_the_planner_as_text(tmp_path):
    from hydra import compose, initialize_config_module
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    text = "${oc.env:HOME}, 'a' \"b\" \\ ??? [x]={y} 100%41\n東京"
    config = PlannerConfig(prompt=text, strategy="null", checkpoint=tmp_path / "a b", llm={"model": "1e3"}, seed=2)
    overrides = planner_overrides(read_overrides([]), config)
    with initialize_config_module("nuplan_mdiff_planner.config"):
        composed = compose(None, [f"+{overrides[0]}", *overrides[1:], "planner.mdiff_planner._target_=builtins.dict"])
    OmegaConf.resolve(composed)  # as the devkit does
    assert PlannerConfig(**instantiate(composed.planner.mdiff_planner)) == config


def test_the_users_overrides_come_first_and_tokens_stay_text():
    ours = ["worker=pool", "worker.max_workers=2", "seed=0", "a=1"]
    assert merged(ours, ["worker=sequential", "++seed=1"]) == ["a=1", "worker=sequential", "++seed=1"]
    read = read_overrides(["scenario_filter.scenario_tokens=[12345678e1234567, '0123456789012345']"])
    assert read.filter_changes == {"scenario_tokens": ["12345678e1234567", "0123456789012345"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["idm_planner"], "KEY=VALUE"),
        (["scenario_filter=val14"], "--filter"),
        (["planner=idm_planner", "--strategy", "comfortable"], "does not take our planner's options: strategy"),
        (["+simulation=open_loop_boxes", "--traffic", "reactive"], "one challenge"),
        (["--csv", "rows.txt"], ".csv file"),
    ],
)
def test_bad_options_end_in_one_line(generated_root, capsys, arguments, message):
    assert main(["simulate", str(generated_root), *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
