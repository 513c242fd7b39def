"""Puts a road map together from its parts, whatever they were read from."""

from __future__ import annotations

import logging
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..road_map import RoadMap

logger = logging.getLogger(__name__)

_MOST_NAMED = 5


class LaneParts(NamedTuple):
    """A lane or a lane connector. A shape that is missing is None or empty."""

    id: int
    block: int | None  # an index into the map's blocks
    limit: Any  # m/s, as the source has it
    centreline: Any
    polygon: Any
    sides: Sequence[Any]  # left, right
    ends: tuple[Hashable, Hashable] | None = None  # the ids of the lanes that a connector leaves and enters
    stop_lines: Sequence[Any] = ()  # of a connector's traffic light


def some(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:_MOST_NAMED])) + (", ..." if len(names) > _MOST_NAMED else "")


def number(value: Any) -> float:
    """Numbers may be stored as text. NaN for one that is missing or blank."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _is_drawn(shape: Any) -> bool:
    return shape is not None and not shape.is_empty


def _is_whole(lane: LaneParts) -> bool:
    return lane.block is not None and _is_drawn(lane.centreline) and _is_drawn(lane.polygon)


def _stop_line(connector: LaneParts) -> shapely.Polygon:
    """Of a connector's stop lines, one that it crosses, or else the nearest to its start."""
    lines = [line for line in connector.stop_lines if _is_drawn(line) and line.convex_hull.area > 0]
    if len(lines) < 2:
        return lines[0] if lines else shapely.Polygon()
    start = shapely.get_point(connector.centreline, 0)
    return min(lines, key=lambda line: (not line.intersects(connector.centreline), line.distance(start)))


def assemble_map(
    name: str, lanes: Sequence[LaneParts], connectors: Sequence[LaneParts], **fields: np.ndarray
) -> RoadMap:
    """Leaves out lanes and connectors that lack a part: the devkit fails only where it meets one.

    `fields` are those of `RoadMap` that are not about lanes.
    """
    kept = list(filter(_is_whole, lanes))
    index: dict[Hashable, int] = {lane.id: position for position, lane in enumerate(kept)}
    if not kept:
        raise ValueError(f"the map {name} has no whole lane")
    joining = [lane for lane in connectors if _is_whole(lane) and lane.ends and index.keys() >= set(lane.ends)]
    kept += joining
    whole = set(map(id, kept))
    lost = [lane.id for lane in (*lanes, *connectors) if id(lane) not in whole]
    if lost:
        logger.warning("Left %d incomplete lanes out of %s: %s", len(lost), name, some(lost))
    limits = np.array([number(lane.limit) for lane in kept])
    return RoadMap(
        name=name,
        lane_ids=np.array([lane.id for lane in kept], np.int64),
        lane_blocks=np.array([lane.block for lane in kept], np.int64),
        lane_limits=np.where(np.isfinite(limits) & (limits > 0), limits, np.nan),
        centrelines=np.array([lane.centreline for lane in kept]),
        lane_polygons=np.array([lane.polygon for lane in kept]),
        boundaries=np.array([side if _is_drawn(side) else lane.centreline for lane in kept for side in lane.sides]),
        connections=np.array([index[end] for lane in joining for end in lane.ends or ()], np.int64).reshape(-1, 2),
        stop_lines=np.array([_stop_line(lane) for lane in joining], object),
        **fields,
    )
