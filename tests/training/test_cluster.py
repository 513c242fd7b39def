"""The trainers under torchrun, as two processes on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.backbones.checkpoint import load_checkpoint, save_checkpoint
from nuplan_mdiff_planner.training.cli import main
from nuplan_mdiff_planner.training.run_folder import read_tensors
from tests.scenes import cached, idle_checkpoint

SCENES = [episode(speed=4, steps=30), episode([Actor(25, 0, 2)], steps=30), episode([Actor(20, 0)], steps=30)]
SHARED = {"shards": 2, "window": 2, "bfloat16": False}
RECIPES = {
    "imitate": {
        "rounds": 2,
        "first_round_states": 16,
        "states_per_round": 16,
        "updates_per_round": 3,
        "batch_size": 16,
    },
    "rft": {"iterations": 2, "environments": 4, "steps": 4, "grpo_updates": 2, "reward_steps": 10, "bfloat16": False},
    "grpo": {"iterations": 2, "environments": 4, "groups": 2, "epochs": 2},
}


def arguments(stage, folder, **changes):
    cached(SCENES, folder / "cache")
    save_checkpoint(folder / "start.safetensors", *idle_checkpoint())
    (folder / "recipe.yaml").write_text(json.dumps({**SHARED, **RECIPES[stage], **changes}))
    own = ["--style", "aggressive"] if stage == "grpo" else ["--validation", folder / "cache"]
    files = ["--checkpoint", folder / "start.safetensors", "--recipe", folder / "recipe.yaml"]
    return [str(part) for part in (stage, folder / "cache", *own, *files, "--out")]


def start_two(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    return subprocess.Popen(
        [*launcher, f"--master-port={port}", "-m", "nuplan_mdiff_planner.training", *command],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"},
    )


@pytest.mark.parametrize("stage", RECIPES)
def test_two_processes_make_the_same_updates_as_one(stage, tmp_path):
    command = arguments(stage, tmp_path)
    assert main([*command, str(tmp_path / "one")]) == 0
    assert start_two(*command, tmp_path / "two").wait() == 0
    one, two = (read_tensors(tmp_path / name / "state.safetensors") for name in ("one", "two"))
    assert any(tensor.any() for name, tensor in one.items() if name.endswith("exp_avg"))
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-6)
    assert load_checkpoint(tmp_path / "two" / "model.safetensors").stages[-1].recipe["shards"] == 2


def test_a_killed_cluster_resumes_to_the_same_result_even_as_one_process(tmp_path):
    psutil = pytest.importorskip("psutil", reason="it comes with the nuplan extra")
    command = arguments("grpo", tmp_path, iterations=12, window_iterations=2)
    launcher = start_two(*command, tmp_path / "killed")
    while launcher.poll() is None and not (tmp_path / "killed" / "state.safetensors").exists():
        time.sleep(0.01)
    for process in (*psutil.Process(launcher.pid).children(), launcher):
        process.send_signal(signal.SIGKILL)
    assert launcher.wait() != 0
    assert not (tmp_path / "killed" / "model.safetensors").exists()
    assert [main([*command, str(tmp_path / name)]) for name in ("killed", "whole")] == [0, 0]
    killed, whole = (read_tensors(tmp_path / name / "model.safetensors") for name in ("killed", "whole"))
    torch.testing.assert_close(killed, whole, rtol=1e-4, atol=1e-6)
