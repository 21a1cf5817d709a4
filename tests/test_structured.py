"""Finite classes: the game, the calculators, and the guarantees of UCB and E2D."""

import itertools
import math

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import regretless as rl
from regretless import problems
from regretless.analysis.coefficient import _solve
from regretless.numerics import game as game_module
from regretless.numerics.game import start_game


def payoffs(table, gamma, estimate):
    return table.max(axis=1, keepdims=True) - table - gamma * (table - estimate) ** 2


def highs(matrix):
    rows, columns = matrix.shape
    bounds = [(0, None)] * columns + [(None, None)]
    limits = np.column_stack([matrix, -np.ones(rows)])
    return linprog(
        np.eye(columns + 1)[-1], limits, np.zeros(rows), [[1] * columns + [0]], [1], bounds
    ).fun


def test_igw_reference_values():
    estimates = np.array([0.9, 0.5, 0.4, 0.1])
    p = rl.igw(estimates, 2)
    assert p == pytest.approx([0.51679, 0.19474, 0.16849, 0.11998], abs=1e-5)
    assert (estimates + 1 / (8 * p)).max() - p @ estimates - 1 / 8 == pytest.approx(
        (4 - 1) / (4 * 2)
    )
    wide = np.random.default_rng(0).random(5000)
    assert rl.igw(wide, 300) == pytest.approx(twins.igw(wide, 300))


def test_dec_reference_values():
    needle, code = problems.Needle(64).table, problems.CheatingCode(64).table
    assert rl.dec(needle, 16, needle.mean(axis=0)).upper == pytest.approx(
        (1 - 1 / 64) / 2 - 16 * 63 / (4 * 64**2)
    )
    assert rl.dec(needle, 16, needle[0]).upper == pytest.approx(0, abs=1e-9)
    assert rl.dec(code, 16, code.mean(axis=0)).lower == pytest.approx(-2.0688, abs=1e-4)


def tables(seed, kind, models, actions):
    rng = np.random.default_rng(seed)
    table = rng.random((models, actions))
    if kind == "coarse":
        return np.round(2 * table) / 2
    if kind == "repeated":
        return table[rng.integers(models, size=models) // 2][:, rng.integers(actions, size=actions)]
    return table * (kind != "flat")


@given(
    st.integers(0, 999),
    st.sampled_from(["random", "coarse", "repeated", "flat"]),
    st.integers(1, 60),
    st.integers(1, 30),
    st.floats(-2, 4),
)
def test_the_game_agrees_with_highs_and_its_certificate_holds(seed, kind, models, actions, power):
    table, gamma = tables(seed, kind, models, actions), 10**power
    estimate = np.random.default_rng(seed).dirichlet(np.full(models, 0.3)) @ table
    found, matrix = rl.dec(table, gamma, estimate), payoffs(table, gamma, estimate)
    assert found.upper == pytest.approx((matrix @ found.distribution).max(), abs=1e-9)
    assert found.lower == pytest.approx((found.adversary @ matrix).min(), abs=1e-9)
    assert found.upper - found.lower < 1e-6
    assert found.upper == pytest.approx(highs(matrix), abs=1e-6)


@pytest.mark.parametrize("kind", ["random", "coarse"])
def test_warm_starts_certify_without_the_fallback(kind):
    table, rng = tables(0, kind, 300, 40), np.random.default_rng(1)
    game, weights = start_game(table, table.T.copy()), np.ones(300)
    for t in range(60):
        weights *= np.exp(-((table[:, t % 40] - table[0, t % 40] - rng.normal()) ** 2) / 2)
        game.estimate[:], game.v.gamma = weights @ table / weights.sum(), 2.0 + t
        assert _solve(game, 1e-7)
        assert game.v.upper == pytest.approx(
            highs(payoffs(table, 2.0 + t, game.estimate)), abs=1e-6
        )


def test_e2d_falls_back_on_highs_when_the_solver_cannot_cope(monkeypatch):
    monkeypatch.setattr(game_module, "_LARGEST", 2)
    table, rng = problems.Needle(8).table, np.random.default_rng(0)
    agent, errors = (
        rl.Agent(
            rl.E2D(rl.FiniteClass(table, 1), gamma=3, tuning="theory"),
            8,
            seed=0,
            reward_range=(-9, 9),
        ),
        np.zeros(8),
    )
    for _ in range(15):
        weights = np.exp(-errors / 2) / np.exp(-errors / 2).sum()
        matrix = payoffs(table, 3, weights @ table)
        assert (matrix @ list(agent.probabilities().values())).max() == pytest.approx(
            highs(matrix), abs=1e-4
        )
        assert agent.decide(allowed=[0, 1, 2, 3]).action < 4
        decision = agent.decide()
        reward = table[0, decision.action] + rng.normal()
        agent.learn(decision, reward)
        errors += (table[:, decision.action] - reward) ** 2
    assert agent.learner.state.game.v.rescued


def test_the_class_interval_holds_every_estimate():
    table, rng = tables(3, "random", 12, 6), np.random.default_rng(0)
    whole = rl.dec(table, 5)
    values = [
        rl.dec(table, 5, weights @ table).lower for weights in rng.dirichlet(np.full(12, 0.3), 100)
    ]
    assert whole.lower - 0.01 <= whole.lower <= whole.upper <= 5 / 20 + 1e-9
    assert max(values) <= whole.lower + 0.01
    assert whole.lower == pytest.approx(highs(payoffs(table, 5, whole.estimate)), abs=1e-6)


def test_the_linear_certificate():
    features = np.random.default_rng(0).normal(size=(40, 5))
    found = rl.dec(rl.Vectors(features), 10, [0.1, 0, 0.2, 0, 0])
    assert 0 < found.lower <= found.upper <= 5 / 40 + 1e-6
    basis = rl.dec(rl.Vectors(np.eye(4)), 2, [0.9, 0.5, 0.4, 0.1])
    assert basis.distribution == pytest.approx(rl.igw([0.9, 0.5, 0.4, 0.1], 2), abs=1e-5)
    agent = rl.Agent(rl.E2D(tuning="theory", gamma=10), rl.Vectors(features), seed=0)
    for _ in range(20):
        decision = agent.decide()
        agent.learn(decision, 0.1 * features[decision.action, 0])
    p, means = (
        np.array(list(values.values())) for values in (agent.probabilities(), agent.estimates())
    )
    centred = features - p @ features
    widths = (centred @ np.linalg.inv((features.T * p) @ features) * centred).sum(axis=1)
    assert (means - p @ means + widths / 40).max() <= (5 + 0.3) / 40 + 1e-6


def check_witness(table, epsilon, found):
    witness, distances = found.witness, (table - found.witness.reference) ** 2
    assert max(len(witness.actions), 1) == found.lower <= found.upper
    for step, (action, model) in enumerate(zip(witness.actions, witness.models, strict=True)):
        assert distances[model, action] >= witness.threshold > epsilon**2
        assert sum(distances[model, a] for a in witness.actions[:step]) < witness.threshold


def brute_force(table, epsilon, reference):
    """Straight from the definition, trying every level at which anything changes."""
    distances = (table - table[reference]) ** 2

    def longest(level, sums):
        options = np.flatnonzero(((distances > level) & (sums <= level)[:, None]).any(axis=0))
        return max((1 + longest(level, sums + distances[:, a]) for a in options), default=0)

    levels = [epsilon**2, *(v - 1e-9 for v in np.unique(distances) if v - 1e-9 >= epsilon**2)]
    return max(1, *(longest(level, np.zeros(len(table))) for level in levels))


@given(
    st.integers(0, 999),
    st.sampled_from(["random", "coarse", "repeated"]),
    st.integers(1, 9),
    st.integers(1, 5),
    st.sampled_from([0.01, 0.25, 0.5]),
)
def test_eluder_agrees_with_brute_force(seed, kind, models, actions, epsilon):
    table = tables(seed, kind, models, actions)
    found, whole = rl.eluder_dimension(table, epsilon, 0), rl.eluder_dimension(table, epsilon)
    assert found.lower == found.upper == brute_force(table, epsilon, 0)
    assert (
        whole.lower == whole.upper == max(brute_force(table, epsilon, row) for row in range(models))
    )
    check_witness(table, epsilon, whole)


@pytest.mark.parametrize(
    ("table", "epsilon", "expected"),
    [
        (np.array(list(itertools.product([0, 1], repeat=5))), 0.9, 5),
        (problems.Needle(150).table, 0.4, 149),
        (problems.Needle(16).table, 0.5, 1),
        (problems.CheatingCode(32).table, 0.4, 31),
        (problems.CheatingCode(32).table, 0.5, 5),
        (np.array(list(itertools.product([-0.5, 0.5], repeat=4))), 0.01, 4),
        (problems.ReLU(8).table, 0.4, 128),
        (problems.ReLU(12).table, 0.4, 256),
    ],
    ids=lambda value: str(np.shape(value) or value),
)
def test_eluder_reference_values(table, epsilon, expected):
    found = rl.eluder_dimension(table, epsilon)
    assert (found.lower, found.upper) == (expected, expected)
    check_witness(table, epsilon, found)


def test_eluder_gives_bounds_when_time_runs_out():
    table = tables(0, "random", 300, 60)
    found = rl.eluder_dimension(table, 0.1, 0, time_limit=0.2)
    assert 5 < found.lower < found.upper <= 60
    check_witness(table, 0.1, found)


def follow(policy, table, rounds, seed, noise, **options):
    """Yield each round's decision and the models' errors before it, with row 0 as the truth."""
    agent, rng, errors = (
        rl.Agent(policy, table.shape[1], seed=seed, **options),
        np.random.default_rng(seed),
        np.zeros(len(table)),
    )
    for _ in range(rounds):
        decision = agent.decide()
        yield agent, decision, errors
        reward = noise(rng, table[0, decision.action])
        agent.learn(decision, reward)
        errors = errors + (table[:, decision.action] - reward) ** 2


def coin(rng, mean):
    return float(rng.random() < mean)


def test_confidence_sets_cover_the_truth():
    table, misses, runs = tables(1, "random", 30, 8), 0, 200
    for seed in range(runs):
        rounds = follow(
            rl.UCB(rl.FiniteClass(table, 0.5), delta=0.2),
            table,
            60,
            seed,
            lambda rng, mean: rng.normal(mean, 0.5),
        )
        misses += not all(agent.learner.state.model.within_confidence(0) for agent, _, _ in rounds)
    assert misses <= 0.2 * runs


def test_generalized_ucb_equals_its_twin_and_is_rarely_wide():
    table = tables(2, "random", 12, 6)
    beta, widths = 8 * math.log(12 / 0.05), []
    for _, decision, errors in follow(
        rl.UCB(rl.FiniteClass(table), tuning="theory"), table, 6000, 0, coin, reward_range=(0, 1)
    ):
        kept = table[errors <= errors.min() + beta]
        assert kept[:, decision.action].max() == kept.max()
        widths.append(kept.max() - table[0, decision.action])
    for alpha in (0.2, 0.4, 0.6):
        limit = (4 * beta / alpha**2 + 1) * rl.eluder_dimension(table, alpha, 0).upper
        assert (np.array(widths) > alpha).sum() <= limit
    assert (np.array(widths) > 0.2).any()


def test_oracles_and_thompson_equal_their_twins():
    table = tables(4, "random", 10, 4)
    for agent, _, errors in follow(rl.Thompson(rl.FiniteClass(table, 1)), table, 30, 0, coin):
        weights = np.exp(-errors / 2) / np.exp(-errors / 2).sum()
        assert list(agent.probabilities().values()) == pytest.approx(
            np.bincount(table.argmax(axis=1), weights, 4), abs=1e-4
        )
    policy = rl.SquareCB(rl.FiniteClass(table, oracle="aggregating"), gamma=5)
    for agent, _, errors in follow(policy, table, 30, 0, coin, reward_range=(0, 1)):
        mixed = [-np.log(np.exp(-2 * errors) @ np.exp(-2 * (table - y) ** 2)) / 2 for y in (0, 1)]
        assert list(agent.probabilities().values()) == pytest.approx(
            twins.igw((1 + mixed[0] - mixed[1]) / 2, 5), abs=1e-4
        )


@pytest.mark.parametrize(
    "problem",
    [
        problems.CheatingCode(16),
        problems.Needle(8),
        problems.Structured(tables(5, "random", 40, 10)),
    ],
    ids=lambda p: type(p).__name__,
)
@pytest.mark.parametrize("options", [{}, {"gamma": 20}, {"gamma": 20, "tuning": "theory"}], ids=str)
def test_e2d_regret_stays_under_its_two_terms(problem, options):
    result = rl.simulate(problem, {"p": rl.E2D(problem.models, **options)}, 600, runs=30)
    terms = result.diagnostics["p"]
    slack = terms["dec_term"] + terms["estimation_term"] - result.regret["p"]
    assert slack.mean() > -3 * slack.std() / math.sqrt(30)
    assert slack.mean() < 4 * result.regret["p"].mean()


@pytest.mark.parametrize("sigma", [1.0, None])
def test_e2d_reads_the_cheating_code(sigma):
    problem = problems.CheatingCode(128)
    models = rl.FiniteClass(problem.table, sigma)
    result = rl.simulate(problem, {"e2d": rl.E2D(models), "ucb": rl.UCB(models)}, 4000, runs=30)
    assert result.regret["e2d"].mean() < 0.25 * result.regret["ucb"].mean()
    assert not result.shares["ucb"][:, 128:].any()


TWO = np.array([[0.6, 0.3, 0.1, 0.2], [0.3, 0.7, 0.1, 0.2], [0.2, 0.3, 0.1, 0.5]])


@pytest.mark.parametrize(
    ("truth", "sigma", "stated", "horizon"),
    [
        ([0.5, 0.3, 0.9, 0.2], 0.3, 0.3, 10_000),
        (1, 1.0, 0.05, 10_000),
        ([0.6, 0.3, 0.9, 0.2], 0.2, 0.2, 400_000),
    ],
    ids=["wrong class", "understated noise", "wrong only where it never looks"],
)
def test_e2d_recovers(truth, sigma, stated, horizon):
    result = rl.simulate(
        problems.Structured(TWO, truth, sigma),
        {"p": rl.E2D(rl.FiniteClass(TWO, stated))},
        horizon,
        runs=12,
    )
    late = (result.curves["p"][:, -1] - result.curves["p"][:, -11]) / (horizon / 10)
    assert late.max() < 0.05


def test_a_table_of_losses_is_flipped_with_the_rewards():
    problem = problems.Structured(TWO + [0, 0, 1, 0], sigma=0.1, losses=True)
    assert rl.simulate(problem, {"p": rl.E2D(problem.models)}, 500).regret["p"].max() < 10


@pytest.mark.parametrize("rule", [rl.E2D, rl.Thompson])
def test_one_wild_model_costs_little(rule):
    table = np.random.default_rng(0).random((30, 12))
    problem = rl.problems.Gaussian(table[0], 0.3)
    wild = np.vstack([table, np.linspace(1e3, 1e7, 12)])
    policies = {"tame": rule(rl.FiniteClass(table)), "wild": rule(rl.FiniteClass(wild))}
    regret = rl.simulate(problem, policies, 1000, 40).regret
    extra = regret["wild"] - regret["tame"]
    # Refuting it takes one round, and the noise estimate settles in a few more.
    assert extra.mean() < 10 + 4 * extra.std() / math.sqrt(len(extra))
