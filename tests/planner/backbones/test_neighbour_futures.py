import numpy as np
import pytest
import torch

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.backbones.labels import Target
from nuplan_mdiff_planner.training.imitation.logged_driver import logged_states, steps_left
from nuplan_mdiff_planner.training.training_set import TrainingSet
from simulator_accel import BOX, Simulation
from tests.scenes import cruising_checkpoint, idle_checkpoint


@pytest.mark.parametrize("checkpoint", [idle_checkpoint, cruising_checkpoint])
def test_a_sample_that_equals_the_labels_gives_the_logged_positions(checkpoint):
    model = checkpoint().model
    scene = episode([Actor(60, -3.5, 7), Actor(20, 0, 8, 0.3)], start=(0, 0, 0.2))
    later = np.maximum(np.arange(len(scene.boxes)) - scene.start, 0) / 10
    scene.boxes[:, 1, BOX.x] -= 0.4 * later**2
    scene.boxes[:, 1, BOX.y] += 0.2 * later**2
    data = TrainingSet([scene, episode()])
    simulation = Simulation(data.scenarios)
    context = data.read(simulation)
    target = Target(logged_states(simulation)[..., :3].contiguous(), steps_left(simulation))
    labels = model.label(simulation, context, target)[0].futures

    positions, times, slots = model.neighbour_futures(context, model.as_trajectories(labels.flatten(2)))
    assert slots.tolist() == [[1, 0], [-1, -1]]
    assert times[-1] == pytest.approx(8)
    logged = torch.from_numpy(scene.boxes)[scene.start + (10 * times).round().long()][:, [1, 0]][..., [BOX.x, BOX.y]]
    torch.testing.assert_close(positions[0], logged.transpose(0, 1).double(), rtol=0, atol=1e-3)
    assert positions[1].isnan().all()
