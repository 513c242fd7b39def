"""The pretrained multilingual encoder, an XLM-RoBERTa, run with low-rank corrections to its linear layers.

The network is short enough to state here, which spares every install and every start the transformers package.
"""

from collections.abc import Mapping, Sequence

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch.nn import functional

MODEL = "ibm-granite/granite-embedding-107m-multilingual"
REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"  # the bundled corrections fit these weights alone
WIDTH = 384
LAYERS = 6
FIRST_POSITION = 2  # the rows before it are reserved for padding
ATTENTION_HEADS = 12
MAX_TOKENS = 512
NORM_EPSILON = 1e-12

Tensors = Mapping[str, torch.Tensor]


class SentenceEncoder:
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        try:
            # A file that is cached for a pinned revision is opened without the network.
            self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json", revision=REVISION))
            weights = load_file(hf_hub_download(MODEL, "model.safetensors", revision=REVISION))
        except Exception as error:  # tokenizers raises bare Exception, and the hub passes on its HTTP client's errors
            raise OSError(
                f"cannot load {MODEL} from the Hugging Face cache or hub ({type(error).__name__}): "
                "connect once to download it, use an exact style name, or configure an LLM"
            ) from error
        self._words = weights.pop("embeddings.word_embeddings.weight")  # nine tenths of the file, so left in bfloat16
        self.weights = {name: weight.to(dtype) for name, weight in weights.items()}
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()

    def adapted_shapes(self) -> dict[str, torch.Size]:
        """(outputs, inputs) of each linear layer that takes a correction."""
        return {
            name.removesuffix(".weight"): weight.shape
            for name, weight in self.weights.items()
            if name.startswith("encoder.layer.") and weight.ndim == 2
        }

    def states(
        self, encodings: Sequence[Encoding], adapter: Tensors, dropout: float = 0.0
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Token states (texts, tokens, WIDTH), and a bias (texts, tokens) that hides padding from a softmax.

        `adapter` holds `<name>.down` and `<name>.up` for each adapted layer.
        """
        tokens = torch.tensor([encoding.ids for encoding in encodings])
        present = torch.tensor([encoding.attention_mask for encoding in encodings], dtype=torch.bool)
        states = self._normalise(
            "embeddings",
            self._words[tokens]
            + self.weights["embeddings.position_embeddings.weight"][FIRST_POSITION + torch.arange(tokens.shape[1])]
            + self.weights["embeddings.token_type_embeddings.weight"][0],
        )
        states = functional.dropout(states, dropout)
        bias = torch.where(present, 0.0, -torch.inf).to(states.dtype)
        for index in range(LAYERS):
            states = self._layer(f"encoder.layer.{index}", states, bias[:, None, None], adapter)
        return states, bias

    def _layer(self, layer: str, states: torch.Tensor, bias: torch.Tensor, adapter: Tensors) -> torch.Tensor:
        def linear(part: str, inputs: torch.Tensor) -> torch.Tensor:
            name = f"{layer}.{part}"
            outputs = functional.linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])
            return outputs + inputs @ adapter[f"{name}.down"] @ adapter[f"{name}.up"]

        query, key, value = (
            linear(f"attention.self.{part}", states).unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        # Written out because the fused kernel's backward pass is slow on short texts.
        attended = (query @ key.transpose(2, 3) / query.shape[-1] ** 0.5 + bias).softmax(-1) @ value
        attended = linear("attention.output.dense", attended.transpose(1, 2).flatten(2))
        states = self._normalise(f"{layer}.attention.output", states + attended)
        expanded = functional.gelu(linear("intermediate.dense", states))
        return self._normalise(f"{layer}.output", states + linear("output.dense", expanded))

    def _normalise(self, block: str, states: torch.Tensor) -> torch.Tensor:
        scale, shift = self.weights[f"{block}.LayerNorm.weight"], self.weights[f"{block}.LayerNorm.bias"]
        return functional.layer_norm(states, (WIDTH,), scale, shift, NORM_EPSILON)
