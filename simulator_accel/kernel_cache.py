"""Numba's disk cache, made safe against damage, a read-only install and many processes that start at once."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import numba
from filelock import FileLock

from .compiling import rare_collections
from .folders import private_folder


def _digest(files: list[Path]) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@contextlib.contextmanager
def _guarding(folder: Path, name: str) -> Iterator[None]:
    """One process compiles while the others wait to load its work. Damaged machine code is never loaded."""

    def files() -> list[Path]:
        return sorted(folder.glob(f"*{name}-*.nb[ic]"))

    folder.mkdir(parents=True, exist_ok=True)
    checksum = folder / f"{name}.sha256"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(NotImplementedError):  # some clusters' file systems have no locks
            stack.enter_context(FileLock(folder / f"{name}.lock"))
        recorded = checksum.read_bytes() if checksum.is_file() else None
        if recorded != _digest(files()):
            for path in files():
                path.unlink(missing_ok=True)
        yield
        if recorded != _digest(files()):
            checksum.write_bytes(_digest(files()))


def cached_jit(function: Callable[..., None], jit: Any = numba.njit, **options: Any) -> Any:
    """As `jit(cache=True)`, for the CPU's decorator or CUDA's."""
    try:
        dispatcher = jit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it can write to
        numba.config.CACHE_DIR = str(private_folder("kernels"))  # type: ignore[attr-defined]
        dispatcher = jit(cache=True, **options)(function)
    compile_unguarded = dispatcher.compile

    def compile_guarded(signature: Any) -> Any:
        with _guarding(Path(dispatcher.stats.cache_path), function.__qualname__), rare_collections():
            return compile_unguarded(signature)

    dispatcher.compile = compile_guarded
    return dispatcher
