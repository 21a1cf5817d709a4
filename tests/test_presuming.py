"""An open decision counts as its default reward, until it is told otherwise."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.formats.export import store_frame
from regretless.live.inspection import inspect_store

WAITS = {"timeout": 1e6, "default_reward": 0}


def averages(decisions, rewards):
    actions = np.array([decision.action for decision in decisions])
    return {arm: np.mean(np.array(rewards)[actions == arm]) for arm in set(actions.tolist())}


@given(st.randoms(use_true_random=False), st.sampled_from([0, 1, 40]))
def test_once_all_rewards_have_come_no_presumption_is_left(random, default):
    agent = rl.Agent(rl.EpsilonGreedy(epsilon=1), 2, seed=0, timeout=1e6, default_reward=default)
    decisions = agent.decide_many(60)
    rewards = [place % 3 for place in range(60)]
    for place in random.sample(range(60), 60):
        assert agent.learn(decisions[place], rewards[place]) == "learnt"
    assert agent.estimates() == pytest.approx(averages(decisions, rewards))
    assert agent.diagnostics()["rewards"] == 60


def test_a_regression_ends_as_if_it_had_been_told_in_order():
    rng = np.random.default_rng(0)
    contexts, rewards = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    policy, found = rl.SquareCB(rl.Linear(ridge=1, sigma=1)), []
    for order in (range(200), [0, *1 + rng.permutation(199)]):
        agent = rl.Agent(policy, 2, seed=0, **WAITS)
        decisions = agent.decide_many(contexts)
        for place in order:
            agent.learn(decisions[place], rewards[place])
        found.append(agent.estimates([0.5, -1]))
    assert found[1] == pytest.approx(found[0], abs=0.01)


def test_a_time_out_confirms_a_presumption_and_counts_once(make, clock):
    agent = make(rl.EpsilonGreedy(epsilon=1), timeout=60, default_reward=0)
    decisions, rewards = agent.decide_many(200), [int(place % 10 == 9) for place in range(200)]
    for decision in decisions[9::10]:
        agent.learn(decision, 1)
    for closed in (20, 200):
        assert agent.estimates() == pytest.approx(averages(decisions, rewards))
        assert agent.diagnostics()["rewards"] == closed
        clock[0] += 61
        agent.probabilities()


def test_a_penalty_is_not_presumed_for_calls_that_are_merely_slow():
    agent = rl.Agent(rl.Auto(), 2, seed=0, losses=True, timeout=1e6, default_reward=10_000)
    rng, waiting = np.random.default_rng(0), []
    for _ in range(2000):
        waiting.append(agent.decide())
        if len(waiting) > 100:
            decision = waiting.pop(rng.integers(100))
            agent.learn(decision, rng.normal(50 + 30 * decision.action, 5))
    assert agent.estimates() == pytest.approx({0: 50, 1: 80}, abs=3)
    assert agent.diagnostics()["noise"] == pytest.approx(5, rel=0.3)


@pytest.mark.parametrize("policy", [rl.Auto(), rl.SquareCB(rl.Linear())], ids=repr)
def test_memory_files_and_the_replicas_of_a_store_presume_alike(policy, tmp_path):
    rng, store = np.random.default_rng(0), tmp_path / "a.db"
    memory = rl.Agent(policy, 3, seed=0, **WAITS)
    workers = [rl.Agent(policy, 3, seed=0, store=store, durable=False, **WAITS) for _ in range(2)]
    waiting = []
    for t in range(120):
        made = zip(memory.decide_many(10), workers[t % 2].decide_many(10), strict=True)
        waiting += [pair for pair in made if rng.random() < 0.1 * (1 + pair[0].action)]
        due = [waiting.pop(rng.integers(len(waiting))) for _ in range(len(waiting) // 2)]
        for side, agent in enumerate([memory, workers[t // 2 % 2]]):
            agent.learn_many([pair[side].id for pair in due], [1] * len(due))
        if t % 25 == 0:
            memory = memory.copy()
    for agent in (*workers, rl.Agent.open(store)):
        assert agent.estimates() == memory.estimates()
        assert agent.diagnostics() == memory.diagnostics()
    means = {
        row["action"]: row["mean"] for row in inspect_store(store, store_frame(store))["actions"]
    }
    assert means[2] == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("policy", [rl.Auto(), rl.Thompson()], ids=repr)
def test_clicks_of_a_large_batch_may_come_in_any_order(policy):
    agent, rng, rates = (
        rl.Agent(policy, 3, seed=0, **WAITS),
        np.random.default_rng(0),
        [0.03, 0.06, 0.04],
    )
    for _ in range(10):
        clicked = [d for d in agent.decide_many(3000) if rng.random() < rates[d.action]]
        for place in rng.permutation(len(clicked)):
            agent.learn(clicked[place], 1)
    assert agent.probabilities()[1] > 0.8
    assert agent.estimates()[1] == pytest.approx(0.06, abs=0.01)


@pytest.mark.parametrize("policy", [rl.Auto(), rl.Thompson()], ids=repr)
def test_a_server_that_stops_answering_loses_its_traffic_before_the_time_out(policy):
    agent, rng, sent = (
        rl.Agent(policy, 3, seed=0, losses=True, timeout=1e6, default_reward=1e4),
        np.random.default_rng(0),
        [],
    )
    for t in range(4000):
        decision = agent.decide()
        sent.append(decision.action)
        if decision.action or t < 1000:
            agent.learn(decision, rng.normal(50 + 10 * decision.action, 10))
    assert sent[900:1000].count(0) > 80
    assert sent[-1000:].count(0) < 300


def test_the_guard_learns_the_same_from_corrections_as_from_rewards_in_order():
    guards = []
    for lateness in (0, 40):
        agent = rl.Agent(rl.Auto(), 2, seed=0, timeout=1e6, default_reward=0)
        rng, due, clicks = np.random.default_rng(0), {}, 0
        for t in range(10_000):
            keen = rng.random() < 0.3
            decision = agent.decide(allowed=None if keen else [0])
            if rng.random() < (0.4 if keen else 0.05):
                due.setdefault(t + lateness * (t % 3 == 0), []).append(decision)
            for clicked in due.pop(t, ()):
                clicks += agent.learn(clicked, 1) == "learnt"
        guards.append(guard := agent.learner.state.reserve)
        assert guard.totals.sum() == clicks
        assert 9900 < guard.pulls.sum() <= 10_000
    assert agent.learner.presuming.amended > 300
    for guard in guards:
        error = math.sqrt(0.4 * 0.6 / (guard.pulls[0] * (1 - guard.levels.met[0, 1])))
        assert guard.levels.v.matters
        assert guard.levels.weights[1] == pytest.approx(-0.35, abs=4 * error)
