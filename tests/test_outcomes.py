"""What every policy on a list of arms must end up doing, on rewards as users have them."""

import numpy as np
import pytest
from cases import actions_of, each_case

import regretless as rl


def plain(case):
    return case.actions == 4 and case.learns and not (case.contextual or case.tied_to_units)


def run(agent, rewards):
    """Play a table with a column for each arm, and return the arms played."""
    played = []
    for row in rewards.tolist():
        decision = agent.decide()
        agent.learn(decision, row[decision.action])
        played.append(decision.action)
    return np.array(played)


def late_share(played, arm):
    return np.mean(np.asarray(played)[-len(played) // 4 :] == arm)


@each_case(plain)
@pytest.mark.parametrize("declared", [None, (0, 100)])
def test_a_jackpot_beats_a_smaller_fee(case, declared):
    wins = np.random.default_rng(0).random(30_000) < 0.03
    agent = rl.Agent(case.policy, 2, seed=0, reward_range=declared)
    assert late_share(run(agent, np.c_[np.ones(len(wins)), 100.0 * wins]), 1) > 0.55


@each_case(plain)
def test_rare_losses_count(case):
    rng, rounds = np.random.default_rng(0), 20_000
    delays = [50, 80] * rng.lognormal(0, 0.2, (rounds, 2))
    delays[:, 0] += 10_000 * (rng.random(rounds) < 0.02)
    assert late_share(run(rl.Agent(case.policy, 2, seed=0, losses=True), delays), 1) > 0.55


@each_case(lambda case: case.finite and case.learns and not case.tied_to_units)
@pytest.mark.parametrize("lateness", [0, 60])
def test_clicks_that_come_before_the_zeros_do_not_mislead(case, lateness):
    """No decision ever times out here, and the policy hears of clicks alone."""
    rates, rng, due, played = [0.04, 0.06, 0.16, 0.02], np.random.default_rng(0), {}, []
    agent = case.agent(timeout=1e6, default_reward=0)
    for t in range(8000):
        decision = agent.decide(case.context(rng))
        played.append(decision.action)
        if rng.random() < rates[decision.action]:
            due.setdefault(t + rng.integers(lateness + 1), []).append(decision)
        for clicked in due.pop(t, ()):
            agent.learn(clicked, 1)
    assert late_share(played, 2) > 0.45
    if (estimates := agent.estimates()) is not None:
        assert estimates[2] == pytest.approx(0.16, abs=0.04)
    assert agent.diagnostics()["rewards"] == 8000 - len(agent.open_decisions())


@each_case(plain)
@pytest.mark.parametrize("rate", [1.0, 0.1])
def test_an_arm_that_never_answers_is_left_before_its_time_out(case, rate):
    agent, rng, played = (
        rl.Agent(case.policy, 3, seed=0, timeout=1e6, default_reward=0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(6000):
        decision = agent.decide()
        played.append(decision.action)
        if decision.action and rng.random() < rate:
            agent.learn(decision, rng.uniform(5, 10))
    assert late_share(played, 0) < 0.2


@each_case(plain)
@pytest.mark.parametrize("declared", [None, (0, 1)])
def test_a_new_arm_gets_about_a_fair_share_of_each_batch(case, declared):
    agent, rng = rl.Agent(case.policy, 20, seed=0, reward_range=declared), np.random.default_rng(0)
    run(agent, 1.0 * (rng.random((10_000, 20)) < 0.01))
    agent.add_action("new")
    for most in (1.5, 4):
        decisions = agent.decide_many(2100)
        fair_shares = actions_of(decisions).count("new") / 100
        assert (0.6 if most < 2 else 0) < fair_shares < most
        agent.learn_many(decisions, np.arange(2100) % 100 == 0)


@each_case(plain)
@pytest.mark.parametrize("arm", [0, 2])
def test_an_arm_that_returns_has_its_history(case, arm, tmp_path):
    agent, rng = case.agent(), np.random.default_rng(0)
    run(agent, rng.normal([0.2, 0.4, 0.8, 0.3], 0.3, (3000, 4)))
    before = agent.probabilities(), agent.estimates()
    agent.remove_action(arm)
    agent.save(tmp_path / "a.rl")
    agent = rl.Agent.load(tmp_path / "a.rl")
    agent.add_action(arm)
    assert agent.probabilities() == pytest.approx(before[0], abs=0.03)
    assert agent.estimates() == pytest.approx(before[1], abs=0.02)


@each_case(plain)
@pytest.mark.parametrize("declared", [None, (0, 1)])
def test_arms_are_compared_on_like_rounds(case, declared):
    """The worst arm is allowed only for keen users, who click eight times as often."""
    agent, rng, keen_choices = (
        rl.Agent(case.policy, 3, seed=0, reward_range=declared),
        np.random.default_rng(0),
        [],
    )
    for keen, luck in zip(rng.random(12_000) < 0.3, rng.random(12_000), strict=True):
        decision = agent.decide(allowed=None if keen else [0, 1])
        agent.learn(
            decision, float(luck < [0.07, 0.05, 0.03][decision.action] * (8 if keen else 1))
        )
        keen_choices += [decision.action] * int(keen)
    assert late_share(keen_choices, 2) < 0.25
    if (estimates := agent.estimates()) is not None:
        favourite = np.bincount(keen_choices).argmax()
        assert estimates[favourite] == pytest.approx([0.56, 0.4][favourite], abs=0.1)
        assert min(estimates.values()) >= 0


@each_case(plain)
@pytest.mark.parametrize(("unit", "origin"), [(2.0**-40, 0), (2.0**60, 0), (4.0, -4096.0)])
def test_units_and_origin_change_no_choice(case, unit, origin):
    rng = np.random.default_rng(0)
    rewards = np.round(64 * rng.normal([0.2, 0.4, 0.8, 0.3], 0.5, (400, 4))) / 64 + 2**-8
    expected, found = (run(case.agent(), table) for table in (rewards, unit * rewards + origin))
    assert (expected == found).all()


@each_case(lambda case: case.finite)
def test_estimates_lie_in_the_range_from_the_start(case):
    agent = case.agent(reward_range=(0, 1))
    predicts = agent.estimates() is not None
    for reward in (1, 0, 1):
        assert not predicts or all(0 <= value <= 1 for value in agent.estimates().values())
        agent.learn(agent.decide(allowed=[0, 1]), reward)
    assert predicts == (agent.estimates() is not None)


@each_case(plain)
def test_even_chances_are_full_support(case):
    assert all(rl.Agent(case.policy, arms).decide().full_support for arms in (48, 49))
