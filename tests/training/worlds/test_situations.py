"""Each situation holds what its name promises, judged from the finished boxes and the map."""

import numpy as np
import pytest
import shapely

from nuplan_mdiff_planner.training.worlds import command, curves, fairness
from nuplan_mdiff_planner.training.worlds.boxes import EGO_SIZE, Boxes
from nuplan_mdiff_planner.training.worlds.lights import AMBER, GREEN, RED
from nuplan_mdiff_planner.training.worlds.network import StopLine
from nuplan_mdiff_planner.training.worlds.situations import KINDS, MIX, SITUATIONS, apportion
from nuplan_mdiff_planner.training.worlds.timing import END_FRAME, FRAME_PERIOD, LOG_STEPS, START_FRAME

DRIVE = slice(START_FRAME, END_FRAME + 1)


def lanes_at(world, point):
    lanes, tree = world.road_map.lane_index
    return [lanes[index] for index in tree.query(shapely.Point(point), predicate="within")]


def stop_lines(world, kind):
    return shapely.union_all([area for area, its_kind in world.road_map.stop_lines.values() if its_kind == kind])


def fronts(ego):
    return ego.position[DRIVE, 0] + curves.direction(ego.heading[DRIVE, 0]) * EGO_SIZE[0] / 2


def way_at(world, ego, frame):
    """Where the ego's centre is: off every lane, in one against its flow, or in one with it."""
    position, heading = ego.position[frame, 0], ego.heading[frame, 0]
    headings = [
        curves.pose_at(lane.centre, curves.locate(lane.centre, position))[1] for lane in lanes_at(world, position)
    ]
    return "off" if not headings else "along" if np.cos(np.array(headings) - heading).max() > 0 else "against"


def in_first_lane(world, scenario):
    """Which boxes reach well into the lane that the ego starts in, or its continuation, before the ego passes them."""
    start = scenario.ego.position[START_FRAME, 0]
    lines = [road.lane_line(lane) for road in world.network.roads for lane in range(road.section.lanes)]
    line = min(map(shapely.LineString, lines), key=shapely.Point(start).distance)
    others = scenario.others
    outlines = shapely.polygons(
        others.corners()[:, others.present.argmax(axis=0), range(len(others.size))].swapaxes(0, 1)
    )
    ahead, _ = others.seen_from(scenario.ego)
    return shapely.dwithin(line, outlines, EGO_SIZE[1] / 2) & (ahead[START_FRAME] > 0) & (ahead[END_FRAME] < -3.0)


@pytest.mark.parametrize(
    ("kind", "way"), [("blockage_next_lane", "along"), ("blockage_shoulder", "off"), ("blockage_opposite", "against")]
)
def test_the_ego_passes_a_blockage_by_the_promised_way(drawn, kind, way):
    world, scenarios = drawn(kind, 6)
    ways = []
    for scenario in scenarios:
        assert not scenario.others.touches(scenario.ego, margin=0.0).any()
        blocking = in_first_lane(world, scenario) & (scenario.others.speed.max(axis=0) < 0.4)
        if blocking.any():  # some egos start on the road before the blockage's
            nearest = scenario.others.distance_to(scenario.ego)[:, blocking].min(axis=1).argmin()
            ways.append(way_at(world, scenario.ego, nearest))

    assert len(ways) >= 3 and ways.count(way) >= 2 and set(ways) <= {way, "along"}


def test_the_ego_overtakes_a_leader_at_half_the_limit(drawn):
    world, scenarios = drawn("slow_leader")
    assert world.has_speed_limits
    for scenario in scenarios:
        limit = lanes_at(world, scenario.ego.position[START_FRAME, 0])[0].speed
        overtaken = in_first_lane(world, scenario) & (scenario.others.category == "vehicle")
        assert scenario.others.speed[DRIVE, overtaken].mean(axis=0) == pytest.approx([limit / 2], rel=0.1)


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("queue_light", StopLine.TRAFFIC_LIGHT),
        ("queue_sign", StopLine.STOP_SIGN),
        ("queue_crossing", StopLine.PED_CROSSING),
    ],
)
def test_a_queuing_ego_stands_behind_a_standing_car_before_its_line(drawn, kind, line):
    world, scenarios = drawn(kind, 2)
    for scenario in scenarios:
        ego, others = scenario.ego, scenario.others
        ahead, left = others.seen_from(ego)
        leaders = others.present & (others.speed < 0.6) & (ahead > 0) & (ahead < 15) & (np.abs(left) < 2.5)
        queuing = (leaders.any(axis=1) & (ego.speed[:, 0] < 0.3))[DRIVE]
        assert queuing.sum() * FRAME_PERIOD > 1.5
        assert shapely.distance(stop_lines(world, line), shapely.points(fronts(ego)[queuing])).min() < 50.0


def test_the_ego_halts_at_a_stop_sign_and_goes_on(drawn):
    world, scenarios = drawn("stop_sign", 2)
    for scenario in scenarios:
        speed = scenario.ego.speed[DRIVE, 0]
        to_sign = shapely.distance(stop_lines(world, StopLine.STOP_SIGN), shapely.points(fronts(scenario.ego)))
        assert speed[0] > 2.0 and speed[to_sign < 4.0].min() < 0.1 and to_sign.min() == 0.0


def test_the_ego_waits_for_people_on_a_crosswalk(drawn):
    world, (scenario,) = drawn("crossing", 1)
    people = scenario.others.only(scenario.others.category == "pedestrian")
    at_line = shapely.dwithin(stop_lines(world, StopLine.PED_CROSSING), shapely.points(fronts(scenario.ego)), 4.0)
    waiting = at_line & (scenario.ego.speed[DRIVE, 0] < 0.3)

    assert (people.distance_to(scenario.ego)[DRIVE][waiting].min(axis=1) < 9.0).mean() > 0.5


def test_roads_that_give_way_have_yield_lines(drawn):
    world, scenarios = drawn("roundabout")
    roads, ring = world.network.roads, world.network.layout.roundabout
    entries = {link.from_road for link in world.network.links if link.to_road in ring} - ring

    assert len(entries) == len(ring) >= 3
    for entry in entries:
        assert stop_lines(world, StopLine.YIELD).contains(shapely.Point(roads[entry].axis[-2:].mean(axis=0)))
    for scenario in scenarios:
        assert shapely.MultiPolygon([roads[index].area() for index in ring]).intersects(
            shapely.multipoints(fronts(scenario.ego))
        )


def test_amber_lasts_three_to_five_seconds_between_green_and_red(drawn):
    world, scenarios = drawn("signals", 5)
    for connector in world.road_map.signals():
        cycle = np.roll(connector.signal.cycle, -(connector.signal.cycle == GREEN).argmax())
        edges = np.flatnonzero(np.diff(cycle == AMBER, append=False))
        assert set(np.diff(edges)[::2]) <= {3, 4, 5}
    reported = np.concatenate([colours for scenario in scenarios for colours in scenario.signals.values()])

    assert {GREEN, AMBER, RED} < set(reported)


def test_forced_lane_changes_start_in_a_lane_that_leaves_the_route_and_differ_in_density(drawn):
    crowds = []
    for density in ("light", "dense"):
        world, scenarios = drawn(f"lane_change_{density}", 4)
        crowd = 0
        for scenario in scenarios:
            on_route = [group for group in world.road_map.roadblock_connectors if group.id in scenario.route]
            reached = {lane.id for lane in lanes_at(world, scenario.ego.position[START_FRAME, 0])}
            for group in on_route:
                reached |= {each.to_lane for each in group.connectors if reached & {each.from_lane, each.lane.id}}
            last_block = next(block for block in world.road_map.roadblocks if block.id == scenario.route[-1])
            assert not reached & {lane.id for lane in last_block.lanes}
            ahead, left = scenario.others.seen_from(scenario.ego)
            crowd += ((np.abs(ahead) < 40) & (np.abs(left) < 6) & (scenario.others.speed > 3))[START_FRAME].sum()
        crowds.append(crowd)

    assert crowds[1] > 1.5 * crowds[0]


def test_a_u_turn_ends_facing_back(drawn):
    for scenario in drawn("u_turn")[1]:
        assert abs(np.diff(scenario.ego.heading[[START_FRAME, END_FRAME], 0])) == pytest.approx(np.pi, abs=0.5)


def test_the_ego_joins_the_road_from_a_forecourt(drawn):
    world, scenarios = drawn("off_lane_forecourt", 5)
    for scenario in scenarios:
        assert world.road_map.drivable_area().contains(shapely.Point(scenario.ego.position[START_FRAME, 0]))
        assert [way_at(world, scenario.ego, frame) for frame in (START_FRAME, END_FRAME)] == ["off", "along"]


@pytest.mark.parametrize(("ahead", "is_fair"), [(0.0, False), (18.0, False), (38.0, True)])
def test_a_parked_car_that_reactive_traffic_moves_into_the_way_must_leave_room_to_stop(drawn, ahead, is_fair):
    world, _ = drawn("slow_leader")
    road = max(world.network.roads, key=lambda road: road.length)
    # The ego hugs one side of its lane, and a narrow vehicle stands just inside the other.
    position, heading = curves.pose_at(road.lane_line(0.2), 10.0 + 10.0 * 0.2 * np.arange(LOG_STEPS)[:, None])
    present = np.ones(heading.shape, dtype=bool)
    ego = Boxes(
        np.array(["vehicle"]), np.array([EGO_SIZE]), position, heading, 10.0 * curves.direction(heading), present
    )
    point, turn = curves.pose_at(road.lane_line(-0.49), 34.0 + ahead)

    def is_safe(category):
        box = Boxes.standing(np.array([category]), np.array([[4.0, 0.6, 1.5]]), np.array([[*point, turn]]), LOG_STEPS)
        return fairness.is_safe(world.road_map, ego, box)

    assert is_safe("barrier")
    assert is_safe("vehicle") == is_fair


def test_the_mix_has_every_kind_and_grows_without_losing_any():
    small, large = apportion(MIX, 100, False), apportion(MIX, 1000, False)

    assert set(small) == set(KINDS) and sum(small.values()) == 100
    assert large == {kind: round(10 * percent) for kind, percent in SITUATIONS[MIX].items()}
    assert all(count <= apportion(MIX, 101, False)[kind] for kind, count in small.items())


def test_the_help_lists_every_situation():
    assert command._SITUATIONS.split(", ") == list(SITUATIONS)


def test_situations_that_cannot_be_made_are_refused_by_name():
    with pytest.raises(ValueError, match=r"no situation 'que'.* queue"):
        apportion("que", 1, False)
    with pytest.raises(ValueError, match="u_turn has roads of its own"):
        apportion("u_turn", 1, True)
