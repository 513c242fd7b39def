"""Small runs of the engine, the policy and each trainer, whose results must not depend on the device."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import tempfile
from pathlib import Path
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from benchmarks.synthetic import Actor, episode, straight_plans
from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint
from nuplan_mdiff_planner.evaluation import closed_loop
from nuplan_mdiff_planner.policy import Policy
from nuplan_mdiff_planner.training.cluster import Cluster
from nuplan_mdiff_planner.training.imitation.recipe import ImitationRecipe
from nuplan_mdiff_planner.training.imitation.trainer import imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.trainer import fine_tune
from nuplan_mdiff_planner.training.run_folder import read_tensors
from nuplan_mdiff_planner.training.style_grpo.reward import read_style
from nuplan_mdiff_planner.training.style_grpo.trainer import GrpoRecipe, tune_style
from simulator_accel import EGO, KIND, TRAFFIC_MODES, Cache, Scenarios, Simulation
from simulator_accel.files import write_episode

_STEPS = 20
_PLANNED_STEPS = 4
_CROWD = [Actor(45, 0, 6), Actor(25, -3.5, 9), Actor(70, 5, 1, -1.5, KIND.pedestrian, 0.6, 0.6)]
_SCENES = [episode(_CROWD, steps=_STEPS, start=(10, 0.3, 0), red_from=-5), episode([Actor(40)], speed=6, steps=_STEPS)]


class Trial(NamedTuple):
    device: torch.device
    start: Checkpoint
    rows: int  # drives side by side

    def simulation(self) -> Simulation:
        traffic = [TRAFFIC_MODES[row // len(_SCENES) % 2] for row in range(self.rows)]
        return Simulation(Scenarios(_SCENES, self.device), traffic, torch.arange(self.rows) % len(_SCENES))


class DrawnOnHost(TorchFunctionMode):
    """Gives every device the CPU's random numbers. CUDA's generator makes others from the same seed."""

    _DRAWS = frozenset({"rand", "randn", "randint", "randperm", "multinomial", "_sample_dirichlet"})

    def __init__(self) -> None:
        super().__init__()
        self._twins: dict[torch.Generator, torch.Generator] = {}

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function.__name__ not in self._DRAWS:
            return function(*args, **kwargs)
        device = kwargs.pop("device", None)
        if isinstance(args[0], Tensor):
            device, args = args[0].device, (args[0].cpu(), *args[1:])
        if (theirs := kwargs.get("generator")) is not None:
            kwargs["generator"] = self._twins.setdefault(theirs, torch.Generator().manual_seed(theirs.initial_seed()))
        return function(*args, **kwargs).to(device or "cpu")


def engine(trial: Trial) -> Tensor:
    simulation, speeds = trial.simulation(), torch.linspace(0, 20, trial.rows, dtype=torch.float64).to(trial.device)
    terms = [simulation.scored_step(straight_plans(simulation.observation.ego, speeds)) for _ in range(_STEPS)]
    seen = simulation.observation
    return torch.cat([part.flatten().double() for part in (*terms, simulation.metrics(), seen.ego, seen.boxes)])


def policy(trial: Trial) -> Tensor:
    """The first step's candidates, and where the chosen plans take the egos."""
    simulation, driver = trial.simulation(), Policy(copy.deepcopy(trial.start.model).to(trial.device))
    decisions = [decision for _, decision in itertools.islice(closed_loop(simulation, driver), _PLANNED_STEPS)]
    return torch.cat([decisions[0].candidates[..., :2].flatten(), simulation.observation.ego[:, : EGO.speed].flatten()])


def _gradients(train: Callable[[Cache, Path], Any]) -> Tensor:
    """The optimisers' running means of the gradient. Weights would say less, since a few updates barely move them."""
    with tempfile.TemporaryDirectory() as folder, DrawnOnHost():
        for number, scene in enumerate(_SCENES):
            write_episode(Path(folder), dataclasses.replace(scene, token=f"{number:016}"))
        train(Cache(folder), Path(folder, "run"))
        state = sorted(read_tensors(Path(folder, "run", "state.safetensors")).items())
        return torch.cat([tensor.flatten() for name, tensor in state if name.endswith("exp_avg") or "momentum" in name])


def imitation(trial: Trial) -> Tensor:
    states = 2 * trial.rows
    recipe = ImitationRecipe(
        rounds=1, first_round_states=states, updates_per_round=3, batch_size=states, bfloat16=False
    )
    return _gradients(lambda cache, run: imitate(cache, cache, recipe, run, trial.start, Cluster(trial.device)))


def planner_rft(trial: Trial) -> Tensor:
    recipe = RftRecipe(selection="all", iterations=1, environments=trial.rows, steps=2, grpo_updates=2, bfloat16=False)
    return _gradients(lambda cache, run: fine_tune(trial.start, cache, cache, recipe, run, Cluster(trial.device)))


def style_grpo(trial: Trial) -> Tensor:
    recipe, style = GrpoRecipe(iterations=1, environments=trial.rows, groups=2, epochs=2), read_style("aggressive")
    return _gradients(lambda cache, run: tune_style(trial.start, cache, style, recipe, run, Cluster(trial.device)))


def _largest(result: Tensor, expected: Tensor) -> float:
    return float((result - expected).abs().max())


def _relative(result: Tensor, expected: Tensor) -> float:
    return float((result - expected).norm() / expected.norm())


class Check(NamedTuple):
    run: Callable[[Trial], Tensor]
    difference: Callable[[Tensor, Tensor], float]
    limit: float


CHECKS = {
    "engine": Check(engine, _largest, 1e-4),  # a box is float32, so its last digit is 0.01 mm
    "policy": Check(policy, _largest, 0.01),  # m
    "imitation": Check(imitation, _relative, 0.05),
    "PlannerRFT": Check(planner_rft, _relative, 0.05),
    "style GRPO": Check(style_grpo, _relative, 0.05),
}
