"""Which scenarios have room for an ordered manoeuvre, judged from the map and the boxes at their first step."""

from __future__ import annotations

import numpy as np
import shapely

from nuplan_mdiff_planner.orders.situation import kerb_side
from nuplan_mdiff_planner.scene.layout import LINE, OWN
from simulator_accel import BOX, KIND, Episode

LANE = 3.5  # m
OVERTAKING_SECONDS = 9
_LEAST_SPEED, _FASTEST_PULL = 2.0, 15.0  # m/s; from more, 10 s are too few to get to the kerb in comfort


class Start:
    """Positions are metres along the ego's lane from its centre, and to the left."""

    def __init__(self, episode: Episode, line: np.ndarray, own: np.ndarray, boxes: np.ndarray) -> None:
        self.map, self.own, self._points = episode.road_map, OWN._make(own), line
        self._line = shapely.LineString(line[:, [LINE.x, LINE.y]])
        self._zero, self._lanes = self.own.station + self.own.centre, shapely.STRtree(self.map.lane_polygons)
        self._route = np.isin(self.map.block_ids.astype(str), episode.route)[self.map.lane_blocks]
        self.boxes = boxes[boxes[:, BOX.present] > 0]
        self.ahead, self.left = self.locate(self.boxes[:, [BOX.x, BOX.y]])
        self.speeds = np.hypot(self.boxes[:, BOX.vx], self.boxes[:, BOX.vy])
        self.run = max(30.0, 5 * self.own.speed)  # that a lane change takes

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arcs = shapely.line_locate_point(self._line, shapely.points(points))
        nearest = self._points[np.minimum(arcs.round().astype(int), len(self._points) - 1)]
        dx, dy = (points - nearest[:, [LINE.x, LINE.y]]).T
        return arcs - self._zero, dy * nearest[:, LINE.cos] - dx * nearest[:, LINE.sin]

    def _place(self, ahead: float, left: float) -> tuple[shapely.Point, np.ndarray]:
        x, y, cos, sin = self._points[min(int(self._zero + ahead), len(self._points) - 1), [0, 1, LINE.cos, LINE.sin]]
        return shapely.Point(x - left * sin, y + left * cos), np.array([cos, sin])

    def is_lane(self, ahead: float, left: float, on_route: bool = False) -> bool:
        """Whether a lane that runs the ego's way is there."""
        point, forward = self._place(ahead, left)
        for lane in self._lanes.query(point, "intersects"):
            centre = self.map.centrelines[lane]
            arc = centre.project(point)
            (direction,) = np.diff([centre.interpolate(max(arc + step, 0)).coords[0] for step in (-1, 1)], axis=0)
            if direction @ forward > 0.9 * np.linalg.norm(direction) and (self._route[lane] or not on_route):
                return True
        return False

    def is_junction(self, ahead: float) -> bool:
        return bool(shapely.intersects(self.map.intersections, self._place(ahead, 0)[0]).any())

    def _is_clear(self, left: float, run: float) -> bool:
        """Of everything within 8 m and 1 s behind, of what is within 2 s ahead, and of slower things on the run."""
        speed = self.own.speed
        behind = 8 + self.speeds + 4 * np.maximum(self.speeds - speed, 0)
        reach = np.maximum(8 + 2 * speed, run - self.speeds * run / max(speed, _LEAST_SPEED) + 8)
        return not ((abs(self.left - left) < 2.4) & (self.ahead > -behind) & (self.ahead < reach)).any()

    def _is_under_way(self, run: float) -> bool:
        """In its lane, moving, and with nothing to stop for."""
        own, end = self.own, min(self.own.stop_line, self.own.road_end) - self._zero
        return not own.lost and abs(own.offset) < 1 and own.speed > _LEAST_SPEED and end > run

    def has_room_to_change(self, side: int, run: float = 0.0, on_route: bool = True) -> bool:
        run = max(run, self.run)
        lanes = (self.is_lane(ahead, side * LANE, on_route) for ahead in np.arange(0, run, 5))
        return self._is_under_way(run) and all(lanes) and self._is_clear(side * LANE, run)

    @property
    def leader(self) -> int | None:
        """Its row in `boxes`."""
        ahead = np.where((abs(self.left) < 1) & (self.ahead > 0), self.ahead, np.inf)
        first = int(ahead.argmin()) if np.isfinite(ahead).any() else None
        return first if first is not None and self.boxes[first, BOX.kind] == KIND.vehicle else None

    def has_room_to_overtake(self, leaders_run: float) -> bool:
        """A free lane beside a leader that goes that far in OVERTAKING_SECONDS, and which an ego that speeds up by
        1 m/s2 to the limit is level with by then."""
        run = np.minimum(self.own.speed + np.arange(0.5, OVERTAKING_SECONDS), self.own.limit).sum()
        is_near = run > self.ahead[self.leader] + leaders_run
        return is_near and any(self.has_room_to_change(side, run) for side in (1, -1))

    def has_room_to_pull_over(self) -> bool:
        """At most one lane to cross, and then a kerb with no junction and nothing standing at it."""
        side, run = kerb_side(self.map), self.run + 15
        crosses = self.is_lane(0, side * LANE)
        if self.own.speed > _FASTEST_PULL or (crosses and not self.has_room_to_change(side, on_route=False)):
            return False
        outside = side * LANE * (1 + crosses)
        if any(self.is_lane(ahead, outside) or self.is_junction(ahead) for ahead in np.arange(0, run, 5)):
            return False
        is_by_kerb = (side * self.left > -2) & (side * self.left < abs(outside) + 1)
        return (
            self._is_under_way(run)
            and not (is_by_kerb & (self.speeds < 1) & (abs(self.ahead - run / 2) < run / 2)).any()
        )
