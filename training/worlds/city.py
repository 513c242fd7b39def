"""Reads the streets that cars may use from a SUMO network file."""

from __future__ import annotations

import functools
import gzip
import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from . import curves, sumo_tools
from .layout import ALL_WAY_STOP, SIGNAL, Node, Section

# Networks from OpenStreetMap that SUMO installs for its games, and how often each is drawn.
_BUNDLED = {"DRT/osm.net.xml": 0.5, "bs3d/bs.net.xml": 0.3, "A10KW/osm.net.xml": 0.2}
_KEPT_CONTROLS = (ALL_WAY_STOP, "priority_stop", "right_before_left")
_DEFAULT_LANE_WIDTH = 3.2
_CENTRE_GAP = 0.08  # m; SUMO's opposite lanes touch, and nuPlan's may not
_MAX_SPEED = 30.0
_MAX_SHOULDER = 2.6


@dataclass(frozen=True)
class Street:
    """One direction of a road, in right-hand traffic. Its lanes lie to the right of its shape."""

    start: str
    end: str
    shape: np.ndarray
    section: Section
    turns: list[tuple[int, str, int]]  # from lane, to street, to lane

    @functools.cached_property
    def length(self) -> float:
        return float(curves.stations(self.shape)[-1])


@dataclass
class City:
    name: str = ""
    keeps_left: bool = False  # then its shapes are mirrored
    streets: dict[str, Street] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    roundabout_streets: set[str] = field(default_factory=set)

    @functools.cached_property
    def streets_at(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, street in self.streets.items():
            found[street.start].append(name)
            found[street.end].append(name)
        return found


def draw_bundled_city(rng: np.random.Generator) -> City:
    name = rng.choice(list(_BUNDLED), p=list(_BUNDLED.values()))
    return read_city(sumo_tools.home() / "tools" / "game" / name)


def read_city(path: Path) -> City:
    status = path.stat()
    return _read_version(path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=len(_BUNDLED) + 1)
def _read_version(path: Path, *_version: int) -> City:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as stream:
            city = _parse(ElementTree.iterparse(stream, events=("start", "end")))
    except (ElementTree.ParseError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a SUMO network: it is damaged, cut short or not XML ({error})") from error
    except KeyError as error:
        raise ValueError(f"{path} is not a whole SUMO network: {error} is missing") from error
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path} is not a usable SUMO network: {error}") from error
    # Many networks share a file name, such as osm.net.xml.
    digest = hashlib.sha256(b"".join(street.shape.round(1).tobytes() for street in city.streets.values()))
    city.name = "_".join([*re.findall("[A-Za-z0-9]+", path.name.split(".")[0][:40]), digest.hexdigest()[:6]])
    return city


def _parse(events: Iterator[tuple[str, ElementTree.Element]]) -> City:
    _, root = next(events)
    if root.tag != "net":
        raise ValueError(f"it holds <{root.tag}>, not <net>. SUMO's netconvert makes networks from other formats")
    city = City(keeps_left=root.get("lefthand", "").lower() in ("true", "1"))
    mirror = np.array([1, -1 if city.keeps_left else 1])
    car_lanes: dict[tuple[str, str], int] = {}
    connections = []
    for event, item in events:
        if event == "start":
            continue
        if item.tag == "edge" and item.get("function", "normal") == "normal":
            _add_street(city, item, mirror, car_lanes)
        elif item.tag == "junction" and item.get("type") != "internal":
            kind, position = item.get("type", ""), np.array([float(item.attrib[axis]) for axis in "xy"])
            control = SIGNAL if kind.startswith(SIGNAL) else kind if kind in _KEPT_CONTROLS else "priority"
            city.nodes[item.attrib["id"]] = Node(position * mirror, control)
        elif item.tag == "connection" and item.get("dir") not in ("t", "T") and item.attrib["from"][0] != ":":
            connections.append([(item.attrib[end], item.attrib[f"{end}Lane"]) for end in ("from", "to")])
        elif item.tag == "roundabout":
            city.roundabout_streets.update(item.get("edges", "").split())
        root.clear()  # keeps the memory of a large file small
    for source, target in connections:
        if source in car_lanes and target in car_lanes:
            city.streets[source[0]].turns.append((car_lanes[source], target[0], car_lanes[target]))
    if not city.streets:
        raise ValueError("it has no road that cars may use")
    missing = set(city.streets_at) - set(city.nodes)
    if missing:
        raise KeyError(f"junction {min(missing)}")
    return city


def _allows(lane: ElementTree.Element, vehicle_class: str) -> bool:
    names = {vehicle_class, "all"}
    return bool(names & set(lane.get("allow", "all").split())) and not names & set(lane.get("disallow", "").split())


def _add_street(city: City, edge: ElementTree.Element, mirror: np.ndarray, numbers: dict[tuple[str, str], int]) -> None:
    def width(lane: ElementTree.Element) -> float:
        return float(lane.get("width", _DEFAULT_LANE_WIDTH))

    lanes = edge.findall("lane")
    for_cars = [lane for lane in lanes if _allows(lane, "passenger")]
    if not for_cars:
        return
    name, inner = edge.attrib["id"], for_cars[-1]
    line = np.array([point.split(",")[:2] for point in inner.attrib["shape"].split()], dtype=float) * mirror
    speed, lane_width = float(inner.attrib["speed"]), sum(map(width, for_cars)) / len(for_cars)
    if len(line) < 2 or not np.isfinite(line).all() or not speed > 0 or not 0 < lane_width < np.inf:
        raise ValueError(f"the shape, speed or width of edge {name} makes no sense")
    # Cycle and bus lanes at the kerb are paved, so they count as a shoulder.
    shoulder = sum(width(lane) for lane in lanes[: lanes.index(for_cars[0])] if not _allows(lane, "pedestrian"))
    priority = int(edge.get("priority", 1))
    section = Section(
        len(for_cars), round(lane_width, 2), min(speed, _MAX_SPEED), min(shoulder, _MAX_SHOULDER), priority
    )
    shape = curves.offset(line, width(inner) / 2 - _CENTRE_GAP)
    city.streets[name] = Street(edge.attrib["from"], edge.attrib["to"], shape, section, [])
    numbers.update({(name, str(lanes.index(lane))): number for number, lane in enumerate(for_cars)})
