import numpy as np
import shapely

from nuplan_mdiff_planner.training.worlds.boxes import Boxes
from nuplan_mdiff_planner.training.worlds.perception import MAX_BOXES, RANGE, perceive


def scattered(rng: np.random.Generator, count: int, reach: float, frames: int) -> Boxes:
    poses = rng.uniform(-1, 1, (count, 3)) * [reach, reach, np.pi]
    return Boxes.standing(np.full(count, "vehicle"), rng.uniform(1, 6, (count, 3)), poses, frames)


def test_touching_agrees_with_polygon_intersection() -> None:
    rng = np.random.default_rng(0)
    boxes, one = scattered(rng, 300, 6.0, frames=1), scattered(rng, 1, 1.0, frames=1)
    polygons = shapely.polygons(boxes.corners()[:, 0].transpose(1, 0, 2))

    expected = shapely.intersects(polygons, shapely.Polygon(one.corners()[:, 0, 0]))

    assert 30 < expected.sum() < 270
    assert (boxes.touches(one, margin=0.0)[0] == expected).all()


def test_perception_keeps_a_bounded_number_of_near_boxes() -> None:
    rng = np.random.default_rng(1)
    ego = scattered(rng, 1, 0.0, frames=40)
    parked_speeds = []
    for _ in range(10):
        seen = perceive(rng, ego, scattered(rng, 200, 100.0, frames=40))
        assert 30 < seen.present.sum(axis=1).max() <= MAX_BOXES
        assert seen.distance_to(ego)[seen.present].max() < RANGE + 0.2
        parked_speeds.append(seen.speed.max())

    assert min(parked_speeds) == 0.0
    assert 0.05 < max(parked_speeds) < 0.3
