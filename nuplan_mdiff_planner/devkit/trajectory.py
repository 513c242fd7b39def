"""A plan as the devkit wants it."""

from __future__ import annotations

import numpy as np
from nuplan.common.actor_state.car_footprint import CarFootprint
from nuplan.common.actor_state.dynamic_car_state import DynamicCarState
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D, TimePoint
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory

from simulator_accel import STEP_SECONDS

from .encoding import STEP_MICROSECONDS, Knots


def to_trajectory(plan: np.ndarray, now: EgoState, knots: Knots | None = None) -> InterpolatedTrajectory:
    """`plan` is [poses, 3] from the present on, in the map's projected frame. `knots` stand in for its poses."""
    vehicle = now.car_footprint.vehicle_parameters
    to_centre, still = vehicle.rear_axle_to_center, StateVector2D(0.0, 0.0)
    steps = STEP_MICROSECONDS * np.arange(len(plan))
    times, poses = knots or (steps, plan)
    forward = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
    speeds = np.interp(times, steps, np.linalg.norm(np.gradient(plan[:, :2], STEP_SECONDS, axis=0), axis=1))
    centres = poses[:, :2] + to_centre * forward
    rows = np.column_stack([centres, np.arctan2(forward[:, 1], forward[:, 0]), speeds]).tolist()
    return InterpolatedTrajectory(
        [
            EgoState(
                CarFootprint(StateSE2(x, y, heading), vehicle),
                DynamicCarState(to_centre, StateVector2D(speed, 0.0), still),
                tire_steering_angle=0.0,
                is_in_auto_mode=True,
                time_point=TimePoint(now.time_us + time),
            )
            for time, (x, y, heading, speed) in zip(times.tolist(), rows)
        ]
    )
