"""Reads configured prompts before any scenario runs."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Optional

from .interpreter import read_request
from .llm import LLMConfig
from .prompt_file import TimedPrompt, read_prompt_file
from .request import Request


class TimedRequest(NamedTuple):
    seconds: float  # since the scenario's start
    text: str
    request: Request


# The devkit constructs a planner for each scenario, and all must drive alike.
_read_once = cache(read_request)
_lock = threading.Lock()


def resolve_prompts(
    prompt: Optional[str], prompt_file: Optional[Path], styles: Sequence[str], llm: Optional[LLMConfig]
) -> tuple[TimedRequest, ...]:
    """Each prompt's request, by time and then in the file's order. Empty requests stay, so that they can be reported.

    A prompt that cannot be read raises OSError or ValueError, because a run without it would pass for a result.
    """
    if prompt and prompt_file is not None:
        raise ValueError("give either prompt or prompt_file, not both")
    prompts = [TimedPrompt(0.0, prompt or "")] if prompt_file is None else read_prompt_file(prompt_file)
    prompts.sort(key=lambda timed: timed.seconds)
    with _lock:
        return tuple(TimedRequest(time, text, _read_once(text, tuple(styles), llm)) for time, text in prompts if text)
