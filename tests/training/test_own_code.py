"""A user's own code, in a module outside the package."""

import pytest

from nuplan_mdiff_planner.backbones import registry
from nuplan_mdiff_planner.backbones.checkpoint import save_checkpoint
from nuplan_mdiff_planner.backbones.compact.backbone import CompactBackbone
from nuplan_mdiff_planner.backbones.motions import MotionBackbone
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.training.imitation.recipe import ImitationRecipe
from nuplan_mdiff_planner.training.imitation.trainer import imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.trainer import fine_tune
from nuplan_mdiff_planner.training.run_folder import read_tensors
from nuplan_mdiff_planner.training.style_grpo.reward import read_style
from nuplan_mdiff_planner.training.style_grpo.trainer import GrpoRecipe, tune_style
from tests.own_code import TinyBackbone
from tests.scenes import cached
from tests.synthetic import Actor, episode


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_backbones", dict(registry._backbones))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return cached([episode([Actor(20, -3.5, 9)], steps=40)], tmp_path_factory.mktemp("cache"))


def test_a_third_backbone_trains_in_every_stage_and_drives(cache, tmp_path):
    name = registry.register_backbone(TinyBackbone)
    recipe = ImitationRecipe(
        architecture={"backbone": name, "width": 24},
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
