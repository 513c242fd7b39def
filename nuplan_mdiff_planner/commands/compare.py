"""`mdiff compare`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from ..analysis.comparison import as_text, compare
from ..analysis.results import Result, read_result, write_csv
from ..devkit.run_folder import find_run, read_run


def _read(source: str) -> Result:
    path = Path(source)
    if path.is_dir():
        return read_run(find_run(path))
    if path.exists():
        return read_result(path)
    for colon in (index for index, letter in enumerate(source) if letter == ":" and index):
        if Path(source[:colon]).is_dir():
            return read_run(find_run(Path(source[:colon])), source[colon + 1 :])
    raise FileNotFoundError(f"there is no result or run folder at {source}")


def run(args: argparse.Namespace) -> None:
    comparison = compare(_read(args.a), _read(args.b))
    print(json.dumps(comparison) if args.json else as_text(comparison, [args.a, args.b]))
    if args.csv:
        write_csv(args.csv, comparison["scenarios"])
