"""`mdiff interpret`, and the LLM options that other commands share."""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from pydantic import ValidationError

from ..strategy import STRATEGIES
from .interpreter import check_prompt, read_request
from .llm import KEY_VARIABLE, OPENAI_URL, URL_VARIABLE, LLMConfig, LLMError
from .request import Request

logger = logging.getLogger(__name__)


def add_llm_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("LLM", f"Without these, prompts stay on this machine. Key: {KEY_VARIABLE}.")
    group.add_argument("--llm-model", metavar="NAME", help="interpret prompts with this chat model")
    group.add_argument(
        "--llm-base-url", metavar="URL", help=f"OpenAI-compatible endpoint (default: {URL_VARIABLE}, else {OPENAI_URL})"
    )
    timeout = LLMConfig.model_fields["timeout"].default
    group.add_argument(
        "--llm-timeout", metavar="SECONDS", type=float, help=f"deadline for a call (default {timeout:g})"
    )


def llm_from_arguments(args: argparse.Namespace) -> Optional[LLMConfig]:
    options = {field: getattr(args, f"llm_{field}") for field in LLMConfig.model_fields}
    given = {field: value for field, value in options.items() if value is not None}
    try:
        return LLMConfig(**given) if given else None
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise ValueError(f"--llm-{option}: {problem['msg'].removeprefix('Value error, ')}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", metavar="TEXT", nargs="+", help="what a passenger says; quote each text")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each text")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="recognise the names of its styles")
    add_llm_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """A text that the LLM fails to read still gets its line, so that lines and texts stay paired."""
    llm, styles, status = llm_from_arguments(args), _styles(args.checkpoint), 0
    for text in args.texts:
        check_prompt(text)
    for text in args.texts:
        try:
            request = read_request(text, styles, llm)
        except LLMError as error:
            logger.warning("%s", error)
            request, status = Request(), 1
        print(json.dumps(request.model_dump()) if args.json else f"{text} -> {request.describe()}")
    return status


def _styles(checkpoint: Optional[Path]) -> Sequence[str]:
    if checkpoint is None:
        return STRATEGIES
    from ..backbones.checkpoint import shared_model  # imports torch

    return shared_model(checkpoint).heads.styles
