from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from benchmarks.synthetic import episode, straight_plans
from simulator_accel import DrivingEnv, Scenarios
from simulator_accel.launch import grid_for
from tests.kernel_workloads import run_workloads

ROOT = Path(__file__).parents[2]


def in_subprocess(check, folder, **environment):
    """Numba reads its settings once, when it is imported."""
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


def test_kernels_compile_to_ptx_that_allocates_nothing(compiled):
    assert compiled
    for name, ptx in compiled.items():
        assert re.search(r"\.entry [^(]+\(([^)]*)\)", ptx)[1].count(".param") == 2, name
        assert ".extern .func" not in ptx, f"{name} needs another library, and so could not be cached"


def test_the_ptx_workloads_reach_every_kernel(compiled):
    packages = ("simulator_accel", "nuplan_mdiff_planner", "training")
    sources = [path.read_text() for package in packages for path in (ROOT / package).rglob("*.py")]
    declared = sorted(name for source in sources for name in re.findall(r"^@Kernel\ndef (\w+)", source, re.M))
    assert sorted(name.rpartition(".")[2] for name in compiled) == declared, "extend kernel_workloads.WORKLOADS"


def test_kernels_give_the_same_as_plain_python_which_checks_every_index(tmp_path):
    assert_matches_cpu(in_subprocess("run", tmp_path, NUMBA_DISABLE_JIT="1"))


@pytest.fixture(scope="module")
def on_stand_in_driver(tmp_path_factory):
    if find_spec("numba_cuda") is None or not shutil.which("cc") or sys.platform != "linux":
        pytest.skip("the stand-in driver needs Linux, a C compiler and a cuda extra")
    folder = tmp_path_factory.mktemp("driver")
    driver, source = folder / "libcuda.so.1", Path(__file__).with_name("stand_in_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-soname,{driver.name}", "-o", driver, source], check=True)
    paths = {"LD_LIBRARY_PATH": str(folder), "NUMBA_CUDA_DRIVER": str(driver), "NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-m", "tests.engine.launch_on_stand_in"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env={**os.environ, **paths}))


def test_a_launch_reaches_the_driver_on_torchs_stream_without_waiting(on_stand_in_driver):
    for launch in on_stand_in_driver["launches"]:
        assert (launch["launched"], launch["waits"]) == ([*grid_for(5000), 64, 5000, 7], 0)


def test_cuda_kernels_are_cached_on_disk(on_stand_in_driver):
    assert [launch["from disk"] for launch in on_stand_in_driver["launches"]] == [False, True]


def test_an_old_driver_is_a_clear_error(on_stand_in_driver):
    old, new = on_stand_in_driver["complaints"]
    assert "driver supports CUDA 11.8" in old and new is None


@pytest.mark.parametrize("count", [1, 129, 1025, 32_768, 1_000_001])
def test_the_grid_has_a_thread_for_every_index(count):
    blocks, threads = grid_for(count)
    assert blocks * threads >= count and 1 <= threads <= 32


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
