"""What orders need to know of one row of a scene context."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from simulator_accel import BOX, HISTORY_FRAMES, STATUS, RoadMap
from simulator_accel.kernel_api import NONE

from ..scene.context import SceneContext
from ..scene.layout import FUTURE, OBJECT, OPTION, OWN, REFUSAL, STAY

_VOTERS, _VOTING_RANGE = 200, 20.0  # lanes, and m from each within which opposite lanes are looked for
_OPPOSITE_COSINE = -0.9


class Situation:
    def __init__(self, context: SceneContext, row: int, own: list[Any]) -> None:
        """`own` is that row of `context.scene.own`."""
        self._context, self._row = context, row
        self.own = type(OWN)(*own)

    @property
    def road_map(self) -> RoadMap:
        return self._context.route_context.maps[int(self._context.seen.status[self._row, STATUS.map])]

    @property
    def blocker(self) -> int:
        """The track of the first object that stays in the lane, or NONE."""
        return NONE if self.own.blocker == NONE else int(self._tracks()[int(self.own.blocker)])

    @property
    def passing_refusal(self) -> int:
        """Why no way past the blocker is open. The later that one was refused, the nearer it came to being taken."""
        sides = np.delete(self._context.scene.options[self._row, :, OPTION.refusal].cpu().numpy(), STAY)
        return REFUSAL.none if REFUSAL.none in sides else int(sides.max())

    def ahead(self, track: int) -> float | None:
        """Metres from the ego's centre to that object's, along the line. None if it is not tracked."""
        found = np.flatnonzero(self._tracks() == track)
        if not len(found):
            return None
        station = float(self._context.scene.futures[self._row, 0, int(found[0]), FUTURE.station])
        return station - self.own.station - self.own.centre

    def _tracks(self) -> np.ndarray:
        seen, objects = self._context.seen, self._context.scene.objects[self._row, : int(self.own.tracked)].long()
        frames = (seen.status[self._row, STATUS.step] - objects[:, OBJECT.age]) % HISTORY_FRAMES
        return seen.boxes[self._row, frames, objects[:, OBJECT.slot], BOX.track].cpu().numpy()


def _points_and_directions(lines: np.ndarray, arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    before, after = (shapely.line_interpolate_point(lines, np.maximum(arcs + step, 0)) for step in (-0.5, 0.5))
    points, directions = (shapely.get_coordinates(part) @ [1, 1j] for part in (before, after))
    return points, np.exp(1j * np.angle(directions - points))


def kerb_side(road_map: RoadMap) -> int:
    """1 where traffic keeps left, and else -1. A map does not say, so its lanes vote by where opposite ones lie."""
    lanes = road_map.centrelines[: road_map.first_connector]
    voters = lanes[:: len(lanes) // _VOTERS + 1]
    middles = shapely.line_interpolate_point(voters, 0.5, normalized=True)
    voter, other = shapely.STRtree(lanes).query(middles, "dwithin", _VOTING_RANGE)
    here, forward = _points_and_directions(voters[voter], shapely.length(voters[voter]) / 2)
    there, direction = _points_and_directions(lanes[other], shapely.line_locate_point(lanes[other], middles[voter]))
    left = ((there - here) / forward).imag[(direction / forward).real < _OPPOSITE_COSINE]
    return 1 if (left / (1 + left**2)).sum() < 0 else -1
