"""Interprets instructions in the background, so that a planning step never waits for a model."""

import logging
import threading
from collections import deque
from typing import Optional

from ..strategy import Style
from .interpreter import check_prompt, interpret
from .llm import LLMConfig

logger = logging.getLogger(__name__)


class LiveInterpreter:
    """Reads instructions in the order given. It has a thread only while some are waiting. Not picklable."""

    def __init__(self, llm: Optional[LLMConfig] = None) -> None:
        self._llm = llm
        self._lock = threading.Lock()  # never held while interpreting
        self._unfinished: deque[str] = deque()
        self._style: Optional[Style] = None

    def submit(self, text: str) -> None:
        """Queue `text` and return at once. Raises ValueError if it is too long."""
        check_prompt(text)
        with self._lock:
            self._unfinished.append(text)
            if len(self._unfinished) == 1:
                self._start_next()

    def poll(self) -> Optional[Style]:
        """The latest style asked for since the last call, if any."""
        with self._lock:
            style, self._style = self._style, None
        return style

    def _work(self, text: str) -> None:
        style = None
        try:
            style = interpret(text, self._llm)
        except (OSError, ValueError) as error:
            logger.warning("Keeping the current style: %s", error)
        finally:
            # Each text gets its own thread, so a bug surfaces as that thread's traceback and the queue goes on.
            with self._lock:
                self._style = style or self._style
                self._unfinished.popleft()
                self._start_next()

    def _start_next(self) -> None:
        if self._unfinished:
            threading.Thread(target=self._work, args=(self._unfinished[0],), name="mdiff-language", daemon=True).start()
