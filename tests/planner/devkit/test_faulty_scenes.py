"""Single steps on scenes that are wrong, built from the devkit's own objects."""

import dataclasses
import gc
import math
import tracemalloc

import numpy as np
import pytest

from tests.planner.devkit.steps import first_plan, inputs, poses


def with_box(current, x, y):
    from nuplan.common.actor_state.oriented_box import OrientedBox
    from nuplan.common.actor_state.scene_object import SceneObjectMetadata
    from nuplan.common.actor_state.state_representation import StateSE2
    from nuplan.common.actor_state.static_object import StaticObject
    from nuplan.common.actor_state.tracked_objects import TrackedObjects
    from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType

    seen, names = current.history.observations[-1], SceneObjectMetadata(0, "extra", 0, "extra")
    extra = StaticObject(TrackedObjectType.BARRIER, OrientedBox(StateSE2(x, y, 0), 1, 1, 1), names)
    current.history.observation_buffer[-1] = type(seen)(TrackedObjects([*seen.tracked_objects, extra]))
    return current


def with_ego(current, shift=(0, 0, 0), speed=5.0):
    from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D

    now = current.history.ego_states[-1]
    pose, vehicle = StateSE2(*np.add(now.rear_axle.serialize(), shift)), now.car_footprint.vehicle_parameters
    current.history.ego_state_buffer[-1] = now.build_from_rear_axle(
        pose, StateVector2D(speed, 0), StateVector2D(0, 0), 0, now.time_point, vehicle
    )
    return current


def with_lights(current, *changes):
    """Each change makes a copy of every light."""
    from nuplan.common.maps.maps_datatypes import TrafficLightStatusType

    lights = [
        dataclasses.replace(
            light, status=TrafficLightStatusType[status], lane_connector_id=light.lane_connector_id + shift
        )
        for status, shift in changes
        for light in current.traffic_light_data
    ]
    return dataclasses.replace(current, traffic_light_data=lights)


def without_boxes(current):
    for i, seen in enumerate(current.history.observations):
        current.history.observation_buffer[i] = type(seen)(type(seen.tracked_objects)([]))
    return current


def repeating_a_timestamp(current):
    current.history.ego_state_buffer[0] = current.history.ego_states[1]
    return current


FAULTS = {
    "off the map": (lambda current: with_ego(current, (9000, 9000, 0)), "No lane near the ego"),
    "a pose that is not finite": (lambda current: with_ego(current, (math.nan, 0, 0)), "state is not finite"),
    "a speed that is not finite": (lambda current: with_ego(current, speed=math.inf), "state is not finite"),
    "a box that is not finite": (lambda current: with_box(current, math.nan, 0), "box that is not finite"),
    "a box at the rear axle": (
        lambda current: with_box(current, *current.history.ego_states[-1].rear_axle.array),
        "touches",
    ),
    "lights of another map": (lambda current: with_lights(current, ("RED", 10**7)), "connector is not in the map"),
    "unknown lights": (lambda current: with_lights(current, ("UNKNOWN", 0)), None),
    "no lights": (with_lights, None),
    "no boxes": (without_boxes, None),
    "a repeated timestamp": (repeating_a_timestamp, None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_scene_gives_a_drivable_plan_and_one_reason(new_planner, scenario, fault, caplog):
    (damage, reason), planner = FAULTS[fault], new_planner()
    first_plan(planner, *inputs(scenario))
    for step in (1, 2):
        plan = poses(planner.compute_trajectory(damage(inputs(scenario, step)[1])))
        assert np.linalg.norm(np.diff(plan[:, :2], axis=0), axis=1).max() < 3
    assert [reason in message for message in caplog.messages] == [True] * bool(reason)


def test_a_state_that_is_not_finite_leads_to_braking(new_planner, scenario):
    start, current = inputs(scenario)
    plan = first_plan(new_planner(), start, with_ego(current, (math.nan, 0, 0), speed=10))
    assert 10 * np.linalg.norm(plan[11, :2] - plan[10, :2]) < 3  # the speed that the tracker aims for


def test_a_box_that_is_not_finite_changes_nothing(new_planner, scenario):
    start, current = inputs(scenario)
    usual = first_plan(new_planner(), start, current)
    assert np.array_equal(first_plan(new_planner(), start, with_box(current, math.nan, 0)), usual)


def test_red_wins_over_a_conflicting_green(new_planner, scenario):
    start, current = inputs(scenario)
    red, green, both = (
        first_plan(new_planner(), start, with_lights(current, *changes))
        for changes in ([("RED", 0)], [("GREEN", 0)], [("GREEN", 0), ("RED", 0)])
    )
    assert np.array_equal(both, red)
    assert not np.array_equal(both, green)


@pytest.mark.parametrize("route", [[], [""], ["None"], ["987654321"]])
def test_a_useless_route_gives_a_plan_and_one_reason(new_planner, scenario, route, caplog):
    (start, current), planner = inputs(scenario), new_planner()
    start = dataclasses.replace(start, route_roadblock_ids=route, mission_goal=None)
    plan = first_plan(planner, start, dataclasses.replace(current, traffic_light_data=None))
    planner.compute_trajectory(inputs(scenario, 1)[1])
    assert np.isfinite(plan).all()
    assert caplog.messages == ["Repaired the route: it names no roadblock of the map"]


def test_finished_planners_hold_next_to_nothing(new_planner, scenario):
    start, current = inputs(scenario)

    def finished():
        planner = new_planner()
        first_plan(planner, start, current)
        planner.generate_planner_report()
        return planner

    kept = [finished()]
    tracemalloc.start()
    kept += [finished() for _ in range(20)]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / 20 < 20_000
    assert len({id(planner._policy.model) for planner in kept}) == 1
