"""Backbones by name. A checkpoint holds only a name, so it can reach no code that the user has not registered."""

from __future__ import annotations

import re
from importlib import metadata
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from .compact.backbone import CompactBackbone
from .diffusion_planner.backbone import DiffusionPlannerBackbone
from .interface import Backbone, Sizes

ENTRY_POINTS = "nuplan_mdiff_planner.backbones"  # the group under which installed packages offer theirs
NAME = re.compile(r"[A-Za-z][\w-]*")
_backbones: dict[str, type[Backbone]] = {}


def register_backbone(backbone: type[Backbone]) -> str:
    """Returns its name, which is the default of its architecture's `backbone` field."""
    if not (isinstance(backbone, type) and issubclass(backbone, Backbone)):
        raise ValueError(f"{backbone!r} is not a subclass of Backbone")
    missing = backbone.__abstractmethods__ | {
        name for name in ("architecture_type", "feature_type", "trajectory_shape") if not hasattr(backbone, name)
    }
    if missing:
        raise ValueError(f"{backbone.__name__} must define {', '.join(sorted(missing))}")
    name = backbone.architecture_type.model_fields["backbone"].default
    if not (isinstance(name, str) and NAME.fullmatch(name)) or _backbones.setdefault(name, backbone) is not backbone:
        raise ValueError(
            f"{backbone.__name__} needs a name of its own, as the default of its architecture's `backbone`"
        )
    return name


def backbone_named(name: str) -> type[Backbone]:
    if name in _backbones:
        return _backbones[name]
    points = (point for package in metadata.distributions() for point in package.entry_points)
    installed = {point.name: point for point in points if point.group == ENTRY_POINTS}
    if name not in installed:
        raise ValueError(
            f"unknown backbone {name[:60]!r}: there are {', '.join({**_backbones, **installed})}, and an installed "
            f"package can offer more as entry points in the group {ENTRY_POINTS}"
        )
    if register_backbone(installed[name].load()) != name:
        raise ValueError(f"the entry point {name!r} must have the name of the backbone that it offers")
    return _backbones[name]


def _as_architecture(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return backbone_named(str(given.get("backbone", "compact"))).architecture_type.model_validate(given)


# A pydantic field for the architecture of any registered backbone.
Architecture = Annotated[SerializeAsAny[Sizes], BeforeValidator(_as_architecture)]

register_backbone(CompactBackbone)
register_backbone(DiffusionPlannerBackbone)
