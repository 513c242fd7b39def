"""Drives a policy under orders."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Callable

from torch import Tensor

from simulator_accel import STATUS, STEP_SECONDS

from ..backbones.motions import MotionBackbone
from ..language import Request, TimedRequest
from ..policy import Decision, Policy
from ..scene.context import SceneContext
from ..scene.wishes import Wishes
from ..strategy import Style
from .book import OrderBook
from .governor import govern
from .pace import bolder
from .receipt import Receipt
from .situation import Situation

_NO_GAP = dict.fromkeys(("gap", "gap_change", "headway"))
_BLIND = "this backbone does not see the reference line, so it takes no gap and no manoeuvre"


class Chauffeur:
    """A driver for one batch of drives that begin together. It gives each the policy's prompts as they fall due.

    `receipts` has a list for each row, in the order of the prompts. `report` is called with each as it is settled.
    """

    def __init__(self, policy: Policy, rows: int = 1, report: Callable[[Receipt], None] | None = None) -> None:
        self.policy, self.model = copy.copy(policy), policy.model
        self.books = [OrderBook() for _ in range(rows)]
        self.receipts = [[Receipt(text, request, report) for _, text, request in policy.prompts] for _ in self.books]
        self.seconds = 0.0
        self._due: deque[tuple[TimedRequest, Sequence[Receipt]]] = deque(zip(policy.prompts, zip(*self.receipts)))
        self._given: deque[Sequence[Receipt]] = deque()
        self.driving, self._first_step = set(range(rows)), -1
        self._has_orders = self._has_speed = self._has_gap = False
        self._sees_line = isinstance(self.model, MotionBackbone)

    @property
    def wishes(self) -> Tensor:
        """For the next scene context."""
        if not self._has_orders:
            return self.policy.wishes
        styles_own = Wishes(*self.policy.wishes.tolist())
        return self.policy.wishes.new_tensor([book.wishes(styles_own, self.seconds) for book in self.books])

    def give(self, receipts: Sequence[Receipt]) -> None:
        """One for each row, all with the same request. It is applied at the next step. Any thread may call this."""
        self._given.append(receipts)

    def __call__(self, context: SceneContext) -> Decision:
        if self._due or self._given or self._has_orders:
            self._take_requests(context)
        elif self._first_step < 0:
            self._tell_time(context)
        decision = self.policy(context)
        if not self._has_orders:
            return decision
        decision = govern(context, decision, self._sees_line)
        for row, now in self._situations(context, (row for row in self.driving if self.books[row].is_watching)):
            self.books[row].follow(now, self.seconds)
        return decision

    def close(self, rows: Iterable[int]) -> None:
        """Settles what is still open in drives that are over."""
        for row in self.driving.intersection(rows):
            self.driving.remove(row)
            self.books[row].close(self.seconds)
            for receipts in (*self._given, *(receipts for _, receipts in self._due)):
                receipts[row].settle("unfinished", reason="the drive ended before its time")

    def _tell_time(self, context: SceneContext) -> None:
        step = int(context.seen.status[:, STATUS.step].max())
        self._first_step = step if self._first_step < 0 else self._first_step
        self.seconds = round((step - self._first_step) * STEP_SECONDS, 3)

    def _situations(self, context: SceneContext, rows: Iterable[int]) -> list[tuple[int, Situation]]:
        own = context.scene.own.cpu().numpy()
        return [(row, Situation(context, row, own[row].tolist())) for row in rows]

    def _take_requests(self, context: SceneContext) -> None:
        self._tell_time(context)
        taken: list[tuple[Sequence[Receipt], bool]] = []
        while self._due and self._due[0][0].seconds <= self.seconds:
            prompt, receipts = self._due.popleft()
            taken.append((receipts, prompt.seconds == 0))
        while self._given:
            taken.append((self._given.popleft(), False))
        for receipts, is_opening in taken:
            self._take(context, receipts, is_opening)
        if taken:
            context.change_wishes(self.wishes.expand(len(context), -1).contiguous())

    def _take(self, context: SceneContext, receipts: Sequence[Receipt], is_opening: bool) -> None:
        asked = receipts[0].request or Request()
        request = asked
        if not self._sees_line:
            action = asked.action if asked.action in ("stop", "resume") else None
            request = asked.model_copy(update={**_NO_GAP, "action": action})
        if request.style and not is_opening:  # the policy was made with its opening style
            self.policy.set_style(request.style)
        bolder_style = self._embolden(request)
        self._has_orders |= request.has_orders
        for row, now in self._situations(context, self.driving):
            receipt = receipts[row]
            receipt.note(_BLIND * (request != asked))
            if not asked:
                receipt.settle("not understood", self.seconds, "it asks nothing of the driving")
                continue
            receipt.in_force = bolder_style.label if bolder_style else ""
            self.books[row].take(receipt, request, now, self.seconds, bool(request.style or bolder_style))

    def _embolden(self, request: Request) -> Style | None:
        """Where no speed or gap has been ordered, the style sets them. So "faster" and "closer" change the style."""
        speed_change, gap_change = request.speed_change or 0, request.gap_change or 0
        self._has_speed |= bool(request.speed) or speed_change < 0
        self._has_gap |= bool(request.gap or request.headway) or gap_change > 0
        before, styles = self.policy.style, self.model.heads.styles
        after = bolder(before, speed_change * (not self._has_speed), gap_change * (not self._has_gap), styles)
        if request.style or after == before:
            return None
        self.policy.set_style(after)
        return after
