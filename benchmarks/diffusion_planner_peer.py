"""Runs Diffusion Planner's own code, with random weights that its own code saves."""

from __future__ import annotations

import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from benchmarks.peers import use_checkout
from nuplan_mdiff_planner.backbones.checkpoint import save_checkpoint
from nuplan_mdiff_planner.backbones.diffusion_planner.importer import import_checkpoint
from nuplan_mdiff_planner.strategy import STRATEGIES

IMPORTED = "imported.safetensors"
PUBLISHED_SIZES = {
    **{"future_len": 80, "time_len": 21, "agent_num": 32, "predicted_neighbor_num": 10, "static_objects_num": 5},
    **{"static_objects_state_dim": 10, "lane_num": 70, "lane_len": 20, "route_num": 25, "route_len": 20},
    **{"hidden_dim": 192, "num_heads": 6, "encoder_depth": 3, "decoder_depth": 3, "diffusion_model_type": "x_start"},
    **{"encoder_drop_path_rate": 0.1, "decoder_drop_path_rate": 0.1, "device": "cpu"},
}
_VISION = ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets", ".models")


def use_peer() -> Path:
    """Makes Diffusion Planner importable and returns its root, or raises FileNotFoundError."""
    use_checkout("devkit")
    root = use_checkout("diffusion_planner")
    if not (find_spec("timm") and find_spec("mmengine")):
        raise FileNotFoundError("Diffusion Planner needs timm and mmengine, which `make test` installs")
    # timm imports torchvision for image models only, and PyPI's does not load beside a CPU build of torch.
    absent = [] if find_spec("torchvision") or "timm" in sys.modules else [f"torchvision{part}" for part in _VISION]
    sys.modules.update({name: mock.MagicMock() for name in absent})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import timm.models.layers  # noqa: F401
    for name in absent:
        del sys.modules[name]
    return root


def write_random_weights(folder: Path, **sizes: int) -> None:
    """Leaves their `args.json` and `latest.pth` in the folder, and our import of them."""
    root = use_peer()
    from diffusion_planner.model.diffusion_planner import Diffusion_Planner
    from diffusion_planner.utils.normalizer import ObservationNormalizer, StateNormalizer
    from diffusion_planner.utils.train_utils import save_model
    from mmengine.fileio import dump

    args = SimpleNamespace(**{**PUBLISHED_SIZES, **sizes}, normalization_file_path=str(root / "normalization.json"))
    scales = {
        "state_normalizer": StateNormalizer.from_json(args),
        "observation_normalizer": ObservationNormalizer.from_json(args),
    }
    dump({**vars(args), **{name: scale.to_dict() for name, scale in scales.items()}}, str(folder / "args.json"))
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        raw, averaged = (
            torch.nn.DataParallel(Diffusion_Planner(SimpleNamespace(**vars(args), **scales, guidance_fn=None)))
            for _ in range(2)
        )
        for parameter in averaged.parameters():  # their initial weights have zeros that would hide most of the network
            parameter += 0.03 * torch.randn_like(parameter)
    optimiser = torch.optim.AdamW(raw.parameters())
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser)
    save_model(raw, optimiser, schedule, str(folder), 0, 0.0, None, averaged)
    save_checkpoint(folder / IMPORTED, *import_checkpoint(folder / "latest.pth", folder / "args.json", STRATEGIES))


def their_planner(folder: Path) -> Any:
    use_peer()
    with warnings.catch_warnings():  # importing it silences every warning
        from diffusion_planner.planner.planner import DiffusionPlanner
    from diffusion_planner.utils.config import Config
    from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

    past, future = TrajectorySampling(num_poses=20, time_horizon=2), TrajectorySampling(num_poses=80, time_horizon=8)
    return DiffusionPlanner(Config(folder / "args.json", None), str(folder / "latest.pth"), past, future)


def our_planner(folder: Path, safety_check: bool = False) -> Any:
    from nuplan_mdiff_planner.planner import MDiffPlanner

    return MDiffPlanner(checkpoint=folder / IMPORTED, safety_check=safety_check)
