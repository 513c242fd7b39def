"""Shares work that releases the GIL among as many threads as torch uses."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Part = TypeVar("Part")
Done = TypeVar("Done")


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """A forked process gets its own, since it has none of its parent's threads."""
    return _pool(os.getpid(), threads)


def map_in_threads(work: Callable[[Part], Done], parts: Sequence[Part]) -> list[Done]:
    threads = torch.get_num_threads()
    return list((thread_pool(threads).map if min(threads, len(parts)) > 1 else map)(work, parts))
