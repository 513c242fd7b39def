"""Single steps on scenes that are wrong, built from the devkit's own objects."""

import dataclasses
import gc
import math
import tracemalloc
import weakref

import numpy as np
import pytest
import shapely

from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint, load_checkpoint, save_checkpoint
from simulator_accel import Dataset
from tests.planner.devkit.steps import first_plan, inputs, poses


def with_box(current, x, y):
    from nuplan.common.actor_state.oriented_box import OrientedBox
    from nuplan.common.actor_state.scene_object import SceneObjectMetadata
    from nuplan.common.actor_state.state_representation import StateSE2
    from nuplan.common.actor_state.static_object import StaticObject
    from nuplan.common.actor_state.tracked_objects import TrackedObjects
    from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType

    seen, names = current.history.observations[-1], SceneObjectMetadata(0, f"{x}", 0, f"{x}")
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


def crowded(current):
    now = current.history.ego_states[-1].rear_axle
    for number in range(300):
        with_box(
            current,
            now.x - (8 + number / 10) * math.cos(now.heading),
            now.y - (8 + number / 10) * math.sin(now.heading),
        )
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
    "a box at UTM's zero": (lambda current: with_box(current, 0, 0), "impossibly far"),
    "more boxes than are forecast": (crowded, None),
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
    assert [message.partition(" (")[0] for message in caplog.messages] == [
        "Repaired the route: it names no roadblock of the map"
    ]


@pytest.mark.parametrize("fault", ["shuffled", "repeated", "ending early", "far away"])
def test_a_misleading_route_gives_a_drivable_plan(new_planner, scenario, fault, generated_root):
    (start, current), road_map = inputs(scenario), Dataset(generated_root).episodes()[0].road_map
    route, here = start.route_roadblock_ids, shapely.Point(scenario.initial_ego_state.rear_axle.array - road_map.origin)
    farthest = str(road_map.block_ids[shapely.distance(road_map.block_polygons, here).argmax()])
    route = {
        "shuffled": route[1::2] + route[::2],
        "repeated": route * 2,
        "ending early": route[:1],
        "far away": [farthest],
    }[fault]
    usual = first_plan(new_planner(), start, current)
    plan = first_plan(new_planner(), dataclasses.replace(start, route_roadblock_ids=route), current)
    assert np.abs(plan - usual)[:10, :2].max() < 1.5
    assert np.linalg.norm(np.diff(plan[:, :2], axis=0), axis=1).max() < 3


def test_an_ego_that_faces_the_wrong_way_gets_a_plan_and_a_reason(new_planner, scenario, caplog):
    start, current = inputs(scenario)
    plan = first_plan(new_planner(), start, with_ego(current, (0, 0, math.pi), speed=0))
    assert np.linalg.norm(np.diff(plan[:, :2], axis=0), axis=1).max() < 3
    assert "the ego is not on it" in caplog.messages[0]


def test_a_standing_ego_pulls_away_at_once(new_planner, scenario):
    start, current = inputs(scenario)
    plan = first_plan(new_planner(), start, with_lights(without_boxes(with_ego(current, speed=0))))
    assert np.linalg.norm(plan[1, :2] - plan[0, :2]) < 0.02
    assert 10 * np.linalg.norm(plan[11, :2] - plan[10, :2]) > 0.5


def test_samples_that_are_not_finite_give_the_fallback_and_a_reason(new_planner, scenario, tmp_path, caplog):
    checkpoint = load_checkpoint(bundled_checkpoint())
    checkpoint.model.heads["base"].fc2.weight.data.fill_(3e38)  # finite in the file, but not in the output
    save_checkpoint(tmp_path / "broken", *checkpoint)
    planner = new_planner(checkpoint=tmp_path / "broken")
    assert np.isfinite(first_plan(planner, *inputs(scenario))).all()
    assert (planner.fallback_steps, ["No sample was finite" in message for message in caplog.messages]) == (1, [True])


def test_a_finished_planner_lets_go_of_its_map_and_can_still_plan(new_planner, scenario):
    from nuplan_mdiff_planner.devkit.maps import _load

    planner, (start, current) = new_planner(), inputs(scenario)
    _load.cache_clear()
    plan, road_map = first_plan(planner, start, current), weakref.ref(planner._drive.observer._map)
    planner.generate_planner_report()
    _load.cache_clear()
    gc.collect()
    assert road_map() is None
    assert np.array_equal(poses(planner.compute_trajectory(current)), plan)


def test_finished_planners_hold_next_to_nothing(new_planner, scenario):
    start, current = inputs(scenario)

    def finished():
        planner = new_planner()
        first_plan(planner, start, current)
        planner.generate_planner_report()
        return planner

    kept = [finished()]
    tracemalloc.start()
    kept += [finished() for _ in range(100)]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / 100 < 20_000
    assert len({id(planner._drive.policy.model) for planner in kept}) == 1
