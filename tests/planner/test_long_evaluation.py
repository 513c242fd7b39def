"""Evaluations that are stopped, or shared among processes, give the result of one that runs straight through."""

import json
import shutil
import subprocess
import sys

import pytest

from nuplan_mdiff_planner import long_evaluation
from nuplan_mdiff_planner.cli import main
from simulator_accel import Dataset


@pytest.fixture(autouse=True)
def _batches_of_one(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(long_evaluation, "batch_size", lambda device: 1)


@pytest.fixture
def command(generated_root, tmp_path):
    return ["evaluate", str(shutil.copytree(generated_root, tmp_path / "data")), "--no-safety-check", "--json"]


def printed(command, capsys):
    assert main(command) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("change", "driven_again"), [(None, 1), ("setting", 2), ("log", 2)])
def test_a_stopped_run_resumes_unless_something_has_changed(command, capsys, monkeypatch, change, driven_again):
    evaluate, calls = long_evaluation.evaluate, []

    def stopping(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    monkeypatch.setattr(long_evaluation, "evaluate", stopping)
    assert main(command) == 130
    if change == "log":
        Dataset(command[1]).logs[0].touch()
    resumed = printed(command + ["--seed", "1"] * (change == "setting"), capsys)
    assert len(calls) == 2 + driven_again
    if change is None:
        assert printed(command, capsys) == resumed
        assert len(calls) == 5  # a finished run leaves nothing to be used again


def test_workers_and_torchrun_give_the_same_result(command, capsys, tmp_path):
    alone = printed(command, capsys)
    assert printed([*command, "--workers", "2"], capsys) == alone
    (tmp_path / "small.py").write_text(
        "from nuplan_mdiff_planner import cli, long_evaluation\n"
        "long_evaluation.batch_size = lambda device: 1\n"
        "raise SystemExit(cli.main())"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", tmp_path / "small.py"]
    assert json.loads(subprocess.run([*torchrun, *command], check=True, stdout=subprocess.PIPE).stdout) == alone
