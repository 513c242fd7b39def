"""What the local interpreter can answer, and the labelled phrases that teach it."""

from pathlib import Path
from typing import NamedTuple, get_args

from ..strategy import STRATEGIES
from .request import DEGREES, Action

NONE = "none"
UNSAFE = "unsafe"  # read as NONE, together with whatever is said in the same breath
NAMED = "named"  # a style of the user's own
NAME_STAND_IN = "zorro"  # what the network sees in place of that style's name

# A text gets one answer on each topic, and the first three have a degree too.
TOPICS = {
    "style": (NONE, *STRATEGIES, NAMED),
    "speed": (NONE, "set_speed", "faster", "slower"),
    "gap": (NONE, "set_gap", "farther", "closer"),
    "action": (NONE, *get_args(Action)),
}
QUESTIONS = {**TOPICS, "style_degree": DEGREES, "speed_degree": DEGREES, "gap_degree": DEGREES}
TOPIC_OF_LABEL = {label: topic for topic, labels in TOPICS.items() for label in labels[1:]}
ROLES = (NONE, "speed", "gap")  # of a number

LANGUAGES = ("en", "de", "es", "zh", "ja")
HINTS = "en_hints"  # a further file, mostly of indirect hints about style, for the second pass of a fit
TRAINING_PHRASES = Path(__file__).with_name("training_phrases")


class Phrase(NamedTuple):
    labels: tuple[str, ...]
    degree: str
    template: str


def read_phrases(name: str) -> list[Phrase]:
    """Each line holds `label`, `label+label` or either with `:degree`, then a tab and a template."""
    path = TRAINING_PHRASES / f"{name}.tsv"
    phrases = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        heading, _, template = line.partition("\t")
        labels, _, degree = heading.partition(":")
        phrase = Phrase(tuple(labels.split("+")), degree or "plain", template)
        if set(phrase.labels) - {NONE, UNSAFE, *TOPIC_OF_LABEL} or phrase.degree not in DEGREES or not template:
            raise ValueError(f"{path}, line {number}: expected a known label, a tab and a text")
        phrases.append(phrase)
    return phrases
