"""The table in which kernels get their arguments, which is the same on both devices."""

import copy
import pickle
from array import array
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from benchmarks.synthetic import Actor, episode, straight_plans
from simulator_accel import Scenarios, Simulation, map_arrays
from simulator_accel.arguments import pack
from simulator_accel.kernel_api import Kernel


class Parts(NamedTuple):
    strided: Any
    flags: Any
    scale: Any


def _combine(i, out, parts, pair, empty):
    out[i] = parts.strided[i][1] * parts.scale + parts.flags[i] + pair[0] * pair[1] + empty.size + parts.strided.size


def test_a_kernel_sees_views_numbers_and_nested_tuples_as_they_were_given():
    strided, flags = torch.arange(24, dtype=torch.int16).view(4, 6).T[1::2], torch.tensor([True, False, True])
    out = torch.zeros(5, dtype=torch.float64)
    Kernel(_combine)(3, out[1:], Parts(strided, flags, -0.25), (np.int32(-3), 2.5), torch.zeros(0, 4))
    assert out.tolist() == [0, *(strided[:, 1] * -0.25 + flags - 7.5 + 12).tolist(), 0]


def test_the_order_of_fields_is_part_of_a_cached_kernels_name():
    first, second = (NamedTuple("Pair", [(name, int) for name in names])(1, 2) for names in ("ab", "ba"))
    assert pack((first,), array("q")).name != pack((second,), array("q")).name


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((torch.zeros(1), (torch.zeros(1, device="meta"),)), ValueError, "on both cpu and meta"),
        ((torch.zeros(1, device="meta"),), ValueError, "not on meta"),
        ((torch.zeros(1), np.zeros(1)), TypeError, "not a ndarray"),
    ],
)
def test_arguments_that_a_kernel_cannot_read_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        Kernel(_combine)(1, *arguments)


def _shared(simulation):
    map_arrays(torch.Tensor.share_memory_, simulation.state)
    return simulation


@pytest.mark.parametrize("moved", [copy.deepcopy, lambda simulation: pickle.loads(pickle.dumps(simulation)), _shared])
def test_a_simulation_drives_on_after_its_tensors_move(moved):
    scenarios = Scenarios([episode([Actor(30, 0, 5)], steps=10)])
    stayed, simulation = Simulation(scenarios, "reactive"), Simulation(scenarios, "reactive")
    plans, simulation = straight_plans(stayed.observation.ego, 8.0), moved(simulation)
    for each in (stayed, simulation):
        each.step(plans, 5)
    torch.testing.assert_close(simulation.observation, stayed.observation, rtol=0, atol=0)
