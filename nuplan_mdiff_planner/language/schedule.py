"""Resolves configured prompts to styles before any scenario runs."""

import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple, Optional

from ..strategy import Style
from .interpreter import read_style
from .llm import LLMConfig
from .prompt_file import TimedPrompt, read_prompt_file


class TimedStyle(NamedTuple):
    seconds: float  # since the scenario's start
    style: Style


# The devkit constructs a planner for each scenario, and all must drive alike.
_interpret_once = cache(read_style)
_lock = threading.Lock()


def resolve_prompts(
    prompt: Optional[str], prompt_file: Optional[Path], llm: Optional[LLMConfig]
) -> tuple[TimedStyle, ...]:
    """The style changes asked for, by time and then in the file's order. Prompts that ask for none are dropped.

    A prompt that cannot be read raises OSError, because a run in the wrong style would pass for a result.
    """
    if prompt and prompt_file is not None:
        raise ValueError("give either prompt or prompt_file, not both")
    prompts = [TimedPrompt(0.0, prompt or "")] if prompt_file is None else read_prompt_file(prompt_file)
    prompts.sort(key=lambda timed: timed.seconds)
    with _lock:
        styles = [(seconds, _interpret_once(text, llm)) for seconds, text in prompts]
    return tuple(TimedStyle(seconds, style) for seconds, style in styles if style is not None)
