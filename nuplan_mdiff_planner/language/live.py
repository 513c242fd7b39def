"""Reads instructions in the background, so that a planning step never waits for a model."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple, Optional

from ..strategy import STRATEGIES
from .interpreter import check_prompt, read_request
from .llm import LLMConfig
from .request import Request


class Instruction(NamedTuple):
    text: str
    reading: "Future[Request]"  # holds the error instead, if the text could not be read


class LiveInterpreter:
    """Reads instructions in the order given. It has a thread only while some are waiting. Not picklable."""

    def __init__(self, styles: Sequence[str] = STRATEGIES, llm: Optional[LLMConfig] = None) -> None:
        self._styles, self._llm = tuple(styles), llm
        self._lock = threading.Lock()  # never held while reading
        self._unread: deque[Instruction] = deque()
        self._unpolled: deque[Instruction] = deque()

    def submit(self, text: str) -> Instruction:
        """Queue `text` and return at once. Raises ValueError if it is too long."""
        check_prompt(text)
        instruction = Instruction(text, Future())
        instruction.reading.set_running_or_notify_cancel()  # so that a caller cannot cancel it under the thread
        with self._lock:
            self._unpolled.append(instruction)
            self._unread.append(instruction)
            if len(self._unread) == 1:
                threading.Thread(target=self._work, name="mdiff-language", daemon=True).start()
        return instruction

    def poll(self) -> list[Instruction]:
        """Those read, or failed, since the last call. All are given, in order, because relative requests add up."""
        finished = []
        with self._lock:
            while self._unpolled and self._unpolled[0].reading.done():
                finished.append(self._unpolled.popleft())
        return finished

    def _work(self) -> None:
        while True:
            text, reading = self._unread[0]
            try:
                reading.set_result(read_request(text, self._styles, self._llm))
            except Exception as error:  # handed to the caller, and the queue goes on
                reading.set_exception(error)
            with self._lock:
                self._unread.popleft()
                if not self._unread:
                    return
