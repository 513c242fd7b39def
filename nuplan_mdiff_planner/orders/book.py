"""The orders that are in force in one drive."""

from __future__ import annotations

from ..language import Request
from ..scene.layout import MANOEUVRE, STAY
from ..scene.shifted_line import NARROWEST_LANE
from ..scene.wishes import ORDER, Wishes
from .actions import ACTIONS, Action, Halt, LaneChange
from .pace import Pace
from .receipt import Receipt, Status
from .situation import Situation, kerb_side

_STAY_SECONDS = 5.0  # in an ordered lane, before the planner may choose another
_LEAST_GAIN = 0.02  # for which an ordered overtake is begun; see `Wishes.least_gain`
_LEAST_SEARCHING_SPEED = 5.0  # m/s; a car that looks for a place to pull over speeds up to no more than this
_HALTS = (ORDER.stop, ORDER.pull_over)


class OrderBook:
    def __init__(self) -> None:
        self.pace = Pace()
        self._action: Action | None = None
        self._standing = ORDER.none  # what holds while there is no action: a halt, or keeping the lane
        self._keeping: Receipt | None = None  # the order to keep the lane
        self._staying_until, self._kerb = 0.0, Wishes().kerb
        self._searching_speed = _LEAST_SEARCHING_SPEED

    @property
    def is_watching(self) -> bool:
        """Whether `follow` has anything to do."""
        return bool(self._action or self._keeping)

    def wishes(self, styles_own: Wishes, seconds: float) -> Wishes:
        order = self._action.order if self._action else self._standing
        if order == ORDER.none and seconds < self._staying_until:
            order = ORDER.keep_lane
        speed, gap, headway, is_cap, _ = self.pace
        if order == ORDER.pull_over and not 0 < speed < self._searching_speed:
            speed, is_cap = self._searching_speed, True
        pace = {"speed": speed, "is_cap": is_cap, "gap": gap, "headway": headway}
        wishes = styles_own._replace(**pace, order=order, kerb=self._kerb)
        return wishes._replace(least_gain=_LEAST_GAIN) if order == ORDER.overtake else wishes

    def take(self, receipt: Receipt, request: Request, now: Situation, seconds: float, has_effect: bool) -> None:
        """Applies a request's orders. `has_effect` says that the style has changed for it."""
        before, self.pace = self.pace, self.pace.after(request, now, receipt.is_cap)
        for shortfall in self.pace.shortfalls(request, now):
            receipt.note(shortfall)
        if self.pace != before and (request.speed_change or request.gap_change):
            receipt.in_force = " and ".join(filter(None, (self.pace.describe(), receipt.in_force)))
        elif not has_effect and (request.speed_change or request.gap_change):
            receipt.note("the car already goes as fast and as close as its style, the limit and safety allow")
        has_effect |= self.pace != before or bool(request.speed or request.gap or request.headway)
        is_halted = self._standing in _HALTS or isinstance(self._action, Halt)
        if is_halted and request.action not in ("stop", "pull_over", "resume"):
            if request.action or request.speed or request.speed_change:
                receipt.note("the order to halt holds until the car is told to resume")
        elif request.action:
            self._act(receipt, request.action, now, seconds)
            has_effect = True
        receipt.applied_at = seconds if has_effect else None
        if self._action and self._action.receipt is receipt:
            receipt.status = "under way"
        else:
            receipt.settle("applied" if has_effect else "refused", seconds)

    def _act(self, receipt: Receipt, action: str, now: Situation, seconds: float) -> None:
        if isinstance(self._action, Halt) and self._action.order == ORDER.stop:
            self._standing = ORDER.stop  # it holds again if pulling over lapses
        if self._action:
            self._end("replaced", seconds, "" if isinstance(self._action, Halt) else self._action.obstacle)
        if action == "resume" or self._standing not in _HALTS:
            self._standing, self._keeping, self._staying_until = ORDER.none, None, 0.0
        if action == "keep_lane":
            self._standing, self._keeping = ORDER.keep_lane, receipt
            if now.own.manoeuvre != MANOEUVRE.keep_lane and now.own.option == STAY:
                receipt.note("a manoeuvre has begun, and is completed first")
        elif action != "resume":
            self._action = ACTIONS[action](getattr(ORDER, action), receipt, seconds)
        if action == "pull_over":
            self._kerb, self._searching_speed = kerb_side(now.road_map), max(now.own.speed, _LEAST_SEARCHING_SPEED)

    def follow(self, now: Situation, seconds: float) -> None:
        """Notes what a step's decision has done for the orders."""
        if self._keeping and now.own.manoeuvre == MANOEUVRE.keep_lane and abs(now.own.offset) > NARROWEST_LANE:
            self._keeping.settle("refused", seconds, "the lane leaves the route")
            self._standing, self._keeping = ORDER.none, None
        if self._action is None:
            return
        if self._action.is_done(now):
            if isinstance(self._action, Halt):
                self._standing = self._action.order
            self._staying_until = seconds + _STAY_SECONDS * isinstance(self._action, LaneChange)
            self._end("finished", seconds)
        elif self._action.has_lapsed(seconds):
            self._end("refused", seconds, self._action.obstacle)

    def close(self, seconds: float) -> None:
        """The drive is over. Were it to go on after all, its orders would still hold."""
        if self._action:
            self._action.receipt.settle("unfinished", seconds, self._action.obstacle)

    def _end(self, status: Status, seconds: float, reason: str = "") -> None:
        if self._action:
            self._action.receipt.settle(status, seconds, reason)
            self._action = None
