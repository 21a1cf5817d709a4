"""95% intervals for importance-weighted means.

Normal intervals fail when the rows that matter are rare, as they are with rare rewards, and with
the tiny probabilities that a bandit logs. Each interval here allows for one more row, of the
largest weight that could plausibly have been missed, and for the skew of a few large terms.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import betaincinv, gammaincinv

from regretless.base.arrays import Floats
from regretless.numerics.jit import entry
from regretless.numerics.vectors import larger

_TAIL = 0.025
_Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A mean reward a round, with its 95% interval."""

    value: float
    low: float
    high: float


class Moments(NamedTuple):
    """Sums over the rows, for weights w and rewards r. Gains and costs are w r's two signs."""

    weight: float
    weight_squares: float
    heaviest: float
    gains: float
    gain_squares: float
    costs: float
    cost_squares: float
    lowest: float
    highest: float


@entry
def _sums(chances: Floats, probabilities: Floats, rewards: Floats) -> tuple[float, ...]:
    weight = squares = heaviest = gains = gain_squares = costs = cost_squares = 0.0
    lowest = highest = -math.inf
    for row in range(len(rewards)):
        w = chances[row if len(chances) > 1 else 0] / probabilities[row]
        gain, cost = larger(w * rewards[row], 0.0), larger(-w * rewards[row], 0.0)
        weight += w
        squares += w * w
        gains += gain
        gain_squares += gain * gain
        costs += cost
        cost_squares += cost * cost
        heaviest = larger(heaviest, w)
        lowest, highest = larger(lowest, -rewards[row]), larger(highest, rewards[row])
    return weight, squares, heaviest, gains, gain_squares, costs, cost_squares, -lowest, highest


@entry
def _scatter(chances: Floats, probabilities: Floats, rewards: Floats, mean: float) -> float:
    scatter = 0.0
    for row in range(len(rewards)):
        w = chances[row if len(chances) > 1 else 0] / probabilities[row]
        scatter += (w * (rewards[row] - mean)) ** 2
    return scatter


class Weighted:
    """Rows with weights `chances / probabilities`. A single chance stands for all rows.

    `count` is what the weights sum to in expectation. `unseen` is the weight of the extra row:
    the heaviest seen, or the shortfall of the weights' sum beyond its noise.
    """

    def __init__(
        self,
        chances: Floats,
        probabilities: Floats,
        rewards: Floats,
        count: float,
        bounds: tuple[float, float] | None,
    ) -> None:
        self._rows, self.count = (chances, probabilities, rewards), count
        self.sums = sums = Moments(*_sums(*self._rows))
        noise = math.sqrt(max(sums.weight_squares - sums.weight**2 / len(rewards), 0.0))
        # A sum that fell short by chance also understates its own noise.
        beyond_chance = (count - sums.weight) ** 2 * sums.weight > (4 * noise) ** 2 * count
        self.shortfall = max(count - sums.weight - 2 * noise, 0.0) * beyond_chance
        self.unseen = max(count / len(rewards), sums.heaviest, self.shortfall)
        self.low, self.high = bounds or (sums.lowest, sums.highest)
        if self.low == self.high:  # As when there are no clicks yet.
            self.low, self.high = min(self.low, 0.0), max(self.high, 0.0 if self.low < 0 else 1.0)

    def _reach(self, total: float, squares: float, largest: float) -> tuple[float, float]:
        """Return how far below and above a sum of non-negative terms its Gamma interval reaches."""
        variance = max(squares - total**2 / len(self._rows[2]), 0.0)
        extra = self.unseen * max(largest, 0.0)
        below = total - _gamma(total, variance, _TAIL)
        return below, _gamma(total + extra, variance + extra**2, 1 - _TAIL) - total

    def ips(self) -> Estimate:
        s = self.sums
        gain_below, gain_above = self._reach(s.gains, s.gain_squares, self.high)
        cost_below, cost_above = self._reach(s.costs, s.cost_squares, -self.low)
        apart = 2 * _Z**2 * s.gains * s.costs / len(self._rows[2])  # No row is both.
        below = math.sqrt(gain_below**2 + cost_above**2 + apart)
        above = math.sqrt(gain_above**2 + cost_below**2 + apart)
        return self._within_range(
            (s.gains - s.costs) / self.count, below / self.count, above / self.count
        )

    def snips(self) -> Estimate:
        s, span, extra = self.sums, self.high - self.low, self.unseen
        value = (s.gains - s.costs) / s.weight
        ends = []
        for reward, tail in ((self.low, _TAIL), (self.high, 1 - _TAIL)):
            mean = (s.weight * value + extra * reward) / (s.weight + extra)
            scatter = _scatter(*self._rows, mean) + (extra * (reward - mean)) ** 2
            variance = scatter / ((s.weight + extra) * span) ** 2
            ends.append(self.low + span * _beta((mean - self.low) / span, variance, tail))
        return Estimate(value, min(ends[0], value), max(ends[1], value))

    def around(self, terms: Floats, centre: float) -> tuple[float, float]:
        """Return how far an interval reaches below and above, given each row's part of the error.

        `centre` is the reward from which the unseen row's would be measured.
        """
        scatter = float(terms @ terms)
        skew = float(terms**2 @ terms) / (scatter or 1.0)
        reaches = []
        for sign, room in ((-1, centre - self.low), (1, self.high - centre)):
            extra = self.unseen * max(room, 0.0)
            lean = 0.5 * max(sign * skew, 0.0)
            reaches.append((0.3 * extra + lean + _Z * math.sqrt(scatter + extra**2)) / self.count)
        return reaches[0], reaches[1]

    def corrected(self, value: float, terms: Floats, centre: float) -> Estimate:
        return self._within_range(value, *self.around(terms, centre))

    def _within_range(self, value: float, below: float, above: float) -> Estimate:
        low, high = (
            max(value - below, min(self.low, value)),
            min(value + above, max(self.high, value)),
        )
        return Estimate(value, low, high)


def _gamma(mean: float, variance: float, tail: float) -> float:
    if variance <= 1e-24 * mean**2 or mean <= 0:
        return mean
    return float(gammaincinv(mean**2 / variance, tail) * variance / mean)


def _beta(mean: float, variance: float, tail: float) -> float:
    if variance <= 1e-24 or not 0 < mean < 1:
        return mean
    size = mean * (1 - mean) / variance - 1
    return (
        float(betaincinv(mean * size, (1 - mean) * size, tail)) if size > 0 else float(round(tail))
    )
