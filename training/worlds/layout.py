"""Random road layouts: a few town junctions, or a stretch of highway.

Layouts are drawn for right-hand traffic, and mirrored afterwards where it keeps left. Lane 0 is at the kerb.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from . import curves

SHAPE_SPACING = 2.0
SIGNAL = "traffic_light"
ALL_WAY_STOP = "allway_stop"


@dataclass(frozen=True)
class Section:
    """The cross-section and speed of one direction of a road."""

    lanes: int
    lane_width: float
    speed: float
    shoulder: float  # drivable width beyond the kerb lane
    priority: int = 1

    @property
    def width(self) -> float:
        return self.lanes * self.lane_width

    @property
    def is_fast(self) -> bool:
        """Too fast for parking and people."""
        return self.speed > 21.0


@dataclass(frozen=True)
class Node:
    position: np.ndarray
    control: str = "priority"  # a SUMO junction type
    radius: float = 4.0
    outline: np.ndarray | None = None  # fixes where the edges end; otherwise SUMO decides


@dataclass(frozen=True)
class Edge:
    """One direction of a road. Its lanes lie to the right of its shape."""

    start: int
    end: int
    shape: np.ndarray
    section: Section
    bend_speed: float = np.inf  # SUMO's drivers do not slow for bends, so they keep to this all along


@dataclass
class Layout:
    highway: bool
    keeps_left: bool = False
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    # (from edge, from lane, to edge, to lane). SUMO connects the edges that are not named here.
    links: list[tuple[int, int, int, int]] = field(default_factory=list)
    roundabout: set[int] = field(default_factory=set)  # edges

    def without(self, edges: set[int]) -> Layout:
        kept = {old: new for new, old in enumerate(sorted(set(range(len(self.edges))) - edges))}
        return replace(
            self,
            edges=[self.edges[old] for old in kept],
            links=[(kept[one], a, kept[other], b) for one, a, other, b in self.links if one in kept and other in kept],
            roundabout={kept[old] for old in self.roundabout - edges},
        )

    def add_node(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def add_joint(self, axis: np.ndarray, start: float, end: float, width: float) -> int:
        """A node that spans a stretch of road where lanes begin or end."""
        stretch = curves.resample(axis, SHAPE_SPACING, start, end)
        outline = np.array(curves.strip(stretch, 0.0, -width).exterior.coords)
        return self.add_node(Node(stretch.mean(axis=0), outline=outline))

    def add_edge(self, start: int, end: int, shape: np.ndarray, section: Section, bend_speed: float = np.inf) -> int:
        self.edges.append(Edge(start, end, curves.resample(shape, SHAPE_SPACING), section, bend_speed))
        return len(self.edges) - 1


@dataclass(frozen=True)
class TownStyle:
    signals: float = 0.5  # the share of junctions, which rises with the lanes
    stop_signs: float = 0.6  # the share of the other junctions
    lanes: tuple[float, ...] = (0.36, 0.34, 0.2, 0.1)  # the shares of main streets with 1, 2, ... lanes each way
    one_way: float = 0.2  # the share of streets
    narrow: bool = False
    wide_shoulders: bool = False
    extra_length: float = 0.0  # of the streets that lead out


@dataclass(frozen=True)
class _Street:
    """What a street keeps from one junction to the next."""

    section: Section
    outbound: bool  # whether traffic flows away from the junction that the street grows from
    inbound: bool
    median: float
    max_curvature: float


def town(rng: np.random.Generator, style: TownStyle) -> Layout:
    """A main street through one to three junctions, with side streets that may lead to one more."""
    layout = Layout(highway=False)
    main = _draw_street(rng, style, 1 + int(rng.choice(len(style.lanes), p=style.lanes)), priority=3)
    heading = rng.uniform(-np.pi, np.pi)
    root = _grow_junction(rng, layout, np.zeros(2), heading, main, style, int(rng.integers(0, 3)))
    _grow_street(rng, layout, root, heading + np.pi, _reversed(main), style, junctions_left=0)
    return layout


def _reversed(street: _Street) -> _Street:
    return replace(street, outbound=street.inbound, inbound=street.outbound)


def _draw_street(rng: np.random.Generator, style: TownStyle, lanes: int, priority: int) -> _Street:
    widths = [rng.uniform(2.7, 3.1), rng.uniform(3.1, 3.9), rng.uniform(3.9, 5.0)]
    lane_width = rng.choice(widths, p=[0.2, 0.45, 0.35] if lanes == 1 else [0.2, 0.68, 0.12])
    speed = rng.choice([6.0, 6.7, 8.9, 11.2, 11.2, 13.4] if lanes == 1 else [8.9, 11.2, 13.4, 13.4, 15.6, 17.9, 20.1])
    shoulder = rng.choice([0.0, rng.uniform(0.2, 1.0), rng.uniform(1.4, 2.6)], p=[0.42, 0.2, 0.38])
    if style.narrow:
        lane_width, speed, shoulder = rng.uniform(2.6, 3.0), min(speed, 11.2), 0.0
    if style.wide_shoulders:
        shoulder = rng.uniform(2.0, 3.0)
    one_way = rng.random() < style.one_way
    outbound = not one_way or priority > 1 or rng.random() < 0.5
    return _Street(
        Section(lanes, round(lane_width, 2), speed, shoulder, priority),
        outbound=outbound,
        inbound=not (one_way and outbound),
        median=0.12 if rng.random() < 0.7 else rng.uniform(0.5, 5.0),
        # SUMO's drivers do not slow for bends, so the speed bounds the curvature.
        max_curvature=min(2.4 / speed**2, 1 / (14 + 6 * lanes)) * rng.choice([0.0, 0.2, rng.uniform(0.4, 1.0)]),
    )


def _grow_junction(
    rng: np.random.Generator,
    layout: Layout,
    position: np.ndarray,
    heading: float,
    street: _Street,
    style: TownStyle,
    junctions_left: int,
) -> int:
    """Adds a junction that `street` reaches along `heading`, and every street that leaves it."""
    lanes = street.section.lanes
    if rng.random() < style.signals + 0.12 * (lanes - 2):
        control = SIGNAL
    elif rng.random() < style.stop_signs:
        control = ALL_WAY_STOP if lanes < 3 and rng.random() < 0.45 else "priority_stop"
    else:
        control = "priority"
    radius = rng.uniform(3.0, 7.0) if rng.random() < 0.6 else rng.uniform(7.0, 15.0)
    node = layout.add_node(Node(position, control, radius))

    skew = rng.uniform(-0.6, 0.6) if rng.random() < 0.4 else 0.0
    side = _draw_street(rng, style, int(rng.integers(1, min(lanes, 3) + 1)), priority=1)
    arms = [
        (rng.normal(0, 0.12) * (rng.random() < 0.4), street),
        (skew + np.pi / 2, side),
        (skew - np.pi / 2 + rng.normal(0, 0.05), _reversed(side)),
    ]
    if rng.random() < 0.35:
        # A T-junction; the street ends at it only if its traffic can turn off.
        arms.pop(int(rng.integers(0 if side.inbound and side.outbound and lanes < 3 else 1, 3)))
    onward = 0 if rng.random() < 0.7 else int(rng.integers(len(arms)))
    for index, (turn, arm) in enumerate(arms):
        _grow_street(rng, layout, node, heading + turn, arm, style, junctions_left * (index == onward))
    return node


def _grow_street(
    rng: np.random.Generator,
    layout: Layout,
    origin: int,
    heading: float,
    street: _Street,
    style: TownStyle,
    junctions_left: int,
) -> None:
    section = street.section
    length = rng.uniform(45, 170) if junctions_left else 70 + section.speed * rng.uniform(9, 14) + style.extra_length
    axis = curves.winding(rng, layout.nodes[origin].position, heading, length, street.max_curvature)
    if junctions_left:
        final_heading = curves.headings(axis)[-1]
        far = _grow_junction(rng, layout, axis[-1], final_heading, street, style, junctions_left - 1)
    else:
        far = layout.add_node(Node(axis[-1]))
    inset = street.median / 2 if street.inbound and street.outbound else -section.width / 2
    if street.outbound:
        layout.add_edge(origin, far, curves.offset(axis, -inset), section)
    if not street.inbound:
        return
    approach = curves.offset(axis[::-1], -inset)
    if length > 120 and section.lanes < 4 and rng.random() < 0.3:
        _add_turn_lane(rng, layout, far, origin, approach, section, in_median=inset > section.lane_width / 2)
    else:
        layout.add_edge(far, origin, approach, section)


def _add_turn_lane(
    rng: np.random.Generator, layout: Layout, start: int, end: int, shape: np.ndarray, section: Section, in_median: bool
) -> None:
    """Adds an approach that gains a lane before its junction, in the median or at the kerb."""
    wider = replace(section, lanes=section.lanes + 1, shoulder=0.0)
    wide_shape = curves.offset(shape, section.lane_width * in_median)
    taper_end = curves.stations(shape)[-1] - rng.uniform(45, 70)
    taper_start = taper_end - rng.uniform(16, 26)
    joint = layout.add_joint(wide_shape, taper_start, taper_end, wider.width)
    before = layout.add_edge(start, joint, curves.resample(shape, 1.0, end=taper_start), section)
    after = layout.add_edge(joint, end, curves.resample(wide_shape, 1.0, start=taper_end), wider)
    layout.links += [(before, lane, after, lane + (not in_median)) for lane in range(section.lanes)]
    layout.links.append((before, section.lanes - 1, after, section.lanes) if in_median else (before, 0, after, 0))


def highway(rng: np.random.Generator) -> Layout:
    """One carriageway. An on-ramp adds a lane, which then ends or becomes an exit."""
    layout = Layout(highway=True)
    speed = rng.choice([20.1, 24.6, 26.8, 29.1, 30.0])
    through = Section(int(rng.integers(2, 6)), round(rng.uniform(3.3, 3.9), 2), speed, rng.choice([0.0, 1.0, 3.0]), 3)
    weave = replace(through, lanes=through.lanes + 1)
    ramp = replace(through, lanes=1, priority=1)
    merge = rng.uniform(300, 420)
    split = merge + rng.uniform(160, 320)
    length = split + rng.uniform(350, 450)
    axis = curves.winding(rng, np.zeros(2), rng.uniform(-np.pi, np.pi), length, rng.uniform(0, 1.6) / speed**2)
    joint_length, ramp_length = 8.0, 240.0

    def piece(start: float, end: float) -> np.ndarray:
        return curves.resample(axis, 1.0, start, end)

    def ramp_shape(start: float, mouth: float) -> np.ndarray:
        beside = piece(start, start + ramp_length)
        gap = 0.2 + rng.uniform(3e-4, 8e-4) * (curves.stations(beside) + start - mouth) ** 2
        return curves.offset(beside, -through.width - gap)

    merge_node = layout.add_joint(axis, merge - joint_length, merge, weave.width)
    split_node = layout.add_joint(axis, split, split + joint_length, weave.width)
    first = layout.add_edge(layout.add_node(Node(axis[0])), merge_node, piece(0, merge - joint_length), through)
    middle = layout.add_edge(merge_node, split_node, piece(merge, split), weave)
    last = layout.add_edge(split_node, layout.add_node(Node(axis[-1])), piece(split + joint_length, length), through)
    for lane in range(through.lanes):
        layout.links += [(first, lane, middle, lane + 1), (middle, lane + 1, last, lane)]
    entry = ramp_shape(merge - joint_length - ramp_length, merge - joint_length)
    layout.links.append((layout.add_edge(layout.add_node(Node(entry[0])), merge_node, entry, ramp), 0, middle, 0))
    if rng.random() < 0.6:
        way_out = ramp_shape(split + joint_length, split + joint_length)
        exit_edge = layout.add_edge(split_node, layout.add_node(Node(way_out[-1])), way_out, ramp)
        layout.links.append((middle, 0, exit_edge, 0))
    return layout
