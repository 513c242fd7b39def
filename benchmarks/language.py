"""Accuracy and speed of the local interpreter, or of an LLM, on labelled phrases.

A line of orders holds a language, a text and the JSON of the fields that it asks for, with tabs between them. A change
may be just "+" or "-", and "any_of" lists readings that are equally right. A line of styles holds a style or "none", a
degree and a text.
"""

import argparse
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple, Optional

from nuplan_mdiff_planner.language import LLMConfig, LLMError, interpret, read_request
from nuplan_mdiff_planner.language.command import add_llm_arguments, llm_from_arguments

HELD_OUT = Path(__file__).with_name("language_orders_held_out.tsv")
TOLERANCE = 0.02  # relative, for labels that were rounded
INTENSITY_TOLERANCE = 0.01
BOLD_ACTIONS = ("overtake", "resume")

Fields = dict[str, Any]


class Labelled(NamedTuple):
    language: str
    text: str
    readings: list[Fields]  # any one is right


def read_orders(path: Path) -> list[Labelled]:
    phrases = []
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if line.strip() and not line.startswith(("#", "language\t")):
            language, text, label = line.split("\t")
            shared = json.loads(label)
            alternatives = shared.pop("any_of", [{}])
            phrases.append(Labelled(language, text, [{**shared, **alternative} for alternative in alternatives]))
    return phrases


def is_right(answer: Fields, label: Fields) -> bool:
    """Every field agrees, and none is extra. A style's intensity counts where the label gives one."""
    if "intensity" not in label:
        answer = {name: value for name, value in answer.items() if name != "intensity"}
    return answer.keys() == label.keys() and all(_agrees(name, answer[name], label[name]) for name in label)


def _agrees(name: str, value: Any, wanted: Any) -> bool:
    if wanted in ("+", "-"):
        return (value > 0) == (wanted == "+")
    if isinstance(wanted, str):
        return value == wanted
    return math.isclose(value, wanted, rel_tol=TOLERANCE, abs_tol=INTENSITY_TOLERANCE if name == "intensity" else 0)


def is_bolder(answer: Fields, label: Fields) -> bool:
    """Whether any field makes the car faster or bolder than the label does. A speed or gap that nobody gave may."""
    for name, value in answer.items():
        if name in label and _agrees(name, value, label[name]):
            continue
        wanted = label.get(name)
        if name in ("strategy", "action") and value in ("aggressive", *BOLD_ACTIONS):
            return True
        if name in ("speed", "gap", "headway") and (wanted is None or (value > wanted) == (name == "speed")):
            return True
        if name in ("speed_change", "gap_change"):
            sign = 1 if name == "speed_change" else -1
            if sign * value > max(0, sign * wanted if isinstance(wanted, (int, float)) else 0):
                return True
    return False


def _share(title: str, outcomes: list[bool]) -> None:
    if outcomes:
        print(f"{title:36}{sum(outcomes):4} of {len(outcomes):3} = {statistics.mean(outcomes):.1%}")


def score_orders(phrases: list[Labelled], llm: Optional[LLMConfig], show_mistakes: bool) -> None:
    right, bolder, changed, seconds, cpu_seconds = [], [], [], [], []
    for _, text, readings in phrases:
        start, cpu_start = time.perf_counter(), time.process_time()
        try:
            answer = read_request(text, llm=llm).model_dump(exclude_none=True)
        except LLMError as error:
            answer = {"error": str(error)}
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append(time.process_time() - cpu_start)
        right.append(any(is_right(answer, label) for label in readings))
        bolder.append(all(is_bolder(answer, label) for label in readings))
        if not any(readings):
            changed.append(bool(answer.keys() - {"error"}))
        if show_mistakes and not right[-1]:
            print(f"{'BOLDER ' * bolder[-1]}{text}\t{answer}\tnot {readings}")

    languages = [phrase.language for phrase in phrases]
    for language in dict.fromkeys(languages):
        _share(f"Every field right, {language}", [good for good, own in zip(right, languages) if own == language])
    _share("Every field right, all but en", [good for good, own in zip(right, languages) if own != "en"])
    _share("Wrongly faster or bolder", bolder)
    _share("Other talk that changes anything", changed)
    later = sorted(seconds[1:] or seconds)
    print(
        f"First reading {seconds[0]:.1f} s; then median {1000 * statistics.median(later):.1f} ms, 95th percentile "
        f"{1000 * later[int(0.95 * len(later))]:.1f} ms; median CPU time {1000 * statistics.median(cpu_seconds):.1f} ms"
    )


def score_styles(lines: list[str], llm: Optional[LLMConfig], show_mistakes: bool) -> None:
    right, bolder = [], []
    for label, _, text in (line.split("\t") for line in lines):
        style = interpret(text, llm)
        answer = style.strategy if style else "none"
        right.append(answer == label)
        bolder.append(answer == "aggressive" != label)
        if show_mistakes and not right[-1]:
            print(f"{text}\t{answer}\tnot {label}")
    _share("Style right", right)
    _share("Wrongly aggressive", bolder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--orders", type=Path, default=HELD_OUT, metavar="FILE", help="score `read_request` on these")
    kind.add_argument("--styles", type=Path, metavar="FILE", help="score `interpret` on these instead")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth phrase")
    parser.add_argument("--mistakes", action="store_true", help="print each mistake")
    add_llm_arguments(parser)
    args = parser.parse_args()
    llm = llm_from_arguments(args)
    if args.styles:
        score_styles(args.styles.read_text(encoding="utf-8-sig").splitlines()[:: args.every], llm, args.mistakes)
    else:
        score_orders(read_orders(args.orders)[:: args.every], llm, args.mistakes)


if __name__ == "__main__":
    main()
