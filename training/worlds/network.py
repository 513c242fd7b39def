"""Turns a layout into a SUMO network, and reads back its roads, junctions and signal plans."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from . import curves, sumo_tools
from .layout import SHAPE_SPACING, Layout, Section
from .lights import AMBER, GREEN, RED, Signal
from .sumo_tools import element, write_xml

POINT_SPACING = 0.9
_REPAIRS = 2
_COLOURS = {"G": GREEN, "g": GREEN, "y": AMBER, "Y": AMBER}  # SUMO's other letters count as red


class StopLine(IntEnum):
    """nuPlan's stop polygon types."""

    PED_CROSSING = 0
    STOP_SIGN = 1
    TRAFFIC_LIGHT = 2
    YIELD = 4


@dataclass(frozen=True)
class Road:
    """A layout's edge, cut back to its junctions."""

    start: int
    end: int
    section: Section
    axis: np.ndarray  # the centre of the kerb lane
    kerb_side: int  # +1 where the kerb is on the left, -1 on the right

    @cached_property
    def stations(self) -> np.ndarray:
        return curves.stations(self.axis)

    @cached_property
    def headings(self) -> np.ndarray:
        return curves.headings(self.axis)

    @cached_property
    def away_from_kerb(self) -> np.ndarray:
        """A unit vector across the road at each point."""
        return -self.kerb_side * curves.leftward(self.headings)

    @property
    def length(self) -> float:
        return float(self.stations[-1])

    def lane_line(self, lane: float) -> np.ndarray:
        """A lane's centre; halves give boundaries."""
        return self.axis + lane * self.section.lane_width * self.away_from_kerb

    def kerb_line(self, beyond: float) -> np.ndarray:
        """The line that runs `beyond` metres outside the kerb lane."""
        return self.lane_line(-0.5 - beyond / self.section.lane_width)

    def area(self, margin: float = 0.0) -> shapely.Polygon:
        """The lanes, and a margin on both sides."""
        return curves.between(self.kerb_line(margin), self.kerb_line(-self.section.width - margin))


@dataclass(frozen=True)
class Link:
    from_road: int
    from_lane: int
    to_road: int
    to_lane: int
    signal: Signal | None
    right_of_way: str  # SUMO's letter: M major, m minor, = equal, s stop sign, w all-way stop


@dataclass(frozen=True)
class Network:
    xml: bytes  # SUMO's network file
    layout: Layout
    kerb_side: int
    roads: list[Road]
    links: list[Link]
    junction_outlines: dict[int, np.ndarray]

    @cached_property
    def links_from(self) -> list[list[Link]]:
        return [[link for link in self.links if link.from_road == road] for road in range(len(self.roads))]

    @cached_property
    def road_index(self) -> shapely.STRtree:
        return shapely.STRtree([road.area() for road in self.roads])

    def oncoming(self, index: int, station: float) -> int | None:
        """The road that runs the other way beside a station of a road, with no median between them."""
        road = self.roads[index]
        point = min(int(np.searchsorted(road.stations, station)), len(road.axis) - 1)
        beyond = (
            road.axis[point] + (road.section.width - road.section.lane_width / 2 + 0.4) * road.away_from_kerb[point]
        )
        for other in self.road_index.query(shapely.Point(beyond), predicate="within"):
            axis = self.roads[other].axis
            heading = self.roads[other].headings[np.linalg.norm(axis - beyond, axis=1).argmin()]
            if np.cos(heading - road.headings[point]) < -0.9:
                return int(other)
        return None

    def must_give_way(self, road: int) -> bool:
        return self.control(road) in (StopLine.STOP_SIGN, StopLine.YIELD)

    def control(self, road: int) -> StopLine | None:
        """What governs the end of a road; None where its traffic has the right of way."""
        links = self.links_from[road]
        letters = {link.right_of_way for link in links}
        if any(link.signal for link in links):
            return StopLine.TRAFFIC_LIGHT
        if letters & set("sw"):
            return StopLine.STOP_SIGN
        return StopLine.YIELD if letters and letters <= set("m=") else None


def mirrored(points: np.ndarray, kerb_side: int) -> np.ndarray:
    """From SUMO's frame, where traffic always keeps right, to the map's."""
    return points * [1, -kerb_side]


def build_network(rng: np.random.Generator, layout: Layout) -> Network | None:
    """Leaves out roads that nuPlan's maps cannot hold. Returns None if that does not give a sound network."""
    for _ in range(1 + _REPAIRS):
        if not layout.edges:
            break
        with tempfile.TemporaryDirectory() as folder:
            network = _convert(rng, layout, Path(folder))
        unsound = _unsound_roads(network)
        if not unsound:
            return network
        if unsound & layout.roundabout:
            break
        layout = layout.without(unsound)
    return None


def _unsound_roads(network: Network) -> set[int]:
    """Roads with no length or a twisted shape, and the lesser of any two that overlap, which the devkit forbids."""
    roads, areas = network.roads, network.road_index.geometries
    unsound = {index for index, road in enumerate(roads) if road.length < 2.0 or not areas[index].is_valid}
    for pair in network.road_index.query(areas, predicate="intersects").T.tolist():
        if pair[0] != pair[1] and not unsound.intersection(pair):
            unsound.add(min(pair, key=lambda index: (roads[index].section.priority, roads[index].length)))
    return unsound


def _convert(rng: np.random.Generator, layout: Layout, folder: Path) -> Network:
    path, kerb_side = folder / "network.xml", 1 if layout.keeps_left else -1
    sumo_tools.run(
        "netconvert",
        {
            **_write_layout(layout, folder),
            "output-file": path,
            "precision": 4,
            "offset.disable-normalization": True,
            "no-turnarounds": True,
            "rectangular-lane-cut": True,
            "junctions.corner-detail": 8,
            "junctions.internal-link-detail": 16,
            "junctions.limit-turn-speed": rng.uniform(2.0, 3.4),
            "tls.green.time": rng.integers(10, 26),
            "tls.left-green.time": rng.integers(5, 10),
            "tls.yellow.time": rng.integers(3, 6),
            "tls.allred.time": rng.integers(2, 4),
            "tls.layout": "incoming" if rng.random() < 0.15 else "opposites",
        },
    )
    root = ElementTree.parse(path).getroot()

    def shape(item: ElementTree.Element) -> np.ndarray:
        points = [point.split(",") for point in item.attrib["shape"].split()]
        return mirrored(np.array(points, dtype=float), kerb_side)

    lanes = {lane.attrib["id"]: lane for lane in root.iter("lane")}
    roads = [
        Road(edge.start, edge.end, edge.section, _smooth(shape(lanes[f"{index}_0"])), kerb_side)
        for index, edge in enumerate(layout.edges)
    ]
    links = _read_links(root)
    for index in {link.to_road for link in links if abs(_gap(roads, link)) < 0.8}:
        # SUMO leaves no room between roads that simply continue each other, and a connector needs some.
        roads[index] = replace(roads[index], axis=roads[index].axis[min(2, len(roads[index].axis) - 2) :])
    crossed = {str(roads[link.from_road].end) for link in links}
    outlines = {int(node.attrib["id"]): shape(node) for node in root.iter("junction") if node.attrib["id"] in crossed}
    return Network(path.read_bytes(), layout, kerb_side, roads, links, outlines)


def _gap(roads: list[Road], link: Link) -> float:
    before, after = roads[link.from_road], roads[link.to_road]
    return float((after.axis[0] - before.axis[-1]) @ curves.direction(before.headings[-1]))


def _write_layout(layout: Layout, folder: Path) -> dict[str, object]:
    def text(points: np.ndarray) -> str:
        return " ".join(f"{x:.4f},{y:.4f}" for x, y in points)

    nodes = [
        element(
            "node",
            {"id": index, "x": node.position[0], "y": node.position[1], "type": node.control, "radius": node.radius}
            | ({} if node.outline is None else {"shape": text(node.outline)}),
        )
        for index, node in enumerate(layout.nodes)
    ]
    edges = [
        element(
            "edge",
            {"id": index, "from": edge.start, "to": edge.end, "shape": text(edge.shape)}
            | {"speed": min(edge.section.speed, edge.bend_speed)}
            | {"numLanes": edge.section.lanes, "width": edge.section.lane_width, "priority": edge.section.priority},
        )
        for index, edge in enumerate(layout.edges)
    ]
    links = [element("connection", dict(zip(("from", "fromLane", "to", "toLane"), link))) for link in layout.links]
    return {
        "node-files": write_xml(folder / "nodes.xml", "nodes", nodes),
        "edge-files": write_xml(folder / "edges.xml", "edges", edges),
        "connection-files": write_xml(folder / "connections.xml", "connections", links),
    }


def _smooth(polyline: np.ndarray) -> np.ndarray:
    # Tight bends need closer knots.
    is_tight = np.abs(curves.curvatures(polyline)).max() > 0.03
    knots = curves.resample(polyline, SHAPE_SPACING * (1.5 if is_tight else 3))
    along = curves.stations(knots)
    return CubicSpline(along, knots)(np.linspace(0, along[-1], max(3, int(along[-1] / POINT_SPACING) + 2)))


def _read_links(root: ElementTree.Element) -> list[Link]:
    states_by_second = {
        plan.attrib["id"]: [
            phase.attrib["state"] for phase in plan.iter("phase") for _ in range(int(float(phase.attrib["duration"])))
        ]
        for plan in root.iter("tlLogic")
    }
    links = []
    for connection in (item.attrib for item in root.iter("connection")):
        if connection["from"].startswith(":"):  # the second half of a link that waits inside its junction
            continue
        signal = None
        if "tl" in connection:
            letters = (state[int(connection["linkIndex"])] for state in states_by_second[connection["tl"]])
            signal = Signal(np.array([_COLOURS.get(letter, RED) for letter in letters]))
        from_road, from_lane, to_road, to_lane = (int(connection[key]) for key in ("from", "fromLane", "to", "toLane"))
        links.append(Link(from_road, from_lane, to_road, to_lane, signal, connection["state"]))
    return links
