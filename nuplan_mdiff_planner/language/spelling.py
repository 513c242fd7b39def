"""Mends typos, which the encoder would otherwise split into meaningless word pieces."""

import difflib
import re
from collections.abc import Iterable

from tokenizers import Tokenizer

_WORD = re.compile(r"\b[a-z]{4,}\b(?!')")
_MIN_SIMILARITY = 0.8


class Speller:
    """Replaces a word that the encoder does not know by a close one from the given texts."""

    def __init__(self, texts: Iterable[str], tokenizer: Tokenizer) -> None:
        self._words = {word for text in texts for word in _WORD.findall(text.lower())}
        self._tokenizer = tokenizer

    def mend(self, text: str) -> str:
        return _WORD.sub(self._mend_word, text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))

    def _mend_word(self, match: re.Match[str]) -> str:
        word = match.group()
        if word in self._words or self._tokenizer.token_to_id(word) is not None:
            return word
        # A typo seldom changes the first letter or the length by much; a rare but correct word often does.
        candidates = [known for known in self._words if known[0] == word[0] and abs(len(known) - len(word)) <= 1]
        for known in sorted(candidates):
            if sorted(known) == sorted(word):  # swapped letters, which difflib rates poorly in short words
                return known
        return next(iter(difflib.get_close_matches(word, candidates, n=1, cutoff=_MIN_SIMILARITY)), word)
