"""`mdiff interpret`, and the LLM options that other commands share."""

import argparse
import json
from typing import Optional

from pydantic import ValidationError

from .interpreter import check_prompt, interpret
from .llm import KEY_VARIABLE, OPENAI_URL, URL_VARIABLE, LLMConfig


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
    add_llm_arguments(parser)


def run(args: argparse.Namespace) -> None:
    llm = llm_from_arguments(args)
    for text in args.texts:
        check_prompt(text)
    for text in args.texts:
        style = interpret(text, llm)
        if args.json:
            print(json.dumps(style.model_dump() if style else {"strategy": None, "intensity": 0.0}))
        else:
            meaning = f"{style.strategy}, intensity {style.intensity:g}" if style else "keep the current style"
            print(f"{text} -> {meaning}")
