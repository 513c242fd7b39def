"""Reads the YAML files that users write: scenario filters, recipes and style rewards."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from .errors import describe

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 20_000_000  # a filter with a million tokens


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as typed, so that a token such as 0123456789012345 survives and the model decides each type."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null", "Null", "NULL") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"the key {max(keys, key=keys.count)!r} is given twice")
        return mapping


def bundled_or_own(group: str, name_or_file: str) -> Path:
    folder = Path(str(resources.files("nuplan_mdiff_planner.config") / group))
    names = sorted(path.stem for path in folder.glob("*.yaml"))
    path = folder / f"{name_or_file}.yaml" if name_or_file in names else Path(name_or_file)
    if not path.is_file():
        raise FileNotFoundError(f"{name_or_file} is neither a file nor one of the bundled {group}: {', '.join(names)}")
    return path


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES} bytes")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: {describe(error)}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path}: expected lines of the form `key: value`")
    return content


def validated(model: type[Model], content: dict[str, Any], source: object) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise ValueError(f"{source}: {describe(error)}") from None
