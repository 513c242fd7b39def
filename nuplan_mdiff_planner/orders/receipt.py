"""What came of a prompt."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Iterable
from typing import Callable, Literal

from ..language import Request, TimedRequest, is_cap

Status = Literal["pending", "under way", "applied", "finished", "refused", "replaced", "unfinished", "not understood"]
_QUOTED_LENGTH = 120
_PARTICULARS = re.compile(r" at [\d.]+ s\b| \(now [^)]*\)")  # of an outcome, which differ between scenarios


class Receipt:
    """Follows one prompt through one drive. Any thread may read it. Times are seconds since the drive's start."""

    def __init__(self, text: str, request: Request | None, report: Callable[[Receipt], None] | None = None) -> None:
        self.text, self.request, self._report = text, request, report
        self.is_cap = is_cap(text)  # whether a speed in it is only one to stay under
        self.status: Status = "pending"
        self.reason = ""  # why it, or a part of it, was not carried out
        self.in_force = ""  # what a relative request came to
        self.applied_at: float | None = None
        self.ended_at: float | None = None
        self._settled = threading.Event()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks until the outcome is known, and returns whether it is. Another thread must be driving meanwhile."""
        return self._settled.wait(timeout)

    def note(self, reason: str) -> None:
        self.reason = "; ".join(filter(None, (self.reason, reason)))

    def settle(self, status: Status, seconds: float | None = None, reason: str = "") -> None:
        self.note(reason)
        self.ended_at, self.status = seconds, status
        if self._report:
            self._report(self)
        self._settled.set()

    @property
    def outcome(self) -> str:
        """Holds none of the passenger's words."""
        parts = [] if self.applied_at is None else [f"applied at {self.applied_at:.1f} s"]
        if self.in_force:
            parts[0] += f" (now {self.in_force})"
        if self.status != "applied":
            parts.append(self.status + ("" if self.ended_at is None else f" at {self.ended_at:.1f} s"))
        return ", ".join(parts) + (f": {self.reason}" if self.reason else "")

    def __str__(self) -> str:
        return f"{_reading(self.text, self.request)}: {self.outcome}"


def _reading(text: str, request: Request | None) -> str:
    """Quoting keeps a prompt on one line, and its control characters off the terminal."""
    quoted = repr(text if len(text) <= _QUOTED_LENGTH else f"{text[:_QUOTED_LENGTH]}...")
    source = f"The prompt {quoted}" if text else "The settings"
    return f"{source} [{request.describe()}]" if request else source


def summarise(prompt: TimedRequest, outcomes: Iterable[str]) -> str:
    """One line for a prompt's outcomes in any number of scenarios."""
    outcomes = list(outcomes)
    if len(outcomes) > 1:
        counts = Counter(_PARTICULARS.sub("", outcome) for outcome in outcomes)
        outcomes = [f"{count} x {outcome}" for outcome, count in counts.most_common()]
    return f"{_reading(prompt.text, prompt.request)}: {' | '.join(outcomes)}"
