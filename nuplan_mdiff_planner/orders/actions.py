"""Follows an ordered manoeuvre or stop until it is done, or lapses."""

from __future__ import annotations

from simulator_accel.kernel_api import FAR, NONE

from ..scene.layout import MANOEUVRE, REFUSAL, STAY
from ..scene.wishes import ORDER
from .receipt import Receipt
from .situation import Situation

_AT_REST = 0.05  # m/s
_REASONS = {
    REFUSAL.none: "there was no safe moment for it",
    REFUSAL.no_need: "the vehicle ahead is too far off, or too fast to pass within the speed allowed",
    REFUSAL.queue: "the vehicle ahead is waiting for something, or no lane leads past it",
    REFUSAL.no_road: "there is no lane for it",
    REFUSAL.no_room: "there is no room for it",
    REFUSAL.no_gap: "there is no gap in the traffic",
    REFUSAL.off_route: "that lane leaves the route",
}


class Action:
    """`order` is what the scene context is to be told at the next step."""

    patience = FAR  # s within which it must begin, and twice as long to end

    def __init__(self, order: int, receipt: Receipt, seconds: float) -> None:
        self.order, self.receipt, self._given = order, receipt, seconds
        self._has_begun, self._refusal = False, REFUSAL.none

    def is_done(self, now: Situation) -> bool:
        """Called once for each step, after the policy has chosen its line."""
        raise NotImplementedError

    def has_lapsed(self, seconds: float) -> bool:
        return seconds - self._given >= self.patience * (1 + self._has_begun)

    @property
    def obstacle(self) -> str:
        """What has kept it from being done."""
        return "it was begun, but not completed" if self._has_begun else _REASONS.get(self._refusal, _REASONS[0])


class Halt(Action):
    """A stop, which never lapses."""

    def is_done(self, now: Situation) -> bool:
        self._has_begun, self._refusal = now.own.halt_room < FAR, int(now.own.refusal)
        return bool(now.own.halting) and now.own.speed < _AT_REST


class PullOver(Halt):
    patience = 20.0


class LaneChange(Action):
    patience = 10.0

    def __init__(self, order: int, receipt: Receipt, seconds: float) -> None:
        super().__init__(order, receipt, seconds)
        self._asked, ways = order, (MANOEUVRE.change_left, MANOEUVRE.change_right)
        self._there, self._back = ways if order == ORDER.change_left else ways[::-1]

    def is_done(self, now: Situation) -> bool:
        if self._has_begun and now.own.manoeuvre not in (self._there, self._back):
            return True
        is_ours = self._has_begun or now.own.option != STAY  # and not an earlier change that is still under way
        self._has_begun, self._refusal = is_ours and now.own.manoeuvre == self._there, int(now.own.refusal)
        self.order = ORDER.keep_lane if self._has_begun else self._asked  # or a second change would follow
        return False


class Overtake(Action):
    patience = 10.0

    def __init__(self, order: int, receipt: Receipt, seconds: float) -> None:
        super().__init__(order, receipt, seconds)
        self._target = NONE

    def is_done(self, now: Situation) -> bool:
        blocker = now.blocker
        if not self._has_begun and blocker != NONE:
            self._target = blocker
        if self._target == NONE:
            return False
        is_aside = now.own.manoeuvre != MANOEUVRE.keep_lane
        if blocker == self._target:
            self._has_begun, self._refusal = is_aside, now.passing_refusal
        self.order = ORDER.keep_lane if self._has_begun and blocker != self._target else ORDER.overtake
        ahead = now.ahead(self._target)
        return self._has_begun and ahead is not None and ahead < now.own.centre - now.own.front

    @property
    def obstacle(self) -> str:
        return "there is nothing ahead to overtake" if self._target == NONE else super().obstacle


ACTIONS: dict[str, type[Action]] = {
    "stop": Halt,
    "pull_over": PullOver,
    "change_left": LaneChange,
    "change_right": LaneChange,
    "overtake": Overtake,
}
