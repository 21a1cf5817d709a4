"""Users' own models, as they really come: classifiers, trained ones, and pipelines."""

import numpy as np
import pytest
from river import compose, forest, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import regretless as rl

BY_NAME = {
    "scikit-learn": make_pipeline(
        make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["x"])), Ridge()
    ),
    "River": compose.Select("city")
    | preprocessing.OneHotEncoder()
    | linear_model.BayesianLinearRegression(),
}


def play(model, rounds, chances=(0.9, 0.1), **options):
    agent, rng = rl.Agent(rl.SquareCB(model), 2, seed=0, **options), np.random.default_rng(0)
    for _ in range(rounds):
        city = rng.integers(2)
        decision = agent.decide({"city": ("Oslo", "Rome")[city], "x": rng.normal()})
        agent.learn(decision, rng.random() < chances[int(decision.action != city)])
    return agent


@pytest.mark.parametrize("losses", [False, True])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), linear_model.LogisticRegression()], ids=type
)
def test_a_classifier_predicts_chances_and_not_labels(model, losses):
    estimates = play(model, 300, (0.3, 0.3), losses=losses).estimates({"city": "Oslo", "x": 0})
    assert all(0.1 < estimate < 0.5 for estimate in estimates.values())


def test_a_classifier_without_chances_is_refused():
    with pytest.raises(ValueError, match="predict_proba"):
        rl.SquareCB(SVC())


def test_a_trained_model_starts_afresh():
    trained = SGDRegressor().fit(np.ones((50, 7)), np.full(50, 1e3))
    context = {"city": "Oslo", "x": 0}
    assert play(trained, 20).estimates(context) == play(SGDRegressor(), 20).estimates(context)


def test_a_random_river_model_reloads_as_it_was():
    agent = play(preprocessing.StandardScaler() | forest.ARFRegressor(n_models=2), 40)
    assert agent.copy().estimates({"x": 1}) == agent.estimates({"x": 1})


@pytest.mark.parametrize("library", BY_NAME)
def test_a_pipeline_may_pick_columns_by_name(library):
    agent = play(BY_NAME[library], 150)
    for twin in (agent, agent.copy()):
        assert twin.estimates({"city": "Rome", "x": 0})[1] > 0.6
        assert twin.estimates({"city": "Rome", "x": 0})[0] < 0.5
    agent.decide({"city": "Lima", "x": 0})
    with pytest.raises(ValueError, match="contexts as dicts"):
        rl.simulate(rl.problems.Contextual(2, 2), rl.SquareCB(BY_NAME[library]), 10, 1)
