"""Turns the devkit's planner inputs into the arrays that the engine would give."""

from __future__ import annotations

import functools
import logging
from typing import Any

import numpy as np
import torch
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType
from nuplan.planning.simulation.planner.abstract_planner import PlannerInitialization, PlannerInput

from simulator_accel import (
    BOX,
    COLOUR,
    EGO,
    HISTORY_FRAMES,
    KIND,
    STATUS,
    STEP_SECONDS,
    Observation,
    RoadMap,
    to_device,
)
from simulator_accel.files import localise_boxes, localise_lights
from simulator_accel.kernel_api import NONE, PACIFICA, Roads, Vehicle

from ..scene.context import SceneContext
from ..scene.layout import OWN
from ..scene.memory import blank_memory
from ..scene.route_context import RouteContext
from ..scene.routes import ROUTE, repair_route
from .encoding import STEP_MICROSECONDS
from .map_objects import lane_number
from .maps import load_map

logger = logging.getLogger(__name__)

_KINDS = {kind: getattr(KIND, kind.fullname, KIND.generic_object) for kind in TrackedObjectType}


def ego_row(state: EgoState) -> np.ndarray:
    """[EGO] in the map's projected frame."""
    motion, steering = state.dynamic_car_state, state.tire_steering_angle
    velocity, acceleration = motion.rear_axle_velocity_2d, motion.rear_axle_acceleration_2d
    # A state that was interpolated from a trajectory has lost its yaw rate.
    yaw_rate = (
        motion.angular_velocity
        or velocity.x * float(np.tan(steering)) / state.car_footprint.vehicle_parameters.wheel_base
    )
    turning = steering, yaw_rate, motion.angular_acceleration
    return np.array([*state.rear_axle.serialize(), velocity.x, acceleration.x, *turning, velocity.y, acceleration.y])


def _vehicle(state: EgoState) -> Vehicle:
    sizes = state.car_footprint.vehicle_parameters
    return Vehicle(*map(float, (sizes.front_length, sizes.rear_axle_to_center, sizes.half_width, sizes.wheel_base)))


class Observer:
    """For one scenario."""

    def __init__(self, initialization: PlannerInitialization, device: torch.device) -> None:
        self._map_api, self._device = initialization.map_api, device
        self.origin = self._map.origin
        self._block_ids = tuple(str(block_id) for block_id in initialization.route_roadblock_ids or ())
        goal = initialization.mission_goal
        self._goal = np.reshape([] if goal is None else [goal.x, goal.y], (-1, 2)) - self.origin
        self._route: np.ndarray | None = None
        self._tracks: dict[str, int] = {}
        self._frames: dict[int, np.ndarray] = {}
        self._noted: set[str] = set()
        self._vehicle, self._memory = PACIFICA, blank_memory(1, device)
        self._first_time = self._first_step = 0
        self.seconds = 0.0  # since the first step

    @functools.cached_property
    def _loaded(self) -> tuple[RoadMap, Roads]:
        return load_map(self._map_api, self._device)

    @property
    def _map(self) -> RoadMap:
        return self._loaded[0]

    def empty_scene(self) -> SceneContext:
        """An empty scene, with arrays of the same types as a real one's."""
        route = np.zeros((0, len(ROUTE)), np.int32)
        return self._context(np.zeros(len(EGO)), np.zeros((HISTORY_FRAMES, 1, len(BOX)), np.float32), [], 0, route)

    def read(self, current: PlannerInput, wishes: torch.Tensor | None = None) -> SceneContext:
        now = current.history.ego_states[-1]
        ego = self._ego(current.history)
        if self._route is None:
            self._first_time, self._first_step = now.time_us, current.iteration.index
            self._route, faults = repair_route(self._map, self._block_ids, ego, self._goal)
            if faults:
                self.note(f"Repaired the route: {'; '.join(faults)}")
        self._vehicle = _vehicle(now)  # a logged state is always the Pacifica's, so it may change after the first step
        self.seconds = (now.time_us - self._first_time) * 1e-6
        lights = [
            (lane_number(light.lane_connector_id), getattr(COLOUR, light.status.name.lower()))
            for light in current.traffic_light_data or ()
        ]
        if any(lane not in self._map.lane_index for lane, _ in lights):
            self.note("Left out a traffic light whose connector is not in the map")
        step = self._first_step + round(self.seconds / STEP_SECONDS)  # the simulation may run at another rate
        context = self._context(ego, self._boxes(current.history, step), lights, step, self._route, wishes)
        self._memory, own = context.scene.memory, context.scene.own[0].tolist()
        if own[OWN.lost]:
            self.note("No lane near the ego runs its way, so it keeps its heading")
        if own[OWN.held_by] != NONE:
            self.note("The ego touches an object, so it stops")
        return context

    def note(self, reason: str) -> None:
        """Logs each reason once in a scenario. A planner is not told its token, so the map and time name it."""
        if reason not in self._noted:
            self._noted.add(reason)
            logger.warning("%s (%s, in the scenario that starts at %d)", reason, self._map.name, self._first_time)

    def release(self) -> None:
        """Lets go of the map and the boxes. Another step would get them back."""
        vars(self).pop("_loaded", None)
        self._tracks, self._frames = {}, {}

    def _ego(self, history: Any) -> np.ndarray:
        ego = ego_row(history.ego_states[-1])
        if not np.isfinite(ego).all():
            # To a moving car, a plan that starts from rest is an order to brake.
            self.note("The ego's state is not finite, so it is taken to stand at its last finite pose")
            poses = [state.rear_axle.serialize() for state in history.ego_states]
            finite = [pose for pose in poses if np.isfinite(pose).all()]
            if not finite:
                raise ValueError("the ego has no finite pose in its history")
            ego = np.pad(finite[-1], (0, len(EGO) - EGO.speed))
        ego[[EGO.x, EGO.y]] -= self.origin
        return ego

    def _context(
        self,
        ego: np.ndarray,
        boxes: np.ndarray,
        lights: list[tuple[int, int]],
        step: int,
        route: np.ndarray,
        wishes: torch.Tensor | None = None,
    ) -> SceneContext:
        rows = localise_lights(lights, self._map)
        status = np.zeros((1, len(STATUS)), np.int32)
        status[0, [STATUS.step, STATUS.slots, STATUS.lights]] = step, boxes.shape[1], len(rows)
        seen = Observation(ego[None], boxes[None], np.concatenate([rows, np.zeros((1, 2), np.int32)])[None], status)
        route_context = RouteContext(self._loaded[1], [self._map], [self._block_ids], [route], self._vehicle)
        route_indices = torch.zeros(1, dtype=torch.int64, device=self._device)
        return SceneContext(route_context, to_device(seen, self._device), route_indices, self._memory, wishes)

    def _boxes(self, history: Any, step: int) -> np.ndarray:
        """The ring of boxes, resampled to 10 Hz whatever the history's rate and length."""
        observations = {state.time_us: seen for state, seen in zip(history.ego_states, history.observations)}
        times = np.array(list(observations))
        errors = np.abs(
            times - (history.ego_states[-1].time_us - STEP_MICROSECONDS * np.arange(HISTORY_FRAMES))[:, None]
        )
        ages = np.flatnonzero(errors.min(axis=1) <= STEP_MICROSECONDS / 2)
        used = times[errors.argmin(axis=1)[ages]].tolist()
        self._frames = {
            time: self._frames[time] if time in self._frames else self._convert(observations[time]) for time in used
        }
        frames = [self._frames[time] for time in used]
        rows = np.concatenate(frames)
        tracks, slots = np.unique(rows[:, BOX.track], return_inverse=True)
        boxes = np.zeros((HISTORY_FRAMES, max(len(tracks), 1), len(BOX)), np.float32)
        boxes[np.repeat((step - ages) % HISTORY_FRAMES, [len(frame) for frame in frames]), slots] = rows
        return boxes

    def _convert(self, observation: Any) -> np.ndarray:
        rows = []
        for tracked in observation.tracked_objects:
            box, velocity = tracked.box, tracked.velocity
            centre, track = box.center, self._tracks.setdefault(tracked.track_token or tracked.token, len(self._tracks))
            kind = _KINDS[tracked.tracked_object_type]
            rows.append(
                (1, centre.x, centre.y, centre.heading, velocity.x, velocity.y, box.length, box.width, kind, track)
            )
        boxes = localise_boxes(np.array(rows, np.float64).reshape(-1, len(BOX)), self.origin)
        if not boxes[:, BOX.present].all():
            self.note("Left out a box that is not finite, or impossibly far")
        return boxes
