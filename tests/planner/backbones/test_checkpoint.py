import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint, load_checkpoint, save_checkpoint, shared_model
from nuplan_mdiff_planner.strategy import STRATEGIES


def test_round_trip(tmp_path):
    original = load_checkpoint(bundled_checkpoint())
    save_checkpoint(tmp_path / "copy.safetensors", *original)
    copy = load_checkpoint(tmp_path / "copy.safetensors")
    torch.testing.assert_close(copy.model.state_dict(), original.model.state_dict(), rtol=0, atol=0)
    assert copy.stages == original.stages
    assert tuple(copy.model.heads.strategies) == STRATEGIES


def test_weights_load_once_and_leave_the_global_generator_alone():
    state = torch.get_rng_state()
    load_checkpoint(bundled_checkpoint())
    assert torch.equal(state, torch.get_rng_state())
    assert shared_model(bundled_checkpoint()) is shared_model(bundled_checkpoint())


def rewritten(path, change):
    weights = load_file(bundled_checkpoint())
    with safe_open(bundled_checkpoint(), "pt") as file:
        header = json.loads(file.metadata()["nuplan_mdiff_planner"])
    change(weights, header)
    save_file(weights, path, {"nuplan_mdiff_planner": json.dumps(header)})


FAULTS = {
    "does not exist": lambda path: None,
    "not a whole": lambda path: path.write_bytes(bundled_checkpoint().read_bytes()[:100_000]),
    "whole safetensors": lambda path: torch.save({"weights": 1}, path),
    "not written by": lambda path: save_file({"x": torch.zeros(1)}, path),
    "has format 9": lambda path: rewritten(path, lambda weights, header: header.update(format_version=9)),
    "cannot read": lambda path: rewritten(path, lambda weights, header: header.pop("architecture")),
    "does not fit": lambda path: rewritten(path, lambda weights, header: header["architecture"].update(width=64)),
    "embed.bias is missing": lambda path: rewritten(path, lambda weights, header: weights.pop("embed.bias")),
    "not finite": lambda path: rewritten(path, lambda weights, header: weights["embed.bias"].fill_(torch.nan)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_file_is_refused_by_name_in_one_line(tmp_path, message):
    path = tmp_path / "suspect.safetensors"
    FAULTS[message](path)
    with pytest.raises((ValueError, OSError), match=message) as refusal:
        load_checkpoint(path)
    assert str(path) in str(refusal.value)
    assert "\n" not in str(refusal.value)
