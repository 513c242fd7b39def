"""Workloads that between them launch every kernel in the project, for the CUDA checks in `engine/test_cuda.py`.

To cover a new kernel, add to WORKLOADS a function that takes a device and returns named tensors. Keep it tiny: one
check runs kernels as plain Python.

As a script, `python -m tests.kernel_workloads ptx|run FILE` compiles or runs them, and saves the result.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba
import torch

from benchmarks.synthetic import Actor, episode, straight_plans
from nuplan_mdiff_planner.backbones.labels import Target
from nuplan_mdiff_planner.safety.check import check_plans, first_steps
from nuplan_mdiff_planner.safety.lattice import best_lattice_motion
from nuplan_mdiff_planner.safety.stops import stopping_plans
from nuplan_mdiff_planner.scene.motion import expand_motions
from nuplan_mdiff_planner.training.imitation.logged_driver import steps_left
from nuplan_mdiff_planner.training.imitation.teacher import teach
from nuplan_mdiff_planner.training.style_grpo.reward import read_style
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import KIND, Scenarios, Simulation
from simulator_accel.arguments import Layout
from simulator_accel.compiling import rare_collections
from simulator_accel.launch import Kernel
from simulator_accel.simulation import TRAFFIC_MODES
from tests.scenes import cruising_checkpoint, idle_checkpoint


def engine(device: str) -> dict[str, torch.Tensor]:
    crowd = [Actor(50, 0, 3), Actor(20, 0, 9), Actor(48, -3.5, 5), Actor(53, 1, kind=KIND.traffic_cone, length=0.4)]
    episodes = [episode(crowd, steps=18, start=(40, 0, 0), red_from=-5), episode(steps=6, start=(0, 0, 0.4))]
    scenarios, results = Scenarios(episodes, device), {}
    for traffic in TRAFFIC_MODES:
        simulation = Simulation(scenarios, traffic)
        simulation.place(simulation.observation.ego.clone())
        simulation.step(straight_plans(simulation.observation.ego, 9.0))
        results[f"{traffic} terms"] = simulation.scored_step(straight_plans(simulation.observation.ego, 14.0), 16)
        results[f"{traffic} metrics"] = simulation.metrics()
        results.update({f"{traffic} {name}": array for name, array in simulation.observation._asdict().items()})
    return results


def planner(device: str) -> dict[str, torch.Tensor]:
    crowd = [
        Actor(35, 0, 6),
        Actor(28, -3.9),
        Actor(33, 0.2, kind=KIND.barrier, length=0.5),
        Actor(30, 5, 1, -1.5, KIND.pedestrian, 0.6, 0.6),
    ]
    data = TrainingSet([episode(crowd, steps=25, start=(10, 0.4, 0), red_from=-5)], device)
    simulation = Simulation(data.scenarios)
    context = data.read(simulation)
    motions = teach(context)
    plans = expand_motions(context, torch.stack([motions, best_lattice_motion(context)], 1))
    compact, waypoints = (
        checkpoint.model.to(device).label(
            simulation, context, Target(plans[:, 0].contiguous(), steps_left(simulation))
        )[0]
        for checkpoint in (idle_checkpoint(), cruising_checkpoint())
    )
    reward = read_style("comfortable")(context, plans)
    return {
        "plans": plans,
        "stops": stopping_plans(context),
        "first step": first_steps(context.seen.ego, plans[:, 0], 3.0),
        "terms": check_plans(context, plans),
        "reward": reward,
        "motions": compact.futures,
        "waypoints": waypoints.futures,
        **compact.features._asdict(),
        **{f"waypoints' {name}": array for name, array in waypoints.features._asdict().items()},
    }


WORKLOADS = [engine, planner]


def run_workloads(device: str) -> dict[str, torch.Tensor]:
    return {f"{load.__name__}: {name}": array.cpu() for load in WORKLOADS for name, array in load(device).items()}


def _as_ptx() -> dict[str, str]:
    """Compiles each kernel for the types that it is launched with, as if an H100 were present."""
    from numba import cuda

    launches: dict[Kernel, Layout] = {}
    run_on_cpu = Kernel._run_on_cpu

    def note(kernel: Kernel, count: int, layout: Layout, table: Any) -> None:
        launches[kernel] = layout
        run_on_cpu(kernel, count, layout, table)

    with mock.patch.object(Kernel, "_run_on_cpu", note):
        run_workloads("cpu")
    h100 = SimpleNamespace(compute_capability=(9, 0))
    compiled = {}
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=h100), rare_collections():
        for kernel, layout in launches.items():
            entry, types = kernel.cuda_grid(layout).py_func, (numba.int64, numba.int64)
            ptx, _ = cuda.compile_ptx(entry, types, cc=h100.compute_capability, opt=False)
            compiled[f"{kernel.body.__module__}.{kernel.body.__name__}"] = ptx
    return compiled


if __name__ == "__main__":
    torch.save(_as_ptx() if sys.argv[1] == "ptx" else run_workloads("cpu"), sys.argv[2])
