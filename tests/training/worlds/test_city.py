import gzip

import numpy as np
import pytest
import shapely

pytest.importorskip("sumo", reason="generating worlds needs the sumo extra")
pytest.importorskip("pyogrio", reason="generating worlds needs the sumo extra")

from nuplan_mdiff_planner.training.worlds import generate as generation
from nuplan_mdiff_planner.training.worlds import sumo_tools
from nuplan_mdiff_planner.training.worlds.city import read_city
from nuplan_mdiff_planner.training.worlds.district import district
from simulator_accel import Dataset


def grid(path, **options):
    shape = {"grid": True, "grid.number": 2, "grid.length": 150, "grid.attach-length": 200}
    sumo_tools.run("netgenerate", {**shape, "output-file": path, **options})
    return path


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return grid(tmp_path_factory.mktemp("city") / "my town.net.xml", **{"sidewalks.guess": True})


@pytest.mark.parametrize("keeps_left", [False, True])
def test_a_world_has_the_lanes_and_the_side_of_its_network(tmp_path, drawn, keeps_left):
    path = grid(tmp_path / "grid.net.xml", lefthand=keeps_left, **{"default.lanenumber": 2, "default.speed": 9})
    world, _ = drawn("town", 1, network=path)

    assert world.has_speed_limits
    assert {(road.section.lanes, road.section.speed) for road in world.network.roads} == {(2, 9.0)}
    for road in world.network.roads:
        # Streets lie on a grid of 150 m, with the kerb lane's centre 4.8 m to the traffic's side.
        middle = len(road.axis) // 2
        heading = road.headings[middle]
        left = road.axis[middle] @ [-np.sin(heading), np.cos(heading)]
        assert (left + 75) % 150 - 75 == pytest.approx(4.8 if keeps_left else -4.8, abs=0.15)


def test_a_district_does_not_grow_with_the_city(tmp_path):
    city = read_city(grid(tmp_path / "large.net.xml", **{"grid.number": 12, "grid.length": 60}))
    layout = district(np.random.default_rng(0), city)

    assert len(city.streets) > 600 and 10 < len(layout.edges) <= 60
    assert shapely.MultiLineString([edge.shape for edge in layout.edges]).length < 8000


def test_a_packed_network_gives_the_same_logs(network, tmp_path):
    packed = tmp_path / "my town.net.xml.gz"
    packed.write_bytes(gzip.compress(network.read_bytes()))
    for name, path in (("plain", network), ("packed", packed)):
        generation.generate(tmp_path / name, 1, 0, network=path)
    (plain,), (unpacked,) = (list((tmp_path / name).rglob("*.db")) for name in ("plain", "packed"))

    assert plain.name.startswith("my_town_") and plain.read_bytes() == unpacked.read_bytes()
    assert Dataset(tmp_path / "plain").log_folder == plain.parent


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: b"", "not XML"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: gzip.compress(text)[:500], "cut short"),
        (lambda text: b'<osm version="0.6"/>', "<osm>, not <net>.*netconvert"),
        (lambda text: text.replace(b'disallow="pedestrian"', b'allow="tram"'), "no road that cars may use"),
        (lambda text: text.replace(b" shape=", b" form="), "'shape' is missing"),
        (lambda text: text.replace(b'speed="13.89"', b'speed="nan"'), "speed or width of edge"),
    ],
)
def test_a_bad_network_is_refused_with_its_cause_before_anything_is_written(network, tmp_path, spoil, cause):
    path = tmp_path / "bad.net.xml"
    path.write_bytes(spoil(network.read_bytes()))

    with pytest.raises(ValueError, match=f"bad.net.xml .*{cause}"):
        generation.generate(tmp_path / "out", 1, 0, network=path)
    assert not (tmp_path / "out").exists()


def test_a_network_that_lacks_the_situation_says_so(network, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "_MAX_BARREN_WORLDS", 2)

    with pytest.raises(ValueError, match=r"districts of .*town\.net\.xml gave no slow_leader scenario"):
        generation.generate(tmp_path, 1, 0, situation="slow_leader", network=network)
