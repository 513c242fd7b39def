"""Reads the YAML files that users write: scenario filters, recipes, style rewards and timed prompts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from .errors import describe

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 20_000_000  # a filter with about 900,000 tokens
_MAX_DEPTH = 20
_MAX_REPEATED = 1_000_000  # characters and items that aliases may add
_TOO_DEEP = f"the YAML is nested more than {_MAX_DEPTH} levels deep"


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):  # type: ignore[misc]
    """libyaml's fast parser under PyYAML's composer: on deep nesting, the C one can overflow the stack."""

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys without a word."""
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                raise error_at(key, "a key must be plain text")
            if key.value in seen:
                raise error_at(key, f"the key {key.value!r} is given twice")
            seen.add(key.value)
        return mapping


class _Constructor(yaml.constructor.SafeConstructor):
    """Scalars stay text, so that a token such as 0123456789012345 survives and the model decides each type."""

    yaml_constructors = {"tag:yaml.org,2002:null": yaml.constructor.SafeConstructor.construct_yaml_null}  # noqa: RUF012


@contextmanager
def reading(path: Path, max_bytes: int) -> Iterator[bytes]:
    """Gives the file's content. A complaint about it in the block becomes one line that names the file."""
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    try:
        if len(content) > max_bytes:
            raise ValueError(f"the file is larger than {max_bytes:,} bytes")
        yield content
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise ValueError(f"{path}: the file is not UTF-8 text, or holds control characters; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise ValueError(f"{path}: {_syntax_error(error)}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {describe(error)}") from None


def compose(content: bytes) -> yaml.Node:
    """The document's tree, which is safe to walk. Its scalars are the text that was typed."""
    try:
        root = yaml.compose(content, _Loader)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if root is None:
        raise ValueError("the file is empty, or holds only comments")
    level, room = [root], len(content) + _MAX_REPEATED
    for _ in range(_MAX_DEPTH):
        room -= sum(len(node.value) for node in level)
        if room < 0:
            raise ValueError(f"aliases repeat more than {_MAX_REPEATED:,} characters")
        items = [item for node in level if isinstance(node, yaml.SequenceNode) for item in node.value]
        pairs = [pair for node in level if isinstance(node, yaml.MappingNode) for pair in node.value]
        level = items + [node for pair in pairs for node in pair]
    if level:
        raise ValueError(_TOO_DEEP)
    return root


def _syntax_error(error: yaml.MarkedYAMLError) -> str:
    parts = ((error.context, error.context_mark), (error.problem, error.problem_mark))
    message = ": ".join(f"{text} (line {mark.line + 1})" if mark else text for text, mark in parts if text)
    return message.replace("cannot start any token", "cannot start any token, such as a tab, @, % or `")


def error_at(node: yaml.Node, problem: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {problem}")


def fields(mapping: yaml.Node) -> dict[str, yaml.Node]:
    """A mapping's values by key, with those that it merges in by `<<`."""
    if not isinstance(mapping, yaml.MappingNode):
        raise error_at(mapping, "expected lines of the form `key: value`")
    _Constructor().flatten_mapping(mapping)
    return {key.value: value for key, value in mapping.value}


def bundled_or_own(group: str, name_or_file: str) -> Path:
    folder = Path(str(resources.files("nuplan_mdiff_planner.config") / group))
    names = sorted(path.stem for path in folder.glob("*.yaml"))
    path = folder / f"{name_or_file}.yaml" if name_or_file in names else Path(name_or_file)
    if not path.is_file():
        raise FileNotFoundError(f"{name_or_file} is neither a file nor one of the bundled {group}: {', '.join(names)}")
    return path


def read_yaml(path: Path) -> dict[str, Any]:
    with reading(path, MAX_BYTES) as content:
        return {key: _Constructor().construct_document(value) for key, value in fields(compose(content)).items()}


def validated(model: type[Model], content: dict[str, Any], source: object) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise ValueError(f"{source}: {describe(error)}") from None
