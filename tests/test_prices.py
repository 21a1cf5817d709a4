"""One default on an interval, for a price for each shop and for a dose for each patient."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.models.bend import start_bend

pytestmark = pytest.mark.xdist_group("shift")
PRICES = np.linspace(2, 6, 401)


def bend_of(agent):
    return agent.learner.chooser.runner.model.bend


def market(rng, shops=30):
    sizes, elasticities = rng.lognormal(5, 1, shops), rng.uniform(1.3, 4, shops)
    return lambda shop, price: sizes[shop] * (price - 1.5) * (price / 3) ** -elasticities[shop]


def trade(agent, profit, rng, weeks, unit=1.0, shops=30):
    """Return each week's share of the best profit."""
    best, shares = sum(profit(shop, PRICES).max() for shop in range(shops)), []
    for _ in range(weeks):
        decisions = agent.decide_many([{"shop": f"s{shop}"} for shop in range(shops)])
        means = np.array([profit(shop, d.action) for shop, d in enumerate(decisions)])
        agent.learn_many(decisions, unit * means * rng.gamma(16, 1 / 16, shops))
        shares.append(means.sum() / best)
    return shares


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_each_shop_gets_its_own_price_whatever_its_size(unit):
    regrets, alike = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        agent, profit = rl.Agent(rl.Auto(), rl.Interval(2, 6), seed=seed), market(rng)
        regrets.append(1 - np.mean(trade(agent, profit, rng, 120, unit)[-40:]))
        curves = np.array([profit(shop, PRICES) for shop in range(30)])
        alike.append(1 - curves.sum(axis=0).max() / curves.max(axis=1).sum())
        assert bend_of(agent).v.rate
    assert np.mean(regrets) < 0.5 * np.mean(alike)


def test_estimates_are_mean_profits_and_survive_a_restart(tmp_path):
    rng = np.random.default_rng(0)
    agent, profit = rl.Agent(rl.Auto(), rl.Interval(2, 6), seed=0), market(rng)
    trade(agent, profit, rng, 60)
    agent.save(tmp_path / "a")
    again, ratios = rl.Agent.load(tmp_path / "a"), []
    for shop in range(30):
        estimates = agent.estimates({"shop": f"s{shop}"})
        assert estimates == again.estimates({"shop": f"s{shop}"})
        price = max(estimates, key=estimates.get)
        ratios.append(estimates[price] / profit(shop, np.mean(price)))
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


def test_rare_sales_keep_prices_spread():
    spreads = []
    for chance in (1.0, 0.1):
        agent, rng = rl.Agent(rl.Auto(), rl.Interval(2, 6), seed=0), np.random.default_rng(0)
        profit = market(rng, 6)
        for shop in rng.integers(6, size=2500).tolist():
            decision = agent.decide({"shop": f"s{shop}"})
            agent.learn(decision, profit(shop, decision.action) * (rng.random() < chance))
        spreads.append(1 / max(agent.probabilities({"shop": "s0"}).values()))
    assert spreads[1] > 3 * spreads[0]


def test_a_dose_keeps_the_straight_form():
    agent, rng = rl.Agent(rl.Auto(), rl.Interval(0, 1), seed=0), np.random.default_rng(0)
    for best in rng.uniform(0.1, 0.9, 1500):
        decision = agent.decide({"weight": best})
        agent.learn(decision, math.exp(-50 * (decision.action - best) ** 2))
    assert not bend_of(agent).v.rate


@given(st.floats(0.1, 10), st.floats(0, 30), st.floats(0, 30), st.sampled_from([1, -1]))
def test_straightening_inverts_the_link_and_keeps_averages(centre, one, other, sign):
    bend, near = start_bend(), sign * (one + other) / 2
    bend.v.centre, bend.v.rate = sign * centre, sign / (1.05 * centre)
    scores = [bend.straightened(sign * reward, near) for reward in (one, other)]
    assert bend.mean(np.mean(scores)) == pytest.approx(near, abs=1e-9)
