import numpy as np
import pytest

from benchmarks.synthetic import JUNCTION, LANE_WIDTH, Actor, drive_straight, episode
from simulator_accel import BOX, KIND
from simulator_accel.columns import EGO_FRONT, HISTORY_FRAMES


def last_boxes(actors, steps=150, **scene):
    """After the traffic has reacted to an ego that stands at its start."""
    simulation = drive_straight(episode(actors, speed=0, steps=steps, **scene), 0, "reactive")
    return [BOX._make(box) for box in simulation.observation.boxes[0, steps % HISTORY_FRAMES].tolist()]


def test_a_vehicle_stops_behind_the_ego():
    (car,) = last_boxes([Actor(-60, 0.4, 10)], steps=300)
    assert (car.present, car.y) == (1, 0)
    assert car.vx < 0.1
    assert 0.5 < -1.127 - (car.x + car.length / 2) < 3


@pytest.mark.parametrize(("red_from", "crosses"), [(-5, False), (99, True)])
def test_a_vehicle_obeys_the_light(red_from, crosses):
    (car,) = last_boxes([Actor(10, -LANE_WIDTH, 8)], steps=70, red_from=red_from)
    assert car.present
    assert (car.x + car.length / 2 > JUNCTION[0]) == crosses


def test_only_vehicles_that_fit_on_a_lane_react():
    actors = [
        Actor(20),
        Actor(22, 0.5),  # overlaps the first
        Actor(EGO_FRONT),  # overlaps the ego
        Actor(20, -12),  # off the lanes
        Actor(40, kind=KIND.bicycle),
        Actor(40, -9, 1, kind=KIND.pedestrian),
    ]
    boxes = last_boxes(actors, steps=10)
    assert [box.present for box in boxes] == [1, 0, 0, 0, 0, 1]
    assert boxes[0].vx == pytest.approx(1, abs=0.01)
    assert boxes[-1].x == pytest.approx(41)


def test_a_vehicle_leaves_for_good_beyond_100_metres():
    present = [last_boxes([Actor(85, 0, 15)], steps)[0].present for steps in (10, 15)]
    assert present == [1, 0]


def test_a_queue_never_overlaps():
    cars = last_boxes([Actor(x, -LANE_WIDTH, 6) for x in (0, 25, -25, -50)], steps=250, red_from=-5)
    assert all(car.present for car in cars)
    assert np.diff(sorted(car.x for car in cars)).min() > cars[0].length
