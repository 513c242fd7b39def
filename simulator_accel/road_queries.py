"""What kernels ask of a map.

A lane set is an integer row: a count, then that many lane indices.
"""

from __future__ import annotations

import math

from .columns import COLOUR, LIGHT
from .geometry import FAR, clip, to_frame
from .launch import Array, scalar
from .polygon_grid import ANCHOR_X, ANCHOR_Y, CELL_SIZE, ENTRY, GRID, REACH
from .road_map import LANE, LAYER, POINT, Roads

LANE_SET_SIZE = 12
NONE = -1


@scalar
def cell_at(roads: Roads, map_index: int, x: float, y: float) -> tuple[int, int, float, float]:
    """The range of entries in the point's cell, and the point from that cell's anchor."""
    column, row = math.floor(x / CELL_SIZE), math.floor(y / CELL_SIZE)
    i, j = int(column) - roads.grids[map_index, GRID.first_column], int(row) - roads.grids[map_index, GRID.first_row]
    first = end = 0
    if 0 <= i < roads.grids[map_index, GRID.columns] and 0 <= j < roads.grids[map_index, GRID.rows]:
        cell = roads.grids[map_index, GRID.first_cell] + i * roads.grids[map_index, GRID.rows] + j
        first, end = roads.cells[cell], roads.cells[cell + 1]
    return first, end, x - column * CELL_SIZE - ANCHOR_X, y - row * CELL_SIZE - ANCHOR_Y


@scalar
def entry_holds(entries: Array, edges: Array, entry: int, x: float, y: float) -> bool:
    inside = entries[entry, ENTRY.holds_anchor] == 1
    for edge in range(entries[entry, ENTRY.first_edge], entries[entry, ENTRY.end_edge]):
        x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        straddles_ray = (x * y0 > y * x0) != (x * y1 > y * x1)
        parts_ends = ((x1 - x0) * y0 < (y1 - y0) * x0) != ((x1 - x0) * (y0 - y) < (y1 - y0) * (x0 - x))
        inside ^= straddles_ray & parts_ends
    return inside


@scalar
def _entry_distance(entries: Array, edges: Array, entry: int, x: float, y: float) -> float:
    nearest = REACH * REACH
    for edge in range(entries[entry, ENTRY.first_edge], entries[entry, ENTRY.end_edge]):
        px, py = x - edges[edge, 0], y - edges[edge, 1]
        dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
        share = clip((px * dx + py * dy) / (dx * dx + dy * dy + 1e-12), 0.0, 1.0)
        nearest = min(nearest, (px - share * dx) ** 2 + (py - share * dy) ** 2)
    return math.sqrt(nearest)


@scalar
def polygon_holds(roads: Roads, map_index: int, layer: int, owner: int, x: float, y: float) -> bool:
    """Whether the owner's polygon in that layer holds the point; with owner NONE, whether any does."""
    first, end, x, y = cell_at(roads, map_index, x, y)
    for entry in range(first, end):
        is_owners = roads.entries[entry, ENTRY.owner] == owner
        wanted = roads.entries[entry, ENTRY.layer] == layer and (is_owners or owner == NONE)
        if wanted and entry_holds(roads.entries, roads.edges, entry, x, y):
            return True
    return False


@scalar
def lane_holds(roads: Roads, map_index: int, lane: int, x: float, y: float) -> bool:
    return polygon_holds(roads, map_index, LAYER.lane + roads.lanes[lane, LANE.is_connector], lane, x, y)


@scalar
def set_add(lanes: Array, lane: int) -> None:
    if lanes[0] < LANE_SET_SIZE - 1:
        lanes[0] += 1
        lanes[lanes[0]] = lane


@scalar
def set_has(lanes: Array, lane: int) -> bool:
    for i in range(1, lanes[0] + 1):
        if lanes[i] == lane:
            return True
    return False


@scalar
def lanes_at(roads: Roads, map_index: int, x: float, y: float, lanes: Array) -> None:
    """Fills the set with the lane that holds the point, or else with every connector that does."""
    lanes[0] = 0
    first, end, x, y = cell_at(roads, map_index, x, y)
    for entry in range(first, end):
        layer = roads.entries[entry, ENTRY.layer]
        if LAYER.lane <= layer <= LAYER.connector and entry_holds(roads.entries, roads.edges, entry, x, y):
            set_add(lanes, roads.entries[entry, ENTRY.owner])
            if layer == LAYER.lane:
                return


@scalar
def distance_off_road(roads: Roads, map_index: int, x: float, y: float, current_lanes: Array) -> float:
    """0 on anything drivable, else the distance to the drivable area or the current lanes, up to REACH."""
    first, end, x, y = cell_at(roads, map_index, x, y)
    for entry in range(first, end):
        if roads.entries[entry, ENTRY.layer] != LAYER.block and entry_holds(roads.entries, roads.edges, entry, x, y):
            return 0.0
    nearest = REACH
    for entry in range(first, end):
        layer = roads.entries[entry, ENTRY.layer]
        if layer < LAYER.lane or (layer != LAYER.block and set_has(current_lanes, roads.entries[entry, ENTRY.owner])):
            nearest = min(nearest, _entry_distance(roads.entries, roads.edges, entry, x, y))
    return nearest


@scalar
def project(roads: Roads, lane: int, x: float, y: float) -> tuple[float, float, int]:
    """The arc length of the nearest centreline point, the distance to it, and the vertex that starts its segment."""
    points = roads.points
    nearest, arc, vertex = FAR * FAR, 0.0, 0
    for i in range(roads.lanes[lane, LANE.first_point], roads.lanes[lane, LANE.end_point] - 1):
        dx, dy = x - points[i, POINT.x], y - points[i, POINT.y]
        along, across = to_frame(dx, dy, points[i, POINT.cos], points[i, POINT.sin])
        within = clip(along, 0.0, points[i + 1, POINT.arc] - points[i, POINT.arc])
        squared = (along - within) ** 2 + across * across
        if squared < nearest:
            nearest, arc, vertex = squared, points[i, POINT.arc] + within, i
    return arc, math.sqrt(nearest), vertex


@scalar
def point_at(roads: Roads, lane: int, arc: float, hint: int) -> tuple[float, float, int]:
    """The centreline point at an arc length, continued straight past either end, and its segment's vertex.

    `hint` is a vertex to search from; it is ignored unless it is on this lane and not past the point.
    """
    points = roads.points
    vertex, last = roads.lanes[lane, LANE.first_point], roads.lanes[lane, LANE.end_point] - 2
    if vertex < hint <= last and points[hint, POINT.arc] <= arc:
        vertex = hint
    while vertex < last and points[vertex + 1, POINT.arc] <= arc:
        vertex += 1
    along = arc - points[vertex, POINT.arc]
    x = points[vertex, POINT.x] + along * points[vertex, POINT.cos]
    return x, points[vertex, POINT.y] + along * points[vertex, POINT.sin], vertex


@scalar
def leads_to(roads: Roads, lane: int, successor: int) -> bool:
    for i in range(roads.lanes[lane, LANE.first_successor], roads.lanes[lane, LANE.end_successor]):
        if roads.successors[i] == successor:
            return True
    return False


@scalar
def light_colour(roads: Roads, map_index: int, lights: Array, lane: int) -> int:
    """`lights` is [rows, LIGHT], for one instant."""
    lane -= roads.grids[map_index, GRID.first_lane]
    for row in range(len(lights)):
        if lights[row, LIGHT.lane] == lane:
            return lights[row, LIGHT.colour]
    return COLOUR.unknown
