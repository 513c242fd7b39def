"""Runs jobs in processes that end with their parent."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Callable, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def _exit_with_parent() -> None:
    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def parallel_map(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int) -> Iterator[Result]:
    if min(workers, len(jobs)) <= 1:
        yield from map(work, jobs)
        return
    try:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _exit_with_parent) as pool:
            yield from pool.map(work, jobs)
    except BrokenProcessPool:
        raise ChildProcessError("a worker was killed, perhaps for memory: run again with fewer --workers") from None
