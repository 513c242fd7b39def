import dataclasses

import numpy as np
import pytest

from benchmarks.synthetic import episode
from nuplan_mdiff_planner.scene.routes import ROUTE, repair_route
from simulator_accel import Dataset
from simulator_accel.road_queries import NONE


def blocks_of(scene, route, goal=None):
    goal = scene.goal if goal is None else goal
    table, faults = repair_route(scene.road_map, route, scene.expert[scene.start], goal)
    return {str(block) for block in scene.road_map.block_ids[scene.road_map.lane_blocks[table[:, ROUTE.lane]]]}, faults


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        (("1", "5", "3"), None),
        (("3", "1", "5"), None),
        (("1", "1", "5", "3", "5"), None),
        (("1", "3"), "it has gaps"),
        (("1", "5", "404", "3"), "it names roadblocks that the map lacks"),
        (("3",), "the ego is not on it"),
        (("",), "it names no roadblock of the map"),
        (("None",), "it names no roadblock of the map"),
    ],
)
def test_faulty_routes_are_mended_and_named(route, fault):
    blocks, faults = blocks_of(episode(), route)
    assert blocks == {"1", "5", "3"}
    assert faults == ([fault] if fault else [])


def test_no_route_and_no_goal_gives_an_empty_table():
    assert blocks_of(episode(), (), np.zeros((0, 2)))[0] == set()


def test_gaps_in_generated_routes_are_bridged(generated_root):
    for scene in Dataset(generated_root).episodes():
        assert blocks_of(scene, (*scene.route[::2], scene.route[-1]))[0] >= set(scene.route)


def test_a_looping_route_is_followed_round_its_loop():
    scene = episode()
    # Roadblock 6 now turns from the end of 3 back to the start of 1.
    road_map = dataclasses.replace(scene.road_map, connections=np.array([[0, 3], [1, 4], [3, 0]]))
    table = repair_route(road_map, ("1", "5", "3", "6", "1", "5"), scene.expert[scene.start], scene.goal)[0]
    following = dict(table[:, [ROUTE.lane, ROUTE.next]].tolist())
    assert (following[0], following[6], following[3]) == (6, 3, NONE)
