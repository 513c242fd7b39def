"""Reads a prompt file: one prompt as plain text, or a timed list in YAML."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from ..yaml_files import compose, error_at, fields, reading
from .interpreter import check_prompt

MAX_FILE_BYTES = 1_000_000
TIMED_SUFFIXES = (".yaml", ".yml", ".json")
# JSON writers escape an emoji as two halves, which YAML does not join.
_SURROGATE_PAIR = re.compile(rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class TimedPrompt(NamedTuple):
    seconds: float
    text: str


def read_prompt_file(path: Path) -> list[TimedPrompt]:
    with reading(path, MAX_FILE_BYTES) as content:
        suffix = path.suffix.lower()
        if suffix == ".json":
            content = _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"%b"' % pair[0]).encode(), content)
        if suffix in TIMED_SUFFIXES:
            return _timed_list(compose(content))
        text = "\n".join(content.decode("utf-8-sig").strip().splitlines())
        if not text:
            raise ValueError("the file is empty")
        check_prompt(text)
        return [TimedPrompt(0.0, text)]


def _timed_list(root: yaml.Node) -> list[TimedPrompt]:
    if not isinstance(root, yaml.SequenceNode):
        raise ValueError("expected a list of entries with `time` and `prompt`; a single prompt goes in a .txt file")
    return [_entry(node) for node in root.value]


def _entry(node: yaml.Node) -> TimedPrompt:
    given = fields(node)
    if set(given) != {"time", "prompt"} or not all(isinstance(value, yaml.ScalarNode) for value in given.values()):
        raise error_at(node, "an entry needs exactly `time` and `prompt`; quote a prompt with commas or brackets")
    time, text = given["time"].value, given["prompt"].value.strip()
    try:
        seconds = float(time)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise error_at(node, f"time must be a number of seconds from 0 up, such as 7.5, not {time[:40]!r}")
    try:
        check_prompt(text)
    except ValueError as error:
        raise error_at(node, str(error)) from None
    return TimedPrompt(seconds, text)
