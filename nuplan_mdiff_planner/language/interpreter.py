"""Chooses who reads a prompt: nobody for an exact name, else the configured LLM or the local model."""

import logging
import string
from typing import Optional

from ..strategy import STRATEGIES, Style
from .llm import LLMConfig, LLMError, ask_llm

logger = logging.getLogger(__name__)

MAX_PROMPT_LENGTH = 2000


def check_prompt(text: str) -> None:
    if len(text) > MAX_PROMPT_LENGTH:
        raise ValueError(f"the prompt has {len(text)} characters; the limit is {MAX_PROMPT_LENGTH}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the prompt is not valid UTF-8 text") from None


def interpret(text: str, llm: Optional[LLMConfig] = None) -> Optional[Style]:
    """The style that `text` asks for, or None to keep the current one. A failed LLM call is logged, and gives None."""
    try:
        return read_style(text, llm)
    except LLMError as error:
        logger.warning("Keeping the current style: %s", error)
        return None


def read_style(text: str, llm: Optional[LLMConfig] = None) -> Optional[Style]:
    """As `interpret`, but a failed call raises LLMError. Text leaves the machine only for `llm`."""
    check_prompt(text)
    bare = text.lower().strip(string.whitespace + "\"'.!")
    if not bare:
        return None
    if bare in STRATEGIES:
        return Style(strategy=bare)
    if llm is not None:
        return ask_llm(text, llm)
    from .local import bundled_interpreter  # imports torch

    return bundled_interpreter().interpret(text)
