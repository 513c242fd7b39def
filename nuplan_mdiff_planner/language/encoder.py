"""The pretrained MPNet sentence encoder, run with low-rank corrections to its upper linear layers.

The network is short enough to state here, which spares every install and every start the transformers package.
"""

from collections.abc import Mapping, Sequence

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional

MODEL = "sentence-transformers/all-mpnet-base-v2"
WIDTH = 768
LAYERS = 12
ADAPTED_LAYERS = range(4, LAYERS)
FIRST_POSITION = 2  # the rows before it are reserved for padding
ATTENTION_HEADS = 12
MAX_TOKENS = 512

Tensors = Mapping[str, torch.Tensor]


def _fetch(filename: str) -> str:
    # Once the file is cached, starting needs no network.
    cached = try_to_load_from_cache(MODEL, filename)
    return cached if isinstance(cached, str) else hf_hub_download(MODEL, filename)


class SentenceEncoder:
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
            weights = load_file(_fetch("model.safetensors"))
        except Exception as error:  # tokenizers raises bare Exception, and the hub passes on its HTTP client's errors
            raise OSError(
                f"cannot load {MODEL} from the Hugging Face cache or hub ({type(error).__name__}): "
                "connect once to download it, use an exact style name, or configure an LLM"
            ) from error
        self.weights = {name: weight.to(dtype) for name, weight in weights.items()}
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()

    def adapted_shapes(self) -> dict[str, torch.Size]:
        """(outputs, inputs) of each linear layer that takes a correction."""
        prefixes = tuple(f"encoder.layer.{index}." for index in ADAPTED_LAYERS)
        return {
            name.removesuffix(".weight"): weight.shape
            for name, weight in self.weights.items()
            if name.startswith(prefixes) and weight.ndim == 2
        }

    def embed(self, texts: Sequence[str], adapter: Tensors) -> torch.Tensor:
        """Mean token state, (texts, WIDTH). `adapter` holds `<name>.down` and `<name>.up` for each adapted layer."""
        encodings = self.tokenizer.encode_batch(list(texts))
        tokens = torch.tensor([encoding.ids for encoding in encodings])
        present = torch.tensor([encoding.attention_mask for encoding in encodings], dtype=torch.bool)
        positions = torch.arange(tokens.shape[1])
        states = self._normalise(
            "embeddings",
            self.weights["embeddings.word_embeddings.weight"][tokens]
            + self.weights["embeddings.position_embeddings.weight"][FIRST_POSITION + positions],
        )
        bias = self.weights["encoder.relative_attention_bias.weight"][_offset_buckets(positions)].permute(2, 0, 1)
        bias = torch.where(present[:, None, None], bias, -torch.inf)
        for index in range(LAYERS):
            states = self._layer(index, states, bias, adapter)
        return (states.float() * present[..., None]).sum(1) / present.sum(1, keepdim=True)

    def _layer(self, index: int, states: torch.Tensor, bias: torch.Tensor, adapter: Tensors) -> torch.Tensor:
        layer = f"encoder.layer.{index}"

        def linear(part: str, inputs: torch.Tensor) -> torch.Tensor:
            name = f"{layer}.{part}"
            outputs = functional.linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])
            if index in ADAPTED_LAYERS:
                return outputs + inputs @ adapter[f"{name}.down"] @ adapter[f"{name}.up"]
            return outputs

        query, key, value = (
            linear(f"attention.attn.{part}", states).unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for part in "qkv"
        )
        # Written out because the fused kernel's backward pass is slow on short texts.
        attended = (query @ key.transpose(2, 3) / query.shape[-1] ** 0.5 + bias).softmax(-1) @ value
        attended = linear("attention.attn.o", attended.transpose(1, 2).flatten(2))
        states = self._normalise(f"{layer}.attention", states + attended)
        expanded = functional.gelu(linear("intermediate.dense", states))
        return self._normalise(f"{layer}.output", states + linear("output.dense", expanded))

    def _normalise(self, block: str, states: torch.Tensor) -> torch.Tensor:
        scale, shift = self.weights[f"{block}.LayerNorm.weight"], self.weights[f"{block}.LayerNorm.bias"]
        return functional.layer_norm(states, (WIDTH,), scale, shift)


def _offset_buckets(positions: torch.Tensor) -> torch.Tensor:
    """(query, key) rows of the bias table: 16 each way, one per offset below 8 and then two per doubling."""
    offset = positions[None] - positions[:, None]
    distance = offset.abs()
    far = (8 + 2 * torch.log2(distance.clamp(min=8) / 8)).long().clamp(max=15)
    return 16 * (offset > 0) + torch.where(distance < 8, distance, far)
