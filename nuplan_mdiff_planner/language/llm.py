"""Asks an OpenAI-compatible chat endpoint what a prompt means."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from concurrent import futures
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from .llm_prompt import messages, parse, response_format
from .request import Request

OPENAI_URL = "https://api.openai.com/v1"
KEY_VARIABLE = "OPENAI_API_KEY"
URL_VARIABLE = "OPENAI_BASE_URL"


class LLMError(OSError):
    """The endpoint gave no usable answer."""


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes part of the URL
        usable = False
    if not usable:
        raise ValueError("must be an http or https URL, such as http://127.0.0.1:8080/v1")
    if parts.username is not None or parts.query:
        raise ValueError(f"must not hold credentials or a query; the key belongs in {KEY_VARIABLE}")
    return url


def _default_url() -> str:
    """As in the OpenAI SDK, a variable that is set but unusable never falls back to OpenAI."""
    try:
        return _checked_url(os.environ.get(URL_VARIABLE, OPENAI_URL).strip())
    except ValueError as error:
        raise ValueError(f"{URL_VARIABLE} {error}") from None


class LLMConfig(BaseModel):
    """An endpoint. There is no field for the key: it is read from OPENAI_API_KEY for each request."""

    # Errors hide their input, in case someone puts a key here.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: str = Field(min_length=1)
    base_url: Annotated[str, AfterValidator(_checked_url)] = Field(default_factory=_default_url)
    timeout: float = Field(default=10.0, gt=0.0, allow_inf_nan=False)  # seconds for the whole call, retries included


def ask_llm(text: str, styles: Sequence[str], llm: LLMConfig) -> Request:
    """The request that the LLM reads in `text`. Raises LLMError if there is no usable answer in time."""
    import openai

    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key.isascii():
        raise ValueError(f"{KEY_VARIABLE} holds characters that are not ASCII")
    if not key and llm.base_url == OPENAI_URL:
        raise ValueError(f"set {KEY_VARIABLE}, or give the base URL of a server that needs no key")
    # What the server wrote is never logged, because some servers quote the key.
    try:
        return parse(_call_in_time(text, styles, llm, key), styles)
    except (openai.APITimeoutError, asyncio.TimeoutError, futures.TimeoutError):
        reason = f"no reply within {llm.timeout:g} s"
    except openai.APIConnectionError:
        reason = "cannot connect"
    except openai.APIStatusError as error:
        reason = f"HTTP status {error.status_code}"
    except ValueError:
        reason = "the reply is empty or holds no valid request"
    raise LLMError(f"LLM {llm.model} at {llm.base_url}: {reason}")


def _call_in_time(text: str, styles: Sequence[str], llm: LLMConfig, key: str) -> str:
    """The SDK's timeout restarts with each byte and each retry, so the whole call is cancelled at the deadline."""
    import openai

    # The client insists on a key, even for a server that has none.
    client = openai.AsyncOpenAI(api_key=key or "unused", base_url=llm.base_url, timeout=llm.timeout)
    create = client.chat.completions.with_raw_response.create  # slow imports happen here, before the clock starts

    async def call() -> str:
        async with client:
            return await asyncio.wait_for(_call(create, text, styles, llm.model), llm.timeout)

    # A thread of its own, as the caller may be inside an event loop, and a name look-up cannot be cancelled.
    worker = futures.ThreadPoolExecutor(1)
    response = worker.submit(asyncio.run, call())
    worker.shutdown(wait=False)
    return response.result(llm.timeout)


async def _call(create: Callable[..., Awaitable[Any]], text: str, styles: Sequence[str], model: str) -> str:
    import openai

    chat = {"model": model, "messages": messages(text, styles)}
    try:
        response = await create(**chat, temperature=0, response_format=response_format(styles))
    except (openai.BadRequestError, openai.UnprocessableEntityError):
        # Some servers reject json_schema, and some reasoning models a temperature.
        response = await create(**chat)
    return response.text
