"""Commands that are killed, or whose disk fills up, leave every earlier result whole."""

import contextlib
import json
import resource
import shutil
import subprocess
import sys
import time

from nuplan_mdiff_planner.backbones.checkpoint import load_checkpoint
from nuplan_mdiff_planner.cli import main as mdiff
from nuplan_mdiff_planner.training import caching
from nuplan_mdiff_planner.training.cli import main as mdiff_train
from simulator_accel import Cache, Dataset
from tests.data_roots import edit
from tests.scenes import DEMO_SCENES


@contextlib.contextmanager
def full_disk(room=20_000):
    """No file can grow past `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "tensorboard" not in path.parts}


def assert_fails_cleanly(command, arguments, folder, capsys, message="could not write"):
    before = contents(folder)
    with full_disk():
        assert command(list(map(str, arguments))) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert contents(folder) == before


def test_a_full_disk_keeps_the_earlier_animation(tmp_path, capsys):
    command = ["drive", "--scene", "1", "--out", str(tmp_path / "drive.gif")]
    assert mdiff(command) == 0
    assert_fails_cleanly(mdiff, command, tmp_path, capsys)


def test_a_full_disk_keeps_a_runs_state_and_the_run_then_resumes(tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text("{iterations: 1, environments: 2, groups: 1}")
    command = ["grpo", str(DEMO_SCENES), "--style", "comfortable", "--recipe", str(tmp_path / "recipe.yaml")]
    command, result = [*command, "--out", str(tmp_path)], tmp_path / "model.safetensors"
    assert mdiff_train(command) == 0
    first = result.read_bytes()
    result.unlink()
    assert_fails_cleanly(mdiff_train, command, tmp_path, capsys)
    assert mdiff_train(command) == 0
    assert result.read_bytes() == first
    assert load_checkpoint(result).stages[-1].name == "grpo"


def test_a_full_disk_keeps_a_cache_and_generated_worlds(generated_root, tmp_path, capsys):
    root, cache = shutil.copytree(generated_root, tmp_path / "data"), tmp_path / "cache"
    assert mdiff_train(["cache", str(root), str(cache)]) == 0
    Cache(cache).paths[0].unlink()
    assert_fails_cleanly(mdiff_train, ["cache", root, cache], tmp_path, capsys)
    more = ["generate", root, "--scenarios", 3, "--signalised", "--workers", 1]
    assert_fails_cleanly(mdiff_train, more, tmp_path, capsys, "mdiff-train: ")


def test_killed_caching_resumes_and_counts_what_it_skips(generated_root, tmp_path, capsys):
    root, cache = shutil.copytree(generated_root, tmp_path / "data"), tmp_path / "cache"
    first, second = Dataset(root).logs
    for number in range(12):
        edit(shutil.copy(first, first.with_stem(f"copy-{number}")), f"UPDATE log SET logfile = '{number}'")
    edit(second, "UPDATE ego_pose SET vx = NULL")
    edit(shutil.copy(second, second.with_stem("broken")), "UPDATE log SET logfile = 'broken'")
    command = ["cache", str(root), str(cache), "--workers", "1"]
    process = subprocess.Popen([sys.executable, "-m", "nuplan_mdiff_planner.training", *command])
    while process.poll() is None and not any(cache.glob("episodes/*.npz")):
        time.sleep(0.002)
    process.kill()
    assert process.wait() != 0
    whole = len(Cache(cache).episodes())
    assert mdiff_train(command) == 0
    assert set(capsys.readouterr().out.splitlines()) == {
        f"{whole} already cached",
        f"{13 - whole} cached",
        "2 skipped: the scenario has an ego state that is not finite",
    }


def test_caching_on_two_workers_gives_the_same_files(generated_root, tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_JOB", 1)
    for workers in "12":
        assert mdiff_train(["cache", str(generated_root), str(tmp_path / workers), "--workers", workers]) == 0
    for one, two in zip(*(Cache(tmp_path / workers).episodes() for workers in "12")):
        assert (one.token, one.boxes.tobytes()) == (two.token, two.boxes.tobytes())
    assert len(Cache(tmp_path / "2")) == 2


def test_simulate_never_writes_over_an_earlier_run(devkit, generated_root, tmp_path, capsys):
    (tmp_path / "closed_loop_nonreactive_agents").mkdir()
    (tmp_path / "closed_loop_nonreactive_agents" / "kept.json").write_text(json.dumps({}))
    assert_fails_cleanly(mdiff, ["simulate", generated_root, "--out", tmp_path], tmp_path, capsys, "an earlier run")
