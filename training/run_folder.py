"""The folder in which a training run keeps its resumable state, logs and result."""

from __future__ import annotations

import hashlib
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Optional

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from nuplan_mdiff_planner.backbones.checkpoint import Checkpoint, Stage
from simulator_accel import Cache
from simulator_accel.files import atomic_write

from .cluster import Cluster, Metrics, mean_metrics
from .training_set import TrainingSet


class StageRecipe(BaseModel):
    """The work is cut into shards, each with an engine and a random stream of its own.

    A process runs its shards in turn, so the result depends on the number of shards and not on that of processes.
    Counts of states, environments and samples in a batch are totals over all shards.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    shards: Optional[int] = Field(
        default=None, ge=1, description="Parts of the work; by default, one for each process."
    )
    window: int = Field(default=550, ge=1, description="Scenarios that a shard holds in memory at once.")
    bfloat16: bool = Field(default=False, description="Whether the network runs in mixed precision.")
    seed: int = Field(default=0, ge=0, description="Of the first weights, the order of scenarios and all noise.")


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with atomic_write(path) as file:
        file.write(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """They are mapped, and take memory only as far as the system can spare it."""
    try:
        return load_file(path)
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
    """A run resumes only with the recipe and inputs that began it, so that it ends as an unbroken run would.

    Until a state is saved, nothing has been trained, and the folder takes any recipe.
    Every process reads the folder; the first alone writes the state and the logs.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        recipe: StageRecipe,
        caches: Sequence[Cache],
        start: Checkpoint | None,
        cluster: Cluster,
        **inputs: Any,
    ) -> None:
        self._cluster, self._seed, self._shard_count = cluster, recipe.seed, recipe.shards or cluster.size
        if self._shard_count % cluster.size:
            raise ValueError(f"{cluster.size} processes cannot share the recipe's {recipe.shards} shards evenly")
        self.shards, self._window = cluster.share(self._shard_count), recipe.window
        self._whole: tuple[Cache, TrainingSet] | None = None
        weights = start and save({name: tensor.cpu() for name, tensor in start.model.state_dict().items()})
        names = " ".join(path.name for cache in caches for path in cache.paths)
        inputs.update(shards=self._shard_count, scenarios=sum(map(len, caches)), data=_digest(names.encode()))
        settings = {**recipe.model_dump(mode="json"), **inputs, "start": weights and _digest(weights)}
        self.stage = Stage(name=name, recipe=settings, commit=_commit())
        record, text = folder / "recipe.json", json.dumps(settings, indent=2).encode()
        self._state = folder / "state.safetensors"
        self.key = _digest(text)  # names the subfolders of work that holds for these settings alone
        earlier = record.read_bytes() if record.exists() else text
        is_ours = b'"scenarios":' in earlier
        if earlier != text and (self._state.exists() or not is_ours):
            raise ValueError(
                f"{folder} holds a run with another recipe or other inputs; see {record}, or use a new folder"
            )
        if cluster.rank == 0:
            with atomic_write(record) as file:
                file.write(text)
            self._board = SummaryWriter(str(folder / "tensorboard"))

    def per_shard(self, total: int) -> int:
        return -(-total // self._shard_count)

    def generator(self, *key: int) -> torch.Generator:
        """Each key, such as a step and a shard, has a random stream of its own, so that none needs saving."""
        seed = np.random.SeedSequence(self._seed, spawn_key=key).generate_state(1)[0]
        return torch.Generator(self._cluster.device).manual_seed(int(seed))

    def window(self, cache: Cache, turn: int, shard: int) -> TrainingSet:
        """No scenario comes round again, in any shard, before all have been used. A cache that fits is read once."""
        if self._whole and self._whole[0] is cache:
            return self._whole[1]
        data = TrainingSet.window(cache, self._window, turn * self._shard_count + shard, self.generator())
        self._whole = (cache, data) if len(cache) <= self._window else None
        return data

    def progress(self, title: str, done: int, total: int, unit: str) -> Iterator[int]:
        self._bar = tqdm(range(done, total), title, total, initial=done, unit=unit, disable=self._cluster.rank > 0)
        return iter(self._bar)

    def log(self, step: int, metrics: Metrics, shown: tuple[str, ...] = ()) -> None:
        """Records their means over processes. Those whose names start with one of `shown` join the progress bar."""
        metrics = mean_metrics(self._cluster.gather(metrics))
        if self._cluster.rank == 0:
            for name, value in metrics.items():
                self._board.add_scalar(name, value, step)
            self._board.flush()
            if shown:
                self._bar.set_postfix({name: metrics[name] for name in metrics if name.startswith(shown)}, False)

    def save(self, done: int, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> None:
        if self._cluster.rank > 0:
            return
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
