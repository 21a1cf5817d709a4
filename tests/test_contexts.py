"""Contexts as users have them, and the regressions behind them."""

import math
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import linear_model
from sklearn.linear_model import LogisticRegression, PoissonRegressor, SGDRegressor
from sklearn.tree import DecisionTreeRegressor

import regretless as rl
from regretless import problems
from regretless.features import encoder


def accuracy(agent, contexts, best, rounds, last=200):
    rng, right = np.random.default_rng(0), []
    for t in range(rounds):
        context = contexts(rng, t)
        decision = agent.decide(context)
        right.append(decision.action == best(context, t))
        agent.learn(decision, 5 * right[-1] + 100 + rng.normal(0, 0.3))
    return np.mean(right[-last:])


def feed(agent, features, rewards, actions=0):
    table = {f"x{j}": column for j, column in enumerate(features.T)}
    agent.warm_start(
        rl.read_log(
            table | {"action": actions + 0 * rewards, "reward": rewards}, context=list(table)
        )
    )
    return lambda x, arm=0: agent.estimates(dict(zip(table, x, strict=True)))[arm]


@pytest.mark.parametrize("oracle", ["ridge", "vovk-azoury-warmuth"])
def test_ridge_stays_exact_on_unscaled_collinear_features(oracle):
    rng = np.random.default_rng(0)
    base = rng.normal(1e4, 1e3, 50_000)
    features = np.column_stack(
        [base, base + rng.normal(0, 1e-2, 50_000), rng.normal(0, 1e-3, 50_000)]
    )
    rewards = features @ [1e-3, 2e-3, 50] + rng.normal(size=50_000)
    predict = feed(
        rl.Agent(rl.Thompson(rl.Linear(ridge=2, standardise=False, oracle=oracle)), 2),
        features,
        rewards,
    )
    design = np.vstack([np.column_stack([np.ones(50_000), features]), math.sqrt(2) * np.eye(4)])
    weights = np.linalg.lstsq(design, np.append(rewards, np.zeros(4)), rcond=None)[0]
    for x in features[:5]:
        leverage = np.sum(np.linalg.solve(np.linalg.qr(design, mode="r").T, [1, *x]) ** 2) * (
            oracle != "ridge"
        )
        assert predict(x) == pytest.approx([1, *x] @ weights / (1 + leverage), rel=1e-8)


def test_the_default_linear_model_agrees_with_least_squares():
    rng = np.random.default_rng(0)
    features = rng.normal([1.7e9, 0, 5], [1e4, 1e-4, 1], (6000, 3))
    rewards = (features - features.mean(axis=0)) @ [1e-4, 1e4, -1] + rng.normal(300, 1, 6000)
    predict = feed(rl.Agent(rl.Thompson(rl.Linear()), 2), features, rewards)
    design = np.column_stack(
        [np.ones(6000), (features - features.mean(axis=0)) / features.std(axis=0)]
    )
    fitted = design @ np.linalg.lstsq(design, rewards, rcond=None)[0]
    assert [predict(x) for x in features[:20]] == pytest.approx(fitted[:20], abs=0.01)


def test_linucb_equals_its_twin():
    agent, rng = (
        rl.Agent(rl.UCB(rl.Linear(sigma=0.3), tuning="theory"), 3, seed=0, reward_range=(-2, 2)),
        np.random.default_rng(0),
    )
    grams, moments = np.array([np.eye(3)] * 3), np.zeros((3, 3))
    for t in range(150):
        context = rng.uniform(-1, 1, 2)
        x, decision = np.append(1, context), agent.decide(context)
        radii = 0.3 * np.sqrt(np.linalg.slogdet(grams)[1] + 2 * math.log(20)) + 4
        index = np.einsum("aij,aj,i->a", np.linalg.inv(grams), moments, x) + radii * np.sqrt(
            np.linalg.inv(grams) @ x @ x
        )
        assert index[decision.action] == pytest.approx(index.max())
        reward = context[t % 2] * (decision.action - 1)
        agent.learn(decision, reward)
        grams[decision.action] += np.outer(x, x)
        moments[decision.action] += reward * x


def test_the_logistic_model_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 3))
    clicks = 1.0 * (rng.random(6000) < 1 / (1 + np.exp(2 - features @ [1.5, -1, 0])))
    predict = feed(rl.Agent(rl.Thompson(rl.GLM()), 2), features, clicks)
    expected = LogisticRegression(C=100).fit(features, clicks).predict_proba(features[:30])[:, 1]
    assert [predict(x) for x in features[:30]] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("rule", [rl.EpsilonGreedy, rl.UCB, rl.Thompson, rl.SquareCB])
@pytest.mark.parametrize("models", [rl.Linear(), rl.GLM(), rl.Kernel(32)], ids=repr)
def test_every_rule_works_with_every_regression(rule, models):
    problem = problems.Contextual(3, 3, click_rate=0.4)
    result = rl.simulate(problem, {"p": rule(models), "u": rl.Uniform()}, 3000, runs=3)
    assert result.regret["p"].mean() < 0.45 * result.regret["u"].mean()


def test_the_flagship_learns_what_a_line_cannot_and_ignores_noise_columns():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4000, 8))
    problem = problems.Classification(
        features, np.where(features[:, 0] * features[:, 1] > 0, "same", "apart")
    )
    result = rl.simulate(
        problem, {"kernel": rl.SquareCB(), "linear": rl.SquareCB(rl.Linear())}, runs=2
    )
    assert result.mean_reward["kernel"].min() > 0.82
    assert result.mean_reward["linear"].max() < 0.6


FORMS = {
    "dict": lambda row: row,
    "nested": lambda row: {"user": row, "tags": [row["city"]]},
    "pandas": pd.Series,
    "polars": lambda row: pl.DataFrame([row]),
}


@pytest.mark.parametrize("form", FORMS)
def test_contexts_in_every_form(form):
    agent, rng, right = rl.Agent(rl.SquareCB(), ["x", "y"], seed=0), np.random.default_rng(0), []
    for _ in range(500):
        row = {
            "city": str(rng.choice(["Köln", "Oslo"])),
            "age": None if rng.random() < 0.3 else 40.0 + rng.normal(),
            "vip": bool(rng.integers(2)),
        }
        decision = agent.decide(FORMS[form](row))
        right.append((decision.action == "x") == (row["city"] == "Oslo" or row["age"] is None))
        agent.learn(decision, right[-1])
    assert np.mean(right[-150:]) > 0.95


@pytest.mark.parametrize("models", [None, rl.Linear()], ids=repr)
def test_keys_and_categories_may_appear_at_any_time(models):
    def contexts(rng, t):
        if t < 100:
            return None
        extra = {"late": rng.normal(1e6, 10), "kind": "pq"[rng.integers(2)]} if t > 2500 else {}
        return {"early": rng.normal()} | extra

    def best(context, t):
        return 0 if t <= 2500 else 2 if context["kind"] == "q" else int(context["late"] > 1e6)

    assert accuracy(rl.Agent(rl.SquareCB(models), 3, seed=0), contexts, best, 9000) > 0.85


def test_what_was_learnt_without_contexts_survives_their_arrival():
    agent = rl.Agent(rl.SquareCB(), 4, seed=0)
    assert accuracy(agent, lambda rng, t: {}, lambda context, t: 3, 300) > 0.95
    assert (
        accuracy(agent, lambda rng, t: {"x": rng.normal()}, lambda context, t: 3, 30, last=30) > 0.9
    )
    assert isinstance(agent.policy.models, rl.Blend)


def test_a_column_of_distinct_values_stays_small():
    agent = rl.Agent(rl.SquareCB(rl.Linear()), 2, seed=0)
    score = accuracy(
        agent,
        lambda rng, t: {"user": f"u{t}", f"key{t}": 1, "x": rng.normal()},
        lambda c, t: int(c["x"] > 0),
        3000,
    )
    assert agent.learner.chooser.task.features <= encoder.OWN_COLUMNS + encoder.HASHED_COLUMNS + 10
    assert score > 0.85


@pytest.mark.parametrize(
    "models", [rl.Linear(half_life=100), rl.Kernel(32, half_life=100)], ids=repr
)
def test_forgetting_follows_a_change(models):
    agent = rl.Agent(rl.SquareCB(models), 2, seed=0)
    assert (
        accuracy(
            agent,
            lambda rng, t: rng.normal(size=2),
            lambda x, t: int((x[0] > 0) != (t > 5000)),
            5800,
        )
        > 0.85
    )


def test_a_new_action_starts_warm_even_with_new_features():
    shop = {
        "a": {"colour": "red", "size": 1},
        "b": {"colour": "blue", "size": 2},
        "c": {"colour": "red", "size": 3},
    }
    agent, rng = (
        rl.Agent(rl.SquareCB(rl.Linear()), shop, seed=0, floor=0.05),
        np.random.default_rng(0),
    )

    def run(rounds):
        for _ in range(rounds):
            likes = str(rng.choice(["red", "blue"]))
            decision = agent.decide({"likes": likes})
            item = shop[decision.action]
            agent.learn(
                decision,
                (item["colour"] == likes) + 2 * (item["colour"] == "gold") + 0.1 * item["size"],
            )

    run(600)
    before = agent.estimates({"likes": "red"})
    shop |= {"d": {"colour": "blue", "size": 4}, "e": {"colour": "gold", "size": 2}}
    agent.add_action("d", shop["d"])
    assert agent.probabilities({"likes": "blue"})["d"] > 0.8
    agent.add_action("e", shop["e"])
    assert {name: agent.estimates({"likes": "red"})[name] for name in before} == pytest.approx(
        before
    )
    run(400)
    assert agent.probabilities({"likes": "red"})["e"] > 0.7


@pytest.mark.parametrize("rule", [rl.SquareCB, rl.EpsilonGreedy])
@pytest.mark.parametrize(
    "regressor",
    [SGDRegressor(), DecisionTreeRegressor(max_depth=3), linear_model.BayesianLinearRegression()],
    ids=lambda r: type(r).__name__,
)
def test_your_own_regressor_learns_is_left_alone_and_is_rebuilt(rule, regressor, tmp_path):
    before, rng, right = repr(vars(regressor)), np.random.default_rng(0), []
    agent = rl.Agent(rule(regressor), 2, seed=0)
    for _ in range(400):
        x = rng.normal(size=2)
        decision = agent.decide(x)
        right.append(decision.action == (x[0] > 0))
        agent.learn(decision, right[-1] - 0.5)
    assert np.mean(right[-150:]) > 0.8
    assert repr(vars(regressor)) == before
    agent.save(tmp_path / "own.rl")
    with pytest.raises(ValueError, match="policy="):
        rl.Agent.load(tmp_path / "own.rl")
    assert rl.Agent.load(tmp_path / "own.rl", rule(regressor)).probabilities(
        x
    ) == agent.probabilities(x)


def test_batches_equal_single_calls():
    frame = pd.DataFrame({"x": np.linspace(-1, 1, 40), "kind": ["a", "b"] * 20})
    single, batched = (rl.Agent(rl.SquareCB(), 3, seed=0) for _ in range(2))
    for _ in range(3):
        decisions = [single.decide(row) for _, row in frame.iterrows()]
        assert batched.decide_many(frame) == decisions
        rewards = frame["x"] * [d.action for d in decisions]
        for decision, reward in zip(decisions, rewards, strict=True):
            single.learn(decision, reward)
        batched.learn_many([d.id for d in decisions], rewards)


def test_the_caller_may_reuse_their_context():
    agents, buffer = [rl.Agent(rl.Auto(), 2, seed=0) for _ in range(2)], np.zeros(2)
    for t in range(30):
        buffer[:] = t, -t % 3
        decisions = agents[0].decide(buffer), agents[1].decide(buffer.copy())
        buffer[:] = 99
        for agent, decision in zip(agents, decisions, strict=True):
            agent.learn(decision, t)
    assert agents[0].estimates(buffer) == agents[1].estimates(buffer)


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ([1.0, 2.0, 3.0], "has 3 numbers"),
        ([math.inf, 0], "finite"),
        ({"x": 1}, "arrays of 2"),
        ("text", "dict or a 1-D"),
        ([[1, 2]], "dict or a 1-D"),
    ],
)
def test_bad_contexts_are_refused(context, message):
    agent = rl.Agent(rl.SquareCB(), 2)
    agent.decide([0.0, 1.0])
    with pytest.raises((ValueError, TypeError), match=message):
        agent.decide(context)
    agent.decide([math.nan, 1])
    assert agent.diagnostics()["decisions"] == 2


def test_zero_ridge_is_refused():
    with pytest.raises(ValueError, match="ridge=0"):
        rl.Linear(ridge=0)


VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(-1e90, 1e90),
    st.just(math.nan),
    st.integers(-9, 9),
    st.text(max_size=2),
)


@given(
    st.lists(
        st.tuples(
            st.one_of(st.none(), st.dictionaries(st.sampled_from("abc"), VALUES)),
            st.floats(-1e6, 1e6),
        ),
        min_size=10,
        max_size=25,
    )
)
def test_any_stream_of_contexts_keeps_probabilities_valid(rounds):
    agent = rl.Agent(rl.SquareCB(), 3, seed=0)
    for context, reward in rounds:
        decision = agent.decide(context)
        assert 0 < decision.probability <= 1
        agent.learn(decision, reward)
    assert agent.copy().probabilities(context) == agent.probabilities(context)


def test_a_batch_regressor_refits_off_the_calling_thread_and_takes_effect_on_time():
    release, fits = threading.Event(), []

    class Mean:
        def fit(self, inputs, rewards):
            if len(rewards) == 64:
                assert release.wait(30)
            fits.append(len(rewards))
            self.value = len(rewards)
            return self

        def predict(self, inputs):
            return [self.value] * len(inputs)

    agent, found = rl.Agent(rl.EpsilonGreedy(Mean()), 1), {}
    for count in range(1, 73):
        agent.learn(agent.decide([count]), count % 2)
        if count == 71:  # The calls since the 64th have not waited for its refit.
            release.set()
        found[count] = agent.estimates([0])[0]
    assert (found[71], found[72]) == (32, 64)
    fits.clear()
    assert agent.copy().estimates([0]) == {0: 64}
    assert fits == [64]


def test_a_failing_regressor_neither_blocks_nor_double_counts(tmp_path):
    agent = rl.Agent(rl.SquareCB(PoissonRegressor()), 1, store=tmp_path / "a.db", durable=False)
    agent.learn_many(agent.decide_many([[t] for t in range(80)]), [1] * 20 + [-1] * 60)
    with pytest.warns(UserWarning, match="last fit stands"):
        assert agent.estimates([3]) == {0: pytest.approx(1, abs=0.01)}
    assert agent.diagnostics() == {"decisions": 80, "rewards": 80}
    with pytest.raises(ValueError, match="alpha=1.0, not 5"):
        rl.Agent(rl.SquareCB(PoissonRegressor(alpha=5)), 1, store=tmp_path / "a.db")


def test_refused_and_read_only_calls_fix_no_shape_and_odd_values_can_be_saved():
    agent = rl.Agent(rl.SquareCB(), 2)
    with pytest.raises(ValueError, match="one length"):
        agent.decide_many([[1, 2], [1, 2, 3]])
    agent.probabilities([1, 2])
    agent.learn(agent.decide({"id": 2**70, "q": "caf\udce9"}), 1)
    agent.decide({"id": 2**70})
    assert len(agent.copy().open_decisions()) == 1


def test_without_an_intercept_rewards_are_strictly_linear():
    agent = rl.Agent(rl.UCB(rl.Linear(intercept=False, ridge=1e-9)), rl.Vectors([[1.0], [3.0]]))
    agent.learn(agent.decide(allowed=[0]), 2.0)
    assert agent.estimates() == pytest.approx({0: 2, 1: 6})


class Fixed:
    """A problem of one's own, from a function for the context and one for the means."""

    def __init__(self, space, context, means, best=None, noise=0.0):
        self.space, self.means, self.best, self.noise = space, means, best, noise
        if context:
            self.context = context

    def reward(self, t, context, action, rng):
        means = self.means(t, context)
        return rng.normal(means(action) if callable(means) else means[action], self.noise)


@pytest.mark.parametrize("rule", [rl.SquareCB, rl.UCB, rl.Thompson])
def test_a_steady_arm_does_not_end_exploration(rule):
    problem = Fixed(3, lambda t, rng: {"x": rng.normal()}, lambda t, c: [c["x"], -c["x"], 0.5])
    # Settling on the steady arm costs 0.4 a round, and missing one other arm 0.2.
    assert (
        rl.simulate(problem, {"p": rule(None if rule is rl.SquareCB else rl.Linear())}, 600, 12)
        .regret["p"]
        .max()
        < 60
    )


def test_a_simulation_learns_categories_that_appear_late():
    problem = Fixed(
        2,
        lambda t, rng: {"k": "a" if t < 1500 else "bc"[rng.integers(2)]},
        lambda t, c: [c["k"] != "c", c["k"] == "c"],
    )
    assert rl.simulate(problem, {"p": rl.SquareCB()}, 2500, 2).regret["p"].max() < 100


def test_runs_with_categories_of_their_own_are_refused():
    problem = Fixed(2, lambda t, rng: {"k": names[-1]}, lambda t, c: [0, 1])
    names = []
    problem.start = lambda rng: names.append(f"run {len(names)}")
    with pytest.raises(ValueError, match="another run's lacked"):
        rl.simulate(problem, rl.SquareCB(), 200, 1)


def test_a_narrow_curve_is_followed_across_the_interval():
    problem = Fixed(
        rl.Interval(0, 1),
        lambda t, rng: {"u": rng.uniform(0.1, 0.9)},
        lambda t, c: lambda a: math.exp(-0.5 * ((a - c["u"]) / 0.12) ** 2),
        lambda t, c: c["u"],
        noise=0.1,
    )
    # A shift that is wrong on a quarter of the contexts costs about 0.2 a round.
    assert rl.simulate(problem, {"p": rl.SquareCB()}, 1500, 8).regret["p"].max() < 150


def test_regret_on_a_moving_curve_is_against_a_fixed_action():
    problem = Fixed(
        rl.Interval(0, 1), None, lambda t, c: lambda a: a if t % 2 else 1 - a, lambda t, c: t % 2
    )
    result = rl.simulate(problem, {"p": rl.Uniform()}, 400, 1)
    assert result.tracking_regret["p"] - result.regret["p"] == pytest.approx(200)
