"""Drives that SUMO's drivers will not make. Each script returns None where the world has no place for it."""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from . import obstructions
from .boxes import EGO_SIZE
from .kerbside import car_size
from .network import Road
from .perception import RANGE
from .scenario import Take
from .stage import BUSY, LIGHT, Stage, draw_road
from .tracks import LOGGED, TIMES
from .world import World

_EGO_LENGTH, _EGO_WIDTH, _ = EGO_SIZE
_LEAD_IN = -TIMES[0]  # s that a script runs before its scenario starts
_SQUEEZING_SPEED = 5.5  # m/s; from 6 m/s against the flow, nuPlan's score is zero
_OBSTRUCTIONS = (obstructions.parked_cars, obstructions.cones, obstructions.road_works, obstructions.crash)


class Way(Enum):
    """By which a blockage is passed."""

    NEXT_LANE = auto()
    SHOULDER = auto()
    OPPOSITE = auto()
    SINGLE_TRACK = auto()  # partly in the opposite lane, along a row of parked cars


def _next_lane(rng: np.random.Generator, road: Road) -> tuple[int, int]:
    """A lane, and the side of its neighbour: 1 away from the kerb, -1 towards it."""
    outer = int(rng.integers(road.section.lanes - 1)) * (rng.random() < 0.5)
    return (outer, 1) if rng.random() < 0.7 else (outer + 1, -1)


def _offers(world: World, index: int, road: Road, way: Way) -> bool:
    if road.length < 70.0 or road.section.is_fast:
        return False
    if way is Way.NEXT_LANE:
        return road.section.lanes > 1
    if way is Way.SHOULDER:
        return road.section.lanes == 1 and road.section.shoulder > 1.7
    return road.section.lanes == 1 and world.network.oncoming(index, road.length / 2) is not None


def _obstruct(
    rng: np.random.Generator, stage: Stage, way: Way, side: int
) -> tuple[str, list[obstructions.Prop], float]:
    """The scenario type, the props with `back` measured from the lane's centre, and how far they reach past it."""
    section = stage.road.section
    half = section.lane_width / 2
    if way is Way.SINGLE_TRACK:
        scenario_type, props = obstructions.parked_row(rng)
        reach = rng.uniform(0.7, 1.3) - half
    else:
        scenario_type, props = _OBSTRUCTIONS[rng.choice(4, p=[0.4, 0.2, 0.22, 0.18])](rng)
        most = half + section.shoulder - _EGO_WIDTH - 0.9 if way is Way.SHOULDER else half - 0.2
        reach = rng.uniform(min(half - 1.9, most), most)
    # Towards a kerb the props may overhang the lane; towards other traffic they may not.
    room = half + 1.5 * (stage.lane == 0 and side == 1)
    props = [prop._replace(back=min(prop.back - reach, room - prop.extent[1])) for prop in props]
    return scenario_type, props, -min(prop.back for prop in props)


def blockage(rng: np.random.Generator, world: World, way: Way) -> Take | None:
    """The ego passes something that stands in its lane: at once, after waiting for traffic, or from rest."""
    index = draw_road(rng, world, lambda index, road: _offers(world, index, road, way))
    if index is None:
        return None
    road = world.network.roads[index]
    lane, side = _next_lane(rng, road) if way is Way.NEXT_LANE else (0, -1 if way is Way.SHOULDER else 1)
    stage = Stage(rng, world, index, lane)
    scenario_type, props, reach = _obstruct(rng, stage, way, side)
    length = max(prop.along + prop.extent[0] / 2 for prop in props)
    aside = reach + _EGO_WIDTH / 2 + rng.uniform(0.5, 0.7)
    aside = max(aside, road.section.lane_width) if way is Way.NEXT_LANE else aside

    from_rest, waits = rng.random() < 0.18, way is not Way.SHOULDER and rng.random() < 0.55
    speed = min(road.section.speed, 11.0 if waits else np.inf)
    passing_speed = speed if way is Way.NEXT_LANE else min(speed, _SQUEEZING_SPEED)
    ramp = rng.uniform(9.0, 14.0) if from_rest or waits else passing_speed * rng.uniform(2.6, 3.4)
    ramp_and_more = ramp + _EGO_LENGTH
    if road.length < 2 * ramp_and_more + length:
        return None
    near_end = rng.uniform(stage.start + ramp_and_more, stage.end - ramp_and_more - length)
    leave = near_end - ramp - rng.uniform(0.0, 1.5)
    back = near_end + length + rng.uniform(1.0, 3.0)
    slowing = (speed**2 - (0.0 if waits else passing_speed**2)) / 3.5
    start = leave if from_rest else leave - slowing - speed * (_LEAD_IN + rng.uniform(0.0, 1.5))
    if start < 0.0:
        return None

    path = stage.track.detour(stage.left(side * aside), leave, back, ramp).slowed(speed, -1.0, leave)
    path = path.slowed(passing_speed, leave, back + ramp)
    until = rng.uniform(3.0, 7.5) if waits else rng.uniform(0.8, 1.5) if from_rest else -np.inf
    stations = stage.drive_ego(path, start, leave, until, from_rest=from_rest)
    if stations[LOGGED][-3, 0] < back + ramp / 2:
        return None
    for prop in props:
        stage.place(
            prop.category, prop.size, near_end + prop.along, -side * (prop.back + prop.extent[1] / 2), prop.turn
        )
    if rng.random() < 0.3 and start > 0.0:
        barrier = np.minimum(stations[:, 0] - _EGO_LENGTH, leave)
        behind = np.array([start - 8.0 - 2.5 * speed * (not from_rest)])
        stage.add_vehicle(stage.track.drive(stage.clock, behind, np.full(1, 0.8), barrier, from_rest=from_rest))
    lanes = {other: LIGHT for other in range(road.section.lanes) if other != lane}
    if waits and way is Way.NEXT_LANE:
        lanes[lane + side] = BUSY
    stage.add_traffic(near_end, lanes, BUSY if way is Way.SHOULDER or (waits and not lanes) else LIGHT)
    return stage.take(scenario_type, path, stations)


def slow_leader(rng: np.random.Generator, world: World) -> Take | None:
    """The ego overtakes a car at half the limit, by a free lane."""
    index = draw_road(rng, world, lambda _, road: road.section.lanes > 1 and road.length > 12.0 * road.section.speed)
    if index is None:
        return None
    road = world.network.roads[index]
    limit, (lane, side) = road.section.speed, _next_lane(rng, road)
    stage = Stage(rng, world, index, lane)
    here = rng.uniform(stage.start, stage.end - 12.0 * limit)
    first_speed = limit * rng.uniform(0.55, 1.0)
    start, leave, ramp = here - _LEAD_IN * first_speed, here + first_speed * rng.uniform(0.5, 1.5), 3.5 * limit
    if start < 0.0:
        return None
    gap = min(_EGO_LENGTH + 4.0 + first_speed * rng.uniform(1.9, 2.8), 0.9 * RANGE)
    leader = stage.track.drive(stage.clock, np.array([here + gap - _LEAD_IN * limit / 2]), np.full(1, 0.5))
    track = stage.track.slowed(first_speed, -1.0, leave + first_speed)
    stations = stage.drive_ego(track, start, 0.0, -np.inf)
    is_past = (stations - leader > _EGO_LENGTH + 0.6 * limit)[:, 0] & (TIMES < 13.0)
    back = max(stations[is_past.argmax(), 0], leave + ramp)
    if not is_past.any() or back + ramp / 2 > stage.end:
        return None
    stage.add_vehicle(leader)
    stage.add_traffic(
        here, {other: LIGHT for other in range(road.section.lanes) if other not in (lane, lane + side)}, LIGHT
    )
    path = track.detour(stage.left(side * road.section.lane_width), leave, back, ramp)
    return stage.take("following_lane_with_slow_lead", path, stations)


def forced_lane_change(rng: np.random.Generator, world: World, headways: tuple[float, float]) -> Take | None:
    """The ego's lane ends or does not lead its way, so it moves into the next lane's traffic, at these headways."""
    network = world.network
    choices = [
        (link, side)
        for link in network.links
        for side in (-1, 1)
        if 0 <= link.from_lane + side < network.roads[link.from_road].section.lanes
        and not network.must_give_way(link.from_road)
        and not any(
            (other.from_lane, other.to_road) == (link.from_lane + side, link.to_road)
            for other in network.links_from[link.from_road]
        )
    ]
    if not choices:
        return None
    link, side = choices[rng.integers(len(choices))]
    stage = Stage(rng, world, link.from_road, link.from_lane, link)
    section = stage.road.section
    pace = rng.uniform(0.45, 0.9) if headways[0] < 2.0 else rng.uniform(0.75, 0.95)
    speed = pace * section.speed
    ramp = max(speed * rng.uniform(3.0, 4.0), 15.0)
    merge = stage.end - ramp - speed * rng.uniform(0.5, 3.0)
    # The ego is faster or slower than the next lane at first, so its gap is not always beside it.
    first_speed = min(speed * rng.uniform(0.7, 1.3), section.speed)
    here = merge - first_speed * rng.uniform(1.5, 5.0)
    start = here - _LEAD_IN * first_speed
    if start < 0.0 or here < stage.start:
        return None
    path = stage.track.detour(stage.left(side * section.lane_width), -np.inf, merge, ramp)
    path = path.slowed(first_speed, -1.0, merge).slowed(speed, merge, np.inf)
    stations = path.drive(stage.clock, np.array([start]), np.ones(1))
    if stations[LOGGED][-3, 0] < stage.end - 10.0:
        return None
    stage.add_traffic(here, dict.fromkeys(range(section.lanes), headways), LIGHT, pace)
    scenario_type = "changing_lane_to_left" if stage.left(side) < 0 else "changing_lane_to_right"
    return stage.take(scenario_type, path, stations, time_margin=min(headways[0] * 0.7, 1.6))


def u_turn(rng: np.random.Generator, world: World) -> Take | None:
    """The ego turns through a gap in the median, often after waiting for oncoming traffic."""
    roads = world.network.roads
    links = [link for link in world.network.links if roads[link.from_road].start == roads[link.to_road].end]
    if not links:
        return None
    link = links[rng.integers(len(links))]
    stage = Stage(rng, world, link.from_road, link.from_lane, link)
    waits, line = rng.random() < 0.5, stage.end - _EGO_LENGTH / 2 - 1.0
    start = line - stage.road.section.speed * rng.uniform(3.0, 6.0)
    stations = stage.drive_ego(stage.track, start, line, rng.uniform(3.0, 7.0) if waits else -np.inf)
    if stations[LOGGED][-1, 0] < stage.end + 30.0:
        return None
    stage.add_traffic(line, dict.fromkeys(range(link.from_lane), LIGHT), LIGHT)
    for other in world.network.links:
        if other.to_road == link.to_road and other is not link:
            stage.add_stream(other.from_road, other.from_lane, line, BUSY if waits else LIGHT)
    return stage.take("starting_u_turn", stage.track, stations, time_margin=2.4)


def leave_forecourt(rng: np.random.Generator, world: World) -> Take | None:
    """The ego joins the road from a pick-up bay or a car park, among other standing cars."""
    if not world.kerbside.forecourts:
        return None
    forecourt = world.kerbside.forecourts[rng.integers(len(world.kerbside.forecourts))]
    stage = Stage(rng, world, forecourt.road, 0)
    edge = stage.road.section.lane_width / 2
    first, last = stage.start + forecourt.start, stage.start + forecourt.end
    station = rng.uniform(first + 6.0, last - 18.0)
    if forecourt.is_car_park:
        out, turn = edge + rng.uniform(4.0, forecourt.depth - 9.0), rng.uniform(0.5, np.pi / 2)
        for spot in np.arange(first + 1.5, last - 1.5, 2.8):
            if rng.random() < 0.6:
                stage.place("vehicle", car_size(rng), spot, 2.9 - edge - forecourt.depth, np.pi / 2)
        return _join_road(rng, stage, "on_carpark", station, -out, turn, out / np.tan(turn) + rng.uniform(6.0, 10.0))
    out = edge + forecourt.depth / 2
    for spot in (station - rng.uniform(6.5, 9.0), station + rng.uniform(12.0, 18.0)):
        if first + 2.5 < spot < last - 2.5 and rng.random() < 0.7:
            stage.place("vehicle", car_size(rng), spot, -out, 0.0)
    return _join_road(rng, stage, "on_pickup_dropoff", station, -out, rng.uniform(0.0, 0.06), rng.uniform(11.0, 15.0))


def start_askew(rng: np.random.Generator, world: World) -> Take | None:
    """The ego stands on the shoulder, or at an angle and off its lane's centre."""
    index = draw_road(rng, world, lambda _, road: road.length > 50.0 and not road.section.is_fast)
    if index is None:
        return None
    stage = Stage(rng, world, index, 0)
    section = stage.road.section
    most = (section.lane_width - _EGO_WIDTH) / 2 + section.shoulder
    inward, turn = (
        (0.2 - most, rng.uniform(0.0, 0.1)) if most > 1.5 else (rng.uniform(0.6, 1.6), rng.uniform(-0.25, 0.25))
    )
    station = rng.uniform(stage.start + 8.0, stage.end - 30.0)
    return _join_road(rng, stage, "low_magnitude_speed", station, inward, turn, rng.uniform(13.0, 20.0))


def _join_road(
    rng: np.random.Generator, stage: Stage, scenario_type: str, station: float, inward: float, turn: float, run: float
) -> Take:
    path = stage.track.joined_from(*stage.pose(station, inward, turn), station + run)
    waits = inward < -2.5 and rng.random() < 0.5
    stations = stage.drive_ego(
        path, 0.0, 0.0, rng.uniform(3.0, 7.0) if waits else rng.uniform(0.8, 1.5), from_rest=True
    )
    lanes = dict.fromkeys(range(stage.road.section.lanes), LIGHT) | ({0: BUSY} if waits else {})
    stage.add_traffic(station, lanes, LIGHT)
    return stage.take(scenario_type, path, stations)
