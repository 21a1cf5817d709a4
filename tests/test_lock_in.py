"""What was learnt outlives the first context, and a narrow peak is not missed for good."""

import math

import numpy as np
import pytest

import regretless as rl
from regretless.policies.mixing import Mixed
from regretless.spaces.space import Task

RULES = [rl.SquareCB, rl.Thompson, rl.UCB, rl.EpsilonGreedy, rl.E2D]
NOISE = 0.1
MEANS = np.r_[0.6, np.linspace(0.3, 0.5, 19)]
FEATURES = np.random.default_rng(1).normal(size=(20, 4))
WORTH = FEATURES @ [0.2, 0.1, 0.0, -0.1]
#: Each space, with an action's gap in the usual world and in another.
WORLDS = {
    "arms": (20, lambda a: 0.6 - MEANS[a], lambda a: 0.5 - MEANS[a] + 0.5 * (a == 0)),
    "vectors": (
        rl.Vectors(FEATURES),
        lambda a: WORTH.max() - WORTH[a],
        lambda a: WORTH[a] - WORTH.min(),
    ),
    "interval": (rl.Interval(0, 1), lambda a: 4 * (a - 0.3) ** 2, lambda a: 4 * (a - 0.7) ** 2),
}


def play(agent, rounds, gap, contexts=lambda rng: None):
    """Return each round's gap."""
    rng, gaps = np.random.default_rng(rounds), []
    for _ in range(rounds):
        context = contexts(rng)
        decision = agent.decide(context)
        gaps.append(gap(decision.action, context))
        agent.learn(decision, rng.normal(1 - gaps[-1], NOISE))
    return np.array(gaps)


def visitor(rng):
    return {"x": rng.normal(), "kind": "pq"[rng.integers(2)]}


def no_worse(after, before, slack):
    error = math.sqrt(after.var() / len(after) + before.var() / len(before))
    return after.mean() < before.mean() + 4 * error + slack


def grouped(*values):
    """A worker keeps a rule's tests together, so that it alone compiles them."""
    return pytest.param(*values, marks=pytest.mark.xdist_group(values[0].__name__))


PASTS = [
    *((rule, "arms") for rule in [*RULES[:3], rl.Auto]),
    (rl.Thompson, "vectors"),
    (rl.SquareCB, "interval"),
]


@pytest.mark.parametrize(("rule", "world"), [grouped(*past) for past in PASTS])
def test_the_past_outlives_the_first_context_and_contexts_are_still_learnt(rule, world):
    space, usual, other = WORLDS[world]
    agent = rl.Agent(rule(), space, seed=0)
    before = play(agent, 8000, lambda a, x: usual(a))[-2000:]
    play(agent, 1, lambda a, x: usual(a), visitor)
    # UCB repeats one action, which may be the one pull that a poor arm is owed.
    for context in () if rule is rl.UCB else (None, {"x": 1.0, "kind": "p"}):
        at_once = np.array([usual(d.action) for d in agent.copy().decide_many([context] * 200)])
        assert no_worse(at_once, before, NOISE / 10)
    idle = play(agent.copy(), 300, lambda a, x: usual(a), visitor)
    assert no_worse(idle, before, NOISE / 10)
    gaps = play(agent, 3000, lambda a, x: (other if x["kind"] == "p" else usual)(a), visitor)
    assert no_worse(gaps[-1000:], before, NOISE / 2)


@pytest.mark.parametrize("policy", [rl.SquareCB(rl.Kernel()), rl.Thompson(rl.Linear())], ids=repr)
def test_the_past_keeps_its_weight_through_refits_files_and_stores(policy, tmp_path):
    """The default class would take these rewards for a change, which they are."""
    rng, store = np.random.default_rng(0), tmp_path / "agent.db"
    arms = rng.integers(20, size=20_000)
    rewards = rng.normal(MEANS[arms], NOISE)
    with rl.Agent(policy, 20, seed=0, store=store) as agent:
        agent.warm_start(rl.read_log({"action": arms, "reward": rewards}))
        play(agent, 1, lambda a, x: 1 - MEANS[a], visitor)
        agent.save(tmp_path / "saved")
    with rl.Agent.open(store) as reopened:
        for each in (reopened, rl.Agent.load(tmp_path / "saved")):
            # Rewards far from the past ones move a mean of about 1,000 pulls by their share.
            play(each, 60, lambda a, x: 1 - MEANS[a] - 0.5)
            expected = MEANS + np.eye(20)[0] * 0.5 * 60 / (np.sum(arms == 0) + 60)
            errors = np.array(list(each.estimates().values())) - expected
            assert np.abs(errors).max() < 4 * NOISE / math.sqrt(1000)
            assert each.probabilities()[0] > 0.95
            assert each.learner.chooser.runner.model.scale.v.count == 20_061


def test_the_past_follows_a_change_of_actions():
    agent = rl.Agent(rl.Thompson(rl.Linear()), 20, seed=0)
    play(agent, 2000, lambda a, x: 1 - MEANS[19 - a])
    play(agent, 1, lambda a, x: 1 - MEANS[19 - a], visitor)
    agent.remove_action(3)
    play(agent, 60, lambda a, x: 1 - MEANS[19 - a] - 0.5)
    assert agent.estimates()[19] == pytest.approx(0.6, abs=0.03)


def broad(action, context=None):
    return 1 - 0.6 * math.exp(-(((action - 0.3) / 0.2) ** 2))


def peaks(at, width):
    return lambda a, x=None: min(broad(a), 1 - 0.5 ** ((2 * (a - at) / width) ** 2))


@pytest.mark.parametrize("rule", [grouped(rule) for rule in RULES[:4]])
def test_a_narrow_peak_beside_a_broad_one_is_found_and_outlives_the_first_context(rule):
    for seed, at in enumerate([0.63, 0.87]):
        agent = rl.Agent(rule(), rl.Interval(0, 1), seed=seed)
        # Staying on the broad peak costs 0.4 a round.
        assert any(np.median(play(agent, 2000 + i, peaks(at, 0.03))) < 0.1 for i in range(25))
    assert np.quantile(play(agent, 300, peaks(at, 0.03), visitor), 0.3) < 0.2


@pytest.mark.parametrize("rule", [grouped(rule) for rule in RULES[:2]])
def test_a_narrow_peak_is_found_with_contexts(rule):
    agent, gap = rl.Agent(rule(), rl.Interval(0, 1), seed=0), peaks(0.87, 0.03)
    assert any(np.median(play(agent, 2000 + i, gap, visitor)) < 0.2 for i in range(15))


@pytest.mark.parametrize("rule", [grouped(rule) for rule in RULES[:3]])
def test_a_peak_that_is_first_hit_after_the_last_refit_is_believed(rule):
    space, gap = rl.Interval(0, 1), peaks(0.77, 0.02)
    agent = rl.Agent(rule(), space, seed=0)
    play(agent, 18_000, broad)
    assert not agent.learner.chooser.runner.model.history.is_open()
    hits = {"action": np.linspace(0.766, 0.774, 60), "reward": np.ones(60)}
    agent.warm_start(rl.read_log(hits, actions=space))
    assert np.median(play(agent, 8000, gap)[-1000:]) < 0.1


@pytest.mark.parametrize("rule", [rl.SquareCB, rl.UCB])
def test_scouted_densities_are_exact(rule):
    agent = rl.Agent(rule(), rl.Interval(0, 2), seed=0)
    play(agent, 100, broad)
    cells = agent.probabilities()
    (low, high), masses = np.array(list(cells)).T, np.array(list(cells.values()))
    assert masses.sum() == pytest.approx(1)
    assert agent.learner.state.reserve.source.chances.sum() > 0.01
    counts = np.zeros(len(cells))
    for decision in agent.decide_many(20_000):
        (cell,) = np.flatnonzero((low <= decision.action) & (decision.action < high))
        assert math.isclose(decision.probability, masses[cell] / (high - low)[cell])
        counts[cell] += 1
    assert (np.abs(counts - 20_000 * masses) <= 4.5 * np.sqrt(20_000 * masses) + 2).all()


@pytest.mark.parametrize("rule", RULES)
def test_theory_neither_scouts_nor_overrules(rule):
    horizon = {"horizon": 100} if rule in (rl.SquareCB, rl.UCB, rl.E2D) else {}
    state = rule(tuning="theory", **horizon).start(Task(rl.Interval(0, 1), 0, (0.0, 1.0)))
    assert not isinstance(state, Mixed)
    assert not state.model.local
