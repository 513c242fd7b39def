"""The speed and the gap that are in force, and how requests change them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..language import Request
from ..language.request import GAP_STEPS, INTENSITIES, SPEED_STEPS
from ..scene.forecast import HEADWAY, STANDING_GAP
from ..scene.orders import LONGEST_GAP
from ..scene.reference_line import CRUISE_SPEED
from ..strategy import Style
from .situation import Situation

_STANDING = 1.0  # m/s
# Of the speed that the car aims for. One change goes no lower, and a car that is slower has another reason to be.
_SLOWEST_SHARE = 1 / 3
_LEAST_TIMED_SPEED = 5.0  # m/s at which a change in metres is turned into seconds
_FOLLOWING_SECONDS = 4.0  # a vehicle further ahead is not being followed
_BOLDNESS = {"base": 0, "aggressive": 1}  # every other style counts as -1


class Pace(NamedTuple):
    """Zero stands for no order. The ordered distance is `gap + headway * speed`."""

    speed: float = 0.0
    gap: float = 0.0
    headway: float = 0.0
    is_cap: bool = False  # whether the speed may only lower the car's own
    is_relative: bool = False  # whether it came from changes alone, which a return to base takes back

    def after(self, request: Request, now: Situation, is_cap: bool) -> Pace:
        pace = self._replace(speed=0.0) if self.is_relative and request.strategy == Style().strategy else self
        if request.speed:
            pace = pace._replace(speed=request.speed, is_cap=is_cap, is_relative=False)
        elif request.speed_change:
            speed, is_relative = pace._changed_speed(request.speed_change, now), pace.is_relative or not pace.speed
            pace = pace._replace(speed=speed, is_cap=request.speed_change < 0, is_relative=is_relative)
        if request.gap or request.headway:
            return pace._replace(gap=request.gap or 0.0, headway=request.headway or 0.0)
        return pace._with_changed_gap(request.gap_change, now) if request.gap_change else pace

    def _changed_speed(self, change: float, now: Situation) -> float:
        aim = min(filter(None, (self.speed, now.own.limit)), default=max(now.own.speed, CRUISE_SPEED))
        if change > 0:
            return (self.speed or aim) + change if self.speed or not now.own.limit else 0.0
        slowest = _SLOWEST_SHARE * aim
        return max((min(aim, now.own.speed) if now.own.speed > slowest else aim) + change, slowest)

    def _with_changed_gap(self, change: float, now: Situation) -> Pace:
        speed = max(now.own.speed, _LEAST_TIMED_SPEED)
        shortest, before = STANDING_GAP + HEADWAY * speed, self.gap + self.headway * speed
        if not before:
            if change < 0:
                return self
            before = now.own.leader_gap if now.own.leader_gap < _FOLLOWING_SECONDS * speed else 0.0
        after = max(max(before, shortest) + change, shortest)
        return self._replace(gap=after) if self.gap else self._replace(headway=after / speed)

    def shortfalls(self, request: Request, now: Situation) -> list[str]:
        """Why the car will not quite keep the pace that this request has just set."""
        found, distance = [], self.gap + self.headway * now.own.speed
        if (request.speed or request.speed_change) and 0 < now.own.limit < self.speed:
            found.append("the speed limit is lower, and holds")
        if request.strategy and self.speed and not (request.speed or request.speed_change):
            found.append(f"the ordered {self.speed:.1f} m/s still holds")
        if request.gap or request.headway or (request.gap_change and distance):
            if distance <= STANDING_GAP + HEADWAY * now.own.speed + 1e-6 and now.own.speed > _STANDING:
                found.append(f"the car keeps at least {STANDING_GAP:g} m and {HEADWAY:g} s")
            elif distance > LONGEST_GAP:
                found.append(f"the car keeps at most {LONGEST_GAP:g} m")
        return found

    def describe(self) -> str:
        wordings = "{:.1f} m/s", "{:.1f} m behind", "{:.1f} s behind"
        return " and ".join(wording.format(value) for wording, value in zip(wordings, self) if value)


def bolder(style: Style, speed_change: float, gap_change: float, styles: Sequence[str]) -> Style:
    """A style that is faster or follows closer by so much, on the way through base to aggressive."""
    sizes = (speed_change, SPEED_STEPS), (-gap_change, GAP_STEPS)
    step = max(float(np.interp(change, (0, *steps), (0, *INTENSITIES))) for change, steps in sizes)
    boldness = round(min(_BOLDNESS.get(style.strategy, -1) * style.intensity + step, float("aggressive" in styles)), 2)
    if not step or boldness == 0:
        return Style() if step else style
    return Style(strategy="aggressive" if boldness > 0 else style.strategy, intensity=abs(boldness))
