"""A stand-in for a CUDA device, on any build of torch.

Its tensors live in host memory, but say that they are on `cuda:0`, and follow CUDA's rules about mixing devices. It
notes each operation at which the host would wait for a real device. Kernels run as compiled for the CPU.
"""

import contextlib
import sys
from collections import Counter
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from simulator_accel.launch import Kernel

DEVICE = torch.device("cuda:0")
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "argwhere", "bincount"}
_FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
_MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "device"}
_Generator = torch.Generator


class Generator(_Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = DEVICE if _is_cuda(device) else torch.device("cpu")

    @property
    def device(self):
        return self._device


def _is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


def _is_there(tensor):
    """The mark is on the storage, which views and parameters share."""
    return getattr(tensor.untyped_storage(), "is_on_stand_in", False)


def _mark(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_on_stand_in = True
    return result


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class StandInCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()  # by the file and function that would wait

    def _wait(self):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__ or frame.f_globals["__name__"].startswith("torch"):
            frame = frame.f_back
        self.waits[f"{frame.f_globals['__name__']}.{frame.f_code.co_name}"] += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in _MAY_MIX:
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], "cpu")
        if name == "as_tensor" and isinstance(args[0], Tensor):
            return self._move(*args, **kwargs)
        tensors = _tensors((args, kwargs))
        device = kwargs.get("device")
        is_there = any(map(_is_there, tensors)) if device is None else _is_cuda(device)
        if kwargs.get("generator") is not None and _is_cuda(kwargs["generator"].device) != is_there:
            raise RuntimeError(f"{name} was given a generator of another device")
        if not is_there:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name == "copy_":
            if _is_there(args[0]) != _is_there(args[1]):
                self._wait()
            return function(*args, **kwargs)
        if name in ("__getitem__", "__setitem__"):
            self._index(*args)
        elif name not in _FROM_HOST_DATA and any(tensor.ndim and not _is_there(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors on both cuda:0 and cpu")
        if name in _READS | _SIZED_BY_VALUES | _FROM_HOST_DATA:
            self._wait()
        if device is not None:
            kwargs["device"] = "cpu"
        result = function(*args, **kwargs)
        return _mark(result.clone() if name == "as_tensor" else result)

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not _is_there(tensor):
            return value
        return {"device": DEVICE, "is_cuda": True, "is_cpu": False}.get(name, _mark(value))

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            goes_there = _is_there(args[0])
        else:
            goes_there = _is_there(tensor) if device is None else _is_cuda(device)
        crosses = goes_there != _is_there(tensor)
        if crosses and not non_blocking:
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return _mark(moved) if goes_there else moved

    def _index(self, tensor, index, value=None):
        """Indices may come from the host, which waits for their upload, as it does to learn a mask's size."""
        parts = index if isinstance(index, tuple) else (index,)
        listed = [part for part in parts if isinstance(part, (list, range, Tensor))]
        if listed and not _is_there(tensor) and any(map(_is_there, _tensors(listed))):
            raise RuntimeError("a tensor on the cpu was given indices on cuda:0")
        crosses = isinstance(value, Tensor) and value.ndim and _is_there(value) != _is_there(tensor)
        if crosses and listed:
            raise RuntimeError("index_put was given tensors on both cuda:0 and cpu")
        if crosses or any(not isinstance(p, Tensor) or not _is_there(p) or p.dtype == torch.bool for p in listed):
            self._wait()


@contextlib.contextmanager
def stand_in_cuda(kernels=True):
    """Within it, `cuda` is a device that the project can use. It gives the counter of waits.

    Without `kernels`, a launch goes on to NVIDIA's driver.
    """
    answers = {"device_count": 1, "synchronize": None, "get_rng_state": None, "set_rng_state": None}
    with contextlib.ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, return_value=answer))
        stack.enter_context(mock.patch.object(torch, "Generator", Generator))
        stack.enter_context(mock.patch("simulator_accel.devices._check_compiler"))
        if kernels:
            stack.enter_context(mock.patch.object(Kernel, "_run_on_cuda", Kernel._run_on_cpu))
        yield stack.enter_context(StandInCuda()).waits
