"""Keeps Numba from compiling the same code many times over.

Left alone, it optimises each function together with all that it calls, and makes machine code of the lot, at every
level of a kernel's tree of calls. Only the kernel's own machine code ever runs.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ALLOCATIONS_PER_COLLECTION = 200_000


class _LinkOnlyLibrary(JITCodeLibrary):
    """Keeps its code for callers to link, and gives LLVM's engine only the variables that Numba sets in it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        code = self._get_module_for_linking()
        variables = [str(variable) for variable in code.global_variables if variable.name.startswith("_ZN08NumbaEnv")]
        self._codegen._add_module(binding.parse_assembly("\n".join(variables)))


class _ScalarCompiler(Compiler):
    def __init__(self, typing_context: Any, context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, _LinkOnlyLibrary(context.codegen(), "scalar"), *rest)


SCALAR_OPTIONS = {"pipeline_class": _ScalarCompiler, "no_cfunc_wrapper": True}


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """For work that makes millions of objects and keeps most, which Python would otherwise search again and again."""
    thresholds = gc.get_threshold()
    if thresholds[0] >= _ALLOCATIONS_PER_COLLECTION:  # another thread has raised it, and will put it back
        yield
        return
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
