"""Checks the engine, the policy and a few updates of each trainer on a GPU against the CPU, and times both.

It needs no data, no devkit and no extra but CUDA's. The CPU's half runs on one thread, in a process of its own.
"""

from __future__ import annotations

import argparse
import copy
import functools
import itertools
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, Callable, NamedTuple

import torch
from tabulate import tabulate

from benchmarks.gpu_checks import CHECKS, Trial
from benchmarks.synthetic import straight_plans
from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint, new_model
from nuplan_mdiff_planner.backbones.diffusion_planner.architecture import DiffusionPlannerArchitecture
from nuplan_mdiff_planner.evaluation import batch_size, closed_loop
from nuplan_mdiff_planner.policy import Policy
from nuplan_mdiff_planner.sources import DEMO_SCENES
from nuplan_mdiff_planner.training.cluster import Cluster
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.rollout import Rollout
from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import TRAFFIC_MODES, Cache, Simulation, resolve_device
from simulator_accel import state as kernels

_CHECKED_ROWS = 32
_ENGINE_ROWS = 32  # for each scenario of an evaluation's batch
_STEPS = 10
_LAUNCHES = 200  # fewer than fill the device's queue


class Half(NamedTuple):
    """What one device gave."""

    results: dict[str, Any]
    seconds: dict[str, float]
    rates: dict[str, float]


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    """Of a second run, since the first loads the kernels."""
    times = []
    for _ in range(2):
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter())
    return times[1] - times[0]


def _launch_seconds(simulation: Simulation, plans: torch.Tensor) -> float:
    """The host's time to launch the engine's widest kernel, with every argument packed afresh and no steps to take."""
    packed, metrics = simulation.scenarios, kernels.empty_metrics(1, 0, device=simulation.device)
    world, egos = (packed.roads, packed.logs, simulation.state), simulation.observation.ego[:0]
    launch = functools.partial(kernels.follow, 1, *world, plans, egos, 0, metrics)
    launch()
    began = time.perf_counter()
    for _ in range(_LAUNCHES):
        launch()
    return (time.perf_counter() - began) / _LAUNCHES


def rates(start: Checkpoint, device: torch.device, rows: int, bfloat16: bool = True) -> dict[str, float]:
    """On the bundled scenes."""
    data, measured = TrainingSet(Cache(DEMO_SCENES).episodes(), device), {}
    for traffic in TRAFFIC_MODES:
        simulation = Simulation(data.scenarios, traffic, torch.arange(_ENGINE_ROWS * rows) % len(data.scenarios))
        plans = straight_plans(simulation.observation.ego, 5.0)
        seconds = _seconds(functools.partial(simulation.scored_step, plans, _STEPS), device)
        measured[f"scored steps a second, {traffic} traffic"] = _STEPS * len(simulation) / seconds
    measured["microseconds for a launch, on the host"] = 1e6 * _launch_seconds(simulation, plans)

    simulation = Simulation(data.scenarios, "reactive", torch.arange(rows) % len(data.scenarios))
    steps = closed_loop(simulation, Policy(copy.deepcopy(start.model).to(device)))
    measured["planned steps a second"] = _STEPS * rows / _seconds(lambda: [*itertools.islice(steps, _STEPS)], device)

    recipe = RftRecipe(environments=rows, steps=_STEPS, bfloat16=bfloat16)
    tuner = Tuner(start.model, recipe, Cluster(device))
    rollouts = [Rollout(tuner.networks, recipe, data, rows, torch.Generator(device).manual_seed(0))]
    candidates = rows * recipe.decisions * recipe.group_size
    measured["PlannerRFT's candidates a second"] = candidates / _seconds(lambda: tuner.iterate(0, rollouts), device)
    return measured


def run_half(device: torch.device) -> Half:
    torch.set_num_threads(1)
    bundled = Trial(device, load_checkpoint(bundled_checkpoint()), _CHECKED_ROWS)
    trials = {name: (check, bundled) for name, check in CHECKS.items()}
    trials["policy, with the papers' model"] = CHECKS["policy"], Trial(device, _papers_model(), 4)
    half = Half({}, {}, {})
    for name, (check, trial) in trials.items():
        print(f"{device}: {name}", file=sys.stderr)
        half.results[name] = check.run(trial).cpu().numpy()
        began = time.perf_counter()
        check.run(trial).cpu()
        half.seconds[name] = time.perf_counter() - began
    return half._replace(rates=rates(bundled.start, device, batch_size(device)))


def _papers_model() -> Checkpoint:
    """Untrained. It plans roughly straight ahead, and no layer is zero."""
    model, generator = new_model(DiffusionPlannerArchitecture()), torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 1e-4 * torch.randn(parameter.shape, generator=generator)
    poses = torch.tensor([[0.8 * step, 0, 1, 0] for step in range(1, model.trajectory_shape[0])])
    model.heads["base"].bias.data = model.scale("ego_future")(poses).flatten()
    return Checkpoint(model, ())


def report(cpu: Half, gpu: Half) -> bool:
    """Prints both halves, and says whether they agree."""
    rows = []
    for name, expected in cpu.results.items():
        check, result = CHECKS[name.partition(",")[0]], gpu.results[name]
        is_alike = result.shape == expected.shape
        difference = check.difference(torch.as_tensor(result), torch.as_tensor(expected)) if is_alike else torch.inf
        verdict = "agrees" if difference <= check.limit else "DIFFERS"
        rows.append([name, verdict, difference, check.limit, cpu.seconds[name], gpu.seconds[name]])
    print(tabulate(rows, ["check", "", "difference", "limit", "one core, s", "GPU, s"], floatfmt=".2g"), end="\n\n")
    timings = [[name, rate, gpu.rates[name], f"{gpu.rates[name] / rate:.1f}"] for name, rate in cpu.rates.items()]
    print(tabulate(timings, ["timing", "one core", "GPU", "ratio"], floatfmt=("", ",.0f", ",.0f", ".1f")))
    return all(row[1] == "agrees" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="(default: %(default)s)")
    try:
        device = resolve_device(parser.parse_args().device)
    except ValueError as error:
        parser.error(str(error))
    print("The first run compiles every kernel for both devices, which takes some minutes.", file=sys.stderr)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        cpu = process.submit(run_half, torch.device("cpu"))
        gpu = run_half(device)
        return 0 if report(cpu.result(), gpu) else 1


if __name__ == "__main__":
    sys.exit(main())
