"""Runs one kernel source on the CPU or on a CUDA device.

A kernel is a scalar Python function `body(index, *arguments)` that neither allocates nor returns arrays. Its
arguments are numbers, torch tensors and named tuples of those. The tensors' device decides where it runs, and they are
never copied.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType
from typing import Any, Callable, TypeVar

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from .kernel_cache import cached_jit

# A torch tensor outside a kernel, and the array that shares its memory inside one.
Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])
Arrays = TypeVar("Arrays", bound=tuple)

_THREADS_PER_BLOCK = 32
_CHUNKS_PER_THREAD = 8


def scalar(function: Function) -> Function:
    """Marks a function that kernels may call. It stays callable from plain Python."""
    register_jitable(function)
    return function


def resolve_device(device: str | torch.device) -> torch.device:
    """The torch device of that name, or a ValueError that says why kernels cannot run on it."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise ValueError(f"unknown device {str(device)!r}: use 'cpu' or 'cuda'")
    resolved = torch.device(device)
    if resolved.type == "cuda":
        from numba import cuda

        if (resolved.index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device '{device}' was asked for, but torch {torch.__version__} finds no CUDA device")
        if not cuda.is_available():
            raise ValueError(
                f"device '{device}' was asked for, but Numba needs the cuda extra, or on Python 3.9 a toolkit"
            )
    return resolved


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` to every tensor or array in nested named tuples."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        return function(value)
    if hasattr(value, "_fields"):
        return value._make([map_arrays(function, item) for item in value])
    return value


def to_device(arrays: Arrays, device: torch.device) -> Arrays:
    return map_arrays(lambda array: torch.as_tensor(array, device=device).contiguous(), arrays)


def _device_of(arguments: Any) -> torch.device:
    """That of the first argument, which must be a tensor or a named tuple of them."""
    while isinstance(arguments, tuple):
        arguments = arguments[0]
    return arguments.device


class Kernel:
    """Decorator: `kernel(count, *arguments)` runs the body for every index below `count`."""

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = scalar(body)
        self.__doc__ = body.__doc__

    def __call__(self, count: int, *arguments: Any) -> None:
        if count:
            (self.run_on_cuda if _device_of(arguments).type == "cuda" else self.run_on_cpu)(count, *arguments)

    def run_on_cpu(self, count: int, *arguments: Any) -> None:
        """Uses as many threads as torch does."""
        arrays = tuple(map_arrays(torch.Tensor.numpy, argument) for argument in arguments)
        threads = min(torch.get_num_threads(), count)
        if threads == 1:
            self._cpu_loop(0, count, arrays)
            return
        # Plain threads around a nogil loop, unlike prange, are safe in the devkit's thread pools and after a fork.
        chunks = min(count, threads * _CHUNKS_PER_THREAD)
        loop, unclaimed = self._cpu_loop, iter(range(chunks))

        def work() -> None:
            for chunk in unclaimed:
                loop(count * chunk // chunks, count * (chunk + 1) // chunks, arrays)

        # The caller works too, since a helper can be slow to start while torch's idle threads are spinning.
        helpers = [_thread_pool(os.getpid(), threads - 1).submit(work) for _ in range(threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def run_on_cuda(self, count: int, *arguments: Any) -> None:
        from numba import cuda

        blocks = -(-count // _THREADS_PER_BLOCK)
        if numba.config.ENABLE_CUDASIM:  # type: ignore[attr-defined]
            arrays = tuple(map_arrays(torch.Tensor.numpy, argument) for argument in arguments)
            self.cuda_grid[blocks, _THREADS_PER_BLOCK](count, arrays)
            return
        device = _device_of(arguments)
        with cuda.gpus[device.index], warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*Grid size")  # small batches are the caller's choice
            # On torch's own stream, the kernel is ordered with the tensor operations around it and needs no waiting.
            stream = cuda.external_stream(torch.cuda.current_stream(device).cuda_stream)
            view = functools.partial(cuda.as_cuda_array, sync=False)
            arrays = tuple(map_arrays(view, argument) for argument in arguments)
            self.cuda_grid[blocks, _THREADS_PER_BLOCK, stream](count, arrays)

    @functools.cached_property
    def _cpu_loop(self) -> Callable[..., None]:
        # Numba's disk cache goes by name, misses changes in callees, and keys closures by an unstable pickle.
        loop = FunctionType(_loop.__code__, {"__name__": __name__, "_body": self.body})
        loop.__qualname__ = f"{self.body.__name__}_{_fingerprint(self.body)}"
        return cached_jit(loop, nogil=True, error_model="numpy", _nrt=False)

    @functools.cached_property
    def cuda_grid(self) -> Any:
        from numba import cuda

        # Numba's simulator finds `cuda` only among a kernel's globals.
        return cuda.jit(FunctionType(_grid.__code__, {"__name__": __name__, "_body": self.body, "_cuda": cuda}))


# Each kernel binds these in its own copies of the two functions below.
_body: Callable[..., None]
_cuda: Any


def _grid(count: int, arguments: tuple) -> None:
    index = _cuda.grid(1)  # noqa: F821
    if index < count:
        _body(index, *arguments)  # noqa: F821


def _loop(start: int, stop: int, arguments: tuple) -> None:
    for index in range(start, stop):
        _body(index, *arguments)  # noqa: F821


@functools.cache
def _thread_pool(process: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def _fingerprint(body: Callable[..., None]) -> str:
    """A hash of the code and constants that a kernel reaches."""
    digest = hashlib.sha256()
    reached: list[Any] = [body]
    for function in reached:
        code = function.__code__
        digest.update(code.co_code + repr((function.__module__, code.co_consts, code.co_names)).encode())
        for name in code.co_names:
            value = function.__globals__.get(name)
            if isinstance(value, FunctionType) and value not in reached:
                reached.append(value)
            elif isinstance(value, (int, float, tuple)):
                digest.update(repr(value).encode())
            elif isinstance(value, type):  # a named tuple that the kernel builds
                digest.update(repr(getattr(value, "_fields", ())).encode())
    return digest.hexdigest()[:16]
