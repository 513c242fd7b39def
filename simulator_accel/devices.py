"""Which devices kernels can run on."""

from __future__ import annotations

import functools
import re
from typing import Any, TypeVar

import torch

from .arguments import map_arrays

Arrays = TypeVar("Arrays", bound=tuple)


def resolve_device(device: str | torch.device) -> torch.device:
    """The torch device of that name, or a ValueError that says why kernels cannot run on it."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise ValueError(f"unknown device {str(device)!r}: use 'cpu' or 'cuda'")
    resolved = torch.device(device)
    if resolved.type == "cuda":
        if (resolved.index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device '{device}' was asked for, but torch {torch.__version__} finds no CUDA device")
        _check_compiler()
    return resolved


@functools.cache
def _check_compiler() -> None:
    extra = f"cuda{str(torch.version.cuda).partition('.')[0]}"  # torch runs here, so its CUDA suits the driver
    remedy = f"pip install 'nuplan-mdiff-planner[{extra}]'"
    missing = ValueError(f"Numba finds no CUDA compiler: {remedy}, on Python 3.10 to 3.14")
    try:
        from numba import cuda

        if not cuda.is_available():
            raise missing
        bindings: Any = cuda.cudadrv.driver
        compiler, driver = cuda.runtime.get_version(), bindings.driver.get_version()
    except (ImportError, OSError, RuntimeError) as error:  # a part of it is missing
        raise missing from error
    if driver[0] < compiler[0]:
        raise ValueError(
            f"NVIDIA's driver supports CUDA {driver[0]}.{driver[1]}, but kernels would be compiled for CUDA "
            f"{compiler[0]}: update the driver, or in a new environment {remedy}"
        )


def to_device(arrays: Arrays, device: torch.device) -> Arrays:
    return map_arrays(lambda array: torch.as_tensor(array, device=device).contiguous(), arrays)
