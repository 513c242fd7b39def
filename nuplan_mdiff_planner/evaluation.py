"""Closed-loop evaluation of a driver in the engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from tqdm import tqdm

from simulator_accel import METRIC, Cache, Episode, Scenarios, Simulation

from .orders import Chauffeur, Receipt
from .policy import FALLBACK, Decision, Driver, Policy
from .scene.context import SceneContext
from .scene.route_context import route_context_for

_BATCHES_HELD = 2


def batch_size(device: str | torch.device) -> int:
    """Scenarios to drive at once. More would fall out of a CPU's cache."""
    return 100 if torch.device(device).type == "cpu" else 1000


class Outcome(NamedTuple):
    """A row for each scenario."""

    metrics: np.ndarray  # [scenarios, METRIC]
    fallback_steps: np.ndarray
    steps: np.ndarray
    collisions: np.ndarray  # [scenarios, 3], as from `Simulation.first_collisions`
    prompts: list[list[str]]  # the outcome of each of the policy's prompts

    @property
    def scores(self) -> np.ndarray:
        return 100 * self.metrics[:, METRIC.score]

    @property
    def fallback_share(self) -> float:
        return float(self.fallback_steps.sum() / max(self.steps.sum(), 1))


def under_orders(driver: Driver, rows: int) -> tuple[Driver, list[list[Receipt]]]:
    """The driver for one batch, which carries out a policy's prompts, and each row's receipts for them."""
    if isinstance(driver, Policy) and driver.prompts:
        driver = Chauffeur(driver, rows)
    return driver, driver.receipts if isinstance(driver, Chauffeur) else [[] for _ in range(rows)]


def closed_loop(simulation: Simulation, driver: Driver) -> Iterator[tuple[SceneContext, Decision]]:
    """Drives every row to its end, yielding each step's scene context and decision before that is carried out."""
    route_context, memory = route_context_for(simulation.scenarios), None
    driver = under_orders(driver, len(simulation.over))[0]
    while not simulation.over.all():
        wishes = driver.wishes if isinstance(driver, (Policy, Chauffeur)) else None
        context = SceneContext(route_context, simulation.observation, simulation.episodes, memory, wishes)
        decision = driver(context)
        yield context, decision
        simulation.step(decision.plan)
        memory = context.scene.memory
        if isinstance(driver, Chauffeur):
            driver.close(simulation.over.nonzero()[:, 0].tolist())


def evaluate(
    episodes: Sequence[Episode] | Cache,
    driver: Driver,
    traffic: str,
    device: str | torch.device = "cpu",
    progress: bool = False,
) -> Outcome:
    """Holds only a few batches of a cache in memory at a time."""
    count = len(episodes)
    fallback_steps, steps, collisions = (np.zeros(shape, np.int64) for shape in (count, count, (count, 3)))
    outcome = Outcome(np.zeros((count, len(METRIC))), fallback_steps, steps, collisions, [[] for _ in range(count)])
    size = batch_size(device)
    with tqdm(
        total=len(episodes), desc="Driving", unit="scenario", disable=None if progress else True, leave=False
    ) as bar:
        for first in range(0, len(episodes), _BATCHES_HELD * size):
            held = {index: episodes[index] for index in range(len(episodes))[first : first + _BATCHES_HELD * size]}
            outcome.steps[list(held)] = [episode.steps for episode in held.values()]
            # Scenarios of a like length go together, so that few rows idle.
            for batch in np.array_split(sorted(held, key=lambda index: held[index].steps), -(-len(held) // size)):
                simulation = Simulation(Scenarios([held[index] for index in batch], device), traffic)
                ordered, receipts = under_orders(driver, len(batch))
                for _, decision in closed_loop(simulation, ordered):
                    outcome.fallback_steps[batch] += ((decision.chosen == FALLBACK) & ~simulation.over).cpu().numpy()
                outcome.metrics[batch] = simulation.metrics().cpu().numpy()
                outcome.collisions[batch] = simulation.first_collisions().cpu().numpy()
                for index, row in zip(batch, receipts):
                    outcome.prompts[index] = [receipt.outcome for receipt in row]
                bar.update(len(batch))
    return outcome


def confidence_interval(values: np.ndarray) -> float:
    """Half the width of the mean's 95% interval, by Student's t. It is 0 for one value."""
    return (
        float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
    )
