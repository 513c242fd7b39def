"""The work of `make gpu`, on stand-in CUDA tensors: the engine, the policy and each trainer."""

import numpy as np
import pytest
import torch

from benchmarks import gpu
from benchmarks.gpu_checks import CHECKS, Trial
from benchmarks.synthetic import straight_plans
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.policy import Policy
from tests.scenes import cruising_checkpoint, idle_checkpoint
from tests.stand_in_cuda import DEVICE, stand_in_cuda

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="`make gpu` runs this on the real device")


def test_the_stand_in_refuses_what_cuda_refuses_and_counts_waits():
    with stand_in_cuda() as waits:
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        assert (there[1:] * here[0]).device == DEVICE and not waits
        for mixed in (lambda: there + here, lambda: here[there > 0], there.numpy):
            with pytest.raises((RuntimeError, TypeError), match="cuda"):
                mixed()
        assert there.sum().item() == 3 and len(there[there > 0]) == 3 and there.cpu().is_cpu
    assert sum(waits.values()) == 3


@pytest.mark.parametrize(
    ("name", "start"),
    [
        *((name, idle_checkpoint) for name in CHECKS),
        ("policy", cruising_checkpoint),
        ("imitation", cruising_checkpoint),
    ],
)
def test_each_check_keeps_to_its_device_and_agrees_with_the_cpu(name, start):
    check = CHECKS[name]
    with stand_in_cuda():
        result = check.run(Trial(DEVICE, start(), 4)).cpu()
    assert check.difference(result, check.run(Trial(torch.device("cpu"), start(), 4))) <= check.limit / 100


def test_a_step_seldom_makes_the_host_wait():
    with stand_in_cuda() as waits:
        simulation = Trial(DEVICE, idle_checkpoint(), 4).simulation()
        plans, steps = (
            straight_plans(simulation.observation.ego, 9.0),
            closed_loop(simulation, Policy(idle_checkpoint().model.to(DEVICE))),
        )
        next(steps)
        waits.clear()
        simulation.scored_step(plans, 3)
        assert waits == {"simulator_accel.simulation._follow": 1}  # to refuse plans that are not finite
        waits.clear()
        next(steps)
    assert sum(waits.values()) <= 10, waits  # with a second line to try; the rows that need one are found on the host


def test_the_timings_run_and_a_difference_fails_the_report(capsys):
    with stand_in_cuda():
        rates = gpu.rates(idle_checkpoint(), DEVICE, 2, bfloat16=False)
    cpu, close, far = (gpu.Half({"policy": np.array([x])}, {"policy": 1.0}, rates) for x in (0, 0.001, 0.1))
    assert gpu.report(cpu, close) and not gpu.report(cpu, far)
    assert capsys.readouterr().out.count("DIFFERS") == 1 and min(rates.values()) > 0
