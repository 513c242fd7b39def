import resource
from pathlib import Path

import numpy as np
import pytest
import shapely

pytest.importorskip("sumo")

from nuplan_mdiff_planner.training.worlds import curves
from nuplan_mdiff_planner.training.worlds.log_file import write_log
from nuplan_mdiff_planner.training.worlds.map_file import write_map
from nuplan_mdiff_planner.training.worlds.sites import CITY_SITES
from nuplan_mdiff_planner.training.worlds.timing import END_FRAME, FRAME_PERIOD, START_FRAME
from nuplan_mdiff_planner.training.worlds.world import World


@pytest.fixture(params=[("town", False), ("town", True), ("highway", False), ("real_roads", None)], ids=str)
def sample(request, drawn):
    kind, keeps_left = request.param
    return drawn(kind, 8, keeps_left)


@pytest.fixture
def world(sample) -> World:
    return sample[0]


def test_lanes_do_not_overlap(world: World) -> None:
    polygons = [lane.polygon for block in world.road_map.roadblocks for lane in block.lanes]

    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum(), abs=1e-3)


def test_lanes_are_listed_from_left_to_right(world: World) -> None:
    for block in world.road_map.roadblocks:
        left = curves.leftward(curves.headings(block.lanes[0].centre)[0])
        starts = np.array([line[0] for lane in block.lanes for line in (lane.left, lane.centre)])
        assert (np.diff(starts @ left) < -1.3).all()


def test_connectors_continue_their_lanes_smoothly(world: World) -> None:
    lanes = {lane.id: lane for block in world.road_map.roadblocks for lane in block.lanes}
    for connector in (each for group in world.road_map.roadblock_connectors for each in group.connectors):
        before, centre, after = (
            lanes[connector.from_lane].centre,
            connector.lane.centre,
            lanes[connector.to_lane].centre,
        )
        assert centre[[0, -1]] == pytest.approx(np.array([before[-1], after[0]]))
        path = np.concatenate([before, centre[1:-1], after])
        assert np.diff(curves.stations(path)).max() <= 1.05
        assert np.abs(np.diff(curves.headings(path))).max() < 0.3


def test_the_ego_drives_its_route_without_slipping_or_touching_anything(sample) -> None:
    world, scenarios = sample
    parts = {part.id: part for part in [*world.road_map.roadblocks, *world.road_map.roadblock_connectors]}

    assert len({scenario.scenario_type for scenario in scenarios}) > 1
    for scenario in scenarios:
        ego = scenario.ego
        route = shapely.union_all([parts[part].polygon for part in scenario.route])
        assert shapely.distance(route, shapely.points(ego.position[START_FRAME:END_FRAME:10, 0])).max() < 1.0
        assert not scenario.others.touches(ego, margin=0.0).any()
        rear_axle = ego.position[:, 0] - 1.461 * curves.direction(ego.heading[:, 0])
        sideways = (np.gradient(rear_axle, FRAME_PERIOD, axis=0) * curves.leftward(ego.heading[:, 0])).sum(axis=1)
        assert np.abs(sideways[START_FRAME:END_FRAME]).max() < 0.3


def test_a_full_disk_is_an_os_error_that_names_the_file(drawn, tmp_path: Path) -> None:
    (world, (scenario, *_)), site = drawn("town", 8, False), CITY_SITES["us-ma-boston"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"could not write .*log\.db"):
            write_log(tmp_path / "log.db", scenario, "town", site)
        with pytest.raises(OSError, match=r"could not write .*map\.gpkg"):
            write_map(tmp_path, "town", world.road_map, site, has_speed_limits=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
