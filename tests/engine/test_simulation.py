from pathlib import Path

import pytest
import torch

from benchmarks.drivers import bad_course, plans_along
from benchmarks.synthetic import Actor, drive_straight, episode, straight_plans
from simulator_accel import EGO, STATUS, Cache, Scenarios, Simulation, map_arrays
from simulator_accel.simulation import TRAFFIC_MODES

both_modes = pytest.mark.parametrize("traffic", TRAFFIC_MODES)


@pytest.fixture(scope="module")
def episodes():
    """Of different maps, lengths and numbers of boxes."""
    return [episode(steps=30), *Cache(Path(__file__).parent / "devkit_values").episodes(), episode([Actor(30)])]


def outcome(simulation, courses):
    terms = [simulation.scored_step(plans) for plans in plans_along(courses)]
    return simulation.observation.ego, simulation.metrics(), torch.cat(terms, dim=1)


def drive_badly(episodes, traffic):
    return outcome(Simulation(Scenarios(episodes), traffic), [bad_course(scene) for scene in episodes])


@both_modes
def test_batched_equals_one_by_one(episodes, traffic):
    egos, metrics, terms = drive_badly(episodes, traffic)
    for row, scene in enumerate(episodes):
        batched = egos[[row]], metrics[[row]], terms[[row], : scene.steps]
        torch.testing.assert_close(drive_badly([scene], traffic), batched, rtol=0, atol=0)


@both_modes
def test_threads_change_nothing(episodes, traffic):
    alone = drive_badly(episodes, traffic)
    torch.set_num_threads(3)
    try:
        torch.testing.assert_close(drive_badly(episodes, traffic), alone, rtol=0, atol=0)
    finally:
        torch.set_num_threads(1)


@both_modes
def test_a_reset_row_remembers_nothing(episodes, traffic):
    simulation, courses = Simulation(Scenarios(episodes), traffic), [bad_course(scene) for scene in episodes]
    first = [array.roll(1, 0) for array in outcome(simulation, courses)]
    rows = torch.arange(len(episodes))
    simulation.reset(rows, rows.roll(1))
    torch.testing.assert_close(list(outcome(simulation, courses[-1:] + courses[:-1])), first, rtol=0, atol=0)


@both_modes
def test_candidates_score_as_if_driven_and_leave_no_trace(episodes, traffic):
    simulation = Simulation(Scenarios(episodes), traffic)
    plans = torch.stack([straight_plans(simulation.observation.ego, speed) for speed in (0.0, 15.0)], dim=1)
    before = map_arrays(torch.clone, simulation.state)
    terms = simulation.score_candidates(plans, 25)
    torch.testing.assert_close(simulation.state, before, rtol=0, atol=0)
    simulation.metrics()  # must not disturb the drive either
    assert torch.equal(terms[:, 1], simulation.scored_step(plans[:, 1], 25))
    assert not torch.equal(terms[:, 0], terms[:, 1])


def test_a_finished_row_stands_still():
    simulation = drive_straight(episode(steps=5), 10)
    simulation.step(straight_plans(simulation.observation.ego, 10.0), 3)
    assert simulation.over.all()
    assert simulation.observation.status[0, STATUS.step] == 5
    assert simulation.observation.ego[0, EGO.x].item() == pytest.approx(5)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda run: run.step(torch.zeros(2, 81, 3)), r"shape \[1, poses, 3\]"),
        (lambda run: run.step(torch.zeros(1, 5, 3)), "12 to 81 poses"),
        (lambda run: run.step(torch.zeros(1, 20, 3), 20), "21 to 81 poses"),
        (lambda run: run.step(torch.zeros(1, 81, 3), 0), "at least 1"),
        (lambda run: run.step(torch.full((1, 81, 3), torch.nan)), "finite"),
        (lambda run: run.place(torch.zeros(1, 3)), r"shape \[1, 10\]"),
        (lambda run: run.reset(torch.tensor([0]), torch.tensor([1])), "episode indices"),
        (lambda run: run.reset(torch.tensor([-1]), torch.tensor([0])), "row indices"),
        (lambda run: run.score_candidates(torch.zeros(1, 81, 3), 5), r"shape \[1, K, poses, 3\]"),
        (lambda run: Simulation(run.scenarios, "idm"), "'replay' or 'reactive'"),
        (lambda run: Scenarios([]), "no scenarios"),
    ],
)
def test_misuse_is_a_clear_error(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(Simulation(Scenarios([episode()])))
