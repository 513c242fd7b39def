"""The folder in which a training run keeps its resumable state, logs and result."""

from __future__ import annotations

import hashlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from nuplan_mdiff_planner.model.checkpoint import Checkpoint, Stage
from simulator_accel import Episode
from simulator_accel.files.atomic import atomic_write


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with atomic_write(path) as file:
        file.write(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def _commit() -> str:
    """The commit of a source checkout, or else the installed version."""
    source = Path(__file__).parents[1]
    if not (source / ".git").exists():
        return metadata.version("nuplan-mdiff-planner")
    head = subprocess.run(["git", "-C", source, "rev-parse", "--short=12", "HEAD"], capture_output=True, text=True)
    return head.stdout.strip() or "unknown"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class RunFolder:
    """A run resumes only with the recipe and inputs that began it, so that it ends as an unbroken run would."""

    def __init__(
        self,
        folder: Path,
        name: str,
        recipe: BaseModel,
        episodes: Sequence[Episode],
        start: Checkpoint | None,
        **inputs: Any,
    ) -> None:
        self.folder = folder
        weights = start and save({name: tensor.cpu() for name, tensor in start.model.state_dict().items()})
        names = " ".join(f"{episode.log_name}.{episode.token}.{episode.steps}" for episode in episodes)
        inputs.update(scenarios=len(episodes), data=_digest(names.encode()), start=weights and _digest(weights))
        self.stage = Stage(name=name, recipe={**recipe.model_dump(mode="json"), **inputs}, commit=_commit())
        record = folder / "recipe.json"
        if record.exists() and json.loads(record.read_bytes()) != self.stage.recipe:
            raise ValueError(
                f"{folder} holds a run with another recipe or other inputs; see {record}, or use a new folder"
            )
        with atomic_write(record) as file:
            file.write(json.dumps(self.stage.recipe, indent=2).encode())
        self._state = folder / "state.safetensors"
        self._board = SummaryWriter(str(folder / "tensorboard"))

    def generator(self, step: int, device: str | torch.device = "cpu") -> torch.Generator:
        """Each step has a random stream of its own, so that none needs saving."""
        return torch.Generator(device).manual_seed(self.stage.recipe["seed"] * 1_000_003 + step)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        self._board.flush()

    def save(self, done: int, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> None:
        tensors = {f"module/{name}": tensor for name, tensor in modules.state_dict().items()}
        for i, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors.update({f"optimiser{i}/{parameter}/{name}": tensor for name, tensor in state.items()})
        write_tensors(self._state, {**tensors, "done": torch.tensor(done)})

    def resume(self, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> int:
        """Restores what `save` wrote, if anything, and returns the number of steps done."""
        if not self._state.exists():
            return 0
        tensors = read_tensors(self._state)
        modules.load_state_dict({name: tensors[f"module/{name}"] for name in modules.state_dict()})
        for i, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in tensors.items():
                if key.startswith(f"optimiser{i}/"):
                    _, parameter, name = key.split("/")
                    state.setdefault(int(parameter), {})[name] = tensor.clone()
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return int(tensors["done"])
