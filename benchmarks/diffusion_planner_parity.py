"""The largest differences between our second backbone and Diffusion Planner, with the same weights and noise."""

from __future__ import annotations

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.diffusion_planner_peer import our_planner, their_planner, use_peer, write_random_weights
from benchmarks.engine import spread
from nuplan_mdiff_planner.policy import step_noise
from simulator_accel import Dataset


def differences(ours: Any, theirs: Any, current: Any) -> dict[str, float]:
    """For two initialised planners and one devkit input. Features are normalised; plans are in metres and radians."""
    model, context = ours.config.policy().model, ours._drive.observer.read(current)
    inputs = model.normalised(model.features(context))
    wanted = theirs.observation_normalizer(theirs.planner_input_to_model_inputs(current))
    errors = {
        "agents": inputs.agents - wanted["neighbor_agents_past"],
        "statics": inputs.statics - wanted["static_objects"],
        "lanes": inputs.lanes - wanted["lanes"],
        "limits": inputs.limits - torch.cat([wanted["lanes_speed_limit"], wanted["lanes_has_speed_limit"]], -1),
        "route": inputs.route - wanted["route_lanes"][..., :4],
    }
    noise = step_noise(model, context, model.neighbours + 1, ours.config.seed).roll(1, 1)  # their ego comes first
    with mock.patch("torch.randn", return_value=2 * noise[:, :, 1:]):  # which they halve
        plans = [
            np.array(
                [state.rear_axle.serialize() for state in planner.compute_trajectory(current).get_sampled_trajectory()]
            )
            for planner in (ours, theirs)
        ]
    # Our trajectory has the simulated state at 0.1 s, for exact controllers. The plan has the network's.
    plans[0][1] = ours.latest[1].plan[0, 1].numpy() + [*ours._drive.observer.origin, 0]
    apart = torch.from_numpy(plans[0] - plans[1])
    errors.update(positions=apart[:, :2], headings=(1j * apart[:, 2]).exp().angle())
    return {name: error.abs().max().item() for name, error in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--scenarios", type=int, default=35, help="three frames of each are compared")
    options = parser.parse_args()
    use_peer()
    warnings.simplefilter("ignore")
    from benchmarks.devkit_loop import logged_inputs, open_scenario

    dataset, rows, lit = Dataset(options.data_root), [], 0
    with tempfile.TemporaryDirectory() as folder:
        write_random_weights(Path(folder))
        ours, theirs = our_planner(Path(folder)), their_planner(Path(folder))
        for key in spread(dataset.tagged_scenarios(), options.scenarios):
            scenario = open_scenario(key, dataset.maps_root)
            for planner in (ours, theirs):
                planner.initialize(logged_inputs(scenario)[0])
            for step in np.linspace(0, scenario.get_number_of_iterations() - 2, 3, dtype=int).tolist():
                current = logged_inputs(scenario, step)[1]
                rows.append(differences(ours, theirs, current))
                lit += bool(current.traffic_light_data)
    print(f"{len(rows)} frames, {lit} with lights")
    for name in rows[0]:
        print(f"{name:10}{max(row[name] for row in rows):10.2e}{sum(row[name] > 1e-3 for row in rows):4} over 1e-3")


if __name__ == "__main__":
    main()
