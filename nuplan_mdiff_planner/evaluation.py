"""Closed-loop evaluation of a driver in the engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from simulator_accel import METRIC, Episode, Scenarios, Simulation

from .policy import FALLBACK, Decision, Driver
from .scene.reading import Reading
from .scene.routes import episode_routes

BATCH = 100  # scenarios at once; more fall out of a CPU's cache


class Outcome(NamedTuple):
    """A row for each scenario."""

    metrics: np.ndarray  # [scenarios, METRIC]
    fallback_steps: np.ndarray
    steps: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return 100 * self.metrics[:, METRIC.score]

    @property
    def fallback_share(self) -> float:
        return float(self.fallback_steps.sum() / max(self.steps.sum(), 1))


def closed_loop(simulation: Simulation, driver: Driver) -> Iterator[Decision]:
    """Drives every row to its end, yielding each decision before it is carried out."""
    scenarios = simulation.scenarios
    routes = torch.from_numpy(episode_routes(scenarios.episodes)).to(scenarios.device)[simulation.episodes]
    while not simulation.over.all():
        decision = driver(Reading(scenarios.roads, simulation.observation, routes))
        yield decision
        simulation.step(decision.plan)


def evaluate(
    episodes: Sequence[Episode],
    driver: Driver,
    traffic: str,
    device: str | torch.device = "cpu",
    progress: bool = False,
) -> Outcome:
    outcome = Outcome(np.zeros((len(episodes), len(METRIC))), *np.zeros((2, len(episodes)), np.int64))
    outcome.steps[:] = [episode.steps for episode in episodes]
    # Scenarios of a like length go together, so that few rows idle.
    batches = np.array_split(np.argsort(outcome.steps, kind="stable"), -(-len(episodes) // BATCH))
    total = sum(int(outcome.steps[batch].max()) for batch in batches)
    with tqdm(total=total, desc="Driving", unit="step", disable=None if progress else True, leave=False) as bar:
        for batch in batches:
            simulation = Simulation(Scenarios([episodes[i] for i in batch], device), traffic)
            for decision in closed_loop(simulation, driver):
                outcome.fallback_steps[batch] += ((decision.chosen == FALLBACK) & ~simulation.over).cpu().numpy()
                bar.update()
            outcome.metrics[batch] = simulation.metrics().cpu().numpy()
    return outcome


def confidence_interval(values: np.ndarray) -> float:
    """Half the width of the mean's 95% interval."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
