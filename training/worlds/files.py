"""What map files and log files share: where a world lies on Earth, and how a file comes to exist."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Site:
    epsg: int  # a UTM zone
    origin: tuple[float, float]  # easting and northing of the world's origin


# The devkit opens these four maps whatever the logs ask for. Generated worlds borrow their coordinates.
CITY_SITES = {
    "sg-one-north": Site(32648, (365_000.0, 143_000.0)),
    "us-ma-boston": Site(32619, (331_000.0, 4_690_000.0)),
    "us-nv-las-vegas-strip": Site(32611, (664_000.0, 3_997_000.0)),
    "us-pa-pittsburgh-hazelwood": Site(32617, (588_000.0, 4_474_000.0)),
}


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which becomes `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
