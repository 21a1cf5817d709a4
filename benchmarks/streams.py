"""Problems with text, fast drift, prices and catalogues. Each draws its parameters from `rng`.

Those on a list of arms return the contexts, what each arm would pay in each round, and its mean.
"""

import math

import numpy as np
import polars as pl

ROUNDS = 20_000


def _logistic(z):
    return 1 / (1 + np.exp(-z))


def _coins(rng, contexts, means):
    return contexts, 1.0 * (rng.random(means.shape) < means), means


def _named(table):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in table.tolist()]


def prompts(rng, rounds=ROUNDS, length=30, arms=4):
    """A prompt has four words of its topic among common ones. The topic decides the best arm."""
    topics = rng.integers(8, size=rounds)
    telling = np.minimum(rng.zipf(1.3, (rounds, 4)), 60) + 100 * topics[:, None]
    common = np.minimum(rng.zipf(1.2, (rounds, length - 4)), 20_000)
    texts = [
        " ".join([*(f"t{word}" for word in own), *(f"w{word}" for word in rest)])
        for own, rest in zip(telling.tolist(), common.tolist(), strict=True)
    ]
    return _coins(
        rng, [{"prompt": text} for text in texts], rng.uniform(0.1, 0.6, (8, arms))[topics]
    )


def reviews(rng):
    """Each of 2,000 words moves each arm's chance a little."""
    words = np.minimum(rng.zipf(1.1, (ROUNDS, 15)), 2000) - 1
    effects = rng.normal(0, 0.35, (2000, 3))
    scores = np.array([effects[np.unique(row)].sum(axis=0) for row in words])
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    return _coins(rng, [{"review": text} for text in texts], _logistic(scores - 1))


def _regimes(rng, length):
    x, regime = rng.normal(size=(ROUNDS, 4)), np.cumsum(rng.random(ROUNDS) < 1 / length)
    levels = rng.normal(0, 1.2, (regime[-1] + 1, 3))[regime]
    return _coins(rng, _named(x), _logistic(levels + x @ rng.normal(0, 0.4, (4, 3))))


def short_regimes(rng):
    """The arms' levels are drawn afresh about every 50 rounds."""
    return _regimes(rng, 50)


def long_regimes(rng):
    return _regimes(rng, 1000)


def turning_slopes(rng):
    """Each slope of each arm is a wave of 1,000 to 3,000 rounds."""
    x, turns = rng.normal(size=(ROUNDS, 4)), 2 * np.pi * np.arange(ROUNDS)[:, None, None]
    slopes = np.sin(turns / rng.uniform(1000, 3000, (4, 3)) + rng.uniform(0, 7, (4, 3)))
    means = 0.5 * np.einsum("ti,tia->ta", x, slopes)
    return _named(x), means + rng.normal(size=means.shape), means


def mushrooms(rng, features, edible, rounds=2000):
    """Skipping pays 0. Eating pays 5, or if the mushroom is poisonous, 5 or -35 evenly."""
    rows = rng.integers(len(edible), size=rounds)
    contexts = [
        {f"x{j}": str(code) for j, code in enumerate(row)} for row in features[rows].tolist()
    ]
    eaten = np.where(edible[rows] | (rng.random(rounds) < 0.5), 5.0, -35.0)
    nothing = np.zeros(rounds)
    return contexts, np.c_[nothing, eaten], np.c_[nothing, np.where(edible[rows], 5.0, -15.0)]


class Cheese:
    """Each retailer's demand, fitted log-log to its sales, with its residuals as noise."""

    cost, low, high, weeks = 1.5, 2.0, 5.0, 104

    def __init__(self, file):
        self.contexts, self._curves = [], []
        for (name,), sales in pl.read_csv(file).group_by("RETAILER", maintain_order=True):
            price, volume = sales["PRICE"].to_numpy(), sales["VOLUME"].to_numpy()
            slope = float(np.clip(np.polyfit(np.log(price), np.log(volume), 1)[0], -5, -1.2))
            self._curves.append((slope, volume / price**slope))
            self.contexts.append({"retailer": name, "volume": volume.mean(), "price": price.mean()})

    def profit(self, shop, price, rng=None):
        """Return a week's profit, or without `rng` its mean."""
        slope, levels = self._curves[shop]
        return (price - self.cost) * price**slope * (rng.choice(levels) if rng else levels.mean())

    def best(self):
        """Return the mean profit of a week at each retailer's best price."""
        prices = np.linspace(self.low, self.high, 3001)
        return sum(self.profit(shop, prices).max() for shop in range(len(self.contexts)))


class Shop:
    """Items with a kind, a price and an appeal of their own, and visitors who favour some kinds."""

    def __init__(self, rng, items=80):
        self._rng, self._own, self._tastes = rng, {}, rng.normal(0, 0.6, (4, 10))
        self.items = dict(self.new_item() for _ in range(items))

    def new_item(self):
        name, rng = f"item {len(self._own)}", self._rng
        self._own[name] = rng.normal(0, 0.3)
        return name, {"id": name, "kind": f"k{rng.integers(10)}", "price": rng.lognormal(3, 0.6)}

    def visitor(self):
        rng = self._rng
        return {
            "segment": f"s{rng.integers(4)}",
            "spend": rng.lognormal(3),
            "new": rng.random() < 0.3,
        }

    def chances(self, visitor):
        tastes, wealth = self._tastes[int(visitor["segment"][1:])], math.log(visitor["spend"]) - 3
        scores = [
            self._own[name]
            + tastes[int(item["kind"][1:])]
            + (0.4 * wealth - 0.3) * (math.log(item["price"]) - 3)
            for name, item in self.items.items()
        ]
        return dict(
            zip(self.items, _logistic(np.array(scores) - 3 + 0.3 * wealth).tolist(), strict=True)
        )
