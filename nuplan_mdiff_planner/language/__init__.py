"""Plain language to driving style. Importing this package loads neither torch nor openai."""

from .interpreter import MAX_PROMPT_LENGTH, interpret
from .live import LiveInterpreter
from .llm import LLMConfig
from .schedule import TimedStyle, resolve_prompts

__all__ = [
    "MAX_PROMPT_LENGTH",
    "LLMConfig",
    "LiveInterpreter",
    "TimedStyle",
    "interpret",
    "resolve_prompts",
]
