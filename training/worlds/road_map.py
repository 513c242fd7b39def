"""Lays nuPlan's map objects over a network: roadblocks, lanes, connectors, and the areas around them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from . import curves
from .lights import Signal
from .network import POINT_SPACING, Link, Network, Road, StopLine

WALKWAY_WIDTH = 3.0
_SEAM = 0.1  # neighbouring areas overlap by this much, so that no sliver between them is off the road


@dataclass(frozen=True)
class Lane:
    id: int
    centre: np.ndarray
    left: np.ndarray
    right: np.ndarray
    speed: float

    @cached_property
    def polygon(self) -> shapely.Polygon:
        polygon = curves.between(self.left, self.right)
        # The inner boundary of a very tight turn crosses itself.
        return polygon if polygon.is_valid else _merged([shapely.make_valid(polygon)])


@dataclass(frozen=True)
class Connector:
    lane: Lane
    from_lane: int
    to_lane: int
    signal: Signal | None = None
    stop_line: int | None = None  # of the signal


@dataclass(frozen=True)
class Roadblock:
    id: int
    lanes: list[Lane]  # from left to right

    @cached_property
    def polygon(self) -> shapely.Polygon:
        return curves.between(self.lanes[0].left, self.lanes[-1].right)


@dataclass(frozen=True)
class RoadblockConnector:
    id: int
    from_block: int
    to_block: int
    intersection: int | None
    connectors: list[Connector]

    @cached_property
    def polygon(self) -> shapely.Polygon:
        return _merged([connector.lane.polygon for connector in self.connectors])


@dataclass
class RoadMap:
    """Every object's id is unique in the whole map."""

    roadblocks: list[Roadblock] = field(default_factory=list)
    roadblock_connectors: list[RoadblockConnector] = field(default_factory=list)
    intersections: dict[int, shapely.Polygon] = field(default_factory=dict)
    stop_lines: dict[int, tuple[shapely.Polygon, StopLine]] = field(default_factory=dict)
    controls: dict[int, StopLine] = field(default_factory=dict)  # the line at the end of each road that has one
    road_segments: list[shapely.Polygon] = field(default_factory=list)
    shoulders: list[shapely.Polygon] = field(default_factory=list)
    car_parks: list[shapely.Polygon] = field(default_factory=list)
    walkways: list[shapely.Polygon] = field(default_factory=list)
    crosswalks: list[np.ndarray] = field(default_factory=list)  # centre lines, from kerb to kerb
    along_road: list[list[Roadblock | RoadblockConnector]] = field(default_factory=list)
    between_roads: dict[tuple[int, int], RoadblockConnector] = field(default_factory=dict)
    last_id: int = 0

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def add_forecourt(self, area: shapely.Polygon, is_car_park: bool) -> None:
        (self.car_parks if is_car_park else self.shoulders).append(area)
        self.walkways = list(shapely.get_parts(shapely.difference(self.walkways, area)))

    def drivable_area(self) -> shapely.Geometry:
        return shapely.union_all(
            shapely.make_valid([*self.road_segments, *self.shoulders, *self.car_parks, *self.intersections.values()])
        )

    @cached_property
    def lane_index(self) -> tuple[list[Lane], shapely.STRtree]:
        """The finished map's lanes and connectors, with a search tree of their polygons."""
        lanes = [lane for block in self.roadblocks for lane in block.lanes]
        lanes += [each.lane for group in self.roadblock_connectors for each in group.connectors]
        return lanes, shapely.STRtree([lane.polygon for lane in lanes])

    def signals(self) -> list[Connector]:
        return [each for group in self.roadblock_connectors for each in group.connectors if each.signal]

    def route(self, roads: list[int]) -> list[Roadblock | RoadblockConnector]:
        route = list(self.along_road[roads[0]])
        for before, after in zip(roads, roads[1:]):
            route += [self.between_roads[before, after], *self.along_road[after]]
        return route


def build_road_map(rng: np.random.Generator, network: Network, crosswalk_share: float) -> RoadMap:
    road_map = RoadMap()
    piece_length = rng.choice([np.inf, 70.0, 25.0], p=[0.4, 0.35, 0.25])
    for road in network.roads:
        _add_road(
            road_map,
            road,
            _cuts(rng, len(road.axis), piece_length),
            with_walkway=not (network.layout.highway or road.section.is_fast),
        )
    links_by_node = defaultdict(list)
    for link in network.links:
        links_by_node[network.roads[link.from_road].end].append(link)
    for node, links in links_by_node.items():
        _add_junction(rng, road_map, network, node, links, crosswalk_share)
    return road_map


def _merged(polygons: list[shapely.Polygon]) -> shapely.Polygon:
    """One polygon without holes that covers them all."""
    union = shapely.union_all(shapely.buffer(polygons, 0.02, join_style="mitre"))
    return shapely.Polygon(union.exterior) if union.geom_type == "Polygon" else union.convex_hull


def _cuts(rng: np.random.Generator, points: int, piece_length: float) -> list[int]:
    """The indices of a road's points at which lanes and short connectors take turns."""
    cuts = [0]
    while True:
        length = 2.0 if piece_length < np.inf and rng.random() < 0.12 else piece_length * rng.uniform(0.4, 1.6)
        end = cuts[-1] + length / POINT_SPACING
        if end > points - 6:
            return [*cuts, points - 1]
        cuts += [int(end), int(end) + 2]


def _add_road(road_map: RoadMap, road: Road, cuts: list[int], with_walkway: bool) -> None:
    section = road.section
    # Boundaries and centres alternate, from left to right.
    lines = [road.lane_line(half / 2) for half in range(-1, 2 * section.lanes)][:: road.kerb_side]

    def lanes_between(start: int, end: int) -> list[Lane]:
        cut = [line[start : end + 1] for line in lines]
        return [Lane(road_map.new_id(), cut[i], cut[i - 1], cut[i + 1], section.speed) for i in range(1, len(cut), 2)]

    blocks = [Roadblock(road_map.new_id(), lanes_between(start, end)) for start, end in zip(cuts[::2], cuts[1::2])]
    chain: list[Roadblock | RoadblockConnector] = [blocks[0]]
    for before, after, start, end in zip(blocks, blocks[1:], cuts[1::2], cuts[2::2]):
        connectors = [
            Connector(lane, source.id, target.id)
            for lane, source, target in zip(lanes_between(start, end), before.lanes, after.lanes)
        ]
        group = RoadblockConnector(road_map.new_id(), before.id, after.id, None, connectors)
        road_map.roadblock_connectors.append(group)
        chain += [group, after]
    road_map.roadblocks += blocks
    road_map.along_road.append(chain)
    road_map.road_segments.append(road.area(_SEAM))
    if section.shoulder:
        road_map.shoulders.append(curves.between(road.kerb_line(0.0), road.kerb_line(section.shoulder)))
    if with_walkway:
        kerb = section.shoulder + _SEAM
        walkway = curves.between(road.kerb_line(kerb), road.kerb_line(kerb + WALKWAY_WIDTH))
        road_map.walkways.extend(shapely.get_parts(walkway.buffer(0)))


def _add_junction(
    rng: np.random.Generator, road_map: RoadMap, network: Network, node: int, links: list[Link], crosswalk_share: float
) -> None:
    intersection = road_map.new_id()
    controls = {road: network.control(road) for road in sorted({link.from_road for link in links})}
    has_crosswalks = False
    areas = [shapely.MultiPoint(network.junction_outlines[node]).buffer(0.01).convex_hull]
    if network.layout.nodes[node].outline is None:
        areas = (
            [shapely.Polygon(network.junction_outlines[node]).buffer(0)]
            if len(network.junction_outlines[node]) > 2
            else []
        )
        share = 0.85 if StopLine.TRAFFIC_LIGHT in controls.values() else crosswalk_share
        is_walkable = not any(
            network.roads[road].section.is_fast or road in network.layout.roundabout for road in controls
        )
        has_crosswalks = is_walkable and len(controls) > 1 and rng.random() < share
    if has_crosswalks:
        road_map.crosswalks += _crosswalks(network, node)
    stop_lines = {}
    for index, control in controls.items():
        if control is not None or has_crosswalks:
            road = network.roads[index]
            area = curves.between(road.kerb_line(0.0)[-2:], road.kerb_line(-road.section.width)[-2:])
            stop_lines[index] = road_map.new_id()
            road_map.controls[index] = StopLine.PED_CROSSING if control is None else control
            road_map.stop_lines[stop_lines[index]] = area, road_map.controls[index]
    corner_room = rng.uniform(0.15, 0.9)

    def roads_of(link: Link) -> tuple[int, int]:
        return link.from_road, link.to_road

    for (source, target), parallel in itertools.groupby(sorted(links, key=roads_of), key=roads_of):
        before, after = road_map.along_road[source][-1], road_map.along_road[target][0]
        assert isinstance(before, Roadblock) and isinstance(after, Roadblock)
        connectors = []
        for link in parallel:
            start = before.lanes[:: network.kerb_side][link.from_lane]
            end = after.lanes[:: network.kerb_side][link.to_lane]
            centre = curves.join(start.centre, end.centre, POINT_SPACING * 0.7)
            first_width, last_width = (network.roads[index].section.lane_width for index in (source, target))
            half = np.linspace(first_width, last_width, len(centre)) / 2
            left, right = curves.offset(centre, half), curves.offset(centre, -half)
            lane = Lane(road_map.new_id(), centre, left, right, max(start.speed, end.speed))
            stop_line = stop_lines[source] if link.signal else None
            connectors.append(Connector(lane, start.id, end.id, link.signal, stop_line))
        group = RoadblockConnector(road_map.new_id(), before.id, after.id, intersection, connectors)
        road_map.roadblock_connectors.append(group)
        road_map.between_roads[source, target] = group
        areas.append(group.polygon.buffer(corner_room, quad_segs=2))
    # Lanes stay outside the intersection, as in nuPlan's maps.
    arms = [road.area() for road in network.roads if node in (road.start, road.end)]
    parts = shapely.get_parts(_merged(areas).difference(shapely.union_all(arms)))
    road_map.intersections[intersection] = _merged([parts[shapely.area(parts).argmax()]]).simplify(0.01)


def _crosswalks(network: Network, node: int) -> list[np.ndarray]:
    """A line across each street that meets the junction, just inside it."""
    mouths = []
    for road in network.roads:
        if node in (road.start, road.end):
            end, inward = (-1, 0.0) if node == road.end else (0, np.pi)
            heading = road.headings[end] + inward
            sides = [road.kerb_line(beyond)[end] for beyond in (road.section.shoulder, -road.section.width)]
            mouths.append((heading, np.array(sides) + 2.2 * curves.direction(heading)))
    lines = []
    while mouths:
        heading = mouths[0][0]
        corners = np.concatenate([sides for other, sides in mouths if np.cos(other - heading) > 0.95])
        mouths = [(other, sides) for other, sides in mouths if np.cos(other - heading) <= 0.95]
        across = corners @ curves.leftward(heading)
        lines.append(corners[[across.argmin(), across.argmax()]])
    return lines
