"""Fixtures for the things that a machine may lack: the devkit, recordings, SUMO and a GPU."""

from __future__ import annotations

import os
from pathlib import Path

import pytest
import torch

from benchmarks.peers import use_checkout

# The devkit's gRPC code needs this before anything imports protobuf, as TensorBoard does.
os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")


@pytest.fixture(autouse=True, scope="session")
def _one_thread() -> None:
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def devkit() -> Path:
    """The root of a nuplan-devkit checkout, which is importable from here on."""
    try:
        root = use_checkout("devkit")
    except FileNotFoundError as error:
        pytest.skip(str(error))
    pytest.importorskip("hydra", reason="the devkit needs the nuplan extra")
    return root


def _recordings(variable: str) -> Path:
    if not os.environ.get(variable):
        pytest.skip(f"recordings may not be distributed with the project: set {variable}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def recorded_root() -> Path:
    """A data root of real traffic, for evaluation only."""
    return _recordings("NUPLAN_DATA_ROOT")


@pytest.fixture(scope="session")
def real_logs() -> list[Path]:
    """Three of nuPlan's own log databases, without maps."""
    return sorted(_recordings("NUPLAN_LOGS_ROOT").glob("*.db"))[:3]


@pytest.fixture(scope="session")
def generated_root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A data root of two generated scenarios at signalised junctions. Do not write to it."""
    pytest.importorskip("sumo", reason="generating worlds needs the sumo extra")
    from nuplan_mdiff_planner.training.worlds.generate import generate

    root = tmp_path_factory.mktemp("generated")
    generate(root, 2, 0, signalised=True)
    return root


@pytest.fixture
def gpu() -> torch.device:
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    pytest.importorskip("numba_cuda", reason="running kernels on a GPU needs the cuda extra")
    return torch.device("cuda")
