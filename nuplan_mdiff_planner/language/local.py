"""The local interpreter: the adapted sentence encoder, with linear read-outs for style and degree."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Optional

import torch
from safetensors.torch import load_file
from torch.nn import functional

from ..strategy import Style
from .encoder import WIDTH, SentenceEncoder, Tensors
from .phrases import DEGREES, INTENSITY_OF_DEGREE, LABELS, NO_STYLE, TRAINING_PHRASES, TRAINING_TEMPLATES, read_phrases
from .spelling import Speller

ADAPTER = Path(__file__).with_name("adapter.safetensors")
MIN_CONFIDENCE = 0.5
# Speeding up unasked is the one mistake that can frighten a passenger.
MIN_AGGRESSIVE_CONFIDENCE = 0.7


def logits(encoder: SentenceEncoder, adapter: Tensors, texts: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """Scores of shape (texts, LABELS) and (texts, DEGREES)."""
    embeddings = functional.layer_norm(encoder.embed(texts, adapter), (WIDTH,))
    return embeddings @ adapter["label"], embeddings @ adapter["degree"]


class LocalInterpreter:
    def __init__(self, encoder: SentenceEncoder, adapter: Tensors) -> None:
        training_phrases = read_phrases(TRAINING_PHRASES) + read_phrases(TRAINING_TEMPLATES)
        self._encoder = encoder
        self._adapter = {name: tensor.float() for name, tensor in adapter.items()}
        self._speller = Speller((phrase.text for phrase in training_phrases), encoder.tokenizer)

    @torch.inference_mode()
    def interpret(self, text: str) -> Optional[Style]:
        label_scores, degree_scores = logits(self._encoder, self._adapter, [self._speller.mend(text)])
        confidence, index = label_scores[0].softmax(0).max(0)
        label = LABELS[int(index)]
        if label == NO_STYLE or confidence < (MIN_AGGRESSIVE_CONFIDENCE if label == "aggressive" else MIN_CONFIDENCE):
            return None
        if label == "base":
            return Style()
        return Style(strategy=label, intensity=INTENSITY_OF_DEGREE[DEGREES[int(degree_scores.argmax())]])


@cache
def bundled_interpreter() -> LocalInterpreter:
    return LocalInterpreter(SentenceEncoder(), load_file(ADAPTER))
