"""Plain language to requests and styles. Importing this package loads neither torch nor openai."""

from .interpreter import MAX_PROMPT_LENGTH, interpret, read_request
from .live import Instruction, LiveInterpreter
from .llm import LLMConfig, LLMError
from .request import Action, Request
from .schedule import TimedRequest, resolve_prompts
from .wording import is_cap

__all__ = [
    "MAX_PROMPT_LENGTH",
    "Action",
    "Instruction",
    "LLMConfig",
    "LLMError",
    "LiveInterpreter",
    "Request",
    "TimedRequest",
    "interpret",
    "is_cap",
    "read_request",
    "resolve_prompts",
]
