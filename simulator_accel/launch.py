"""Runs one kernel source on the CPU or on a CUDA device.

A kernel is a scalar Python function `body(index, *arguments)` that neither allocates nor returns arrays. Its
arguments are numbers, torch tensors and named tuples of those. The tensors' device decides where it runs, and they are
never copied.
"""

from __future__ import annotations

import functools
import hashlib
from array import array
from types import FunctionType
from typing import Any, Callable, TypeVar

import numba
import torch
from numba.extending import overload

from .arguments import Layout, as_numpy, pack
from .compiling import SCALAR_OPTIONS
from .kernel_cache import cached_jit
from .threads import thread_pool

# A torch tensor outside a kernel, and the array that shares its memory inside one.
Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_CHUNKS_PER_THREAD = 8
_WARP = 32  # threads
_BUSY_WARPS = 1024  # about two for each scheduler of a large GPU
_LEAST_BLOCKS = 128  # Numba warns about fewer, and the spare ones end at once
_OPTIONS_BY_TARGET: dict[str, Any] = {"cpu": SCALAR_OPTIONS, "cuda": {}}
_config: Any = numba.config


def scalar(function: Function) -> Function:
    """Marks a function that kernels may call. It stays callable from plain Python."""
    for target, options in _OPTIONS_BY_TARGET.items():
        overload(function, options, strict=False, target=target)(lambda *arguments, **keywords: function)
    return function


def grid_for(count: int) -> tuple[int, int]:
    """Blocks, and threads in each. A warp's threads wait out each other's branches, so few rows do not share one."""
    threads = min(-(-count // _BUSY_WARPS), _WARP)
    return max(-(-count // threads), _LEAST_BLOCKS), threads


class Kernel:
    """Decorator: `kernel(count, *arguments)` runs the body for every index below `count`."""

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = scalar(body)
        self.__doc__ = body.__doc__
        self.cpu_loop, self.cuda_grid = functools.cache(self._cpu_loop), functools.cache(self._cuda_grid)

    def __call__(self, count: int, *arguments: Any) -> None:
        if not count:
            return
        table = array("q")
        layout = pack(arguments, table)
        if _config.DISABLE_JIT:
            arrays = as_numpy(arguments)
            for index in range(count):
                self.body(index, *arrays)
        elif layout.device_type == "cpu":
            self._run_on_cpu(count, layout, table)
        elif layout.device_type == "cuda":
            self._run_on_cuda(count, layout, table)
        else:
            raise ValueError(f"a kernel needs tensors on 'cpu' or 'cuda', not on {layout.device}")

    def _run_on_cpu(self, count: int, layout: Layout, table: array) -> None:
        """Uses as many threads as torch does."""
        loop, address, threads = self.cpu_loop(layout), table.buffer_info()[0], min(torch.get_num_threads(), count)
        if threads == 1:
            loop(0, count, address)
            return
        # Plain threads around a nogil loop, unlike prange, are safe in the devkit's thread pools and after a fork.
        chunks = min(count, threads * _CHUNKS_PER_THREAD)
        unclaimed = iter(range(chunks))

        def work() -> None:
            for chunk in unclaimed:
                loop(count * chunk // chunks, count * (chunk + 1) // chunks, address)

        # The caller works too, since a helper can be slow to start while torch's idle threads are spinning.
        helpers = [thread_pool(threads - 1).submit(work) for _ in range(threads - 1)]
        try:
            work()
        finally:  # even after Ctrl-C, since the helpers hold bare addresses of the caller's tensors
            list(unclaimed)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def _run_on_cuda(self, count: int, layout: Layout, table: array) -> None:
        """On torch's own stream, the table and the kernel are ordered with the tensor operations around them."""
        from numba import cuda

        words = torch.frombuffer(table, dtype=torch.int64).pin_memory().to(layout.device, non_blocking=True)
        with cuda.gpus[layout.device.index]:
            stream = _numba_stream(layout.device, torch.cuda.current_stream(layout.device).cuda_stream)
            self.cuda_grid(layout)[(*grid_for(count), stream)](count, words.data_ptr())

    def _bind(self, entry: Callable[..., None], layout: Layout, **names: Any) -> Callable[..., None]:
        """A copy of an entry point for this body and layout.

        Numba's disk cache goes by name, misses changes in callees, and keys closures by an unstable pickle.
        """
        names.update(__name__=__name__, _body=self.body, _unpack=layout.unpacker())
        bound = FunctionType(entry.__code__, names)
        bound.__qualname__ = f"{self.body.__name__}{entry.__name__}_{_fingerprint(self.body, layout)}"
        return bound

    def _cpu_loop(self, layout: Layout) -> Callable[..., None]:
        options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
        return cached_jit(self._bind(_loop, layout), **options)

    def _cuda_grid(self, layout: Layout) -> Any:
        from numba import cuda

        return cached_jit(self._bind(_grid, layout, _cuda=cuda), cuda.jit)


# Each kernel binds these in its own copies of the two functions below.
_body: Callable[..., None]
_unpack: Callable[[int], tuple]
_cuda: Any


def _grid(count: int, table: int) -> None:
    index = _cuda.grid(1)  # noqa: F821
    if index < count:
        _body(index, *_unpack(table))  # noqa: F821


def _loop(start: int, stop: int, table: int) -> None:
    arguments = _unpack(table)  # noqa: F821
    for index in range(start, stop):
        _body(index, *arguments)  # noqa: F821


@functools.cache
def _numba_stream(device: torch.device, handle: int) -> Any:
    from numba import cuda

    return cuda.external_stream(handle)


def _fingerprint(body: Callable[..., None], layout: Layout) -> str:
    """A hash of the code and constants that a kernel reaches, and of its arguments' types."""
    digest = hashlib.sha256(layout.name.encode())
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
