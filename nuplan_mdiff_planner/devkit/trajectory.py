"""A plan as the devkit wants it."""

from __future__ import annotations

import numpy as np
import torch
from nuplan.common.actor_state.car_footprint import CarFootprint
from nuplan.common.actor_state.dynamic_car_state import DynamicCarState
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D, TimePoint
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory

from simulator_accel import EGO, STEP_SECONDS

from ..safety.check import first_steps
from .encoding import STEP_MICROSECONDS, Knots
from .observer import ego_row

_LEAST_SPEED = 0.1  # m/s; a slower plan's turning says nothing about the steering


def planned_states(plan: np.ndarray, now: EgoState) -> np.ndarray:
    """[poses, EGO] for a plan [poses, 3] in the map's projected frame.

    The state after 0.1 s is the one that the safety check simulated. A controller that follows the trajectory exactly
    goes there and then asks for a new plan, so it drives what was checked, as nuPlan's tracker does.
    """
    wheelbase, heading = now.car_footprint.vehicle_parameters.wheel_base, np.unwrap(plan[:, 2])
    moves = np.diff(plan[:, :2], axis=0) / STEP_SECONDS
    speeds = moves[:, 0] * np.cos(heading[:-1]) + moves[:, 1] * np.sin(heading[:-1])
    states = np.zeros((len(plan), len(EGO)))
    states[:, : EGO.speed], states[:, EGO.speed] = plan, np.append(speeds, speeds[-1])
    states[:, [EGO.acceleration, EGO.yaw_rate]] = np.gradient([states[:, EGO.speed], heading], STEP_SECONDS, axis=1).T
    moving = np.abs(states[:, EGO.speed]) > _LEAST_SPEED
    states[moving, EGO.steering] = np.arctan(wheelbase * states[moving, EGO.yaw_rate] / states[moving, EGO.speed])
    ego = ego_row(now)
    if np.isfinite(ego).all():
        states[0, EGO.speed :] = ego[EGO.speed :]
        states[1] = first_steps(torch.from_numpy(ego[None]), torch.from_numpy(plan[None]), wheelbase)[0].numpy()
    return states


def to_trajectory(plan: np.ndarray, now: EgoState, knots: Knots | None = None) -> InterpolatedTrajectory:
    """`plan` is [poses, 3] from the present on, in the map's projected frame. `knots` stand in for its poses."""
    vehicle, states = now.car_footprint.vehicle_parameters, planned_states(plan, now)
    to_centre, steps = vehicle.rear_axle_to_center, STEP_MICROSECONDS * np.arange(len(plan))
    times, poses = knots or (steps, states[:, : EGO.speed])
    forward = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
    motion = (np.interp(times, steps, states[:, i]) for i in (EGO.speed, EGO.acceleration, EGO.steering, EGO.yaw_rate))
    rows = np.column_stack([poses[:, :2] + to_centre * forward, np.arctan2(forward[:, 1], forward[:, 0]), *motion])
    return InterpolatedTrajectory(
        [
            EgoState(
                CarFootprint(StateSE2(x, y, heading), vehicle),
                DynamicCarState(to_centre, StateVector2D(speed, 0.0), StateVector2D(acceleration, 0.0), yaw_rate),
                tire_steering_angle=steering,
                is_in_auto_mode=True,
                time_point=TimePoint(now.time_us + time),
            )
            for time, (x, y, heading, speed, acceleration, steering, yaw_rate) in zip(times.tolist(), rows.tolist())
        ]
    )
