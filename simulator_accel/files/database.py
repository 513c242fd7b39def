"""Read-only access to nuPlan's SQLite files."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def open_database(path: Path, kind: str) -> Iterator[sqlite3.Connection]:
    """Turns SQLite's complaints, during any query, into a ValueError that names the file."""
    if not path.is_file():
        raise FileNotFoundError(f"the {kind} {path} does not exist")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise ValueError(f"{path} is not a whole nuPlan {kind}: {error}") from None
