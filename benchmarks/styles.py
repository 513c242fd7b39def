"""How the heads' unchecked plans differ in open loop, on frames spread over a cache's logged drives."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.signal import savgol_filter

from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import Style
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import STATUS, Cache, Simulation
from simulator_accel.columns import STEP_SECONDS
from simulator_accel.episode import INFO


def plan_metrics(plans: torch.Tensor) -> np.ndarray:
    """Each plan's mean speed, absolute acceleration and absolute jerk, filtered as in nuPlan's comfort metric."""
    speed = plans[..., :2].diff(dim=1).norm(dim=-1).numpy() / STEP_SECONDS
    acceleration = savgol_filter(np.diff(speed) / STEP_SECONDS, 8, 2)
    jerk = savgol_filter(acceleration, 15, 2, deriv=1, delta=STEP_SECONDS)
    return np.column_stack([np.abs(signal).mean(axis=1) for signal in (speed, acceleration, jerk)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--frames", type=int, default=2000, help="at least this many")
    options = parser.parse_args()
    data = TrainingSet(Cache(options.cache).episodes())
    policy = PlannerConfig(checkpoint=options.checkpoint, safety_check=False).policy()
    tuned = [Style(strategy=name, intensity=i / 4) for name in policy.model.heads.strategies[1:] for i in range(1, 5)]
    measured: dict[Style, list[np.ndarray]] = {style: [] for style in (Style(), *tuned)}
    simulation, logs = Simulation(data.scenarios), data.scenarios.logs
    stride = max(int(logs.info[:, INFO.steps].sum()) // options.frames, 1)
    for step in range(data.scenarios.most_steps):
        if step % stride == 0:
            context = data.read(simulation).select((~simulation.over).nonzero()[:, 0])
            for style, rows in measured.items():
                policy.set_style(style)
                rows.append(plan_metrics(policy(context).plan))
        simulation.place(
            logs.expert[logs.info[:, INFO.start_frame] + simulation.observation.status[:, STATUS.step] + 1]
        )
    base = np.concatenate(measured[Style()])
    print(f"{len(base)} frames{'m/s':>27}{'m/s2':>17}{'m/s3':>17}")
    for style, rows in measured.items():
        means = np.concatenate(rows).mean(axis=0)
        cells = (f"{mean:8.3f} ({mean / reference - 1:+6.1%})" for mean, reference in zip(means, base.mean(axis=0)))
        print(f"{style.strategy:15}{style.intensity:6.2f}", *cells, sep="")


if __name__ == "__main__":
    main()
