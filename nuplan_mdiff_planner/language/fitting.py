"""Refits the bundled adapter from the training phrases: `python -m nuplan_mdiff_planner.language.fitting OUTPUT`."""

import argparse
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save
from torch.nn import functional
from tqdm import trange

from simulator_accel.files.atomic import atomic_write

from .augmentation import fill, vary
from .encoder import WIDTH, SentenceEncoder
from .local import logits
from .phrases import DEGREES, LABELS, TRAINING_PHRASES, TRAINING_TEMPLATES, Phrase, read_phrases

RANK = 8
EPOCHS = 4
BATCH_SIZE = 32
FILLS_PER_TEMPLATE = 12
LEARNING_RATE = 1e-3


def fit(seed: int) -> dict[str, torch.Tensor]:
    """Low-rank corrections and the two read-outs, in float16. The pretrained weights stay as they are."""
    encoder = SentenceEncoder(torch.bfloat16)
    rng = random.Random(seed)
    generator = torch.Generator().manual_seed(seed)
    adapter = {"label": torch.zeros(WIDTH, len(LABELS)), "degree": torch.zeros(WIDTH, len(DEGREES))}
    for name, (outputs, inputs) in sorted(encoder.adapted_shapes().items()):
        adapter[f"{name}.down"] = torch.randn(inputs, RANK, generator=generator) / inputs**0.5
        adapter[f"{name}.up"] = torch.zeros(RANK, outputs)

    batches = [batch for _ in range(EPOCHS) for batch in _batches(encoder, rng)]
    optimiser = torch.optim.AdamW([tensor.requires_grad_() for tensor in adapter.values()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=len(batches), pct_start=0.15, anneal_strategy="linear"
    )
    for step in trange(len(batches), disable=None):
        labels, degrees, texts = zip(*batches[step])
        with torch.autocast("cpu", dtype=torch.bfloat16):
            label_scores, degree_scores = logits(encoder, adapter, texts)
        loss = _loss(label_scores, labels, LABELS) + 0.5 * _loss(degree_scores, degrees, DEGREES)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 1.0)
        optimiser.step()
        schedule.step()
    return {name: tensor.detach().half() for name, tensor in adapter.items()}


def _loss(scores: torch.Tensor, answers: Sequence[str], names: Sequence[str]) -> torch.Tensor:
    # Smoothing keeps confidence moderate, so that the thresholds can tell an unsure answer.
    targets = torch.tensor([names.index(answer) for answer in answers])
    return functional.cross_entropy(scores.float(), targets, label_smoothing=0.05)


def _batches(encoder: SentenceEncoder, rng: random.Random) -> list[list[Phrase]]:
    """One epoch, in batches of roughly equal text length so that little is spent on padding."""
    filled = [fill(template, rng) for template in read_phrases(TRAINING_TEMPLATES) * FILLS_PER_TEMPLATE]
    epoch = read_phrases(TRAINING_PHRASES) + filled
    peers = defaultdict(list)
    for phrase in epoch:
        peers[phrase.label, phrase.degree].append(phrase)
    varied = [vary(phrase, peers[phrase.label, phrase.degree], rng) for phrase in epoch]
    varied.sort(key=lambda phrase: len(encoder.tokenizer.encode(phrase.text)) + 2 * rng.random())
    batches = [varied[start : start + BATCH_SIZE] for start in range(0, len(varied), BATCH_SIZE)]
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
