"""Seeded comparisons with shapely and SciPy."""

import math

import numpy as np
import pytest
import shapely
from scipy.signal import savgol_filter
from shapely import affinity

from benchmarks.synthetic import street
from simulator_accel import geometry
from simulator_accel.metrics.comfort import savitzky_golay
from simulator_accel.polygon_grid import REACH, build_grid
from simulator_accel.road_map import LAYER, Roads, join_roads
from simulator_accel.road_queries import NONE, distance_off_road, lane_holds, polygon_holds


def random_pairs(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        # Parallel sides are the special case of the separating-axis test.
        headings = rng.uniform(-4, 4, 2) if rng.random() < 0.7 else rng.integers(4, size=2) * math.pi / 2
        yield [
            geometry.Rectangle(*rng.uniform(-5, 5, 2), math.cos(a), math.sin(a), *rng.uniform(0.1, 4, 2))
            for a in headings
        ]


def polygon(rectangle, travel=0.0):
    x, y, cos, sin, half_length, half_width = rectangle
    box = shapely.box(travel - half_length, -half_width, travel + half_length, half_width)
    return affinity.affine_transform(box, [cos, -sin, sin, cos, x, y])


def test_rectangles_touch_and_part_as_in_shapely():
    for a, b in random_pairs(2000):
        apart = polygon(a).distance(polygon(b))
        assert (geometry.separation(a, b) <= 0) == (apart == 0)
        assert geometry.separation(a, b) <= apart + 1e-9
        assert geometry.distance(a, b) == pytest.approx(apart, abs=1e-9)


def test_contact_interval_holds_exactly_the_times_of_contact():
    rng = np.random.default_rng(1)
    for a, b in random_pairs(500):
        speed_a, speed_b = rng.choice([0.0, 2.0, 7.0], 2)
        first, last = geometry.contact_interval(a, speed_a, b, speed_b)
        for now in rng.uniform(-2, 2, 6):
            assert (first <= now <= last) == polygon(a, speed_a * now).intersects(polygon(b, speed_b * now))


def test_wrap_keeps_the_direction():
    for angle in np.random.default_rng(2).uniform(-50, 50, 200):
        assert geometry.wrap(angle) == pytest.approx(math.atan2(math.sin(angle), math.cos(angle)))


@pytest.mark.parametrize("seed", range(3))
def test_polygon_grid_agrees_with_shapely(seed):
    rng = np.random.default_rng(seed)
    scribbles = [shapely.LineString(rng.uniform(-30, 30, (6, 2))).buffer(rng.uniform(0.1, 3)) for _ in range(3)]
    islands = shapely.box(-24, -24, -8, -8).union(shapely.box(8, 8, 12, 12)).difference(shapely.box(-20, -20, -12, -12))
    polygons = np.array([*scribbles, islands, shapely.Polygon()])
    grid = build_grid(polygons, np.full(len(polygons), LAYER.area), np.arange(len(polygons)))
    roads = Roads(*grid, *street().roads[len(grid) :])
    for x, y in rng.uniform(-40, 40, (1000, 2)):
        holds = shapely.contains_xy(polygons, x, y).tolist()
        assert [polygon_holds(roads, 0, LAYER.area, owner, x, y) for owner in range(len(polygons))] == holds
        assert polygon_holds(roads, 0, LAYER.area, NONE, x, y) == any(holds)
        apart = min(REACH, *shapely.distance(polygons[:-1], shapely.Point(x, y)))
        assert distance_off_road(roads, 0, x, y, np.zeros(1, np.int32)) == pytest.approx(apart, abs=1e-5)


def test_joined_maps_answer_for_their_own_lanes():
    narrow, wide = street(1), street(3)
    roads, third_lane = join_roads([narrow, wide]), len(narrow.lane_ids) + 2
    assert lane_holds(roads, 1, third_lane, 0.0, -7.0)
    assert not polygon_holds(roads, 0, LAYER.lane, NONE, 0.0, -7.0)


@pytest.mark.parametrize("length", [15, 16, 150])
@pytest.mark.parametrize(("window", "order", "derivative"), [(8, 2, 0), (15, 2, 1), (5, 2, 1), (5, 3, 2)])
def test_savitzky_golay_is_scipys(length, window, order, derivative):
    signal = np.random.default_rng(length).normal(size=(length, 1))
    ours = [savitzky_golay(signal, 0, index, window, order, derivative) for index in range(length)]
    np.testing.assert_allclose(ours, savgol_filter(signal[:, 0], window, order, derivative), atol=1e-9)
