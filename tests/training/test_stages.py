import json

import pytest
import torch

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.backbones.checkpoint import load_checkpoint, new_model
from nuplan_mdiff_planner.backbones.compact.inputs import build_features
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.scene.motion import expand_motions
from nuplan_mdiff_planner.settings import PlannerConfig
from nuplan_mdiff_planner.strategy import STRATEGIES, Style
from nuplan_mdiff_planner.training.cli import main
from nuplan_mdiff_planner.training.cluster import Cluster, mixed_precision
from nuplan_mdiff_planner.training.commands import FullRecipe
from nuplan_mdiff_planner.training.imitation.logged_driver import logged_states, rejoin
from nuplan_mdiff_planner.training.imitation.recipe import ImitationRecipe
from nuplan_mdiff_planner.training.imitation.teacher import teach
from nuplan_mdiff_planner.training.imitation.trainer import imitate
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.trainer import fine_tune
from nuplan_mdiff_planner.training.run_folder import RunFolder, read_tensors
from nuplan_mdiff_planner.training.style_grpo.reward import StyleReward, read_style
from nuplan_mdiff_planner.training.style_grpo.trainer import GrpoRecipe, tune_style
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from nuplan_mdiff_planner.yaml_files import bundled_or_own, read_yaml
from simulator_accel import METRIC, Scenarios, Simulation
from tests.scenes import TINY, TINY_WAYPOINTS, cached, cruising_checkpoint, first_context, idle_checkpoint

SCENES = [episode(speed=4, steps=30), episode([Actor(40, 0, 6), Actor(10, -3.5, 9)], steps=30)]
IMITATE = ImitationRecipe(
    architecture=TINY,
    rounds=2,
    states_per_round=8,
    first_round_states=8,
    updates_per_round=3,
    batch_size=16,
    bfloat16=False,
)
RFT = RftRecipe(
    selection="all", iterations=2, window_iterations=1, environments=4, steps=4, reward_steps=10, bfloat16=False
)
GRPO = GrpoRecipe(iterations=2, window_iterations=1, environments=4, groups=2)
EAGER = StyleReward(name="eager", terms={"speed": 1.0})
STAGES = {
    "imitate": lambda cache, folder: imitate(cache, cache, IMITATE, folder),
    "rft": lambda cache, folder: fine_tune(idle_checkpoint(), cache, cache, RFT, folder),
    "grpo": lambda cache, folder: tune_style(idle_checkpoint(), cache, EAGER, GRPO, folder),
}
STARTS = {"compact": idle_checkpoint, "waypoints": lambda: cruising_checkpoint(4.0)}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return cached(SCENES, tmp_path_factory.mktemp("cache"))


def saved_state(folder):
    return read_tensors(folder / "state.safetensors")


@pytest.mark.parametrize("stage", STAGES)
def test_an_interrupted_run_resumes_to_the_same_state(stage, cache, tmp_path, monkeypatch):
    STAGES[stage](cache, tmp_path / "unbroken")
    save = RunFolder.save

    def interrupt_second_save(run, done, *arguments):
        if done == 2:
            raise KeyboardInterrupt
        save(run, done, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save", interrupt_second_save)
        STAGES[stage](cache, tmp_path / "broken")
    STAGES[stage](cache, tmp_path / "broken")
    torch.testing.assert_close(saved_state(tmp_path / "broken"), saved_state(tmp_path / "unbroken"), rtol=0, atol=0)


@pytest.mark.parametrize(
    "kind", [FullRecipe, ImitationRecipe, RftRecipe, GrpoRecipe, StyleReward, type(TINY), type(TINY_WAYPOINTS)]
)
def test_every_field_says_what_it_is(kind):
    assert [name for name, field in kind.model_fields.items() if not field.description] == []


def test_a_folder_refuses_another_recipe(cache, tmp_path):
    STAGES["grpo"](cache, tmp_path)
    with pytest.raises(ValueError, match="another recipe"):
        tune_style(idle_checkpoint(), cache, EAGER, GRPO.model_copy(update={"seed": 1}), tmp_path)


def test_a_folder_in_which_nothing_was_trained_takes_a_corrected_recipe(cache, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        imitate(cache, cache, IMITATE.model_copy(update={"learning_rate": 2000, "label_every": 2}), tmp_path / "again")
    for name in ("again", "fresh"):
        STAGES["imitate"](cache, tmp_path / name)
    torch.testing.assert_close(saved_state(tmp_path / "again"), saved_state(tmp_path / "fresh"), rtol=0, atol=0)


def test_a_users_own_recipe_json_is_not_overwritten(cache, tmp_path):
    (tmp_path / "recipe.json").write_text('{"iterations": 2}')
    with pytest.raises(ValueError, match="another recipe"):
        STAGES["grpo"](cache, tmp_path)
    assert (tmp_path / "recipe.json").read_text() == '{"iterations": 2}'


@pytest.mark.parametrize(
    ("stage", "recipe", "changes"),
    [
        ("imitate", IMITATE, {"learning_rate": 2000, "rounds": 1, "updates_per_round": 1}),
        ("rft", RFT, {"grpo_learning_rate": 2000, "iterations": 1, "grpo_updates": 1}),
        ("rft", RFT, {"ppo_learning_rate": 2000, "iterations": 1, "ppo_epochs": 1}),
        ("grpo", GRPO, {"learning_rate": 2000}),
    ],
)
def test_a_run_that_diverges_fails_and_saves_nothing(stage, recipe, changes, cache, tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text(json.dumps({**recipe.model_dump(), **changes}))
    folder = cache.paths[0].parents[1]
    own = ["--style", "aggressive"] if stage == "grpo" else ["--validation", folder]
    assert main(list(map(str, [stage, folder, *own, "--recipe", tmp_path / "recipe.yaml", "--out", tmp_path]))) == 2
    assert "training has diverged" in capsys.readouterr().err
    assert list(tmp_path.glob("*.safetensors")) == []


def test_a_window_reads_no_more_than_its_size_and_windows_cover_the_cache(tmp_path):
    many = cached([episode(steps=1)] * 33, tmp_path)
    windows = [TrainingSet.window(many, 11, turn, torch.Generator()).scenarios.episodes for turn in range(3)]
    assert {len(window) for window in windows} == {11}
    assert len({scene.token for window in windows for scene in window}) == 33


def test_imitation_approaches_the_teacher_with_tied_heads(cache, tmp_path):
    changes = {"rounds": 1, "first_round_states": 300, "updates_per_round": 200, "learning_rate": 1e-2}
    model = imitate(cache, cache, IMITATE.model_copy(update={**changes, "ema_decay": 0.8}), tmp_path).model
    context = first_context(SCENES)
    taught = expand_motions(context, teach(context)[:, None])[:, 0]
    learned, idle = (
        (unchecked(network)(context).plan - taught)[:, :50, :2].norm(dim=-1).mean()
        for network in (model, idle_checkpoint().model)
    )
    assert learned < idle / 2
    for strategy in STRATEGIES:
        torch.testing.assert_close(model.heads[strategy].state_dict(), model.heads["base"].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("architecture", [TINY, TINY_WAYPOINTS], ids=STARTS)
def test_imitation_learns_the_logged_driver_and_not_the_teacher(architecture, tmp_path):
    """The log holds 4 m/s a metre left of the lane's centre, where the teacher would centre and speed up."""
    scene = episode([Actor(30, -3.5, 5)], speed=4, start=(0, 1, 0), steps=85)
    changes = {"rounds": 1, "updates_per_round": 120, "learning_rate": 1e-2, "ema_decay": 0.8, "batch_size": 4}
    recipe = IMITATE.model_copy(
        update={**changes, "labels": "log", "architecture": architecture, "perturbation_rate": 0}
    )
    logs = cached([scene], tmp_path)
    plan = unchecked(imitate(logs, logs, recipe, tmp_path).model)(first_context([scene])).plan[0]
    assert plan[50, :2].tolist() == pytest.approx([20, 1], abs=0.6)


def test_a_gradient_that_is_not_finite_stops_training_before_it_is_saved(cache, tmp_path):
    start = idle_checkpoint()
    start.model.neighbour_head.bias.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="diverged"):
        imitate(cache, cache, IMITATE, tmp_path, start)
    assert not (tmp_path / "state.safetensors").exists()


def test_logs_too_short_to_learn_from_are_refused(tmp_path):
    cache = cached([episode(steps=20)], tmp_path)
    with pytest.raises(ValueError, match="at least 3 s"):
        imitate(cache, cache, IMITATE.model_copy(update={"labels": "log"}), tmp_path)


def test_a_perturbed_ego_rejoins_its_log_smoothly():
    states = logged_states(Simulation(Scenarios([episode(start=(0, 0, 2.0))])))
    ego = states[:, 0] + torch.tensor([0.5, -0.4, 0.1, 1.0, *[0] * 6])
    plan = rejoin(ego, states)[0]
    torch.testing.assert_close(plan[0], ego[0, :3])
    torch.testing.assert_close(plan[20:], states[0, 20:, :3])
    steps = plan[:, :2].diff(dim=0)
    torch.testing.assert_close(steps[:, 1].atan2(steps[:, 0]), (plan[1:, 2] + plan[:-1, 2]) / 2, rtol=0, atol=2e-3)


@pytest.mark.parametrize(("backbone", "rate"), [("compact", 3e-3), ("waypoints", 5e-2)])
def test_a_new_head_learns_its_style_and_nothing_else_changes(backbone, rate, cache, tmp_path):
    start, slow = STARTS[backbone](), cache.select([0])
    recipe = GRPO.model_copy(update={"iterations": 10, "window_iterations": 10, "learning_rate": rate})
    tuned = tune_style(start, slow, EAGER, recipe, tmp_path).model
    assert all(torch.equal(tensor, tuned.state_dict()[name]) for name, tensor in start.model.state_dict().items())
    styles = [Style(strategy="eager", intensity=intensity) for intensity in (0, 0.5, 1)]
    base, half, full = (
        evaluate(slow, unchecked(tuned, style), "replay").metrics[0, METRIC.mean_speed] for style in styles
    )
    assert base + 0.1 < half < full - 0.1


@pytest.mark.parametrize("backbone", STARTS)
def test_every_stage_runs_in_mixed_precision_with_the_papers_settings(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    paper = FullRecipe.model_validate(read_yaml(bundled_or_own("recipes", "paper")))
    assert sum(parameter.numel() for parameter in new_model(paper.imitate.architecture, ["base"]).parameters()) > 6e6
    start, logs = STARTS[backbone](), cached([episode([Actor(30, 0, 9)], steps=80)], tmp_path)
    small = {"rounds": 1, "updates_per_round": 2, "first_round_states": 8, "batch_size": 4}
    small |= {"iterations": 1, "environments": 2, "steps": 2, "selection": "all", "shards": 2}
    recipes = {
        name: recipe.model_copy(update={key: value for key, value in small.items() if key in dict(recipe)})
        for name, recipe in (("imitate", paper.imitate), ("rft", paper.rft), ("grpo", paper.grpo))
    }
    imitate(logs, logs, recipes["imitate"], tmp_path / "imitate", start)
    fine_tune(start, logs, logs, recipes["rft"], tmp_path / "rft")
    tune_style(start, logs, EAGER, recipes["grpo"], tmp_path / "grpo")
    for name, recipe in recipes.items():
        state = saved_state(tmp_path / name)
        assert recipe.bfloat16
        assert all(tensor.isfinite().all() for tensor in state.values())
        assert any(tensor.any() for key, tensor in state.items() if key.endswith(("exp_avg", "momentum_buffer")))


@pytest.mark.parametrize(("is_fast", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_trains_in_bfloat16_only_if_it_is_fast_at_it(is_fast, dtype, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: is_fast)
    with mixed_precision(torch.device("cpu"), True):
        assert (torch.eye(2) @ torch.eye(2)).dtype == dtype


def test_the_mirror_image_of_a_scene_has_the_features_of_the_mirrored_scene():
    def scene(side):
        return episode(
            [Actor(30, side * 0.5, 14, side * 0.05), Actor(50, side * 2.2)], start=(0, side * 0.3, side * 0.02)
        )

    left, right = build_features(first_context([scene(1)]), mirrored=True), build_features(first_context([scene(-1)]))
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
        PlannerConfig(checkpoint=result, strategy="comfortable").policy()(first_context(SCENES)).plan.isfinite().all()
    )
    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("backbone", STARTS)
def test_every_stage_trains_on_a_gpu(backbone, gpu, cache, tmp_path):
    checkpoint = imitate(cache, cache, IMITATE, tmp_path / "imitate", STARTS[backbone](), Cluster(gpu))
    checkpoint = fine_tune(checkpoint, cache, cache, RFT, tmp_path / "rft", Cluster(gpu))
    model = tune_style(checkpoint, cache, EAGER, GRPO, tmp_path / "grpo", Cluster(gpu)).model
    assert all(parameter.is_cuda and parameter.isfinite().all() for parameter in model.parameters())
