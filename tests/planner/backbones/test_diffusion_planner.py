"""The second backbone and its importer. Comparisons with Diffusion Planner's own code need a checkout of it."""

import dataclasses
import json
import os
import pickle
import re
import zipfile

import numpy as np
import pytest
import torch

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.backbones.checkpoint import load_checkpoint, new_model, save_checkpoint
from nuplan_mdiff_planner.backbones.diffusion_planner.architecture import Normaliser
from nuplan_mdiff_planner.backbones.diffusion_planner.bending import bend
from nuplan_mdiff_planner.cli import main
from nuplan_mdiff_planner.diffusion.schedule import log_snr_times
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.policy import Policy, Sampling
from simulator_accel import KIND, METRIC, Dataset
from tests.scenes import TINY_WAYPOINTS, cruising_checkpoint, first_context, scrambled_waypoints

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # the devkit's


@pytest.fixture(scope="module")
def peer_files(devkit, tmp_path_factory):
    from benchmarks.diffusion_planner_peer import write_random_weights

    folder = tmp_path_factory.mktemp("peer")
    try:
        write_random_weights(folder)
    except FileNotFoundError as error:
        pytest.skip(str(error))
    return folder


@pytest.mark.parametrize("fault", ["none", "gapped", "starts ahead", "left behind"])
def test_features_and_plans_match_diffusion_planners(peer_files, generated_root, fault):
    from benchmarks.devkit_loop import logged_inputs, open_scenario
    from benchmarks.diffusion_planner_parity import differences
    from benchmarks.diffusion_planner_peer import our_planner, their_planner

    dataset, planners = Dataset(generated_root), (our_planner(peer_files), their_planner(peer_files))
    for key in dataset.tagged_scenarios():
        scenario = open_scenario(key, dataset.maps_root)
        start = logged_inputs(scenario)[0]
        route = start.route_roadblock_ids
        route = {"none": route, "gapped": route[::3], "starts ahead": route[-2:], "left behind": route[:1]}[fault]
        for planner in planners:
            planner.initialize(dataclasses.replace(start, route_roadblock_ids=route))
        for step in (0, 140):
            assert max(differences(*planners, logged_inputs(scenario, step)[1]).values()) < 1e-3


def test_the_command_imports_either_set_of_weights_and_overwrites_nothing(peer_files, tmp_path, capsys):
    command = ["import-checkpoint", str(peer_files / "latest.pth"), "--out"]
    assert main([*command, str(tmp_path / "ema")]) == main([*command, str(tmp_path / "raw"), "--no-ema"]) == 0
    averaged, raw = (load_checkpoint(tmp_path / name).model for name in ("ema", "raw"))
    assert averaged.heads["comfortable"].weight.any()
    assert not raw.heads["comfortable"].weight.any()
    assert main([*command, str(tmp_path / "raw")]) == 2
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("numpy_core", [b"numpy.core", b"numpy._core"])
def test_a_single_gpu_checkpoint_with_its_numpy_loss_is_imported(peer_files, tmp_path, numpy_core):
    saved, model = torch.load(peer_files / "latest.pth"), tmp_path / "model.pth"
    weights = {name.removeprefix("module."): tensor for name, tensor in saved["ema_state_dict"].items()}
    torch.save({"loss": np.mean([0.1, 0.2]), "ema_state_dict": weights}, tmp_path / "saved.pth")
    with zipfile.ZipFile(tmp_path / "saved.pth") as source, zipfile.ZipFile(model, "w") as renamed:
        for name in source.namelist():
            renamed.writestr(name, re.sub(rb"numpy\._?core", numpy_core, source.read(name), count=1))
    assert main(["import-checkpoint", str(model), str(peer_files / "args.json"), "--out", str(tmp_path / "out")]) == 0
    imported, expected = (
        load_checkpoint(path).model for path in (tmp_path / "out", peer_files / "imported.safetensors")
    )
    torch.testing.assert_close(imported.state_dict(), expected.state_dict(), rtol=0, atol=0)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def write_args(path, **changes):
    from benchmarks.diffusion_planner_peer import PUBLISHED_SIZES

    usual = Normaliser().model_dump()
    names = "ego_current_state", "neighbor_agents_past", "static_objects", "lanes", "lanes_speed_limit", "route_lanes"
    scales = {
        "observation_normalizer": dict(zip(names, usual.values())),
        "state_normalizer": {key: [[values]] * 11 for key, values in usual["ego_future"].items()},
    }
    path.write_text(json.dumps({**PUBLISHED_SIZES, **scales, **changes}), "utf-8-sig")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("code", "mkdir, and loading that could run code"),
        ("bare pickle", "model.pth is not a whole PyTorch file"),
        ("truncated", "model.pth is not a whole PyTorch file"),
        ("web page", "model.pth is not a whole PyTorch file"),
        ("another model", "model.pth does not fit its architecture"),
        ("no average", "weights under 'ema_state_dict'"),
        ("score", "args.json: diffusion_model_type must be 'x_start'"),
        ("foreign args", "args.json is not Diffusion Planner's args.json"),
    ],
)
@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_bad_files_get_one_line_and_run_no_code(tmp_path, capsys, fault, message):
    model, trap = tmp_path / "model.pth", Trap(tmp_path / "sprung")
    write_args(tmp_path / "args.json", **({"diffusion_model_type": "score"} if fault == "score" else {}))
    content = {"ema_state_dict": trap if fault == "code" else {"module.weight": torch.ones(300)}}
    torch.save({} if fault == "no average" else content, model)
    replaced = {"truncated": model.read_bytes()[:700], "web page": b"<html>", "bare pickle": pickle.dumps(trap)}
    model.write_bytes(replaced.get(fault, model.read_bytes()))
    if fault == "foreign args":
        (tmp_path / "args.json").write_text("{}")
    assert main(["import-checkpoint", str(model), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["args.json", "model.pth"]


def test_the_solver_calls_the_network_at_diffusion_planners_times():
    published = [1, 0.89912, 0.78557, 0.65344, 0.49344, 0.30463, 0.14064, 0.05360, 0.01810, 0.00499, 0.001]
    assert log_snr_times(11, 0.001) == pytest.approx(published, abs=1e-5)


def test_a_sample_is_the_same_alone_in_a_batch_with_more_candidates_and_after_saving(tmp_path):
    scenes = [episode([Actor(20, 0, 5)]), episode([Actor(9, -3), Actor(30, 3), Actor(9, 5, kind=KIND.barrier)])]
    model = scrambled_waypoints()
    save_checkpoint(tmp_path / "saved", model, ())
    alone = Policy(model, Sampling(safety_check=False))(first_context(scenes[:1])).plan[0]
    among = Policy(load_checkpoint(tmp_path / "saved").model)(first_context(scenes)).candidates[0, 0]
    torch.testing.assert_close(among, alone, rtol=0, atol=1e-3)


def test_vehicles_are_kept_before_all_but_ten_pedestrians():
    walkers = [Actor(3 + i / 4, 6, kind=KIND.pedestrian) for i in range(20)]
    model = new_model(TINY_WAYPOINTS.model_copy(update={"agents": 16}))
    for vehicles, kept in ((3, [3, 13]), (9, [6, 10])):
        context = first_context([episode([*walkers, *(Actor(30 + 6 * i) for i in range(vehicles))])])
        assert model.features(context).agents[0, :, -1, 8:10].sum(0).tolist() == kept


@pytest.mark.parametrize("changes", [{"route": ("",)}, {"route": ("1", "99", "3")}, {"expert": "far"}])
def test_scenes_that_crash_diffusion_planner_give_a_plan(changes):
    scene = episode(start=(0, 900, 0)) if "expert" in changes else dataclasses.replace(episode(), **changes)
    assert Policy(scrambled_waypoints())(first_context([scene])).plan.isfinite().all()


def test_the_check_stops_a_network_that_would_drive_into_a_wall():
    scene, model = episode([Actor(60, 0, width=12)]), cruising_checkpoint().model
    unchecked, checked = (evaluate([scene], Policy(model, Sampling(safety_check=on)), "replay") for on in (False, True))
    assert unchecked.metrics[0, METRIC.no_ego_at_fault_collisions] == 0
    assert checked.metrics[0, METRIC.no_ego_at_fault_collisions] == 1


@pytest.mark.parametrize("seed", range(5))
def test_bending_keeps_to_the_path_and_never_reverses(seed):
    random = np.random.default_rng(seed)
    radius, angles = 60.0, torch.arange(1, 81) * 0.1 * float(random.uniform(0, 12)) / 60
    poses = torch.stack([radius * angles.sin(), radius * (1 - angles.cos()), angles.cos(), angles.sin()], -1)
    motion = torch.zeros(8, 2)
    assert bend(poses, motion).abs().max() < 1e-4
    motion[:, 0], motion[:, 1] = torch.from_numpy(random.uniform(-3, 0, 8)), 0.5
    bent = poses + bend(poses, motion)
    from_centre = (bent[:, :2] - torch.tensor([0, radius])).norm(dim=-1)
    assert ((radius - 0.51 < from_centre) & (from_centre < radius + 0.01)).all()
    assert (bent[:, :2].diff(dim=0) * bent[1:, 2:]).sum(-1).min() > -1e-4
