"""What every policy must do, whatever its model class and action space."""

import math

import numpy as np
import pytest
from cases import MEANS, actions_of, each_case, play

import regretless as rl


def finite(case):
    return case.finite


def plain(case):
    return case.actions == 4 and not case.contextual and not case.tied_to_units


def has_learnt(case, gaps):
    """The last rounds lose well under half of what random play does."""
    return gaps[-500:].mean() < (
        0.15 if case.finite else 0.1 if isinstance(case.actions, rl.Ball) else 0.08
    )


@each_case(lambda case: case.learns)
@pytest.mark.parametrize("delay", [0, 100])
def test_learns_with_and_without_shuffled_delays(case, delay):
    assert has_learnt(case, play(case.agent(), case, 3000, delay=delay)[1])


@each_case(lambda case: case.learns and not case.tied_to_units)
def test_survives_equal_first_rewards_and_a_spike(case):
    def troubled(t, reward):
        return 0.5 if t < 8 and case.finite else -100.0 if t == 60 else reward

    assert has_learnt(case, play(case.agent(), case, 3000, transform=troubled)[1])


@each_case(lambda case: case.learns and not case.tied_to_units)
@pytest.mark.parametrize(("when", "size"), [(0, 100), (0, -100), (4, -100), (7, 100), (200, 100)])
def test_survives_a_spike_at_any_time(case, when, size):
    gaps = play(case.agent(), case, 3000, transform=lambda t, r: size if t == when else r)[1]
    assert has_learnt(case, gaps)


@each_case(lambda case: case.learns and not case.tied_to_units)
def test_units_do_not_matter(case):
    offset = 0.0 if isinstance(case.actions, rl.Paths) else -7e6
    assert has_learnt(
        case, play(case.agent(), case, 3000, transform=lambda t, r: 1e4 * r + offset)[1]
    )
    assert has_learnt(case, play(case.agent(), case, 3000, transform=lambda t, r: 1e-6 * r)[1])


@each_case(
    lambda case: not isinstance(getattr(case.policy, "models", None), rl.FiniteClass | rl.GLM)
)
def test_losses_mirror_rewards(case):
    as_rewards = play(case.agent(), case, 200)[0]
    as_losses = play(case.agent(losses=True), case, 200, transform=lambda t, r: -r)[0]
    assert actions_of(as_rewards) == actions_of(as_losses)


@each_case()
def test_seeds(case):
    def run(seed):
        agent = case.agent(seed=seed)
        return actions_of(agent.decide_many(30) + play(agent, case, 30)[0])

    assert run(0) == run(0) != run(1)


@each_case()
def test_a_restarted_agent_is_identical(case, tmp_path):
    steady, restarted = case.agent(), case.agent()
    for part in range(6):
        expected, found = (play(a, case, 50, seed=part, delay=7)[0] for a in (steady, restarted))
        assert actions_of(expected) == actions_of(found)
        assert [d.probability for d in expected] == [d.probability for d in found]
        restarted.save(tmp_path / "agent.rl")
        restarted = rl.Agent.load(tmp_path / "agent.rl")
        for agent in (steady, restarted):
            for decision in agent.open_decisions()[:5]:
                assert agent.learn(decision.id, case.gap(decision.action, None)[0]) == "learnt"


@each_case()
def test_a_reopened_store_matches_memory(case, tmp_path):
    memory = case.agent()
    for part in range(3):
        with case.agent(store=tmp_path / "agent.db", durable=False) as stored:
            expected, found = (play(a, case, 60, seed=part, delay=5)[0] for a in (memory, stored))
        assert actions_of(expected) == actions_of(found)
        assert all(decision.probability > 0 for decision in found)
    assert len(rl.read_log(tmp_path / "agent.db")) == 3 * 55


@each_case()
def test_bad_rewards_change_nothing(case):
    agent, twin = case.agent(reward_range=(-2, 2)), case.agent(reward_range=(-2, 2))
    decision = agent.decide()
    for bad in (math.nan, math.inf, -math.inf, 2.5, "1", None):
        with pytest.raises((ValueError, TypeError), match="reward"):
            agent.learn(decision, bad)
    agent.learn(decision, 0.5)
    twin.learn(twin.decide(), 0.5)
    assert actions_of(play(agent, case, 30)[0]) == actions_of(play(twin, case, 30)[0])


@each_case(finite)
def test_probabilities_are_those_of_the_next_decision(case):
    agent, rng = case.agent(), np.random.default_rng(1)
    for t in range(150):
        context, allowed = case.context(rng), [None, [3, 0, 1], [2, 1]][t % 3]
        chances = agent.probabilities(context, allowed)
        assert sorted(chances) == sorted(allowed or range(4))
        assert min(chances.values()) >= 0
        assert sum(chances.values()) == pytest.approx(1)
        decision = agent.decide(context, allowed, with_probability=True)
        assert decision.probability == pytest.approx(chances[decision.action], rel=1e-9)
        assert not decision.full_support or min(chances.values()) > 0
        agent.learn(decision, case.reward(decision.action, context, rng) - 0.3)


@each_case(finite)
def test_draws_match_their_probabilities(case):
    check_draws(case, 0.0)


# One floor serves every policy, so a few show each of its paths: with a rescue, with a probability
# that is costly to know, and with one that is used to learn.
@each_case(lambda case: case.name in ("E2D-finite", "thompson", "exp3"))
def test_draws_match_their_probabilities_under_a_floor(case):
    check_draws(case, 0.1)


def check_draws(case, floor):
    agent, draws = case.agent(floor=floor), 3000
    play(agent, case, 12)
    expected, counts = np.zeros(4), np.zeros(4)
    for _ in range(draws):
        chances = np.array(list(agent.probabilities().values()))
        assert chances.min() >= floor - 1e-12
        expected += chances
        counts[agent.decide().action] += 1
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - expected / draws)) + 1).all()


@each_case(lambda case: case.finite and case.learns)
def test_the_better_of_an_allowed_pair_wins_in_either_order(case):
    agent = case.agent()
    play(agent, case, 1500, allowed=[0, 2])
    play(agent, case, 300)
    for allowed in ([0, 2], [2, 0]):
        assert np.mean([agent.decide(None, allowed).action == 2 for _ in range(200)]) > 0.8


@each_case(lambda case: plain(case) and case.learns)
def test_rounds_that_left_no_choice_still_teach(case):
    agent, rng = case.agent(), np.random.default_rng(0)
    for arm in rng.integers(4, size=1200).tolist():
        agent.learn(agent.decide(allowed=[arm]), case.reward(arm, None, rng))
    assert agent.probabilities()[2] > 0.8


@each_case(plain)
def test_equal_arms_split_evenly_without_feedback(case):
    share = np.mean([d.action for d in rl.Agent(case.policy, 2, seed=3).decide_many(1000)])
    assert abs(share - 0.5) < 4 * math.sqrt(0.25 / 1000)


@each_case(
    lambda case: (
        case.actions == 4 and not isinstance(getattr(case.policy, "models", None), rl.FiniteClass)
    )
)
def test_an_added_arm_is_tried_and_a_removed_one_is_not(case):
    agent, rng = rl.Agent(case.policy, ["a", "b", "c"], seed=2), np.random.default_rng(0)

    def run(rounds):
        chosen = []
        for _ in range(rounds):
            decision = agent.decide(case.context(rng))
            agent.learn(decision, (0.8 if decision.action == "new" else 0.1) + rng.uniform(0, 0.1))
            chosen.append(decision.action)
        return chosen

    run(500)
    late = agent.decide(allowed=["b"])
    agent.add_action("new")
    agent.remove_action("b")
    assert agent.learn(late, 0.1) == "learnt"
    chosen = run(1500)
    assert "b" not in chosen
    assert chosen[-300:].count("new") > (200 if case.learns else 50)


@each_case(lambda case: case.actions == 4 and not case.contextual)
def test_simulate_plays_what_an_agent_plays(case):
    values = MEANS + np.random.default_rng(0).uniform(-0.1, 0.1, (300, 4))
    agent, earned = case.agent(seed=9), []
    for row in values:
        decision = agent.decide()
        earned.append(row[decision.action])
        agent.learn(decision, earned[-1])
    results = [
        rl.simulate(rl.problems.Table(values), {"p": case.policy}, runs=6, seed=9, workers=n)
        for n in (1, 2)
    ]
    assert results[0].mean_reward["p"][0] == pytest.approx(np.mean(earned))
    assert np.array_equal(results[0].curves["p"], results[1].curves["p"])
    assert (np.diff(results[0].tracking_curves["p"]) >= 0).all()


@each_case(lambda case: case.finite and case.learns and not case.contextual)
@pytest.mark.parametrize("with_probabilities", [True, False])
def test_warm_start(case, with_probabilities):
    rng = np.random.default_rng(0)
    actions = rng.integers(4, size=2000)
    table = {"action": actions, "reward": MEANS[actions] + rng.uniform(-0.1, 0.1, 2000)}
    agent = case.agent()
    log = rl.read_log(table | ({"probability": np.full(2000, 0.25)} if with_probabilities else {}))
    assert agent.warm_start(log) == 2000
    assert play(agent, case, 100)[1].mean() < 0.15


@each_case(lambda case: not case.finite)
def test_actions_stay_in_their_space(case):
    for decision in play(case.agent(), case, 400, transform=lambda t, r: r * (-1) ** (t // 50))[0]:
        assert len(case.actions.locate(decision.action)[1]) == case.actions.dimension
