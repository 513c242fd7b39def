import numpy as np
import pytest
import torch

from nuplan_mdiff_planner.devkit.tail import with_forecast
from nuplan_mdiff_planner.safety.check import first_steps
from nuplan_mdiff_planner.scene.layout import LINE, STATIONS
from simulator_accel import EGO, PLAN_POSES

TIMES = np.arange(PLAN_POSES) / 10


def forecast(speed, acceleration, ceiling=30.0):
    """A plan along the x axis, from an ego that holds its speed, and what is made of it."""
    plan, ego, line = np.zeros((PLAN_POSES, 3)), np.zeros(len(EGO)), np.zeros((STATIONS, len(LINE)))
    plan[:, 0], ego[EGO.speed] = speed * TIMES + acceleration * TIMES**2 / 2, speed
    line[:, LINE.x], line[:, LINE.ceiling] = np.arange(STATIONS), ceiling
    return ego, plan, with_forecast(plan, ego, line)


def test_the_forecast_keeps_nearer_the_present_pace_and_the_tracker_does_not_notice():
    ego, plan, later = forecast(8, 1.5)
    np.testing.assert_array_equal(later[:21], plan[:21])
    assert (np.diff(later[:, 0]) <= np.diff(plan[:, 0]) + 1e-9).all()
    assert 8 * 8 < later[-1, 0] < plan[-1, 0] - 15
    driven = first_steps(torch.tensor(np.array([ego, ego])), torch.tensor(np.array([plan, later])), 3.089)
    np.testing.assert_allclose(*driven, rtol=0, atol=1e-3)


@pytest.mark.parametrize(("speed", "acceleration"), [(0, 0), (12, 0), (12, -1.4), (0, 0.6), (1, -0.5)])
def test_plans_that_hold_brake_or_pull_away_gently_stay_as_they_are(speed, acceleration):
    _, plan, later = forecast(speed, acceleration)
    np.testing.assert_allclose(later, plan, rtol=0, atol=1e-6)


def test_the_unchecked_seconds_stop_at_a_stop_line():
    _, plan, later = forecast(4, 0, ceiling=np.sqrt(2 * 2.0 * (29 - np.arange(STATIONS)).clip(0)))
    np.testing.assert_allclose(later[:61], plan[:61], rtol=0, atol=1e-6)
    assert later[-1, 0] < 29.5 < plan[-1, 0]
