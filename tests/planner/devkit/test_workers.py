"""What the devkit's Ray workers do to a planner, without Ray: they unpickle it where the GPUs are hidden."""

import pickle

import pytest


@pytest.mark.parametrize(("visible", "device"), [("", "cpu"), ("3", "cuda"), ("0,1", "cuda:1")])
def test_a_planner_for_a_gpu_takes_what_its_worker_shows(new_planner, scenario, monkeypatch, visible, device):
    from benchmarks.devkit_loop import logged_inputs

    planner = new_planner()
    planner.config = planner.config.model_copy(update={"device": "cuda:1"})  # as built on a machine with GPUs
    sent = pickle.dumps(planner)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    received = pickle.loads(sent)
    assert (received.config.device, received.name()) == (device, "MDiffPlanner")
    if not visible:
        start, current = logged_inputs(scenario)
        received.initialize(start)
        assert received.compute_trajectory(current).duration == pytest.approx(8)
