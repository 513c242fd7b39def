"""Checkpoints: one safetensors file, whose header says what the weights are and how they were made."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from simulator_accel.files import atomic_write

from ..errors import describe
from ..strategy import STRATEGIES
from .interface import Backbone, Sizes
from .registry import Architecture, backbone_named

FORMAT_VERSION = 1
_HEADER_KEY = "nuplan_mdiff_planner"
_loading = threading.Lock()


class Stage(BaseModel):
    """An import or a training run in a checkpoint's history."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    recipe: dict[str, Any]  # includes the seed
    commit: str = ""


class Header(BaseModel):
    """The compact backbone's features come scaled from their kernels, so the format version fixes its normaliser."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    architecture: Architecture
    strategies: tuple[str, ...]
    stages: tuple[Stage, ...]


class Checkpoint(NamedTuple):
    model: Backbone
    stages: tuple[Stage, ...]


def new_model(architecture: Sizes, strategies: Sequence[str] = STRATEGIES, seed: int = 0) -> Backbone:
    """With random weights, which leave the caller's generator as it was."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return backbone_named(architecture.backbone)(architecture, strategies)  # type: ignore[call-arg]


def assemble(architecture: Sizes, strategies: Sequence[str], weights: dict[str, Tensor], path: Path) -> Backbone:
    """The model with exactly these weights, which came from `path`."""
    model = new_model(architecture, strategies)
    expected = {name: tensor.shape for name, tensor in model.state_dict().items()}
    for name in sorted(expected.keys() | weights.keys()):
        if name not in weights or expected.get(name) != weights[name].shape or not weights[name].isfinite().all():
            raise ValueError(
                f"the checkpoint {path} does not fit its architecture: {name} is missing, misshapen or not finite"
            )
    model.load_state_dict(weights)
    return model.eval()


def bundled_checkpoint(name: str = "default") -> Path:
    return Path(str(resources.files("nuplan_mdiff_planner.checkpoints") / f"{name}.safetensors"))


def save_checkpoint(path: Path, model: Backbone, stages: tuple[Stage, ...]) -> None:
    header = Header.model_validate(
        {"architecture": model.architecture, "strategies": model.heads.strategies, "stages": stages}
    )
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic_write(path) as file:
        file.write(save(weights, {_HEADER_KEY: header.model_dump_json()}))


def load_checkpoint(path: Path, device: str | torch.device = "cpu") -> Checkpoint:
    """A fresh copy of the model. Any mismatch is an error that names the file."""
    if not path.is_file():
        raise FileNotFoundError(f"the checkpoint {path} does not exist")
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"the checkpoint {path} is not a whole safetensors file: {error}") from None
    if text is None:
        raise ValueError(f"the checkpoint {path} was not written by nuplan-mdiff-planner")
    try:
        header = Header.model_validate_json(text)
    except ValidationError as error:
        raise ValueError(
            f"the checkpoint {path} has a header that this installation cannot read: {describe(error)}"
        ) from None
    if header.format_version != FORMAT_VERSION:
        raise ValueError(
            f"the checkpoint {path} has format {header.format_version}; this release reads {FORMAT_VERSION}"
        )
    return Checkpoint(assemble(header.architecture, header.strategies, weights, path).to(device), header.stages)


def shared_model(path: Path, device: str | torch.device = "cpu") -> Backbone:
    """The model for driving, loaded once in a process for as long as its file is unchanged."""
    with _loading:
        return _load_frozen(path, str(device), path.stat().st_mtime_ns if path.exists() else 0)


@functools.lru_cache(maxsize=4)
def _load_frozen(path: Path, device: str, modified: int) -> Backbone:
    return load_checkpoint(path, device).model.requires_grad_(False)
