"""Plans as a receiver rebuilds them from float32 poses."""

import numpy as np
import pytest

from nuplan_mdiff_planner.devkit.encoding import STEP_MICROSECONDS, encode
from simulator_accel import EGO
from simulator_accel.columns import PLAN_POSES, STEP_SECONDS, WHEELBASE
from simulator_accel.vehicle import PROFILE, fit_plan, track_plan

PLACES = {
    "boston": (331_000, 4_690_000),
    "las_vegas": (664_000, 3_997_000),
    "singapore": (365_000, 143_000),
    "where_the_grid_doubles": (2**19, 2**22),
    "origin": (0, 0),
}
SPEEDS = (0, 0.1, 0.5, 2, 6, 15, 30)


def random_plans(place, count=8):
    """Plans that stand, creep, set off, stop and bend, half of them along a grid axis, each with an ego on it."""
    random = np.random.default_rng(0)
    for speed in np.repeat(SPEEDS, count):
        gained = random.choice([0, random.uniform(-3, 1.5)]) * np.minimum(STEP_SECONDS * np.arange(PLAN_POSES - 1), 3)
        steps = STEP_SECONDS * np.maximum(speed + gained, 0)
        sharpest = random.choice([0, 0.15]) / max(1, (steps.max() / 0.45) ** 2)
        curvatures = sharpest * np.sin(random.uniform(0, 7) + steps.cumsum() / random.uniform(8, 30))
        first = random.choice([random.uniform(-np.pi, np.pi), random.integers(-1, 3) * np.pi / 2])
        headings = first + np.append(0, np.cumsum(curvatures * steps))
        path = np.append(0, np.cumsum(steps * np.exp(1j * headings[:-1])))
        start = np.add(PLACES[place], random.uniform(-5, 5, 2))
        plan = np.column_stack([start[0] + path.real, start[1] + path.imag, np.angle(np.exp(1j * headings))])
        ego = np.zeros(len(EGO))
        ego[[EGO.x, EGO.y, EGO.heading, EGO.speed, EGO.steering]] = *plan[0], speed, WHEELBASE * curvatures[0]
        yield plan, ego


def interpolate(wanted, times, poses):
    return np.column_stack([np.interp(wanted, times, row) for row in (*poses[:, :2].T, np.unwrap(poses[:, 2]))])


def received(plan):
    """What the tracker samples: a pose for each step from the first knot on."""
    times, poses = encode(plan)
    return interpolate(np.arange(times[0], times[-1] + 1, STEP_MICROSECONDS), times, poses.astype(np.float32))


def tracked(ego, plan, elapsed):
    """The acceleration and steering angle after one step."""
    ego, profile = ego.copy(), np.zeros((len(PROFILE), len(plan)))
    fit_plan(plan, profile)
    track_plan(ego, plan, profile, elapsed, STEP_SECONDS, WHEELBASE)
    return ego[[EGO.acceleration, EGO.steering]]


@pytest.mark.parametrize("place", PLACES)
def test_the_knots_survive_float32_and_describe_the_whole_plan(place):
    steps = STEP_MICROSECONDS * np.arange(-1, PLAN_POSES)
    for plan, _ in random_plans(place):
        times, poses = encode(plan)
        assert times.dtype == np.int64 and (np.diff(times) > 0).all()
        assert times[0] == steps[0] and times[-1] >= steps[-1]
        assert np.array_equal(poses[:, :2].astype(np.float32), poses[:, :2])
        moments = np.union1d(times, steps)
        exact = interpolate(moments, steps, np.vstack([2 * plan[0] - plan[1], plan]))
        cell, travel = np.spacing(np.float32(np.abs(plan[:, :2]).max() + 1)), np.abs(np.diff(plan[:, :2], axis=0)).max()
        assert np.abs(interpolate(moments, times, poses) - exact)[:, :2].max() <= cell + 0.05 * travel


@pytest.mark.parametrize("place", PLACES)
def test_the_sampled_poses_are_the_plan_and_nearest_where_the_tracker_looks(place):
    for plan, _ in random_plans(place):
        errors = received(plan)[1:] - plan
        offsets = (errors[:, 0] + 1j * errors[:, 1]) * np.exp(-1j * plan[:, 2])
        assert np.abs(offsets).max() < 0.07
        assert abs(offsets[0].imag) < 0.01 and np.abs(offsets[1:].real).max() < 0.01
        assert np.abs(np.exp(1j * errors[:, 2]) - 1).max() < 1e-6


@pytest.mark.parametrize("place", ["boston", "las_vegas"])
def test_the_tracker_acts_as_on_the_exact_plan_and_not_so_on_a_rounded_one(place):
    encoded, rounded = [], []
    for plan, ego in random_plans(place):
        exact = tracked(ego, plan, 0)
        encoded.append(tracked(ego, received(plan), 1) - exact)
        rounded.append(tracked(ego, plan.astype(np.float32).astype(np.float64), 0) - exact)
    assert (np.abs(encoded).max(axis=0) < [0.005, 0.001]).all()
    assert (np.abs(rounded).mean(axis=0) > 5 * np.abs(encoded).mean(axis=0)).all()


@pytest.mark.parametrize("offset", [0, 1e-9, 0.25, 0.4999999])
def test_a_standing_plan_stands(offset):
    plan = np.tile([331_000 + offset, 4_690_000 + offset, np.pi / 2], (PLAN_POSES, 1))
    assert np.ptp(received(plan)[1:], axis=0).max() < 1e-8
