"""A user's own code, which a recipe or a style file names by its import path. A checkpoint never can."""

from __future__ import annotations

import pkgutil
from typing import Any, Callable

import torch
from torch import Tensor

from nuplan_mdiff_planner.scene.context import SceneContext


def is_import_path(name: object) -> bool:
    """Both `package.module:name` and `package.module.name` are. No built-in name has a colon or a dot."""
    return isinstance(name, str) and (":" in name or "." in name)


def import_callable(path: str) -> Callable[..., Any]:
    try:
        found = pkgutil.resolve_name(path)
    except ModuleNotFoundError as error:
        raise ValueError(f"cannot import {path!r}: {error}; install it, or add its folder to PYTHONPATH") from None
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise ValueError(f"cannot import {path!r}: {error}") from None
    if not callable(found):
        raise ValueError(f"{path!r} is neither a function nor a class")
    return found


def score_with(path: str, context: SceneContext, plans: Tensor, *more: Tensor) -> Tensor:
    """What the user's function gives each of the plans [B, K, poses, 3]."""
    scores = import_callable(path)(context, plans, *more)
    if not isinstance(scores, Tensor) or scores.shape != plans.shape[:2] or not scores.isfinite().all():
        raise ValueError(f"{path} must return a tensor of shape {list(plans.shape[:2])}: a finite number for each plan")
    return scores.to(plans.device, torch.float32)
