"""Accuracy, confusion matrix and latency of the local interpreter, or of an LLM, on labelled phrases."""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from nuplan_mdiff_planner.language import interpret
from nuplan_mdiff_planner.language.command import add_llm_arguments, llm_from_arguments
from nuplan_mdiff_planner.language.phrases import DEGREES, LABELS, NO_STYLE, read_phrases

HELD_OUT = Path(__file__).with_name("language_held_out.tsv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phrases", type=Path, default=HELD_OUT, help="lines of label, degree and text, with tabs")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth phrase")
    add_llm_arguments(parser)
    args = parser.parse_args()
    llm = llm_from_arguments(args)
    phrases = read_phrases(args.phrases)[:: args.every]

    confusion: Counter[tuple[str, str]] = Counter()
    intensities: dict[str, list[float]] = {degree: [] for degree in DEGREES}
    seconds = []
    for phrase in phrases:
        start = time.perf_counter()
        style = interpret(phrase.text, llm)
        seconds.append(time.perf_counter() - start)
        confusion[phrase.label, style.strategy if style else NO_STYLE] += 1
        if style and style.strategy == phrase.label != "base":
            intensities[phrase.degree].append(style.intensity)

    correct = sum(confusion[label, label] for label in LABELS)
    print(f"Accuracy: {correct}/{len(phrases)} = {correct / len(phrases):.1%}\n")
    print(f"{'label / answer':16}" + "".join(f"{answer:>14}" for answer in LABELS))
    for label in LABELS:
        print(f"{label:16}" + "".join(f"{confusion[label, answer]:14}" for answer in LABELS))
    means = (f"{degree} {statistics.mean(values):.2f}" for degree, values in intensities.items() if values)
    print(f"\nMean intensity by labelled degree: {', '.join(means)}")
    print(f"Latency: first call {seconds[0]:.2f} s, median {1000 * statistics.median(seconds):.0f} ms")


if __name__ == "__main__":
    main()
