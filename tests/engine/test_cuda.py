from __future__ import annotations

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from benchmarks.synthetic import episode, straight_plans
from simulator_accel import DrivingEnv, Scenarios
from tests.kernel_workloads import run_workloads

ROOT = Path(__file__).parents[2]
PARAMETER_LIMIT = 4096  # bytes, for a launch on any CUDA version


def in_subprocess(check, folder, **environment):
    """Numba chooses between CUDA and its simulator once, when it is imported."""
    command = [sys.executable, "-m", "tests.kernel_workloads", check, folder / "result"]
    finished = subprocess.run(command, cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-4000:]
    return torch.load(folder / "result")


def assert_matches_cpu(results):
    torch.testing.assert_close(results, run_workloads("cpu"), rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if find_spec("numba_cuda") is None:
        pytest.skip("compiling to PTX needs the cuda extra")
    return in_subprocess("ptx", tmp_path_factory.mktemp("ptx"))


def test_kernels_compile_to_ptx_and_fit_a_launch(compiled):
    assert compiled
    for name, ptx in compiled.items():
        parameters = re.search(r"\.entry [^(]+\(([^)]*)\)", ptx)[1]
        assert 0 < 8 * parameters.count(".param") <= PARAMETER_LIMIT, name


def test_the_ptx_workloads_reach_every_kernel(compiled):
    packages = ("simulator_accel", "nuplan_mdiff_planner", "training")
    sources = [path.read_text() for package in packages for path in (ROOT / package).rglob("*.py")]
    declared = sorted(name for source in sources for name in re.findall(r"^@Kernel\ndef (\w+)", source, re.M))
    assert sorted(name.rpartition(".")[2] for name in compiled) == declared, "extend kernel_workloads.WORKLOADS"


def test_cuda_launcher_matches_the_cpu_in_the_simulator(tmp_path):
    assert_matches_cpu(in_subprocess("simulator", tmp_path, NUMBA_ENABLE_CUDASIM="1"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_cuda_without_a_device_is_a_clear_error():
    with pytest.raises(ValueError, match=r"'cuda' was asked for.*no CUDA device"):
        Scenarios([episode()], "cuda")


def test_an_unknown_device_is_a_clear_error():
    with pytest.raises(ValueError, match="use 'cpu' or 'cuda'"):
        Scenarios([episode()], "gpu")


def test_gpu_matches_the_cpu(gpu):
    assert_matches_cpu(run_workloads("cuda"))


def test_gpu_follows_the_current_stream(gpu):
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_matches_cpu(run_workloads("cuda"))


def test_environment_stays_on_the_gpu(gpu):
    env = DrivingEnv(Scenarios([episode(steps=1)], gpu), 100, "reactive")
    observation, *outcome, info = env.step(straight_plans(env.reset()[0].ego, 10.0))
    assert all(array.is_cuda for array in (*observation, *outcome, info["final_metrics"]))
    assert outcome[-1].all()
