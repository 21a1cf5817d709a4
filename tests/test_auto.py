"""What `Auto` learns, and what it becomes on other spaces."""

import numpy as np
import pytest
from cases import GRAPH

import regretless as rl

pytestmark = pytest.mark.xdist_group("auto")


def played(rewards, **options):
    """Return an agent that has played a table, and each round's arm."""
    agent, arms = rl.Agent(rl.Auto(), rewards.shape[1], seed=0, **options), []
    for row in rewards.tolist():
        decision = agent.decide()
        agent.learn(decision, row[decision.action])
        arms.append(decision.action)
    return agent, np.array(arms)


@pytest.mark.parametrize(
    ("actions", "resolved"),
    [
        (3, rl.Auto),
        (rl.Vectors(np.eye(3)), rl.Auto),
        (rl.Interval(0, 1), rl.SquareCB),
        (rl.Box([0, 0], [1, 1]), rl.SquareCB),
        (rl.Paths(GRAPH, "s", "t"), rl.Thompson),
        (rl.Ball(2), rl.Scrible),
        (rl.Simplex(3), rl.Scrible),
    ],
)
def test_it_resolves_on_every_space(actions, resolved):
    assert type(rl.Agent(rl.Auto(), actions).policy) is resolved


@pytest.mark.parametrize("when", [0, 1, 7, 400])
@pytest.mark.parametrize("size", [1e4, -1e4])
def test_a_lone_spike_is_not_clipped(when, size):
    """Its share of the mean is 20. A belief doubts some of that, and clipping would leave none."""
    rewards = np.random.default_rng(0).normal(5, 1, (500, 1))
    rewards[when] += size
    assert 0.1 < (played(rewards)[0].estimates()[0] - 5) / (size / 500) < 1.2


@pytest.mark.parametrize("when", [1, 30])
def test_one_deep_dip_on_a_poor_arm_costs_the_others_little(when):
    agent, rng, pulls = rl.Agent(rl.Auto(), 3, seed=0), np.random.default_rng(0), [0, 0, 0]
    for _ in range(10_000):
        arm = (decision := agent.decide()).action
        agent.learn(decision, rng.normal(arm, 1) - 1e5 * (arm == 0 and pulls[0] == when))
        pulls[arm] += 1
    assert pulls[2] > 8000


def test_it_reports_the_noise_and_finds_no_change_where_there_is_none():
    agent, _ = played(np.random.default_rng(0).normal([0, 1, 2], 3, (20_000, 3)))
    found = agent.diagnostics()
    assert found["noise"] == pytest.approx(3, rel=0.2)
    assert (found["changes"], found["shared_drift"] < 0.5) == (0, True)
    assert agent.estimates()[2] == pytest.approx(2, abs=4 * 3 / 100)


def test_jumps_are_changes_and_not_noise():
    rng = np.random.default_rng(0)
    means = rng.normal(0, 10, (20, 3)).repeat(1000, 0)
    agent, arms = played(rng.normal(means, 1))
    found = agent.diagnostics()
    assert found["noise"] == pytest.approx(1, rel=0.5)
    assert found["change_rate"] == pytest.approx(1 / 1000, rel=0.6)
    assert found["shared_drift"] < 0.5
    assert np.mean(arms == means.argmax(1)) > 0.85


def test_a_tide_is_shared_and_does_not_move_the_play():
    means = [0, 1, 2] + 30 * np.sin(np.arange(20_000)[:, None] / 1000)
    agent, arms = played(np.random.default_rng(0).normal(means, 2))
    assert agent.diagnostics()["shared_drift"] > 0.9
    assert np.mean(arms == 2) > 0.9
    assert list(agent.estimates().values()) == pytest.approx(means[-1], abs=1.5)


def test_an_arm_that_parts_from_its_equals_is_found():
    means = np.full((40_000, 4), 0.3)
    means[20_000:, 3] = 0.6
    arms = played(1.0 * (np.random.default_rng(0).random(means.shape) < means))[1]
    assert np.mean(arms[-10_000:] == 3) > 0.9


def test_a_declared_range_saves_probes():
    rewards = np.tile([0.9, 0.2, 0.1], (20_000, 1))
    told, untold = (np.sum(played(rewards, reward_range=r)[1] > 0) for r in ((0, 1), None))
    assert told < 0.2 * untold


@pytest.mark.parametrize("first", [0.0, 1e-100, 1e100, -1e100])
@pytest.mark.parametrize("later", [1e-100, 1.0, 1e100])
def test_extreme_rewards_keep_the_chances_valid(first, later):
    rewards = np.random.default_rng(0).uniform(0, [0.2, 1], (900, 2)) * later
    rewards[:300] = first
    agent = played(rewards)[0]
    chances = np.array(list(agent.probabilities().values()))
    assert chances.min() > 0
    assert chances.sum() == pytest.approx(1)
    assert np.isfinite([*agent.estimates().values(), *agent.diagnostics().values()]).all()


def test_poor_arms_do_not_hide_a_second_good_one():
    for seed in range(25):
        agent, rng = rl.Agent(rl.Auto(), 20, seed=seed), np.random.default_rng(seed)
        rates, played = [0.1, *[0.01] * 19, 0.2], []
        for t, luck in enumerate(rng.random(16_000).tolist()):
            if t == 8000:
                agent.add_action(20)
            decision = agent.decide()
            agent.learn(decision, float(luck < rates[decision.action]))
            played.append(decision.action)
        assert played[-1000:].count(20) > 500
