"""Rewrites numbers in words as digits, in English, German, Spanish, Chinese and Japanese."""

import re
from collections.abc import Callable
from typing import Optional

from cn2an import cn2an
from text_to_num import alpha2digit

_WORD = re.compile(r"[a-zäöüßáéíóúñ]+")
_LONGEST_NUMBER = 6  # words
_HAN_DIGITS = "[零〇一二两兩三四五六七八九十百千]+"
_HAN_NUMBER = re.compile(rf"{_HAN_DIGITS}(?:[点點]{_HAN_DIGITS})?(?![分万])")  # 十分 is "very", and 千万 "by all means"
_HAN_VARIANTS = str.maketrans("兩點", "两点")
# What the libraries leave out.
_OTHER_WORDS = {
    **dict.fromkeys(("half a", "half", "halbe", "halben", "medio"), 0.5),
    **dict.fromkeys(("eine", "einen", "einer", "einem"), 1.0),
    **dict.fromkeys(("a couple of", "un par de"), 2.0),
    **dict.fromkeys(("anderthalb", "eineinhalb"), 1.5),
    **dict.fromkeys(("veintiun", "veintiún"), 21.0),
    "veintidos": 22.0,
}


def with_digits(text: str, unit_at: Callable[[str, int], object]) -> str:
    """`text` is in lower case. `unit_at(text, index)` tells whether a unit starts there."""

    def rewritten(number: Optional[float], source: str, end: int) -> Optional[str]:
        # With no unit, a small number is more often an ordinary word: "that one", "gib acht", "at once", "一点".
        if number is not None and (unit_at(source, end) or number in (5, 10) or 12 <= number <= 300):
            return f"{number:g}"
        return None

    text = re.sub(r"(?<=[0-9]) and a half", ".5", text)
    text = re.sub(r"\b(?:a (second) and a half|(?:un )?(segundo) y medio)", r"1.5 \1\2", text)
    text = _HAN_NUMBER.sub(lambda han: rewritten(_han_value(han[0]), han.string, han.end()) or han[0], text)
    words = list(_WORD.finditer(text))
    pieces, done = [], 0
    for index, first in enumerate(words):
        if first.start() < done:
            continue
        for last in reversed(words[index : index + _LONGEST_NUMBER]):
            digits = rewritten(_value(text[first.start() : last.end()].replace("-", " ")), text, last.end())
            if digits:
                pieces += [text[done : first.start()], digits]
                done = last.end()
                break
    return "".join(pieces) + text[done:]


def _han_value(numeral: str) -> Optional[float]:
    try:
        # Japanese leaves out the 一 of 一百.
        return float(cn2an(re.sub("^(?=百.)|^(?=百$)", "一", numeral.translate(_HAN_VARIANTS)), "smart"))
    except ValueError:
        return None


def _value(words: str) -> Optional[float]:
    if words in _OTHER_WORDS:
        return _OTHER_WORDS[words]
    if words.endswith("miles"):  # "thousands" in Spanish
        return None
    if half := re.fullmatch("(.+?)(?: and a half|(?:und)?einhalb)", words):
        whole = _value(half[1])
        return None if whole is None else whole + 0.5
    words = re.sub("^one oh ", "one hundred ", words)
    for language in ("en", "de", "es"):
        digits = alpha2digit(re.sub("^a (?=hundred)", "one ", words), language, 0)
        if re.fullmatch(r"1 [1-9]\d", digits):  # "one twenty"
            return float(digits.replace(" ", ""))
        if re.fullmatch(r"[0-9]+([.,][0-9]+)?", digits):
            return float(digits.replace(",", "."))
    return None
