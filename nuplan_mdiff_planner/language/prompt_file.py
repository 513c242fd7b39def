"""Reads a prompt file: one prompt as plain text, or a timed list in YAML."""

import math
from pathlib import Path
from typing import NamedTuple

import yaml

from .interpreter import check_prompt

MAX_FILE_BYTES = 1_000_000
TIMED_SUFFIXES = (".yaml", ".yml", ".json")


class TimedPrompt(NamedTuple):
    seconds: float
    text: str


def read_prompt_file(path: Path) -> list[TimedPrompt]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"the file is larger than {MAX_FILE_BYTES} bytes")
        text = content.decode("utf-8-sig")
        if not text.strip():
            raise ValueError("the file is empty")
        if path.suffix.lower() in TIMED_SUFFIXES:
            return _timed_list(text)
        check_prompt(text.strip())
        return [TimedPrompt(0.0, text.strip())]
    except UnicodeDecodeError:
        raise ValueError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path}: the YAML is nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


def _timed_list(text: str) -> list[TimedPrompt]:
    # Nodes keep `no` and `1:30` as the text that was typed, and show line numbers and repeated keys.
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    if not isinstance(root, yaml.SequenceNode):
        raise ValueError("expected a list of entries with `time` and `prompt`; a single prompt goes in a .txt file")
    prompts = []
    for node in root.value:
        try:
            prompts.append(_entry(node))
        except ValueError as error:
            raise ValueError(f"line {node.start_mark.line + 1}: {error}") from None
    return prompts


def _entry(node: yaml.Node) -> TimedPrompt:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    fields = {key.value: value.value for key, value in pairs if key.id == value.id == "scalar"}
    if len(pairs) != 2 or set(fields) != {"time", "prompt"}:
        raise ValueError("an entry needs exactly one `time` and one `prompt`; quote a prompt with commas or brackets")
    try:
        seconds = float(fields["time"])
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"time must be a number of seconds from 0 up, such as 7.5, not {fields['time'][:40]!r}")
    text = fields["prompt"].strip()
    check_prompt(text)
    return TimedPrompt(seconds, text)
