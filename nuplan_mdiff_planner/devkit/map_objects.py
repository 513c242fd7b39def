"""Reads any map through the devkit's `AbstractMap` interface, as other simulators implement it."""

from __future__ import annotations

import contextlib
import hashlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import numpy as np
import shapely
from nuplan.common.actor_state.state_representation import Point2D
from nuplan.common.maps.abstract_map import AbstractMap
from nuplan.common.maps.maps_datatypes import SemanticMapLayer, StopLineType

from simulator_accel import RoadMap
from simulator_accel.files import LaneParts, assemble_map, map_origin, mend_lines, mend_polygons, moved

_EVERYWHERE = 1e8  # m
_LINK_LENGTH = 0.2  # m
# What an implementation raises for a part that it does not have.
_MISSING = (NotImplementedError, AttributeError, AssertionError, LookupError, ValueError)


def lane_number(lane_id: object) -> int:
    """The engine's id for a lane's. nuPlan's are numbers, but other maps may use any text."""
    text = str(lane_id)
    if text.isdecimal() and len(text) < 19:
        return int(text)
    return -1 - int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest(), "big")


def _optional(read: Callable[[], Any]) -> Any:
    with contextlib.suppress(*_MISSING):
        return read()


def _part(item: Any, path: str) -> Any:
    """An attribute, such as `baseline_path.linestring`, or None if the item has none."""
    return _optional(lambda: operator.attrgetter(path)(item))


class _Reader:
    def __init__(self, map_api: AbstractMap) -> None:
        self._map_api, self._available = map_api, _optional(map_api.get_available_map_objects)
        self.lanes, self.connectors = self.objects("LANE"), self.objects("LANE_CONNECTOR")
        if not self.lanes:
            raise ValueError(f"get_proximal_map_objects finds no lanes in the map {map_api.map_name}")
        self.origin = map_origin(np.array([_part(lane, "polygon") for lane in self.lanes]))

    def objects(self, name: str) -> list[Any]:
        layer = SemanticMapLayer[name]
        if self._available is not None and layer not in self._available:
            return []
        found = self._map_api.get_proximal_map_objects(Point2D(0.0, 0.0), _EVERYWHERE, [layer])
        return list(found.get(layer) or ())

    def _local(self, shapes: Sequence[Any]) -> np.ndarray:
        return moved(np.array(shapes, object), lambda xy: xy - self.origin)

    def polygons(self, objects: Sequence[Any]) -> np.ndarray:
        return mend_polygons(self._local([_part(item, "polygon") for item in objects]))[0]

    def parts(self, lane: Any, block: int) -> LaneParts:
        paths = "baseline_path", "left_boundary", "right_boundary"
        lines = [_part(lane, f"{path}.linestring") for path in paths]
        centreline, *sides = mend_lines(self._local(lines))[0]
        limit = _part(lane, "speed_limit_mps")
        return LaneParts(lane_number(lane.id), block, limit, centreline, self.polygons([lane])[0], sides)

    def connections(self, connector: Any, block: int) -> Iterator[LaneParts]:
        stop_lines = _optional(lambda: connector.has_traffic_lights() and connector.stop_lines) or []
        parts = self.parts(connector, block)._replace(stop_lines=list(self.polygons(stop_lines)))
        sources, targets = _part(connector, "incoming_edges"), _part(connector, "outgoing_edges")
        pairs = [(lane_number(one.id), lane_number(other.id)) for one in sources or () for other in targets or ()]
        yield from [parts._replace(ends=ends) for ends in pairs] or [parts]


def _link(source: LaneParts, target: LaneParts) -> LaneParts:
    """A short connector between two lanes that meet without one, since the engine joins lanes only by connectors."""
    line = shapely.LineString([source.centreline.coords[-1], target.centreline.interpolate(_LINK_LENGTH)])
    polygon = line.buffer(source.polygon.area / (2 * source.centreline.length), cap_style="flat")
    ends = source.id, target.id
    return LaneParts(lane_number(ends), source.block, source.limit, line, polygon, (None, None), ends)


def read_map_objects(map_api: AbstractMap) -> RoadMap:
    reader = _Reader(map_api)
    blocks: dict[tuple[str, str], int] = {}

    def block_of(layer: str, lane: Any) -> int:
        return blocks.setdefault((layer, str(lane.get_roadblock_id())), len(blocks))

    lanes = {str(lane.id): reader.parts(lane, block_of("ROADBLOCK", lane)) for lane in reader.lanes}
    connectors = [
        parts
        for connector in reader.connectors
        for parts in reader.connections(connector, block_of("ROADBLOCK_CONNECTOR", connector))
    ]
    drawn = {key for key, lane in lanes.items() if lane.centreline.length}
    following = drawn - {str(connector.id) for connector in reader.connectors}
    for lane in reader.lanes:
        successors = [str(edge.id) for edge in _part(lane, "outgoing_edges") or ()]
        if str(lane.id) in drawn:
            connectors += [_link(lanes[str(lane.id)], lanes[key]) for key in successors if key in following]

    members: list[list[Any]] = [[] for _ in blocks]
    for parts in (*lanes.values(), *connectors):
        members[parts.block or 0].append(parts.polygon)
    outlines: dict[Any, Any] = {}
    for layer in ("ROADBLOCK", "ROADBLOCK_CONNECTOR"):
        objects = reader.objects(layer)
        outlines.update(zip([(layer, str(block.id)) for block in objects], reader.polygons(objects)))
    block_polygons = np.array(
        [outlines.get(key) or shapely.union_all(shapely.buffer(members[index], 0)) for key, index in blocks.items()]
    )
    stop_lines = reader.objects("STOP_LINE")

    def painted(kind: StopLineType) -> np.ndarray:
        return reader.polygons([line for line in stop_lines if _part(line, "stop_line_type") == kind])

    return assemble_map(
        map_api.map_name,
        list(lanes.values()),
        connectors,
        origin=reader.origin,
        block_ids=np.array([block_id for _, block_id in blocks]),
        block_polygons=block_polygons,
        intersections=reader.polygons(reader.objects("INTERSECTION")),
        areas=np.concatenate(
            [
                block_polygons[[layer == "ROADBLOCK" for layer, _ in blocks]],
                reader.polygons(reader.objects("CARPARK_AREA") + reader.objects("DRIVABLE_AREA")),
            ]
        ),
        stop_signs=painted(StopLineType.STOP_SIGN),
        yield_lines=painted(StopLineType.YIELD),
        crosswalks=reader.polygons(reader.objects("CROSSWALK")),
    )
