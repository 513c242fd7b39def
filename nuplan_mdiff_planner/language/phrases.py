"""Labelled phrases: the label set and the tab-separated files that hold them."""

from pathlib import Path
from typing import NamedTuple

from ..strategy import STRATEGIES

NO_STYLE = "none"
LABELS = (*STRATEGIES, NO_STYLE)
INTENSITY_OF_DEGREE = {"slight": 0.4, "plain": 0.8, "strong": 1.0}
DEGREES = tuple(INTENSITY_OF_DEGREE)
TRAINING_PHRASES = Path(__file__).with_name("training_phrases.tsv")
TRAINING_TEMPLATES = Path(__file__).with_name("training_templates.tsv")


class Phrase(NamedTuple):
    label: str
    degree: str
    text: str


def read_phrases(path: Path) -> list[Phrase]:
    """Read lines of label, degree and text, separated by tabs."""
    phrases = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        fields = line.split("\t")
        if len(fields) != len(Phrase._fields) or fields[0] not in LABELS or fields[1] not in DEGREES:
            raise ValueError(f"{path}, line {number}: expected one of {LABELS}, one of {DEGREES} and text, with tabs")
        phrases.append(Phrase(*fields))
    return phrases
