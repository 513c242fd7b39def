"""Where a world lies on Earth."""

from __future__ import annotations

from dataclasses import dataclass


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
