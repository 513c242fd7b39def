"""The local interpreter: the adapted encoder says what is asked, and rules supply the numbers."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Optional

import torch
from safetensors.torch import load_file
from tokenizers import Encoding

from ..strategy import STRATEGIES
from .encoder import SentenceEncoder, Tensors
from .phrases import HINTS, LANGUAGES, NAME_STAND_IN, NAMED, NONE, QUESTIONS, ROLES, TOPICS, read_phrases
from .quantities import Quantity, find_quantities
from .request import GAP_STEPS, INTENSITIES, MAX_GAP, MAX_HEADWAY, MAX_SPEED, SPEED_STEPS, Request
from .spelling import Speller
from .wording import asks_to_change_lane

ADAPTER = Path(__file__).with_name("adapter.safetensors")
MIN_CONFIDENCE = 0.75
# Getting faster or bolder unasked is the one mistake that can frighten a passenger.
MIN_BOLD_CONFIDENCE = 0.85
BOLD = {"aggressive", NAMED, "set_speed", "faster", "set_gap", "closer", "resume", "overtake"}
# Doubt about which of these is meant is no doubt that one is, so they pool their confidence.
_HALTS = ("stop", "pull_over")
KIN = (("aggressive", "faster"), ("conservative", "slower", "farther"), _HALTS)
_LEAST_HALT_SHARE = 0.2  # two actions in one text split the confidence; a halt with this much of it takes it all
# The network can miss the negation in these, and read the opposite.
_NO_FASTER = re.compile(r"\b(don'?t|do not|never) (go |drive )?(any )?(faster|quicker|speed up|accelerate)\b")
_MODE = re.compile(r"\b(mode|style|strategy|modus|stil|modo|estilo)\b|模式|风格|モード|スタイル", re.IGNORECASE)


def logits(
    encoder: SentenceEncoder, adapter: Tensors, encodings: Sequence[Encoding], dropout: float = 0.0
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Scores (texts, answers) for each question, and (texts, tokens, ROLES) for the numbers.

    Each question attends to the tokens for itself, so that one order in a long sentence is not averaged away.
    """
    states, bias = encoder.states(encodings, adapter, dropout)
    pooled = (adapter["queries"] @ states.transpose(1, 2) + bias[:, None]).softmax(-1) @ states
    answers = {question: pooled[:, index] @ adapter[question] for index, question in enumerate(QUESTIONS)}
    return answers, states @ adapter["roles"]


class LocalInterpreter:
    def __init__(self, encoder: SentenceEncoder, adapter: Tensors) -> None:
        phrases = [phrase for name in (*LANGUAGES, HINTS) for phrase in read_phrases(name)]
        self._encoder = encoder
        self._adapter = {name: tensor.float() for name, tensor in adapter.items()}
        self._speller = Speller((phrase.template for phrase in phrases), encoder.tokenizer)
        self._order_words = {
            word
            for phrase in phrases
            if phrase.labels in (("faster",), ("slower",), ("closer",), ("farther",), ("stop",), ("pull_over",))
            for word in re.findall(r"\w+", phrase.template.lower())
        }

    def _hide_own_style(self, text: str, styles: Sequence[str]) -> tuple[str, Optional[str]]:
        """The text with a stand-in for the last name of a user's style in it, and that name.

        A head called "slow" must not capture "slow down", so such a name counts only with a word for "mode".
        """
        mentions = [
            (match, name)
            for name in styles
            if name not in STRATEGIES and (name.lower() not in self._order_words or _MODE.search(text))
            for match in _name_pattern(name).finditer(text)
        ]
        if not mentions:
            return text, None
        match, name = max(mentions, key=lambda mention: (mention[0].end(), len(mention[1])))
        return text[: match.start()] + NAME_STAND_IN + text[match.end() :], name

    @torch.inference_mode()
    def read(self, text: str, styles: Sequence[str]) -> Request:
        text, own_style = self._hide_own_style(text, styles)
        text, quantities = find_quantities(self._speller.mend(text))
        encoding = self._encoder.tokenizer.encode(text)
        scores, role_scores = logits(self._encoder, self._adapter, [encoding])
        style, speed, gap, action = _sure_answers(scores)
        if _NO_FASTER.search(text):
            style, speed = (NONE if label in ("aggressive", "faster") else label for label in (style, speed))
        if action == "keep_lane" and asks_to_change_lane(text):  # no action stands for a change with no side
            action = NONE
        degrees = {topic: int(scores[f"{topic}_degree"].argmax()) for topic in ("style", "speed", "gap")}
        numbers = {}  # by role; of two, the later is a correction
        for quantity in quantities:
            token = encoding.char_to_token(quantity.position)
            if token is not None:  # else it lies past the encoder's last token
                numbers[ROLES[int(role_scores[0, token].argmax())]] = quantity

        fields: dict[str, Any] = {"action": None if action == NONE else action}
        strategy = {NONE: None, NAMED: own_style}.get(style, style)
        if strategy is not None:
            fields.update(strategy=strategy, intensity=1.0 if style == "base" else INTENSITIES[degrees["style"]])
        fields.update(_speed_fields(speed, SPEED_STEPS[degrees["speed"]], numbers.get("speed", Quantity(0))))
        fields.update(_gap_fields(gap, GAP_STEPS[degrees["gap"]], numbers.get("gap", Quantity(0))))
        return Request(**fields)


def _name_pattern(name: str) -> re.Pattern[str]:
    words = "[ _-]?".join(re.escape(word) for word in re.split("[ _-]", name))
    return re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])", re.IGNORECASE)


def _sure_answers(scores: Tensors) -> list[str]:
    """The answer on each topic, which is NONE unless the network is sure enough."""
    confidence = {
        label: probability
        for topic, labels in TOPICS.items()
        for label, probability in zip(labels, scores[topic][0].softmax(0).tolist())
    }
    for kin in KIN:
        confidence[max(kin, key=confidence.__getitem__)] = sum(confidence[label] for label in kin)
    halt = max(_HALTS, key=confidence.__getitem__)
    if confidence[halt] >= _LEAST_HALT_SHARE:
        confidence[halt] = max(confidence[halt], 1 - float(scores["action"][0].softmax(0)[0]))
    best = (max(labels[1:], key=confidence.__getitem__) for labels in TOPICS.values())
    return [
        label if confidence[label] >= (MIN_BOLD_CONFIDENCE if label in BOLD else MIN_CONFIDENCE) else NONE
        for label in best
    ]


def _speed_fields(label: str, step: float, number: Quantity) -> dict[str, Any]:
    if label == NONE or (number.speed or 0) > MAX_SPEED:
        return {}
    if label == "set_speed":
        return {"action": "stop"} if number.speed == 0 else {"speed": number.speed}
    return {"speed_change": (number.speed or step) * (1 if label == "faster" else -1)}


def _gap_fields(label: str, step: float, number: Quantity) -> dict[str, Any]:
    if label == NONE or (number.metres or 0) > MAX_GAP or (number.seconds or 0) > MAX_HEADWAY:
        return {}
    if label == "set_gap":
        return {"gap": number.metres or None, "headway": number.seconds or None}
    return {"gap_change": (number.metres or step) * (1 if label == "farther" else -1)}


@cache
def bundled_interpreter() -> LocalInterpreter:
    return LocalInterpreter(SentenceEncoder(), load_file(ADAPTER))
