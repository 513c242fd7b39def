"""Converts Diffusion Planner's `model.pth` and `args.json`."""

from __future__ import annotations

import hashlib
import json
import pickle
import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from simulator_accel import HISTORY_FRAMES, PLAN_POSES

from ...errors import describe
from ..checkpoint import Checkpoint, Stage, assemble
from .architecture import LANE_POINTS, POSE_CHANNELS, DiffusionPlannerArchitecture

_FIXED = {
    "diffusion_model_type": "x_start",
    "future_len": PLAN_POSES - 1,
    "time_len": HISTORY_FRAMES,
    "lane_len": LANE_POINTS,
    "route_len": LANE_POINTS,
}
_SIZES = {
    "width": "hidden_dim",
    "attention_heads": "num_heads",
    "encoder_depth": "encoder_depth",
    "decoder_depth": "decoder_depth",
    "neighbours": "predicted_neighbor_num",
    "agents": "agent_num",
    "statics": "static_objects_num",
    "lanes": "lane_num",
    "route_lanes": "route_num",
}
_STATISTICS = {
    "ego": "ego_current_state",
    "agents": "neighbor_agents_past",
    "statics": "static_objects",
    "lanes": "lanes",
    "limits": "lanes_speed_limit",
    "route": "route_lanes",
}
# Applied in order to each of their names.
_RENAMES = (
    (r"^module\.", ""),
    (r"^encoder\.encoder\.", "encoder."),
    (r"^decoder\.decoder\.dit\.", "decoder."),
    (r"neighbor_encoder\.type_emb", "agent_kind"),
    (r"lane_encoder\.speed_limit_emb", "limit"),
    (r"lane_encoder\.unknown_speed_emb\.weight", "no_limit"),
    (r"lane_encoder\.traffic_emb", "light"),
    (r"neighbor_encoder", "agents"),
    (r"static_encoder\.projection", "statics"),
    (r"lane_encoder", "lanes"),
    (r"pos_emb", "place"),
    (r"fusion\.blocks", "fusion"),
    (r"fusion\.norm", "norm"),
    (r"decoder\.route_encoder", "route"),
    (r"Mixer", "blocks.0"),
    (r"channel_pre_project|channels_mlp", "across_channels"),
    (r"token_pre_project", "across_points"),
    (r"tokens_mlp", "across_tokens"),
    (r"emb_project|(?<=\.)attn\.out_proj", "out"),
    (r"cross_attn\.out_proj", "scene_out"),
    (r"(decoder\.blocks\.\d+)\.attn\.in_proj_", r"\1.qkv."),
    (r"agent_embedding\.weight", "roles"),
    (r"preproj", "embed"),
    (r"t_embedder\.mlp\.0", "time.fc1"),
    (r"t_embedder\.mlp\.2", "time.fc2"),
    (r"adaLN_modulation\.1", "modulation"),
    (r"final_layer\.", ""),
    (r"norm_final", "norm"),
    (r"decoder\.proj\.4", "neighbour_head"),
    (r"decoder\.proj", "decoder.widen"),
)


def read_architecture(path: Path) -> DiffusionPlannerArchitecture:
    try:
        args = json.loads(path.read_bytes())
        for key, value in _FIXED.items():
            if args[key] != value:
                raise ValueError(f"{key} must be {value!r}, as in the published model")
        normaliser = {name: args["observation_normalizer"][key] for name, key in _STATISTICS.items()}
        for name in ("ego", "route"):  # no other channel is read
            normaliser[name] = {key: values[:POSE_CHANNELS] for key, values in normaliser[name].items()}
        for row, name in enumerate(("ego_future", "neighbour_future")):
            normaliser[name] = {key: values[row][0] for key, values in args["state_normalizer"].items()}
        return DiffusionPlannerArchitecture.model_validate(
            {"normaliser": normaliser, **{name: args[key] for name, key in _SIZES.items()}}
        )
    except KeyError as error:
        raise ValueError(f"{path} is not Diffusion Planner's args.json: it lacks {error}") from None
    except (ValueError, ValidationError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is not a usable args.json: {describe(error)}") from None


def _ignore(self: object, *arguments: object) -> None:
    pass


# On one GPU, Diffusion Planner saves its loss as a NumPy scalar. Empty classes stand in for what would rebuild it.
_NUMPY_STAND_INS: list[Any] = [
    type(name, (), {"__module__": module, "__init__": _ignore, "__setstate__": _ignore})
    for module, name in (("numpy", "dtype"), ("numpy.core.multiarray", "scalar"), ("numpy._core.multiarray", "scalar"))
]


def _read_weights(path: Path, entry: str) -> dict[str, Tensor]:
    allowing = getattr(torch.serialization, "safe_globals", nullcontext)  # new in torch 2.5
    with path.open("rb") as file, allowing(_NUMPY_STAND_INS):
        try:
            saved: Any = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, IndexError, KeyError, ValueError) as error:
            refused = re.search(r"(?:GLOBAL|Unsupported class) ([\w.]{1,80})", str(error))
            if refused and refused[1].endswith("multiarray.scalar"):
                raise ValueError(
                    f"{path} holds a NumPy number, which needs torch 2.5 or later to load safely"
                ) from None
            if refused:
                raise ValueError(
                    f"{path} is refused: it asks for {refused[1]}, and loading that could run code"
                ) from None
            raise ValueError(f"{path} is not a whole PyTorch file of tensors and plain values") from None
    weights = saved.get(entry) if isinstance(saved, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise ValueError(f"{path} is not a Diffusion Planner checkpoint with weights under {entry!r}")
    return weights


def _convert(theirs: dict[str, Tensor], width: int, strategies: int) -> dict[str, Tensor]:
    ours: dict[str, Tensor] = {}
    scene: dict[str, dict[int, Tensor]] = {}
    for name, tensor in theirs.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        packed = re.fullmatch(r"(.*\.(\d+))\.(cross_)?attn\.in_proj_(weight|bias)", name)
        if packed:
            block, number, cross, kind = packed.groups()
            ours[f"{block}.query.{kind}"] = tensor[:width]
            if cross:  # the scene's keys and values are computed once for all blocks and steps
                scene.setdefault(kind, {})[int(number)] = tensor[width:]
            else:
                ours[f"{block}.key_value.{kind}"] = tensor[width:]
        elif name.startswith("neighbour_head"):
            ours[name] = tensor[POSE_CHANNELS:]  # their prediction of the present is never used
            ours.update({name.replace("neighbour_head", f"heads.heads.{i}"): ours[name] for i in range(strategies)})
        else:
            ours[name] = tensor
    return {**ours, **{f"scene.{kind}": torch.cat([parts[i] for i in sorted(parts)]) for kind, parts in scene.items()}}


def import_checkpoint(weights: Path, args: Path, strategies: tuple[str, ...], ema: bool = True) -> Checkpoint:
    """Every strategy's head is a copy of the one output layer."""
    architecture, entry = read_architecture(args), "ema_state_dict" if ema else "model"
    converted = _convert(_read_weights(weights, entry), architecture.width, len(strategies))
    source = {"entry": entry, "sha256": hashlib.sha256(weights.read_bytes()).hexdigest()}
    return Checkpoint(assemble(architecture, strategies, converted, weights), (Stage(name="import", recipe=source),))
