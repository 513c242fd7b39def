"""A user's own code, in a module outside the package."""

import json
import re
import sys
from pathlib import Path

import pytest
from safetensors.torch import save_file

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.backbones import registry
from nuplan_mdiff_planner.backbones.checkpoint import load_checkpoint, new_model, save_checkpoint
from nuplan_mdiff_planner.backbones.compact.backbone import CompactBackbone
from nuplan_mdiff_planner.backbones.motions import MotionBackbone
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import Style
from nuplan_mdiff_planner.training.cli import main
from nuplan_mdiff_planner.training.imitation.recipe import ImitationRecipe
from nuplan_mdiff_planner.training.imitation.trainer import imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.trainer import fine_tune
from nuplan_mdiff_planner.training.run_folder import read_tensors
from nuplan_mdiff_planner.training.style_grpo.reward import StyleReward, read_style
from nuplan_mdiff_planner.training.style_grpo.trainer import GrpoRecipe, tune_style
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import METRIC, Cache
from tests.own_code import TinyArchitecture, TinyBackbone
from tests.scenes import cached, first_context, idle_checkpoint


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_backbones", dict(registry._backbones))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return cached([episode([Actor(20, -3.5, 9)], steps=40)], tmp_path_factory.mktemp("cache"))


def test_a_third_backbone_trains_in_every_stage_and_drives(cache, tmp_path):
    recipe = ImitationRecipe(
        architecture={"backbone": "tests.own_code:TinyBackbone", "width": 24},
        rounds=1,
        first_round_states=60,
        updates_per_round=150,
        batch_size=16,
        learning_rate=1e-2,
    )
    imitated = imitate(cache, cache, recipe, tmp_path / "imitate")
    recipe = RftRecipe(selection="all", iterations=1, environments=2, steps=4)
    tuned = fine_tune(imitated, cache, cache, recipe, tmp_path / "rft")
    recipe = GrpoRecipe(iterations=1, environments=2, groups=2)
    styled = tune_style(tuned, cache, read_style("comfortable"), recipe, tmp_path / "grpo")
    state = read_tensors(tmp_path / "rft" / "state.safetensors")
    assert not state["module/model.denoiser.fc1.weight"].equal(imitated.model.denoiser.fc1.weight)
    assert not styled.model.heads["comfortable"].weight.equal(styled.model.heads["base"].weight)

    save_checkpoint(tmp_path / "tiny.safetensors", *styled)
    for safety_check in (False, True):
        config = PlannerConfig(
            checkpoint=tmp_path / "tiny.safetensors", strategy="comfortable", safety_check=safety_check
        )
        outcome = evaluate(cache, config.policy(), "reactive")
        assert outcome.scores[0] > 85
        assert outcome.fallback_share == 0
    assert config.policy().model.architecture.width == 24


def test_an_installed_package_offers_its_backbone_to_checkpoints(tmp_path, monkeypatch):
    path, name = tmp_path / "tiny.safetensors", registry.register_backbone(TinyBackbone)
    save_checkpoint(path, new_model(TinyArchitecture()), ())
    del registry._backbones[name]
    with pytest.raises(ValueError, match=r"unknown backbone 'tiny'.*entry points"):
        load_checkpoint(path)
    package = tmp_path / "mine-1.dist-info"
    package.mkdir()
    (package / "entry_points.txt").write_text(f"[{registry.ENTRY_POINTS}]\ntiny = tests.own_code:TinyBackbone\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert isinstance(load_checkpoint(path).model, TinyBackbone)


@pytest.mark.parametrize("name", ["bystander", "bystander:Backbone", "bystander.Backbone"])
def test_a_checkpoint_cannot_import_a_module(name, tmp_path, monkeypatch):
    (tmp_path / "bystander.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    header = {"architecture": {"backbone": name}, "strategies": ["base"], "stages": []}
    save_file({}, tmp_path / "file", {"nuplan_mdiff_planner": json.dumps(header)})
    with pytest.raises(ValueError, match="unknown backbone"):
        load_checkpoint(tmp_path / "file")
    assert "bystander" not in sys.modules


def test_planner_rft_learns_from_a_users_reward(cache, tmp_path):
    """nuPlan's score would keep the 10 m/s of the start."""
    small = {"iterations": 4, "environments": 4, "steps": 6, "grpo_updates": 3, "grpo_learning_rate": 3e-3}
    recipe = RftRecipe(
        reward="tests.own_code:near_eight", progress_weight=0, shaping_weight=0, selection="all", **small
    )
    model = fine_tune(idle_checkpoint(), cache, cache, recipe, tmp_path).model
    state = read_tensors(tmp_path / "state.safetensors")
    model.load_state_dict({name: state[f"module/model.{name}"] for name in model.state_dict()})
    assert evaluate(cache, unchecked(model), "replay").metrics[0, METRIC.mean_speed] < 9.7


def test_a_style_learns_from_a_users_term(cache, tmp_path):
    (tmp_path / "mine.yaml").write_text("name: idle\nterms:\n  speed: 0.1\n  tests.own_code:distance: 1.0\n")
    recipe = GrpoRecipe(iterations=8, environments=4, groups=2)
    model = tune_style(idle_checkpoint(), cache, read_style(str(tmp_path / "mine.yaml")), recipe, tmp_path).model
    assert evaluate(cache, unchecked(model, Style(strategy="idle")), "replay").metrics[0, METRIC.mean_speed] < 9.7


def test_a_term_must_score_every_plan():
    context = first_context([episode()])
    plans = unchecked(idle_checkpoint().model)(context).candidates
    with pytest.raises(ValueError, match=r"one_number must return a tensor of shape \[1, 1\]"):
        StyleReward(name="x", terms={"tests.own_code.one_number": 1})(context, plans)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rft: {reward: survivel}", "use 'survival'"),
        ("rft: {reward: 'no_such_module:reward'}", "PYTHONPATH"),
        ("rft: {reward: 'tests.own_code:near_nine'}", "no attribute 'near_nine'"),
        ("rft: {reward: tests.own_code}", "neither a function nor a class"),
        ("imitate: {architecture: {backbone: tests.own_code.distance}}", "not a subclass of Backbone"),
        (
            "imitate: {architecture: {backbone: tests.own_code.TinyBackbone, depth: 2}}",
            "key 'imitate.architecture.depth'",
        ),
    ],
)
def test_a_wrong_name_gets_one_line_before_any_work(text, message, tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text(text)
    assert main(["all", "--recipe", str(tmp_path / "recipe.yaml"), "--out", str(tmp_path / "run")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_the_manuals_examples_are_the_tested_ones_and_its_data_source_drives(tmp_path, monkeypatch):
    tests = Path(__file__).parents[1]
    *own_code, data_source = re.findall(r"```python\n(.*?)```", (tests.parent / "docs/extending.md").read_text(), re.S)
    assert set("".join(own_code).splitlines()) <= set((tests / "own_code.py").read_text().splitlines())
    monkeypatch.chdir(tmp_path)
    exec(data_source, {})
    assert evaluate(Cache("my-cache"), PlannerConfig().policy(), "reactive").scores[0] > 95


class Namesake(CompactBackbone):
    pass


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (dict, "not a subclass"),
        (MotionBackbone, "must define architecture_type, .*hidden"),
        (Namesake, "name of its own"),
    ],
)
def test_a_class_that_cannot_be_registered_is_told_why(backbone, message):
    with pytest.raises(ValueError, match=message):
        registry.register_backbone(backbone)
