"""Maps that are not the devkit's `NuPlanMap`."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

pytestmark = pytest.mark.filterwarnings("ignore:::nuplan.*")


def offering(get_objects, layers):
    """An `AbstractMap` with only the methods that find objects."""
    from nuplan.common.maps.abstract_map import AbstractMap

    methods = {
        **dict.fromkeys(AbstractMap.__abstractmethods__),
        "map_name": "own",
        "get_available_map_objects": lambda self: layers,
        "get_proximal_map_objects": lambda self, *arguments: get_objects(*arguments),
    }
    return type("OwnMap", (AbstractMap,), methods)()


def planned(planner, start, current):
    planner.initialize(start)
    return np.array([state.rear_axle.array for state in planner.compute_trajectory(current).get_sampled_trajectory()])


def test_the_interface_gives_the_same_plan_as_the_file(new_planner, scenario):
    from benchmarks.devkit_loop import logged_inputs

    start, current = logged_inputs(scenario)
    own = offering(start.map_api.get_proximal_map_objects, start.map_api.get_available_map_objects())
    plans = [planned(new_planner(), one, current) for one in (start, dataclasses.replace(start, map_api=own))]
    np.testing.assert_allclose(*plans, rtol=0, atol=0.05)


def test_lanes_with_text_ids_that_meet_without_connectors_are_followed(new_planner, scenario, caplog):
    from nuplan.common.maps.maps_datatypes import SemanticMapLayer
    from nuplan.planning.simulation.observation.observation_type import DetectionsTracks, TrackedObjects

    from benchmarks.devkit_loop import logged_inputs

    start, current = logged_inputs(scenario)
    for index in range(len(current.history)):
        current.history.observation_buffer[index] = DetectionsTracks(TrackedObjects())
    ego = current.history.ego_states[-1].rear_axle
    headings = ego.heading + np.arange(-20, 200).clip(10, 60) / 100 - 0.1  # a bend to the left
    points = np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
    points += ego.array - points[20]
    lanes = []
    for name, line in (("bend", shapely.LineString(points[30:])), ("start", shapely.LineString(points[:31]))):
        shapes = {"polygon": line.buffer(2, cap_style="flat"), "baseline_path": SimpleNamespace(linestring=line)}
        lanes.append(SimpleNamespace(id=name, get_roadblock_id=name.upper, outgoing_edges=lanes[:], **shapes))
    own = offering(lambda point, radius, layers: {SemanticMapLayer.LANE: lanes}, [SemanticMapLayer.LANE])
    start = dataclasses.replace(start, map_api=own, route_roadblock_ids=["START", "BEND"], mission_goal=None)
    plan = planned(new_planner(), start, dataclasses.replace(current, traffic_light_data=[]))
    assert shapely.distance(shapely.LineString(points), shapely.points(plan)).max() < 0.8
    assert np.linalg.norm(plan[-1] - plan[0]) > 30
    assert not caplog.messages


def test_a_light_without_a_connector_is_left_out(new_planner, scenario, caplog):
    from benchmarks.devkit_loop import logged_inputs

    start, current = logged_inputs(scenario)
    lights = [*current.traffic_light_data, dataclasses.replace(current.traffic_light_data[0], lane_connector_id=None)]
    plans = [
        planned(new_planner(), start, one) for one in (current, dataclasses.replace(current, traffic_light_data=lights))
    ]
    np.testing.assert_array_equal(*plans)
    assert "Left out a traffic light" in caplog.text
