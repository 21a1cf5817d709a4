"""The manual explains `Auto` well enough to reimplement it."""

import numpy as np
import pytest
from twin_auto import AutoTwin, GuardTwin

import regretless as rl

pytestmark = pytest.mark.xdist_group("auto")
MEANS = (0.0, 0.3, 0.6, 1.0)


def jump(t, arm, rng):
    return rng.normal(MEANS[arm] + (t > 600) * (2, 0, 0, -1.5)[arm], 0.5)


def clicks(t, arm, rng):
    return float(rng.random() < 0.01 + 0.05 * MEANS[arm])


def tide(t, arm, rng):
    return rng.normal(MEANS[arm] + 2 * np.sin(t / 60), 0.5)


def laggards(t, arm, rng):
    """A hopeless arm and a steady one make the guard act."""
    return rng.normal((-30, 0, -3, 1)[arm], 0.3 * (arm != 2))


def spikes(t, arm, rng):
    return rng.normal(MEANS[arm], 0.5) + {12: 30, 20: -30}.get(t, 0)


@pytest.mark.parametrize(
    ("policy", "stream"),
    [(rl.Tracking, jump)] + [(rl.Auto, s) for s in (jump, clicks, tide, laggards, spikes)],
)
def test_auto_agrees_with_its_twin(policy, stream):
    rng = np.random.default_rng(1)
    agent = rl.Agent(policy(), 4, seed=0)
    twin, guard = AutoTwin(4, tracking=policy is rl.Tracking), GuardTwin(4)
    for t in range(1500):
        reserved = agent.learner.state.reserve.reserved
        expected = reserved + (1 - reserved.sum()) * twin.chances()
        assert abs(guard.reserved - reserved).max() < 1e-9, t
        assert abs(expected - list(agent.probabilities().values())).max() < 1e-7, t
        decision = agent.decide()
        reward = stream(t, decision.action, rng)
        agent.learn(decision, reward)
        twin.learn(decision.action, reward)
        guard.learn(decision.action, reward)
