"""Hands a kernel its arguments as one table of 64-bit words, which is the same on the CPU and on CUDA.

Numba would wrap each of a launch's several dozen arrays in turn, which takes longer than a small kernel runs. In the
table, a tensor is its address, its shape and its strides, and a number is one word.
"""

from __future__ import annotations

import functools
import itertools
import numbers
import struct
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, Callable

import numba
import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

_FORMAT = 1  # of the table; it is part of each cached kernel's name


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` to every tensor or array in nested named tuples."""
    if isinstance(value, (Tensor, np.ndarray)):
        return function(value)
    if hasattr(value, "_fields"):
        return value._make([map_arrays(function, item) for item in value])
    return value


class Layout:
    """The Numba type of a tuple of arguments, and the one device of its tensors. Equal layouts are one object."""

    def __init__(self, container: type, kinds: tuple) -> None:
        members, devices = [], set()
        for kind in kinds:
            if isinstance(kind, Layout):
                members.append(kind.type)
                devices.add(kind.device)
            elif isinstance(kind, tuple):
                dtype, dimensions, is_contiguous, device = kind
                item = numba.from_dtype(np.dtype(str(dtype).removeprefix("torch.")))
                members.append(types.Array(item, dimensions, "C" if is_contiguous else "A"))
                devices.add(device)
            else:
                members.append(types.int64 if kind is int else types.float64)
        devices.discard(None)
        if len(devices) > 1:
            raise ValueError(f"a kernel was given tensors on both {' and '.join(sorted(map(str, devices)))}")
        self.type: Any = types.BaseTuple.from_types(members, container)
        self.device: Any = devices.pop() if devices else None
        self.device_type = getattr(self.device, "type", None)
        inner = [kind.name for kind in kinds if isinstance(kind, Layout)]
        # Numba's name for a named tuple leaves out its fields, on whose order the compiled code depends.
        self.name: str = repr([_FORMAT, getattr(container, "_fields", ()), str(self.type), *inner])

    def unpacker(self) -> Any:
        """A function for compiled code, which gives the arguments in the table at an address."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            table = builder.inttoptr(values[0], context.get_value_type(types.int64).as_pointer())
            words = (builder.load(cgutils.gep(builder, table, at)) for at in itertools.count())
            return _rebuild(context, builder, self.type, words)

        return intrinsic(lambda typing_context, address: (self.type(address), generate))


_layout = functools.cache(Layout)


def _rebuild(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """Emits the code that reads a value back from the words that `pack` wrote."""
    if hasattr(kind, "types"):  # a tuple
        return context.make_tuple(builder, kind, [_rebuild(context, builder, member, words) for member in kind.types])
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(words), context.get_value_type(kind))
    view = context.make_array(kind)(context, builder)
    size = context.get_constant(types.int64, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    view.data = builder.inttoptr(next(words), view.data.type)
    shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
    view.shape = cgutils.pack_array(builder, shape, size.type)
    view.strides = cgutils.pack_array(builder, [builder.mul(stride, size) for stride in strides], size.type)
    view.itemsize, view.nitems = size, functools.reduce(builder.mul, shape, size.type(1))
    return view._getvalue()


def pack(values: Iterable[Any], table: array) -> Layout:
    """Appends a tuple of arguments to the table. They must outlive its use."""
    kinds: list[Any] = []
    for value in values:
        if type(value) is Prepacked:
            kinds.append(value.append_to(table))
        elif isinstance(value, Tensor):
            table.fromlist([value.data_ptr(), *value.shape, *value.stride()])
            kinds.append((value.dtype, value.ndim, value.is_contiguous(), value.device))
        elif isinstance(value, tuple):
            kinds.append(pack(value, table))
        elif isinstance(value, (int, np.integer, np.bool_)):
            table.append(int(value))
            kinds.append(int)
        elif isinstance(value, numbers.Real):
            table.frombytes(struct.pack("d", value))
            kinds.append(float)
        else:
            raise TypeError(f"a kernel takes numbers, torch tensors and tuples of those, not a {type(value).__name__}")
    return _layout(type(values), tuple(kinds))


class Prepacked:
    """Stands for a named tuple of tensors that goes to launch after launch, and whose shapes never change."""

    def __init__(self, value: tuple) -> None:
        self.value = value
        self._tensors: list[Tensor] = []
        map_arrays(self._tensors.append, value)
        self._packed: tuple[list[int], array, Any] = [], array("q"), None

    def __reduce__(self) -> tuple:
        return Prepacked, (self.value,)

    def append_to(self, table: array) -> Layout:
        addresses = list(map(torch.Tensor.data_ptr, self._tensors))
        if addresses != self._packed[0]:  # torch moves a tensor into shared memory to send it to another process
            words = array("q")
            self._packed = addresses, words, pack(self.value, words)
        table.extend(self._packed[1])
        return self._packed[2]


def as_numpy(arguments: tuple) -> tuple:
    """For a kernel that runs as plain Python."""
    return tuple(map_arrays(Tensor.numpy, each.value if type(each) is Prepacked else each) for each in arguments)
