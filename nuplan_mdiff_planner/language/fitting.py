"""Refits the bundled adapter from the training phrases: `python -m nuplan_mdiff_planner.language.fitting OUTPUT`."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch.nn import functional
from tqdm import tqdm

from simulator_accel.files import atomic_write

from .augmentation import Example, ExampleMaker
from .encoder import WIDTH, SentenceEncoder, Tensors
from .local import logits
from .phrases import HINTS, LANGUAGES, NONE, QUESTIONS, ROLES, TOPICS, read_phrases

RANK = 32
EXAMPLES = 130_000
LANGUAGE_SHARES = (48, 13, 13, 13, 13)
BATCH_SIZE = 32
LEARNING_RATE = 1e-3
DROPOUT = 0.1
# Hints about style have few words in common, so one pass among the orders does not teach them. A second dwells on them.
HINT_EXAMPLES = 36_000
HINT_SHARES = (18, 8, 8, 8, 8, 36, 14)  # the languages, English styles and other talk, and the file of hints
HINT_LEARNING_RATE = 5e-4


def fit(seed: int) -> dict[str, torch.Tensor]:
    """Low-rank corrections and the read-outs, in float16. The pretrained weights stay as they are."""
    encoder = SentenceEncoder()
    torch.manual_seed(seed)
    adapter = {question: torch.zeros(WIDTH, len(answers)) for question, answers in QUESTIONS.items()}
    adapter.update(queries=torch.zeros(len(QUESTIONS), WIDTH), roles=torch.zeros(WIDTH, len(ROLES)))
    for name, (outputs, inputs) in sorted(encoder.adapted_shapes().items()):
        adapter[f"{name}.down"] = torch.randn(inputs, RANK) / (3 * inputs) ** 0.5
        adapter[f"{name}.up"] = torch.zeros(RANK, outputs)

    rng = random.Random(seed)
    batches = _batches(encoder, rng.choices(_language_makers(rng), LANGUAGE_SHARES, k=EXAMPLES), rng)
    first = _train(encoder, adapter, batches, LEARNING_RATE)
    second = _teach_hints(encoder, first, seed + 1)
    # The second pass alone is too ready to hear a hint in other talk.
    return {name: ((first[name].float() + second[name].float()) / 2).half() for name in first}


def _language_makers(rng: random.Random) -> list[ExampleMaker]:
    return [ExampleMaker(language, read_phrases(language), rng) for language in LANGUAGES]


def _teach_hints(encoder: SentenceEncoder, adapter: Tensors, seed: int) -> dict[str, torch.Tensor]:
    torch.manual_seed(seed)
    rng = random.Random(seed)
    styles = [phrase for phrase in read_phrases("en") if set(phrase.labels) <= set(TOPICS["style"])]
    makers = [*_language_makers(rng), ExampleMaker("en", styles, rng), ExampleMaker("en", read_phrases(HINTS), rng)]
    batches = _batches(encoder, rng.choices(makers, HINT_SHARES, k=HINT_EXAMPLES), rng)
    return _train(encoder, adapter, batches, HINT_LEARNING_RATE)


def _train(
    encoder: SentenceEncoder, start: Tensors, batches: Sequence[Sequence[Example]], learning_rate: float
) -> dict[str, torch.Tensor]:
    adapter = {name: tensor.float() for name, tensor in start.items()}
    optimiser = torch.optim.AdamW([tensor.requires_grad_() for tensor in adapter.values()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=len(batches), pct_start=0.1, anneal_strategy="linear"
    )
    for batch in tqdm(batches, disable=None):
        optimiser.zero_grad()
        _batch_loss(encoder, adapter, batch).backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 1.0)
        optimiser.step()
        schedule.step()
    return {name: tensor.detach().half() for name, tensor in adapter.items()}


def _batch_loss(encoder: SentenceEncoder, adapter: Tensors, batch: Sequence[Example]) -> torch.Tensor:
    encodings = encoder.tokenizer.encode_batch([example.text for example in batch])
    scores, role_scores = logits(encoder, adapter, encodings, DROPOUT)
    rows = [row for row, example in enumerate(batch) for _ in example.roles]
    tokens: list[Any] = [
        encoding.char_to_token(position) for encoding, example in zip(encodings, batch) for position in example.roles
    ]
    roles = [role for example in batch for role in example.roles.values()]
    loss = _loss(role_scores[rows, tokens], roles, ROLES)
    for question, names in QUESTIONS.items():
        rows = [row for row, example in enumerate(batch) if question in TOPICS or question in example.answers]
        answers = [batch[row].answers.get(question, NONE) for row in rows]
        loss = loss + _loss(scores[question][rows], answers, names) * (1.0 if question in TOPICS else 0.5)
    return loss / len(batch)


def _loss(scores: torch.Tensor, answers: Sequence[str], names: Sequence[str]) -> torch.Tensor:
    # Smoothing keeps confidence moderate, so that the thresholds can tell an unsure answer.
    targets = torch.tensor([names.index(answer) for answer in answers], dtype=torch.long)
    return functional.cross_entropy(scores, targets, label_smoothing=0.02, reduction="sum")


def _batches(encoder: SentenceEncoder, makers: Sequence[ExampleMaker], rng: random.Random) -> list[list[Example]]:
    """An example from each maker, in batches of roughly equal text length, so that little is spent on padding."""
    examples = [maker.make() for maker in makers]
    examples.sort(key=lambda example: len(encoder.tokenizer.encode(example.text)) + 2 * rng.random())
    batches = [examples[start : start + BATCH_SIZE] for start in range(0, len(examples), BATCH_SIZE)]
    rng.shuffle(batches)
    return batches


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new safetensors file")
    output = parser.parse_args().output
    if output.exists():
        parser.error(f"{output} exists")
    with atomic_write(output) as file:
        file.write(save(fit(seed=0)))
