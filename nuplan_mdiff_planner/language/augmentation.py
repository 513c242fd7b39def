"""Makes training examples from the phrases, combined and varied the ways that passengers do it."""

import random
import re
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from .phrases import NAME_STAND_IN, NONE, TOPIC_OF_LABEL, TOPICS, UNSAFE, Phrase
from .quantities import find_quantities
from .spelling import slips

SHARE_OF_OTHER_TALK = 0.36


class Example(NamedTuple):
    text: str
    answers: dict[str, str]  # by question; a topic that is left out is NONE
    roles: dict[int, str]  # of each number, by its position in the text


class _Habits(NamedTuple):
    """Templates for what surrounds an order in one language."""

    opener: str
    closer: str
    joiner: str
    correction: str


_HABITS = {
    "en": _Habits(
        "{please|please|hey,|hey car,|driver,|um,|okay|ok,|sorry, but|listen,|actually,|could you|can you|just|now|"
        "would you please|excuse me,|right,|alright,|so|i'd like you to|from now on} ",
        "{ please|, please|, thanks|!|.|.|.|...|, okay?| pls|, mate|!!|, will you?|, thank you| for me| for now| plz|"
        " thx|, if you would|, cheers}",
        "{, |, |, | and | and | and |. |. |, and |, then | and then | but |, but |; | |, so |, also | - }",
        "{, no wait, |. actually no, |... sorry, i mean |, no, }",
    ),
    "de": _Habits(
        "{bitte|hey,|okay,|also|ähm,|entschuldigung,|hallo auto,|jetzt|so,} ",
        "{ bitte|, bitte|, danke|!|.|.|, ja?}",
        "{, |, | und | und |. |, dann | und dann |, aber |, also }",
        "{, nein, |, ach nein, lieber }",
    ),
    "es": _Habits(
        "{por favor, |oye, |vale, |bueno, |eh, |perdona, |ahora |¡|porfa }",
        "{ por favor|, por favor|, gracias|!|.|.|, ¿vale?| porfa|, anda|, hombre}",
        "{, |, | y | y |. |, luego | y luego |, pero |, así que }",
        "{, no, mejor |, no, espera, }",
    ),
    "zh": _Habits(
        "{请|麻烦|师傅,|你好,|那个,|喂,|麻烦你|帮我|现在|嗯,}",
        "{吧|。|。|!|,谢谢|啊|好吗?|,好不好|呀}",
        "{,|,|,|。|,然后|并|,并且|,再|,但是| |,同时}",
        "{,不对,|,算了,还是}",
    ),
    "ja": _Habits(
        "{すみません、|ねえ、|あの、|えっと、|運転手さん、|じゃあ、|悪いけど、|お願い、}",
        "{。|。|!|ね|よ|、お願い|、お願いします|ね。}",
        "{、|、|、|。|。|、それから|、そして|から、| |、あと|、でも}",
        "{、いや、|、やっぱり}",
    ),
}

# A slot stands for the number that an order gives. Its value tells it from the template's other numbers.
_SLOTS = {
    "<speed>": "{41 km/h|41 km/h|41 km/h|41|41|41 km}",
    "<kmh>": "{41 km/h|41 km/h|41 km/h|41 km}",
    "<bare>": "41",
    "<gap>": "{17 m|17 s}",
    "<metres>": "17 m",
    "<seconds>": "17 s",
    "<name>": NAME_STAND_IN,
}
_ROLE_OF_VALUE = {find_quantities("41 km/h")[1][0].speed: "speed", 17: "gap"}
_CHOICE = re.compile(r"\{([^{}]*)\}")


def fill(template: str, rng: random.Random) -> str:
    """Pick one alternative from each `{this|that}`, innermost first, and fill the slots."""
    for slot, filling in _SLOTS.items():
        template = template.replace(slot, filling)
    while _CHOICE.search(template):
        template = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    return template


class ExampleMaker:
    def __init__(self, language: str, phrases: list[Phrase], rng: random.Random) -> None:
        self._rng = rng
        self._habits = _HABITS[language]
        self._phrases = phrases
        self._cumulative_weights = list(accumulate(_weights(self._phrases)))

    def make(self) -> Example:
        rng = self._rng
        text = ""
        answers: dict[str, str] = {}
        (count,) = rng.choices((1, 2, 3), (68, 26, 6))
        for phrase in rng.choices(self._phrases, cum_weights=self._cumulative_weights, k=count):
            if phrase.labels == (UNSAFE,) and text:
                continue
            asked = {TOPIC_OF_LABEL[label]: label for label in phrase.labels if label in TOPIC_OF_LABEL}
            joiner = self._habits.joiner if text else ""
            if repeated := asked.keys() & answers.keys():
                if repeated != answers.keys() & TOPICS.keys():
                    continue
                if any(answers[topic] != asked[topic] for topic in repeated) or "<" in phrase.template:
                    joiner = self._habits.correction
                    text = re.sub("41|17", "30", text)  # the earlier number no longer counts
            text += fill(joiner, rng) + fill(phrase.template, rng)
            answers.update(asked, **{f"{topic}_degree": phrase.degree for topic in asked})
            if phrase.labels == (UNSAFE,):
                break
        if answers.get("speed") == "slower" and answers.get("style") == "aggressive":
            del answers["style"]  # "I'm late, but slow down"
        text, quantities = find_quantities(self._vary(text))
        roles = {
            position: next((_ROLE_OF_VALUE[value] for value in values if value in _ROLE_OF_VALUE), NONE)
            for position, *values in quantities
        }
        return Example(text, answers, roles)

    def _vary(self, text: str) -> str:
        rng = self._rng
        words = re.findall("[a-z]{4,}", text)
        if words and rng.random() < 0.06:
            word = rng.choice(words)
            text = text.replace(word, rng.choice(list(slips(word))))
        if rng.random() < 0.15:
            text = text.translate(str.maketrans("áéíóú", "aeiou", "',¿"))
        if rng.random() < 0.2:
            text = fill(self._habits.opener, rng) + text
        if rng.random() < 0.35:
            text += fill(self._habits.closer, rng)
        return text


def _weights(phrases: list[Phrase]) -> list[float]:
    """A template with many choices is drawn more often, and a label with few phrases gets more than its share."""
    sizes = [(1 + phrase.template.count("|")) ** 0.7 for phrase in phrases]
    totals: Counter = Counter()
    for phrase, size in zip(phrases, sizes):
        totals[phrase.labels] += size
    shares = {labels: total**0.75 for labels, total in totals.items() if labels != (NONE,)}
    shares[(NONE,)] = sum(shares.values()) * SHARE_OF_OTHER_TALK / (1 - SHARE_OF_OTHER_TALK)
    return [shares[phrase.labels] * size / totals[phrase.labels] for phrase, size in zip(phrases, sizes)]
