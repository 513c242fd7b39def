import json

import pytest
import torch

from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.model.checkpoint import load_checkpoint
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import STRATEGIES, Style
from nuplan_mdiff_planner.training.cli import main
from nuplan_mdiff_planner.training.grpo import GrpoRecipe, tune_style
from nuplan_mdiff_planner.training.imitation import ImitationRecipe, imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.trainer import fine_tune
from nuplan_mdiff_planner.training.run_folder import RunFolder
from nuplan_mdiff_planner.training.style_reward import StyleReward, read_style
from nuplan_mdiff_planner.training.teacher import teach
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import METRIC
from tests.scenes import TINY, first_reading, idle_checkpoint
from tests.synthetic import Actor, episode

SCENES = [episode(speed=4, steps=30), episode([Actor(40, 0, 6), Actor(10, -3.5, 9)], steps=30)]
IMITATE = ImitationRecipe(
    architecture=TINY,
    rounds=2,
    states_per_round=1,
    first_round_states=1,
    updates_per_round=3,
    batch_size=16,
    bfloat16=False,
)
RFT = RftRecipe(selection="all", iterations=2, environments=4, steps=4, reward_steps=10)
GRPO = GrpoRecipe(iterations=2, environments=4, groups=2)
EAGER = StyleReward(name="eager", terms={"speed": 1.0})
STAGES = {
    "imitate": lambda folder: imitate(TrainingSet(SCENES), SCENES, IMITATE, folder),
    "rft": lambda folder: fine_tune(idle_checkpoint(), SCENES, SCENES, RFT, folder),
    "grpo": lambda folder: tune_style(idle_checkpoint(), TrainingSet(SCENES), EAGER, GRPO, folder),
}


@pytest.mark.parametrize("stage", STAGES)
def test_an_interrupted_run_resumes_to_the_same_weights(stage, tmp_path, monkeypatch):
    unbroken, save = STAGES[stage](tmp_path / "unbroken"), RunFolder.save

    def interrupt_second_save(run, done, *arguments):
        if done == 2:
            raise KeyboardInterrupt
        save(run, done, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save", interrupt_second_save)
        STAGES[stage](tmp_path / "broken")
    torch.testing.assert_close(
        STAGES[stage](tmp_path / "broken").model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
    )


def test_a_folder_refuses_another_recipe(tmp_path):
    STAGES["grpo"](tmp_path)
    with pytest.raises(ValueError, match="another recipe"):
        tune_style(idle_checkpoint(), TrainingSet(SCENES), EAGER, GRPO.model_copy(update={"seed": 1}), tmp_path)


def test_imitation_approaches_the_teacher_with_tied_heads(tmp_path):
    recipe = IMITATE.model_copy(
        update={
            "rounds": 1,
            "first_round_states": 300,
            "updates_per_round": 200,
            "learning_rate": 1e-2,
            "ema_decay": 0.8,
        }
    )
    model, reading = imitate(TrainingSet(SCENES), SCENES, recipe, tmp_path).model, first_reading(SCENES)
    taught = reading.expand(teach(reading)[:, None])[:, 0]
    learned, idle = (
        (unchecked(network)(reading).plan - taught)[:, :50, :2].norm(dim=-1).mean()
        for network in (model, idle_checkpoint().model)
    )
    assert learned < idle / 2
    for strategy in STRATEGIES:
        torch.testing.assert_close(model.heads[strategy].state_dict(), model.heads["base"].state_dict(), rtol=0, atol=0)


def test_a_new_head_learns_its_style_and_nothing_else_changes(tmp_path):
    start = idle_checkpoint()
    recipe = GRPO.model_copy(update={"iterations": 10, "learning_rate": 3e-3})
    tuned = tune_style(start, TrainingSet(SCENES[:1]), EAGER, recipe, tmp_path).model
    assert all(torch.equal(tensor, tuned.state_dict()[name]) for name, tensor in start.model.state_dict().items())
    styles = [Style(strategy="eager", intensity=intensity) for intensity in (0, 0.5, 1)]
    base, half, full = (
        evaluate(SCENES[:1], unchecked(tuned, style), "replay").metrics[0, METRIC.mean_speed] for style in styles
    )
    assert base + 0.1 < half < full - 0.1


def test_the_mirror_image_of_a_scene_has_the_features_of_the_mirrored_scene():
    def scene(side):
        return episode(
            [Actor(30, side * 0.5, 6, side * 0.05), Actor(50, side * 2.2)], start=(0, side * 0.3, side * 0.02)
        )

    left, right = first_reading([scene(1)]).features(mirrored=True), first_reading([scene(-1)]).features()
    for name in ("ego", "statics", "agents"):
        torch.testing.assert_close(getattr(left, name), getattr(right, name), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: x\nterms: {sped: 1}", "unknown term 'sped'"),
        ("name: base\nterms: {speed: 1}", "another name"),
        ("name: x\nterms: {jerk: -1}", "from 0"),
        ("name: x\nterms:\n  speed: 1,5", "terms.speed"),
    ],
)
def test_bad_style_files_name_the_cause(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"mine.yaml.*{message}"):
        read_style(str(tmp_path / "mine.yaml"))


def test_all_builds_a_checkpoint_from_nothing_and_never_overwrites_it(tmp_path, capsys):
    pytest.importorskip("sumo", reason="generating worlds needs the sumo extra")
    recipes = {"imitate": IMITATE, "rft": RFT, "grpo": GRPO}
    settings = {
        "training_scenarios": 1,
        "validation_scenarios": 1,
        **{name: recipe.model_dump() for name, recipe in recipes.items()},
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(settings))
    command = ["all", "--out", str(tmp_path / "run"), "--recipe", str(tmp_path / "recipe.yaml"), "--workers", "1"]
    assert main(command) == 0
    result = tmp_path / "run" / "model.safetensors"
    assert [stage.name for stage in load_checkpoint(result).stages] == ["imitate", "rft", "grpo", "grpo", "grpo"]
    assert (
        PlannerConfig(checkpoint=result, strategy="comfortable").policy()(first_reading(SCENES)).plan.isfinite().all()
    )
    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err


def test_every_stage_trains_on_a_gpu(gpu, tmp_path):
    data = TrainingSet(SCENES, gpu)
    checkpoint = imitate(data, SCENES, IMITATE, tmp_path / "imitate")
    checkpoint = fine_tune(checkpoint, SCENES, SCENES, RFT, tmp_path / "rft", "cuda")
    model = tune_style(checkpoint, data, EAGER, GRPO, tmp_path / "grpo").model
    assert all(parameter.is_cuda and parameter.isfinite().all() for parameter in model.parameters())
