"""Chooses who reads a prompt: nobody for an exact name, else the configured LLM or the local model."""

import logging
import string
from bisect import bisect_left
from collections.abc import Sequence
from typing import Optional

from ..strategy import STRATEGIES, Style
from .llm import LLMConfig, LLMError, ask_llm
from .request import GAP_STEPS, INTENSITIES, SPEED_STEPS, Request
from .wording import is_cap

logger = logging.getLogger(__name__)

MAX_PROMPT_LENGTH = 2000
_LONG_GAP, _LONG_HEADWAY = 20.0, 2.0  # m and s


def check_prompt(text: str) -> None:
    if len(text) > MAX_PROMPT_LENGTH:
        raise ValueError(f"the prompt has {len(text)} characters; the limit is {MAX_PROMPT_LENGTH}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the prompt is not valid UTF-8 text") from None


def read_request(text: str, styles: Sequence[str] = STRATEGIES, llm: Optional[LLMConfig] = None) -> Request:
    """What `text` asks of a car whose checkpoint has `styles`. Text leaves the machine only for `llm`.

    Raises OSError if the LLM or the local model fails, and ValueError if the text asks only for a missing style.
    """
    check_prompt(text)
    request = _read(text, styles, llm)
    if request.strategy in (None, *styles):
        return request
    missing = f"the prompt asks for the style {request.strategy}, but the checkpoint has {', '.join(styles)}"
    orders = request.model_copy(update={"strategy": None, "intensity": None})
    if not orders:
        raise ValueError(missing)
    logger.warning("Keeping the current style: %s", missing)
    return orders


def _read(text: str, styles: Sequence[str], llm: Optional[LLMConfig]) -> Request:
    bare = text.strip(string.whitespace + "\"'.!")
    if not bare:
        return Request()
    name = bare if bare in styles else {name.lower(): name for name in (*STRATEGIES, *styles)}.get(bare.lower())
    if name is not None:
        return Request(strategy=name, intensity=1.0)
    if llm is not None:
        return ask_llm(text, styles, llm)
    from .local import bundled_interpreter  # imports torch

    return bundled_interpreter().read(text, styles)


def interpret(text: str, llm: Optional[LLMConfig] = None) -> Optional[Style]:
    """The style that `text` asks for, or None to keep the current one. A failed LLM call is logged, and gives None."""
    try:
        return _nearest_style(read_request(text, STRATEGIES, llm), is_cap(text))
    except LLMError as error:
        logger.warning("Keeping the current style: %s", error)
        return None


def _nearest_style(request: Request, caps_speed: bool) -> Optional[Style]:
    """For a caller who has only styles, "slower" is conservative and "closer" is aggressive. Caution comes first."""
    styles = [request.style]
    for boldness, steps in ((request.speed_change, SPEED_STEPS), (-(request.gap_change or 0), GAP_STEPS)):
        if boldness:
            intensity = INTENSITIES[bisect_left(steps[:-1], abs(boldness))]
            styles.append(Style(strategy="aggressive" if boldness > 0 else "conservative", intensity=intensity))
    if request.action == "overtake":
        styles.append(Style(strategy="aggressive", intensity=INTENSITIES[1]))
    is_far_back = (request.gap or 0) >= _LONG_GAP or (request.headway or 0) >= _LONG_HEADWAY
    if not request.style and (is_far_back or request.action == "keep_lane" or (request.speed and caps_speed)):
        styles.append(Style(strategy="conservative", intensity=INTENSITIES[1]))
    return min(filter(None, styles), key=lambda style: style.strategy == "aggressive", default=None)
