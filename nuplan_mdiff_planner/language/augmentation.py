"""Rewrites training phrases the ways that passengers vary them."""

import random
import re
from collections.abc import Sequence

from .phrases import NO_STYLE, Phrase

_OPENERS = ("please ", "hey, ", "hey car, ", "driver, ", "um, ", "okay ", "sorry, but ", "listen, ", "actually, ")
_CLOSERS = (" please", ", thanks", "!", ".", "...", ", okay?", " pls", " today", ", mate", " right now", "!!")
_SMALL_TALK = (
    "Hi, how are you?",
    "Good afternoon.",
    "We're heading to my sister's place.",
    "Nice car, by the way.",
    "I just got off the phone with my colleague.",
    "It's been a long week.",
    "Thanks for picking me up.",
    "I've never been to this part of town.",
    "Oh, and put the radio on.",
    "We are going downtown to meet some old friends for dinner.",
    "One more thing.",
    "My cousin is visiting from Canada, and she has brought the whole family.",
)

_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")


def fill(template: Phrase, rng: random.Random) -> Phrase:
    """Pick one alternative from each `{this|that}`."""
    text = _CHOICE.sub(lambda choice: rng.choice(choice.group(1).split("|")), template.text)
    return template._replace(text=" ".join(text.split()))


def vary(phrase: Phrase, peers: Sequence[Phrase], rng: random.Random) -> Phrase:
    """The same request in other clothes. `peers` are phrases with the same label and degree."""
    text = phrase.text
    if rng.random() < 0.08:
        text = _misspell(text, rng)
    if rng.random() < 0.15:
        text = text.replace("'", "")
    if rng.random() < 0.15:
        text = rng.choice(_OPENERS) + text
    if rng.random() < 0.25:
        text += rng.choice(_CLOSERS)
    company = rng.random()
    if company < 0.1:
        text = " ".join(rng.sample([f"{text}.", rng.choice(_SMALL_TALK)], 2))
    elif company < (0.15 if phrase.label == NO_STYLE else 0.2):
        text = f"{text}, {rng.choice(peers).text}"
    return phrase._replace(text=text)


def _misspell(text: str, rng: random.Random) -> str:
    if len(text) < 6:
        return text
    at = rng.randrange(1, len(text) - 1)
    first, second = text[at], text[at + 1]
    return text[:at] + rng.choice((second, second + first, first + first + second)) + text[at + 2 :]
