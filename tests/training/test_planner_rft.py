import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.synthetic import Actor, episode, straight_plans, street
from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint, load_checkpoint
from nuplan_mdiff_planner.evaluation import evaluate
from nuplan_mdiff_planner.scene.motion import MOTION
from nuplan_mdiff_planner.training.groups import gaussian_log_density, group_advantages
from nuplan_mdiff_planner.training.planner_rft.chains import draw_noise, run_chain
from nuplan_mdiff_planner.training.planner_rft.exploration import draw_beta, shifts_for
from nuplan_mdiff_planner.training.planner_rft.grpo import grpo_loss
from nuplan_mdiff_planner.training.planner_rft.ppo import generalised_advantages, ppo_loss
from nuplan_mdiff_planner.training.planner_rft.recipe import RftRecipe
from nuplan_mdiff_planner.training.planner_rft.rewards import (
    diversity,
    group_rewards,
    progress_bonus,
    survival_reward,
    terminal_reward,
    tracked_terms,
)
from nuplan_mdiff_planner.training.planner_rft.rollout import Rollout
from nuplan_mdiff_planner.training.planner_rft.selection import select_scenarios
from nuplan_mdiff_planner.training.planner_rft.trainer import Tuner, fine_tune
from nuplan_mdiff_planner.training.training_set import TrainingSet
from nuplan_mdiff_planner.training.validation import unchecked
from simulator_accel import KIND, METRIC, Simulation, has_crashed
from tests.scenes import cached, cruising_checkpoint, first_context, idle_checkpoint

SMALL = RftRecipe(
    selection="all",
    iterations=2,
    environments=4,
    steps=6,
    group_every=3,
    grpo_updates=2,
    reward_steps=20,
    bfloat16=False,
)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


MODELS = {
    "compact": lambda: load_checkpoint(bundled_checkpoint()).model,
    "waypoints": lambda: cruising_checkpoint().model,
}


def rollout_of(tuner, scene):
    return Rollout(tuner.networks, tuner.recipe, TrainingSet([scene]), SMALL.environments, seeded())


def guided_chain(model, context, shift, recipe):
    """Of the anchor, and of a plan from the same noise under that guidance."""
    with torch.no_grad():
        encoding, noise = model.encode(model.features(context)), draw_noise(model, 1, 1, recipe, seeded())
    return run_chain(model, encoding, torch.cat([noise, noise[:, :, -1:]], 2), recipe, torch.tensor([[shift]]))


def guided_plans(backbone, shift, steps):
    model, context = MODELS[backbone](), first_context([episode(speed=12)])
    return model.plans(context, guided_chain(model, context, shift, RftRecipe(denoising_steps=steps)).result)[0]


@pytest.mark.parametrize("backbone", MODELS)
@pytest.mark.parametrize("steps", [2, 5, 10])
def test_zero_guidance_changes_nothing(backbone, steps):
    torch.testing.assert_close(*guided_plans(backbone, [0.0, 0.0], steps), rtol=0, atol=1e-4)  # tokens round apart


@pytest.mark.parametrize("backbone", MODELS)
@pytest.mark.parametrize("steps", [2, 5, 10])
@pytest.mark.parametrize("shift", [[0.8, 0.0], [-2.5, 0.0], [0.0, 2.0], [0.0, -3.0]])
def test_each_axis_moves_the_plan_by_the_asked_amount(backbone, shift, steps):
    reference, guided = guided_plans(backbone, shift, steps)
    faster = 10 * ((guided[31] - guided[30])[:2].norm() - (reference[31] - reference[30])[:2].norm())
    assert (guided - reference)[20:, 1].mean().item() == pytest.approx(shift[0], abs=0.15)
    assert faster.item() == pytest.approx(shift[1], abs=0.02)


def test_guidance_acts_at_every_denoising_step():
    chain = guided_chain(MODELS["compact"](), first_context([episode(speed=12)]), [0.8, -1.5], SMALL)
    moved = chain.predictions[0, :, -1, 1:] - chain.predictions[0, :, -2, 1:]
    torch.testing.assert_close(moved[..., MOTION.offset].mean(1), torch.full((5,), 0.8))
    torch.testing.assert_close(moved[:, :3, MOTION.acceleration].sum(1), torch.full((5,), -1.5))


def test_the_middle_action_is_neutral_and_the_ends_reach_the_ranges():
    recipe = RftRecipe(lateral_range=2.5, longitudinal_range=0.25, least_guided_speed=4)
    actions = torch.tensor([[0.5, 0.5], [1.0, 0.0], [0.0, 1.0]]).expand(2, -1, -1)
    assert shifts_for(actions, torch.tensor([12.0, 0.0]), recipe).tolist() == [
        [[0, 0], [2.5, -3], [-2.5, 3]],
        [[0, 0], [2.5, -1], [-2.5, 1]],
    ]


def test_wider_exploration_gives_more_diverse_groups():
    diversities = []
    for exploration, lateral_range in (("none", 2.5), ("fixed", 1.0), ("uniform", 2.5)):
        recipe = SMALL.model_copy(update={"exploration": exploration, "lateral_range": lateral_range})
        batch = rollout_of(Tuner(idle_checkpoint().model, recipe), episode(steps=40)).collect()
        diversities.append(batch.metrics["grpo/diversity"])
    assert 2 * diversities[0] < diversities[1] < diversities[2]


def test_rollouts_have_both_kinds_of_traffic():
    rollout = rollout_of(Tuner(idle_checkpoint().model, SMALL), episode(steps=4))
    assert rollout.env.simulation.state.reactive.tolist() == [1, 1, 0, 0]


def test_log_densities_are_true_gaussian_ones():
    value, mean = torch.randn(2, 3, 8, 2, generator=seeded())
    expected = torch.distributions.Normal(mean, 0.3).log_prob(value).sum((1, 2))
    torch.testing.assert_close(gaussian_log_density(value, mean, torch.tensor(0.3)), expected)


def test_the_ppo_ratio_is_one_before_the_first_update():
    tuner = Tuner(idle_checkpoint().model, SMALL)
    torch.nn.init.normal_(tuner.explorer.guidance.fc2.weight, generator=seeded())
    experience, advantages, _, _ = rollout_of(tuner, episode(steps=4)).collect()
    log_density = tuner.explorer(experience.encoding, experience.reference)[0].log_prob(experience.action).sum(-1)
    torch.testing.assert_close((log_density - experience.log_density).exp(), torch.ones(8), rtol=0, atol=1e-4)
    assert ppo_loss(tuner.explorer, experience, advantages, SMALL)[1]["ppo/clip_fraction"] == 0


def test_ppo_moves_the_exploration_towards_the_actions_that_paid():
    """Going left and slowing are made to pay."""
    tuner, generator = Tuner(idle_checkpoint().model, SMALL), seeded()
    seen, optimiser = rollout_of(tuner, episode(steps=4)).collect().experience, tuner.optimisers[0]
    for _ in range(30):
        with torch.no_grad():
            distribution, _ = tuner.explorer(seen.encoding, seen.reference)
            action = draw_beta(distribution, 1, generator)[:, 0]
        seen = seen._replace(action=action, log_density=distribution.log_prob(action).sum(-1))
        optimiser.zero_grad()
        ppo_loss(tuner.explorer, seen, action[:, 0] - action[:, 1], SMALL)[0].backward()
        optimiser.step()
    left, faster = distribution.mean.mean(0).tolist()
    assert faster < 0.45 and left > 0.55


def test_cloning_pulls_the_tuned_network_back_to_the_reference():
    tuner = Tuner(idle_checkpoint().model, SMALL)
    groups, bias = rollout_of(tuner, episode(steps=4)).collect().groups, tuner.model.heads["base"].fc2.bias
    bias.data += 0.3
    grpo_loss(tuner.model, groups._replace(advantages=0 * groups.advantages), SMALL)[0].backward()
    assert (bias.grad > 0).all()


def test_the_denoising_discount_weighs_noisier_steps_less():
    tuner = Tuner(idle_checkpoint().model, SMALL)
    groups = rollout_of(tuner, episode(steps=4)).collect().groups
    guided = groups.samples.clone()
    guided[:, 0, -1] += 1  # the starting noise enters the first of five steps alone
    changes = []
    for discount in (1.0, 0.5):
        recipe = SMALL.model_copy(update={"denoising_discount": discount})
        before, after = (grpo_loss(tuner.model, own, recipe)[0] for own in (groups, groups._replace(samples=guided)))
        changes.append((after - before).item())
    assert changes[1] / changes[0] == pytest.approx(0.5**4, rel=0.05)


def test_advantages_stop_at_the_end_of_a_drive():
    recipe, zeros = RftRecipe(discount=0.5**0.5, gae_lambda=1, group_every=2), torch.zeros(3, 1)
    ended = torch.tensor([[False], [True], [False]])
    assert generalised_advantages(torch.ones(3, 1), zeros, zeros, ended, recipe)[:, 0].tolist() == pytest.approx(
        [0.75, 0.5, 0.5]
    )


def test_equal_reward_and_all_crash_groups_stay_finite():
    assert group_advantages(torch.full((2, 8), 0.5), SMALL.advantage_floor).abs().max() == 0
    doomed = episode([Actor(7.0, 0, width=12)], speed=14)
    tuner = Tuner(idle_checkpoint().model, SMALL)
    rollout = rollout_of(tuner, doomed)
    batch = rollout.collect()
    assert batch.metrics["grpo/reward"] == 0
    assert grpo_loss(tuner.model, batch.groups, SMALL)[0].isfinite()
    tuner.iterate(0, [rollout])
    assert all(parameter.isfinite().all() for parameter in tuner.parameters())


def test_survival_tells_a_late_crash_from_an_early_one():
    terms = torch.ones(3, 40, len(METRIC))
    terms[0, 10:, METRIC.no_ego_at_fault_collisions] = terms[1, 30:, METRIC.drivable_area_compliance] = 0
    assert survival_reward(terms).tolist() == [0.25, 0.75, 1]
    assert terminal_reward(terms).tolist() == [0, 0, 1]


@pytest.mark.parametrize("reward", ["survival", "terminal"])
@pytest.mark.parametrize("kind", [KIND.vehicle, KIND.barrier])
def test_a_plan_that_crashes_ranks_below_every_plan_that_does_not(reward, kind):
    """The logged driver goes on at 10 m/s, so the plans that stop make little progress."""
    data = TrainingSet([episode([Actor(36, 0, kind=kind)])])
    simulation = Simulation(data.scenarios)
    plans = torch.stack([straight_plans(simulation.observation.ego, speed) for speed in (0, 2, 9, 11, 15)], 1)
    terms = simulation.score_candidates(plans, 40)
    assert (terms[0, :, -1, METRIC.no_ego_at_fault_collisions] < 1).tolist() == [False, False, True, True, True]
    shaped = group_rewards(data.read(simulation), plans, terms, RftRecipe(reward=reward))[1][0]
    assert shaped[2:].max() < shaped[:2].min()
    if reward == "survival" and has_crashed(terms).any():
        assert shaped[2] > shaped[3] > shaped[4]


def test_scoring_in_parts_gives_the_engines_terms():
    simulation = Simulation(TrainingSet([episode([Actor(20 + 5 * i, 0, 3)]) for i in range(3)]).scenarios, "reactive")
    plans = torch.stack([straight_plans(simulation.observation.ego, speed) for speed in range(15)], 1)
    assert tracked_terms(simulation, plans, 30).equal(simulation.score_candidates(plans, 30))


def test_a_later_crash_ranks_higher_whatever_came_before_it():
    terms = torch.ones(2, 3, 40, len(METRIC))
    terms[:, 0, 20:, METRIC.no_ego_at_fault_collisions] = terms[:, 1, 21:, METRIC.drivable_area_compliance] = 0
    terms[:, 1:, :, METRIC.ego_progress_along_expert_route] = 0.01
    terms[1, 2, 39:, METRIC.no_ego_at_fault_collisions] = 0  # the second group has no safe plan
    assert (group_rewards(None, None, terms, RftRecipe(shaping_weight=0))[1].diff() > 0).all()


def test_identical_weights_have_no_divergence_from_the_reference():
    tuner = Tuner(MODELS["compact"](), SMALL)
    groups = rollout_of(tuner, episode([Actor(25, 0, 6), Actor(10, -3.5, 9)], steps=40)).collect().groups
    assert grpo_loss(tuner.model, groups, SMALL)[1]["grpo/kl"] < 1e-8


def test_a_gain_in_progress_counts_most_far_behind_the_expert():
    terms = torch.ones(4, 40, len(METRIC))
    terms[..., METRIC.ego_progress_along_expert_route] = torch.tensor([[0.1], [0.2], [0.9], [1.0]])
    far_behind, _, nearly_level = progress_bonus(terms).diff()
    assert far_behind > 2 * nearly_level > 0


def test_diversity_runs_from_identical_to_disjoint_plans():
    plans = torch.zeros(1, 4, 41, 3)
    plans[..., 0] = torch.arange(41.0)
    assert diversity(plans) == pytest.approx(0)
    plans[..., 1] = 10 * torch.arange(4.0)[:, None]
    assert diversity(plans) == pytest.approx(0.75)


def test_selection_goes_by_the_starting_score(tmp_path):
    scenes = [
        episode(steps=40),
        episode(road_map=street(limit=8), steps=40),
        episode([Actor(30, 0, width=12)], steps=40),
    ]
    model, cache = idle_checkpoint().model, cached(scenes, tmp_path)
    chosen = {name: select_scenarios(cache, model, name, tmp_path).paths for name in ("all", "lt90", "fail")}
    assert chosen == {"all": cache.paths, "lt90": cache.paths[1:], "fail": cache.paths[2:]}


def test_a_small_run_learns_to_slow_to_the_limit(tmp_path):
    """The start holds 10 m/s where 8 is allowed, and the reward for slowing is known to be the larger."""
    scenes, start = cached([episode(road_map=street(limit=8), steps=60)], tmp_path), idle_checkpoint()
    recipe = SMALL.model_copy(
        update={"iterations": 8, "environments": 8, "grpo_learning_rate": 3e-3, "reward_steps": 40}
    )
    tuned = fine_tune(start, scenes, scenes, recipe, tmp_path).model
    before, after = (evaluate(scenes, unchecked(model), "replay") for model in (start.model, tuned))
    assert after.scores[0] > before.scores[0] + 5
    assert after.metrics[0, METRIC.mean_speed] < 9.5
    changed = {
        name.partition(".")[0]
        for name, tensor in tuned.state_dict().items()
        if not torch.equal(tensor, start.model.state_dict()[name])
    }
    assert changed == {"time", "embed", "decoder", "heads"}
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["scalars"]
    assert {
        "grpo/reward",
        "grpo/kl",
        "ppo/entropy",
        "ppo/clip_fraction",
        "grpo/diversity",
        "speed/steps_per_second",
    } <= set(logged)
