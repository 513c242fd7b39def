"""Launches a kernel through the real numba-cuda, on the driver of `stand_in_driver.c`, and prints what happened."""

import ctypes
import json
import os
from types import SimpleNamespace
from unittest import mock

import torch

from simulator_accel import devices
from simulator_accel.kernel_api import Kernel
from tests.stand_in_cuda import stand_in_cuda


def fill(i, values, value):
    values[i] = value


def launch(driver):
    """By a new kernel, which knows only what is on disk."""
    kernel, made = Kernel(fill), []
    grid_for = kernel.cuda_grid
    kernel.cuda_grid = lambda layout: made.append(grid_for(layout)) or made[-1]
    stream = mock.patch.object(torch.cuda, "current_stream", return_value=SimpleNamespace(cuda_stream=64))
    with stand_in_cuda(kernels=False) as waits, stream:
        kernel(5000, torch.zeros(5000, device="cuda"), 7)
    launched = list((ctypes.c_int64 * 5).in_dll(driver, "launched"))
    return {"launched": launched, "waits": sum(waits.values()), "from disk": bool(made[0].stats.cache_hits)}


def complaint(driver, version):
    ctypes.c_int.in_dll(driver, "version").value = version
    try:
        devices._check_compiler()
    except ValueError as error:
        return str(error)


if __name__ == "__main__":
    library = ctypes.CDLL(os.environ["NUMBA_CUDA_DRIVER"])
    complaints = [complaint(library, version) for version in (11080, 13000)]
    print(json.dumps({"complaints": complaints, "launches": [launch(library), launch(library)]}))
