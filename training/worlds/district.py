"""Cuts a few junctions out of a city, and tidies them into a layout that nuPlan's map format can hold."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from . import curves
from .city import City, Street
from .layout import SIGNAL, Layout, Node

_REACH = 260.0  # m from the centre to the last node, and again beyond it; more on fast roads
_TOWN_SPEED = 14.0
_MAX_JUNCTIONS = 9
_SHORTEST = 9.0  # m; a shorter street becomes part of a junction
_BEND_ACCELERATION = 2.8  # m/s²


def district(rng: np.random.Generator, city: City) -> Layout:
    names = list(city.streets)
    # Of a few streets, the widest and longest, so that service roads do not outnumber the rest.
    drawn = [city.streets[names[index]] for index in rng.integers(len(names), size=2)]
    centre = max(drawn, key=lambda street: street.section.lanes * min(street.length, 100.0)).end
    inside = _nodes_around(city, centre)
    streets = {name: city.streets[name] for node in inside for name in city.streets_at[node]}
    streets = {
        name: replace(street, turns=[turn for turn in street.turns if turn[1] in streets and street.end in inside])
        for name, street in streets.items()
    }
    _join_pieces(city, streets)
    clusters = _absorb_short_streets(streets, inside)

    layout, origin = Layout(highway=False, keeps_left=city.keeps_left), city.nodes[centre].position
    node_index = {}
    for members in sorted(map(sorted, clusters.subsets())):
        nodes = [city.nodes[member] for member in members]
        control = SIGNAL if any(node.control == SIGNAL for node in nodes) else nodes[0].control
        position = np.mean([node.position for node in nodes], axis=0) - origin
        node_index.update(dict.fromkeys(members, layout.add_node(Node(position, control))))
    edge_index = {}
    for name, street in streets.items():
        stub = _REACH * _stretch(street)
        first = 0.0 if street.start in inside else max(street.length - stub, 0.0)
        last = np.inf if street.end in inside else stub
        shape = curves.smoothed(curves.resample(street.shape - origin, 1.0, first, last), 2.5)
        start, end = (
            node_index[node] if node in inside else layout.add_node(Node(point))
            for node, point in ((street.start, shape[0]), (street.end, shape[-1]))
        )
        if start != end:
            bend_speed = np.sqrt(_BEND_ACCELERATION / (np.abs(curves.curvatures(shape)).max() + 1e-6))
            edge_index[name] = layout.add_edge(start, end, shape, street.section, max(bend_speed, 4.0))
    for name, index in edge_index.items():
        layout.links += [
            (index, lane, edge_index[target], to_lane)
            for lane, target, to_lane in streets[name].turns
            if target in edge_index and _alignment(streets[name], streets[target]) > -0.8  # no U-turns
        ]
    layout.roundabout = {index for name, index in edge_index.items() if name in city.roundabout_streets}
    return layout


def _stretch(street: Street) -> float:
    return max(street.section.speed / _TOWN_SPEED, 1.0)


def _neighbours(city: City, node: str) -> set[str]:
    streets = (city.streets[name] for name in city.streets_at[node])
    return {end for street in streets for end in (street.start, street.end)} - {node}


def _nodes_around(city: City, centre: str) -> dict[str, float]:
    """The nearest nodes, with their distances. Dead ends stay outside, as places for traffic to come from."""
    reached: dict[str, float] = {}
    frontier, junctions = [(0.0, centre)], 0
    while frontier:
        distance, node = heapq.heappop(frontier)
        arms = len(_neighbours(city, node))
        if node in reached or distance > _REACH or (arms > 2 and junctions == _MAX_JUNCTIONS):
            continue
        if arms < 2 and node != centre:
            continue
        reached[node] = distance
        junctions += arms > 2
        for name in city.streets_at[node]:
            street = city.streets[name]
            far_end = street.start if street.end == node else street.end
            heapq.heappush(frontier, (distance + street.length / _stretch(street), far_end))
    return reached


def _join_pieces(city: City, streets: dict[str, Street]) -> None:
    """Makes one street of pieces that meet where there is no junction and no change in the lanes."""
    sources = Counter(target for street in streets.values() for target in {turn[1] for turn in street.turns})
    for name in list(streets):
        while name in streets and len({turn[1] for turn in streets[name].turns}) == 1:
            street, target = streets[name], streets[name].turns[0][1]
            onward = streets[target]
            is_plain = (
                len(_neighbours(city, street.end)) == 2 and sources[target] == 1 and _alignment(street, onward) > 0.7
            )
            if not is_plain or onward.section.lanes != street.section.lanes or onward.end == street.start:
                break
            section = max(street, onward, key=lambda piece: piece.length).section
            streets[name] = Street(
                street.start, onward.end, np.vstack([street.shape, onward.shape]), section, onward.turns
            )
            del streets[target]


def _absorb_short_streets(streets: dict[str, Street], inside: dict[str, float]) -> DisjointSet:
    """Removes them, carries the turns across them, and returns the groups of nodes that they tie together."""
    short = {name: streets.pop(name) for name in list(streets) if streets[name].length < _SHORTEST}
    clusters = DisjointSet(inside)
    for street in short.values():
        if street.start in inside and street.end in inside:
            clusters.merge(street.start, street.end)

    def exits(target: str, lane: int, passed: frozenset[str]) -> Iterator[tuple[str, int]]:
        if target not in short:
            yield target, lane
        elif target not in passed:
            for from_lane, onward, to_lane in short[target].turns:
                if from_lane == lane:
                    yield from exits(onward, to_lane, passed | {target})

    for name, street in streets.items():
        turns = {(lane, *out) for lane, target, to_lane in street.turns for out in exits(target, to_lane, frozenset())}
        streets[name] = replace(street, turns=sorted(turns))
    return clusters


def _alignment(street: Street, onward: Street) -> float:
    """The cosine of the turn from one street into the next."""
    return float(np.cos(curves.headings(street.shape)[-1] - curves.headings(onward.shape)[0]))
