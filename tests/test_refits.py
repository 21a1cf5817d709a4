"""Refits: their maths, and that it does not matter who does them or when."""

import threading

import numpy as np
import pytest

import regretless as rl
from regretless.base import background
from regretless.models import batch, refits
from regretless.models.fit import Form, start_fit
from regretless.models.model import Request
from regretless.models.per_arm import ArmRegressions
from regretless.numerics import ridge
from regretless.numerics.state import statistics
from regretless.simulation import block
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task

pytestmark = pytest.mark.xdist_group("linear")


@pytest.fixture
def lag(monkeypatch):
    """Makes every refit take effect this many rewards after it falls due."""

    def fix(rewards):
        monkeypatch.setattr(block, "LONGEST_LAG", rewards)
        monkeypatch.setattr(refits, "PACE", 1e12)
        monkeypatch.setattr(refits, "LONGEST_LAG", rewards)

    return fix


@pytest.fixture
def threads(monkeypatch):
    """The thread of each refit that is done."""
    found, real = [], ArmRegressions.refit
    monkeypatch.setattr(
        ArmRegressions, "refit", lambda m: (found.append(threading.get_ident()), real(m))
    )
    return found


def new(**options):
    return rl.Agent(rl.SquareCB(rl.Linear()), list("abc"), seed=0, durable=False, **options)


def step(agent, t):
    """Categories appear, and actions come and go, so that lags have changes of shape in them."""
    if t % 37 == 36:
        (agent.remove_action if "d" in agent.actions else agent.add_action)("d")
    context = {"x": np.sin(t), "kind": f"k{t // 7}"}
    decision = agent.decide(context)
    agent.learn(decision, context["x"] * (decision.action == "a") + t % 5 / 10)
    return decision.action, decision.probability


@pytest.mark.parametrize(
    ("size", "linked", "rows"), [(6, 0, 40), (70, 9, 30), (260, 20, 40), (260, 0, 400)]
)
def test_a_batch_fit_equals_its_twin(size, linked, rows):
    rng = np.random.default_rng(size)
    x, y, weight = rng.normal(size=(rows, size)), rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    arms, groups = rng.integers(2, size=rows), 1 * (np.arange(size) >= max(linked, 1))
    square, diagonal = np.eye(linked) + 0.3, rng.uniform(1, 9, size - linked)
    fit = start_fit(Task(Arms(3)), Request(None), Form(None, None, None, raw=True), 3, size, 2)
    prior = batch.Prior(square, diagonal, groups, np.zeros(2))
    evidence = batch.fit_afresh(fit, x, y, weight, arms, prior, y)

    def posteriors(strengths):
        precision = np.diag(np.r_[np.zeros(linked), diagonal])
        precision[:linked, :linked] = square
        precision /= strengths[groups]
        parts = [x.T * weight * (arms == arm) for arm in range(3)]
        covariances = np.linalg.inv([part @ x + precision for part in parts])
        means = np.array([c @ part @ y for c, part in zip(covariances, parts, strict=True)])
        return precision, covariances, means, weight @ (y * (y - (x * means[arms]).sum(axis=1)))

    precision, covariances, means, residual = posteriors(np.ones(2))
    freedom = sum(1 - (c @ precision).diagonal() for c in covariances)
    energy = (means * (means @ precision)).sum(axis=0) * weight.sum() / residual
    strengths = (np.bincount(groups, energy) + 2) / (np.bincount(groups, freedom) + 2)
    precision, covariances, means, residual = posteriors(strengths)
    assert fit.strengths == pytest.approx(strengths)
    assert fit.weights == pytest.approx(means, abs=1e-9)
    for factor, covariance in zip(fit.factor, covariances, strict=True):
        assert ridge.variance(factor, x[0]) == pytest.approx(x[0] @ covariance @ x[0])
    volume = -np.linalg.slogdet(covariances @ precision)[1].sum()
    assert evidence == pytest.approx(-0.5 * (volume + weight.sum() * np.log(residual)))


def test_a_job_changes_nothing_and_gives_the_same_however_late_it_runs(lag):
    lag(500)
    agent = new()
    for t in range(20):
        agent.learn(agent.decide([np.sin(t)]), t % 3)
    runner, results = agent.learner.chooser.runner, []
    job = refits.RefitJob(runner.state, runner.refitted)
    for _ in range(2):
        before, target = agent.estimates([1.0]), runner.policy.begin(runner.task)
        job.run(target)
        assert agent.estimates([1.0]) == before
        results.append(statistics(target))
        agent.learn(agent.decide([5.0]), 9)
    np.testing.assert_equal(*results)
    assert results[0]["model.basis.inverse"] > 0


def test_a_refit_ends_as_if_it_had_taken_no_time(lag):
    rng = np.random.default_rng(0)
    table = {
        "action": rng.choice(list("abc"), 2400),
        "reward": rng.random(2400),
        "x": rng.random(2400),
    }
    ends = []
    for rewards in (1, 3):
        lag(rewards)
        agent = new()
        agent.warm_start(rl.read_log(table, context=["x"]))
        ends.append(statistics(agent.learner.state))
    np.testing.assert_equal(*ends)


def test_refits_are_off_the_calling_thread_and_their_timing_changes_nothing(
    lag, threads, monkeypatch
):
    lag(9)
    hurried, patient = new(), new()
    expected = [step(hurried, t) for t in range(200)]
    assert [(step(patient, t), background.wait())[0] for t in range(200)] == expected
    assert len(threads) > 12
    assert threading.get_ident() not in threads
    monkeypatch.setattr(background, "start", lambda work, owner: False)
    alone = new()
    assert [step(alone, t) for t in range(200)] == expected


@pytest.mark.parametrize("where", ["file", "store"])
def test_a_restart_is_exact_at_every_point_of_a_lag(where, lag, tmp_path):
    lag(9)
    steady, restarted = new(), new(store=tmp_path / "a.db" if where == "store" else None)
    for t in range(90):
        assert step(restarted, t) == step(steady, t)
        restarted.close()
        restarted = (
            restarted.copy() if where == "file" else rl.Agent.open(tmp_path / "a.db", durable=False)
        )


def test_workers_on_a_store_do_each_refit_once(lag, threads, tmp_path):
    lag(3)
    alone = new()
    expected = [step(alone, t) for t in range(200)]
    background.wait()
    once, workers = len(threads), [new(store=tmp_path / "a.db") for _ in range(3)]
    assert [step(workers[t % 3], t) for t in range(200)] == expected
    for worker in workers:
        worker.close()
    assert len(threads) == 2 * once
    assert not list(tmp_path.glob("*refit*"))


def test_a_lease_that_is_never_given_back_only_delays_a_refit(lag, threads, tmp_path):
    lag(1)
    agent = new(store=tmp_path / "a.db")
    with agent._ledger.log.shelf().lease(4, 0):
        for t in range(5):
            step(agent, t)
        assert len(threads) == 1


def test_simulate_and_an_agent_install_refits_alike():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2500, 3))
    labels, agent, earned = (
        features.argmax(axis=1),
        rl.Agent(rl.SquareCB(rl.Linear()), 3, seed=4, reward_range=(0, 1)),
        0,
    )
    agent.learner._admit(features[0])  # A simulation knows from the start that there are contexts.
    for x, label in zip(features, labels, strict=True):
        decision = agent.decide(x)
        agent.learn(decision, decision.action == label)
        earned += decision.action == label
    problem = rl.problems.Classification(features, labels, shuffle=False)
    result = rl.simulate(problem, {"p": agent.policy}, runs=1, seed=4, reward_range=(0, 1))
    assert result.mean_reward["p"][0] == earned / 2500


def test_a_refit_that_fails_leaves_the_last_fit(make, monkeypatch):
    def fail(model):
        raise np.linalg.LinAlgError("singular")

    agent = make(rl.SquareCB(rl.Linear()), "abc")
    with monkeypatch.context() as patch:
        patch.setattr(ArmRegressions, "refit", fail)
        with pytest.warns(UserWarning, match="last fit stands"):
            [step(agent, t) for t in range(20)]
    for t in range(20, 300):
        step(agent, t)
    assert agent.diagnostics()["rewards"] == 300
    assert agent.estimates({"x": 1})["a"] > agent.estimates({"x": -1})["a"] + 1
