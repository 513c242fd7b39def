"""Drives a planner one step at a time. The devkit must be importable by then."""

import numpy as np


def inputs(*arguments):
    from benchmarks.devkit_loop import logged_inputs

    return logged_inputs(*arguments)


def poses(trajectory):
    states = trajectory.get_sampled_trajectory()
    assert np.diff([state.time_us for state in states]).tolist() == [100_000] * 80
    return np.array([state.rear_axle.serialize() for state in states])


def first_plan(planner, start, current):
    planner.initialize(start)
    return poses(planner.compute_trajectory(current))
