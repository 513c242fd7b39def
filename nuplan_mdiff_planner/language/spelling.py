"""Mends typos, which the encoder would otherwise split into meaningless word pieces."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from tokenizers import Tokenizer

_WORD = re.compile(r"\b[a-z]{4,}\b(?!')")


def slips(word: str) -> Iterator[str]:
    """The word with two letters swapped, one doubled or one left out. The first letter is seldom wrong."""
    for at in range(1, len(word) - 1):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield from (before + after[0] + letter + after[1:], before + 2 * letter + after, before + after)


class Speller:
    """Replaces a word that neither the encoder nor the given texts know, if it is one slip from a word of theirs."""

    def __init__(self, texts: Iterable[str], tokenizer: Tokenizer) -> None:
        counts = Counter(word for text in texts for word in _WORD.findall(text.lower()))
        rarest_first = reversed(counts.most_common())
        self._meant = {slip: word for word, _ in rarest_first for slip in slips(word) if slip not in counts}
        self._tokenizer = tokenizer

    def mend(self, text: str) -> str:
        return _WORD.sub(self._mend_word, text.lower())

    def _mend_word(self, match: re.Match[str]) -> str:
        word = match[0]
        return word if self._tokenizer.token_to_id(f"▁{word}") is not None else self._meant.get(word, word)
