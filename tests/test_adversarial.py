"""Regret on the standard sequences, linear bandits, and measures of easy data."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import linprog

import regretless as rl
from regretless import problems
from regretless.numerics.chasing import MAXIMUM, start_chaser
from regretless.spaces.barriers import geometry


def regrets(problem, policy, runs=10, **options):
    return rl.simulate(problem, {"p": policy}, runs=runs, **options).regret["p"]


def test_baselines_have_the_regret_that_theory_predicts():
    """On constant losses UCB1's pulls solve its index equation, and Exp3's decay geometrically."""
    const, level = problems.Sequence("const"), math.sqrt(2 * math.log(1e5))
    pulls = 1000.0
    for _ in range(20):
        pulls = (level / (0.1 + level / math.sqrt(1e5 - 9 * pulls))) ** 2
    assert regrets(const, rl.UCB(), 1)[0] == pytest.approx(0.9 * pulls, rel=0.01)
    found = regrets(const, rl.Exp3(tuning="theory", horizon=100_000), 30)
    assert found.mean() == pytest.approx(math.log(10) / math.sqrt(2 * math.log(10) / 1e6), rel=0.25)


@pytest.mark.parametrize(
    ("policy", "sequence"),
    [
        (rl.BroadOMD("variance"), "lowvar"),
        (rl.BroadOMD("small-loss"), "small"),
        *(
            (p, "const")
            for p in (
                rl.BroadOMD("best-path"),
                rl.BroadOMD(),
                rl.RecencyOMD(),
                rl.MinorityOMD(),
                rl.Adaptive(),
            )
        ),
    ],
    ids=str,
)
def test_each_policy_halves_exp3s_regret_on_its_own_sequence(policy, sequence):
    problem = problems.Sequence(sequence)
    assert regrets(problem, policy).mean() < 0.5 * regrets(problem, rl.Exp3()).mean()


@pytest.mark.parametrize("policy", [rl.Exp3(), rl.TsallisINF()], ids=repr)
def test_with_no_range_baselines_measure_gaps_against_the_noise_and_not_the_jackpot(policy):
    problem = problems.Revenue(4)
    found, chance = (regrets(problem, who, 40) for who in (policy, rl.Uniform()))
    saved = 0.75 * chance - found  # At the paper's rate they keep over nine tenths.
    assert saved.mean() > 3 * saved.std() / math.sqrt(len(saved))


def test_the_lower_bound_adversary_forces_root_k_v():
    for arms, active in ((5, 2000), (5, 32_000), (20, 32_000)):
        found = regrets(problems.LowerBound(arms, active), rl.Adaptive(), 60)
        assert 0.1 < found.mean() / math.sqrt(arms * active) < 0.5


def test_tracking_follows_a_changing_leader():
    values = np.random.default_rng(0).normal(10, 0.5, (20_000, 5))
    values[np.arange(20_000), np.arange(20_000) // 4000] -= 3
    clean = rl.simulate(
        problems.Table(values, losses=True), {"t": rl.Tracking(), "u": rl.UCB()}, runs=5
    )
    leaders = (clean.rounds - 1) // 4000
    assert clean.shares["t"][np.arange(len(leaders)), leaders][-100:].mean() > 0.93
    assert clean.tracking_regret["t"].mean() < 0.05 * 3 * 20_000


def test_tracking_does_not_take_rare_clicks_for_spikes():
    problem = problems.Bernoulli([0.005, 0.02, 0.005])
    assert regrets(problem, rl.Tracking(), 20, horizon=50_000).mean() < 0.4 * 500


BODIES = [
    rl.Ball(3, radius=2),
    rl.Box([0, -1, 5], [1, 2, 9]),
    rl.Simplex(3),
    rl.Polytope(np.vstack([-np.eye(3), [1, 2, 1]]), [0, 0, 0, 1]),
]


@pytest.mark.parametrize("body", BODIES, ids=lambda body: type(body).__name__)
def test_scrible_is_feasible_and_gains_from_every_prediction(body):
    loss, rng = np.array([0.3, -0.2, 0.1]), np.random.default_rng(0)
    agent = rl.Agent(rl.Scrible(learning_rate=0.08), body, seed=0, losses=True)
    for t in range(1500):
        decision = agent.decide()
        body.locate(decision.action)
        assert decision.measure == "mass"
        agent.learn(decision, (-1) ** (t // 300) * loss @ decision.action + rng.normal(0, 0.1))
    problem = problems.LinearLosses([loss], body, hold=10_000)
    plain = regrets(problem, rl.Scrible(None), 4).mean()
    for prediction in ("gradient", "projection", "chasing"):
        assert 0 < regrets(problem, rl.Scrible(prediction), 1).mean() < 0.4 * plain


@pytest.mark.parametrize("body", BODIES, ids=lambda body: type(body).__name__)
def test_barriers_invert_their_gradient_and_give_unbiased_estimates(body):
    shape, theta, x = geometry(body), np.array([2.0, -3.0, 0.5]), np.zeros(3)
    barrier = {
        rl.Ball: lambda x: -np.log(1 - x @ x),
        rl.Box: lambda x: -np.log(1 - x * x).sum(),
        rl.Simplex: lambda x: -np.log(x).sum(),
        rl.Polytope: lambda x: (
            -np.log(body.bounds - body.matrix @ (shape.centre + shape.sides * x)).sum()
        ),
    }[type(body)]
    shape.barrier.invert(theta, x)
    steps, duals = np.zeros((2, shape.axes, 3))
    for i in range(shape.axes):
        shape.barrier.axis(x, i, steps[i], duals[i])
        up, down = barrier(x + 1e-4 * steps[i]), barrier(x - 1e-4 * steps[i])
        assert (up - down) / 2e-4 == pytest.approx(theta @ steps[i], abs=2e-3)
        assert (up + down - 2 * barrier(x)) / 1e-8 == pytest.approx(1, abs=1e-3)
    loss = np.array([0.3, -0.2, 0.1])
    estimates = [
        shape.axes * (loss @ (x + s * step)) * s * dual
        for step, dual in zip(steps, duals, strict=True)
        for s in (-1, 1)
    ]
    assert steps @ np.mean(estimates, axis=0) == pytest.approx(steps @ loss)


def test_scrible_equals_its_twin_on_the_ball():
    agent, rng = (
        rl.Agent(
            rl.Scrible(learning_rate=0.02, tuning="theory"),
            rl.Ball(3),
            seed=0,
            losses=True,
            reward_range=(-1, 1),
        ),
        np.random.default_rng(0),
    )
    total, m = np.zeros(3), np.zeros(3)
    for _ in range(200):
        theta = -0.02 * (total + m)
        x = theta / (1 + math.sqrt(1 + theta @ theta))
        hessian = 2 * np.eye(3) / (1 - x @ x) + 4 * np.outer(x, x) / (1 - x @ x) ** 2
        decision = agent.decide()
        w, step = decision.action, decision.action - x
        assert step @ hessian @ step == pytest.approx(1, abs=1e-6)
        loss = w @ ([0.4, 0, -0.2] + rng.uniform(-0.1, 0.1, 3))
        agent.learn(decision, loss)
        total += m + 3 * (loss - w @ m) * hessian @ step
        m += (loss - w @ m) * w / 4


def test_chasing_finds_the_shortest_paths_that_an_lp_finds():
    """In the 1-norm, which is dual to a box's, each direction's problem is a linear program."""
    rng, chaser, m = np.random.default_rng(1), start_chaser(2, MAXIMUM, 3, 2, 3000), np.zeros(2)
    normals, levels = rng.normal(size=(3, 2)), rng.normal(size=3)
    for w, c in zip(normals, levels, strict=True):
        chaser.chase(m, w, c, 100.0)
    moves = np.kron(np.eye(3) - np.eye(3, k=-1), np.eye(2))
    on_slices = np.hstack([np.kron(np.eye(3), np.ones(2)) * normals.ravel(), np.zeros((3, 6))])
    lengths = np.block([[moves, -np.eye(6)], [-moves, -np.eye(6)]])
    ends = [
        linprog(
            [0] * 4 + list(-q) + [1] * 6, lengths, np.zeros(12), on_slices, levels, (None, None)
        ).x[4:6]
        for q in chaser.directions
    ]
    assert m == pytest.approx(np.mean(ends, axis=0), abs=1e-2)
    assert m @ normals[-1] == pytest.approx(levels[-1])


def test_describe_losses_by_hand():
    found = rl.describe_losses([[0.1, 0.5], [0.3, 0.9], [0.2, 0.4]])
    measures = (
        found.best_loss,
        found.best_variance,
        found.best_path,
        found.total_path,
        found.max_path,
        found.gap,
    )
    assert measures == pytest.approx((0.6, 0.02, 0.4, 1.8, 1.4, 0.2))
    held, repeated = (
        rl.describe_losses([[1, 2], [5, 3]], hold=3),
        rl.describe_losses([[1, 2]] * 3 + [[5, 3]] * 3),
    )
    assert (held.best_variance, held.total_path, held.bounds[2].value) == (
        repeated.best_variance,
        repeated.total_path,
        repeated.bounds[2].value,
    )


def test_advice_depends_on_whether_the_leader_changes():
    noise = np.random.default_rng(0).random((4000, 3))
    assert rl.describe_losses(noise + [0, 0.1, 0.1]).advice[0] == "adaptive"
    assert (
        rl.describe_losses(noise + np.repeat(np.eye(3)[[0, 1, 2, 0]], 1000, axis=0)).advice[0]
        == "tracking"
    )


def test_every_named_sequence_is_in_range_and_has_a_best_arm():
    names = [
        "iid",
        "const",
        "close",
        "small",
        "lowvar",
        "hard",
        "phases",
        "flip",
        "sine",
        "switch",
        "late",
    ]
    for name, vary in itertools.product(names, (False, True)):
        assert (
            regrets(problems.Sequence(name, 3, vary=vary), rl.Uniform(), 2, horizon=3000).min() > 0
        )
    for name in ("const", "rotate", "switch", "noisy", "flip"):
        assert np.isfinite(
            regrets(problems.LinearSequence(name), rl.Scrible(), 2, horizon=500)
        ).all()
