"""Each kernel equals its slow twin, round by round."""

import math

import numpy as np
import pytest
import twins
from scipy import stats

import regretless as rl
from regretless.base.settings import REGISTRY
from regretless.numerics.state import statistics
from regretless.policies.guard import Guarded
from regretless.policies.structured.rule import Rule

THEORY = {"tuning": "theory", "horizon": 200}
PAIRS = {
    "ucb": (rl.UCB(), lambda: twins.from_counts(twins.ucb)),
    "kl-ucb": (rl.KLUCB(), lambda: twins.from_counts(twins.kl_ucb)),
    "epsilon": (rl.EpsilonGreedy(tuning="theory"), lambda: twins.from_counts(twins.epsilon_greedy)),
    "square-cb": (rl.SquareCB(gamma=7), lambda: twins.from_counts(twins.square_cb)),
    "e2d": (rl.E2D(gamma=7), lambda: twins.from_counts(twins.square_cb)),
    "thompson": (rl.Thompson(), lambda: twins.from_counts(twins.thompson)),
    "discounted": (rl.DiscountedUCB(0.9, 0.3), twins.discounted_ucb),
    "exp3": (rl.Exp3(**THEORY), lambda: twins.exp3(math.sqrt(2 * math.log(4) / 800))),
    "tsallis": (rl.TsallisINF(), twins.tsallis_inf),
    "adaptive": (rl.Adaptive(), twins.adaptive),
    "recency": (rl.RecencyOMD(learning_rate=0.1, tuning="theory"), lambda: twins.recency_omd(0.1)),
    "minority": (
        rl.MinorityOMD(learning_rate=0.3, variation=25.6, **THEORY),
        lambda: twins.minority_omd(0.3, 0.2),
    ),
} | {
    kind: (
        rl.BroadOMD(kind, learning_rate=0.15, **THEORY),
        lambda k=kind: twins.broad_omd(k, 0.15, 200),
    )
    for kind in ("best-path", "total-path", "small-loss")
}


@pytest.fixture
def unguarded(monkeypatch):
    for cls in (Guarded, Rule):
        monkeypatch.setattr(cls, "has_separate_arms", lambda self, task: False)


@pytest.mark.parametrize("name", PAIRS)
def test_kernel_equals_twin(name, unguarded):
    policy, twin = PAIRS[name]
    agent, twin = rl.Agent(policy, 4, seed=1, losses=True, reward_range=(0, 1)), twin()
    rng, expected = np.random.default_rng(0), next(twin)
    rounds = 150
    for t in range(rounds):
        found = list(agent.probabilities().values())
        assert found == pytest.approx(expected, rel=3e-3, abs=2e-5), t
        decision = agent.decide()
        mean = np.roll([0.15, 0.5, 0.8, 0.65], -2 * (t > 0.6 * rounds))[decision.action]
        loss = float(rng.random() < mean) if name == "thompson" else mean + rng.uniform(-0.05, 0.05)
        agent.learn(decision, loss)
        expected = twin.send((decision.action, loss))


@pytest.mark.parametrize("name", ["ucb", "thompson", "tsallis"])
def test_baselines_are_textbook_on_coin_flips_in_a_declared_range(name):
    policy, twin = PAIRS[name]
    agent, twin = rl.Agent(policy, 4, seed=1, losses=True, reward_range=(0, 1)), twin()
    rng, expected = np.random.default_rng(0), next(twin)
    for t in range(150):
        assert list(agent.probabilities().values()) == pytest.approx(
            expected, rel=3e-3, abs=2e-5
        ), t
        decision = agent.decide()
        loss = float(rng.random() < [0.15, 0.5, 0.8, 0.65][decision.action])
        agent.learn(decision, loss)
        expected = twin.send((decision.action, loss))


def test_gaussian_thompson_probabilities_equal_a_quadrature(unguarded):
    agent, rng = rl.Agent(rl.Thompson(), 3, seed=0), np.random.default_rng(0)
    actions = np.repeat([0, 1, 2], [400, 30, 8])
    rewards = 50 + rng.normal(size=len(actions)) + 0.1 * actions
    agent.warm_start(rl.read_log({"action": actions, "reward": rewards}))
    laws = []
    for own in (rewards[actions == arm] for arm in range(3)):
        behind = max(rewards.mean() - own.mean(), 0)
        doubt = math.sqrt(len(own) * own.var() + 4 * behind**2) / len(own)
        owed = 2.5 * math.log(1 + len(rewards) / 3)
        doubt = max(doubt, np.ptp(rewards) / 2 * (owed / (len(own) + 1) - 1))
        laws.append(stats.norm(own.mean(), max(rewards.std() / math.sqrt(len(own)), doubt)))
    assert list(agent.probabilities().values()) == pytest.approx(
        twins.winning_chances(laws, 42, 58), abs=1e-5
    )


def iterate(agent):
    return {name: value.copy() for name, value in statistics(agent.learner.state).items()}


def mirror_point(state):
    return twins.minimise(lambda w: w @ state["it.dual"] - np.log(w) @ state["it.inverse_rates"])


@pytest.mark.parametrize("kind", ["variance", "best-path"])
def test_option_one_satisfies_its_inequality_in_every_round(kind):
    """<w - u, estimate> <= D(u, y) - D(u, y') + <u, a>, for y' one mirror step from y."""
    policy = rl.BroadOMD(kind, tuning="theory", horizon=30, variation=1)
    agent, rng = (
        rl.Agent(policy, 4, seed=0, losses=True, reward_range=(0, 1)),
        np.random.default_rng(0),
    )
    agent.learn(agent.decide(), 0.5)
    checked = 0
    for _ in range(120):
        before, decision, loss = iterate(agent), agent.decide(), rng.random()
        agent.learn(decision, loss)
        after, m, arm = iterate(agent), before["it.prediction"], decision.action
        if np.ptp(after["it.dual"] - before["it.dual"]) < 1e-9:
            continue  # The round only filled the reservoir.
        rates, y = 1 / before["it.inverse_rates"], mirror_point(before)
        w = twins.step(y, m, rates)
        estimate = m + np.eye(4)[arm] * (loss - m[arm]) / (
            w[arm] if kind == "variance" else decision.probability
        )
        penalty, y_next = 6 * rates * w * (estimate - m) ** 2, mirror_point(after)
        assert y_next == pytest.approx(twins.step(y, estimate + penalty, rates), abs=1e-6)
        for u in rng.dirichlet(np.full(4, 0.5), 5):
            progress = twins.barrier_divergence(u, y, rates) - twins.barrier_divergence(
                u, y_next, rates
            )
            assert (w - u) @ estimate <= progress + u @ penalty + 1e-4
        checked += 1
    assert checked > 60


@pytest.mark.parametrize(
    "policy",
    [rl.Exp3(), rl.TsallisINF(), rl.Adaptive(), rl.BroadOMD(), rl.RecencyOMD(), rl.MinorityOMD()],
    ids=repr,
)
def test_loss_estimates_are_unbiased(policy):
    """Averaged over the draw, the dual grows by the losses, up to a common shift."""
    agent, losses = (
        rl.Agent(policy, 4, seed=0, losses=True, reward_range=(0, 1)),
        np.array([0.1, 0.9, 0.4, 0.6]),
    )
    for t in range(12):
        decision = agent.decide()
        agent.learn(decision, losses[decision.action] * (t % 3) / 2)
    outcomes = {decision.action: decision for decision in agent.decide_many(600)}
    growth = np.zeros(4)
    for arm, decision in outcomes.items():
        branch = agent.copy()
        branch.learn(decision.id, losses[arm])
        growth += decision.probability * (iterate(branch)["it.dual"] - iterate(agent)["it.dual"])
    assert len(outcomes) == 4
    assert growth - growth[0] == pytest.approx(losses - losses[0], abs=1e-6)


def test_doubling_restarts_and_a_stale_ticket_moves_only_the_prediction():
    m = rl.mirror
    policy = m.MirrorDescent(m.LogBarrier(), m.Doubling(3, first=0.5), m.LastLoss())
    agent = rl.Agent(policy, 2, seed=0, losses=True, reward_range=(0, 1))
    stale, rng = agent.decide(), np.random.default_rng(0)
    while not iterate(agent)["it.epoch"]:
        agent.learn(agent.decide(), float(rng.integers(2)))
    restarted = iterate(agent)
    assert np.ptp(restarted["it.dual"]) == 0
    assert restarted["it.rate"] == 0.25
    agent.learn(stale, 0.37)
    assert np.ptp(iterate(agent)["it.dual"]) == 0
    assert iterate(agent)["it.prediction"][stale.action] == pytest.approx(0.37)


def test_mismatched_parts_are_refused():
    m = rl.mirror
    with pytest.raises(TypeError, match="Regulariser"):
        m.MirrorDescent(m.Constant(0.1), m.LogBarrier())
    with pytest.raises(ValueError, match="LogBarrier"):
        m.MirrorDescent(m.Entropy(), m.Increasing(m.Constant(0.1), 1.1))


def test_no_two_saveable_classes_share_a_name():
    from regretless.base.settings import Settings

    def descendants(cls):
        return {cls} | {d for child in cls.__subclasses__() for d in descendants(child)}

    ours = [c for c in descendants(Settings) - {Settings} if c.__module__.startswith("regretless.")]
    assert all(REGISTRY[cls.__name__] is cls for cls in ours)
