"""The processes that train together under `torchrun`, or this one alone."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from simulator_accel import resolve_device

Metrics = Mapping[str, float]
Loss = Callable[[], tuple[Tensor, Metrics]]

_PATIENCE = timedelta(hours=2)  # processes collect samples and validate at their own pace


class Cluster(NamedTuple):
    device: torch.device = torch.device("cpu")
    rank: int = 0
    size: int = 1

    def share(self, count: int) -> range:
        """This process's part of that many things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, value: Any) -> list[Any]:
        """Every process's value. It also waits for them all."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


ALONE = Cluster()


@contextmanager
def join_cluster(device_name: str) -> Iterator[Cluster]:
    """Under `torchrun`, `cuda` means the GPU of this process's local rank."""
    if not distributed.is_torchelastic_launched():
        yield Cluster(resolve_device(device_name))
        return
    device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}" if device_name == "cuda" else device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield Cluster(device, distributed.get_rank(), distributed.get_world_size())
    # Only after success: a process that fails must exit at once, so that torchrun stops the others.
    distributed.barrier()
    distributed.destroy_process_group()


def mean_metrics(reports: Sequence[Metrics]) -> dict[str, float]:
    names = dict.fromkeys(name for report in reports for name in report)
    return {name: float(np.mean([report[name] for report in reports if name in report])) for name in names}


def has_bfloat16(device: torch.device) -> bool:
    """On a CPU that oneDNN has no bfloat16 kernels for, it is many times slower than float32."""
    if device.type != "cpu":
        return True
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def mixed_precision(device: torch.device, enabled: bool) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if enabled and has_bfloat16(device) else nullcontext()


def stop_if_diverged(what: str, value: float, limit: float) -> None:
    """Trainers call it before they save, so that the folder's last state is still worth resuming or reading."""
    if not value <= limit:
        raise ValueError(f"training has diverged: {what} is {value:.3g}, over {limit:.3g}; lower the learning rate")


class _Caller(nn.Module):
    """DDP averages the gradients of whatever runs in a module's `forward`."""

    def __init__(self, trained: nn.Module) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, loss: Loss) -> tuple[Tensor, Metrics]:
        return loss()


class Gradients:
    """Of the mean loss over every shard of every process, clipped."""

    def __init__(self, trained: nn.Module, cluster: Cluster, largest_norm: float, bfloat16: bool = False) -> None:
        self._device, self._largest_norm, self._bfloat16 = cluster.device, largest_norm, bfloat16
        self._module: nn.Module = _Caller(trained)
        self._locally: Callable[[], Any] = nullcontext
        if cluster.size > 1:
            self._module = parallel = DistributedDataParallel(self._module)
            self._locally = parallel.no_sync

    def compute(self, losses: Sequence[Loss]) -> Metrics:
        """Takes one loss for each of this process's shards, and leaves the result in the parameters' `grad`."""
        self._module.zero_grad()
        reports = []
        for number, loss in enumerate(losses, 1):
            with self._locally() if number < len(losses) else nullcontext():
                with mixed_precision(self._device, self._bfloat16):
                    value, metrics = self._module(loss)
                (value / len(losses)).backward()
            reports.append(metrics)
        if not nn.utils.clip_grad_norm_(self._module.parameters(), self._largest_norm).isfinite():
            raise ValueError("training has diverged: a gradient is not finite; lower the learning rate")
        return mean_metrics(reports)
