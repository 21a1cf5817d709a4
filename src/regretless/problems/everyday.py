"""Rewards as users have them. Each run draws its own rates, sizes and times, and has no range."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.base.settings import ArmCount, Chance, Fraction, NonNegative
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, normal, split, uniform
from regretless.numerics.state import zeros
from regretless.problems.arms import MeanTable, table_instances
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task

Times = Annotated[int, msgspec.Meta(ge=0, le=1000)]
# Means that move are held for one of this many parts of the horizon.
_PARTS = 2000


class Payouts(NamedTuple):
    """How one run pays. Every field is for each arm, and `means` may have rows over time.

    With `coins`, a reward is 1 or 0. Otherwise it comes with the chance `rates`, times a lognormal
    of deviation `skew`, plus normal `noise`; and with the chance `risks` it has `spike` added.
    """

    means: Floats
    coins: bool = False
    rates: Floats | float = 1.0
    skew: float = 0.0
    noise: Floats | float = 0.0
    risks: Floats | float = 0.0
    spike: float = 0.0
    allowed: Floats | None = None


@kernels
class Paying(NamedTuple):
    """`table` has the means, spikes included. Rewards are higher-is-better."""

    table: MeanTable
    rates: Floats
    noise: Floats
    risks: Floats
    coins: bool
    skew: float
    spike: float

    def begin(self, t: int, key: Key) -> Floats:
        return self.table.begin(t, key)

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        mean, gap = self.table.pull(arm, point, key)
        if self.coins:
            return 1.0 * (uniform(key) < mean), gap
        reward = self.spike * (uniform(split(key, 0)) < self.risks[arm])
        if uniform(key) < self.rates[arm]:
            factor = math.exp(self.skew * (normal(split(key, 1)) - self.skew / 2.0))
            reward += factor * (mean - self.spike * self.risks[arm]) / self.rates[arm]
        return reward + self.noise[arm] * normal(split(key, 2)), gap

    def hindsight(self, rounds: int) -> float:
        return self.table.hindsight(rounds)


class Everyday(Problem):
    arms: ArmCount = 5

    @property
    def horizon(self) -> int:
        return 100_000

    def is_cost(self) -> bool:
        return False

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        """`time` is a column of shares of the horizon. Values are in the user's units."""
        raise NotImplementedError

    def hold(self, horizon: int) -> int:
        """Return the rounds that a row of means lasts."""
        return -(-horizon // _PARTS)

    def spread(self, rng: np.random.Generator, deviation: float) -> Floats:
        """Return a factor for each arm."""
        return rng.lognormal(0.0, deviation, self.arms)

    def instances(self, horizon: int) -> Draw:
        limits.check(self.arms * _PARTS, limits.TABLE_CELLS, "arms times 2,000 rows of means")
        task, time = (
            Task(Arms(self.arms), losses=self.is_cost()),
            np.arange(_PARTS)[:, None] / _PARTS,
        )

        def draw(rng: np.random.Generator) -> Instance:
            paid = self.payouts(rng, time)
            table = table_instances(task, paid.means, self.hold(horizon))(rng)
            assert isinstance(table.world, MeanTable)
            rates, noise, risks = (
                zeros(self.arms) + x for x in (paid.rates, paid.noise, paid.risks)
            )
            shape = paid.coins, float(paid.skew), task.sign * paid.spike
            return Instance(
                task, Paying(table.world, rates, noise, risks, *shape), table.truth, paid.allowed
            )

        return draw


def _between(rng: np.random.Generator, low: float, high: float, count: int = 1) -> Floats:
    return np.exp(rng.uniform(math.log(low), math.log(high), count))


def _wave(rng: np.random.Generator, time: Floats) -> Floats:
    wave: Floats = np.sin(2 * np.pi * (time * rng.uniform(3, 10) + rng.random()))
    return wave


class Clicks(Everyday):
    """Clicks at about `rate`, with lifts of about a fifth between the arms.

    A `tide` raises and lowers all rates together by that share, several times over. At each of the
    `switches` the rates are drawn again, and differ more.
    """

    rate: Chance = 0.03
    _: KW_ONLY
    tide: Fraction = 0.0
    switches: Times = 0

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        rates = self.rate * self.spread(rng, 0.2)
        if self.switches:
            phases = np.array([self.spread(rng, 0.5) for _ in range(self.switches + 1)])
            rates = self.rate * phases[np.sort(rng.random(self.switches)).searchsorted(time[:, 0])]
        if self.tide:
            rates = rates * (1 + self.tide * _wave(rng, time))
        return Payouts(rates.clip(0, 1), coins=True)


class Revenue(Everyday):
    """Orders of skewed sizes. The dearer an offer, the more rarely it sells: to 1 to 8%."""

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        rates = _between(rng, 0.01, 0.08, self.arms)
        return Payouts(self.spread(rng, 0.3), rates=rates, skew=rng.uniform(0.5, 1.0))


class Lottery(Everyday):
    """A jackpot, won 1 to 4% of the time, is worth up to three times the best of some fees."""

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        means, rates, noise = (
            rng.uniform(0.5, 0.95, self.arms),
            np.ones(self.arms),
            np.full(self.arms, 0.1),
        )
        fee, lottery = rng.choice(self.arms, 2, replace=False)
        means[fee], means[lottery], noise[[fee, lottery]] = 1.0, rng.uniform(1.5, 3), 0.0
        rates[lottery] = _between(rng, 0.01, 0.04)[0]
        return Payouts(means, rates=rates, noise=noise)


class Servers(Everyday):
    """Skewed latencies of about 70 ms, as losses.

    With `timeouts`, up to 1% of calls take 10 s more, and the quicker servers are the riskier. In
    each of the `outages`, one of the two best is several times slower for a while. A `tide` adds
    a wave of that height in ms to all, and `drift` lets each wander by about that many ms.
    """

    _: KW_ONLY
    timeouts: bool = False
    outages: Times = 0
    tide: NonNegative = 0.0
    drift: NonNegative = 0.0

    def is_cost(self) -> bool:
        return True

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        usual = 70 * self.spread(rng, 0.3)
        ranks = usual.argsort().argsort()
        risks = self.timeouts * -np.sort(-_between(rng, 0.0003, 0.01, self.arms))[ranks]
        means = usual + np.zeros_like(time) if self.outages or self.tide or self.drift else usual
        for start in rng.random(self.outages):
            down = (start <= time[:, 0]) & (time[:, 0] < start + rng.uniform(0.01, 0.06))
            server = ranks == rng.integers(2)
            means[down, server] = usual[server] * rng.uniform(2, 8)
        if self.drift:
            means = abs(means + rng.normal(0, self.drift / _PARTS**0.5, means.shape).cumsum(0))
        if self.tide:
            means = means + self.tide * (1 + _wave(rng, time))
        return Payouts(means + 1e4 * risks, skew=rng.uniform(0.2, 0.6), risks=risks, spike=1e4)


class Eligibility(Everyday):
    """Clicks, where the worst message is allowed only for the visitors who are keenest.

    They are a fifth to a half of all, and click four to eight times as often as the rest.
    """

    def hold(self, horizon: int) -> int:
        return 1

    def payouts(self, rng: np.random.Generator, time: Floats) -> Payouts:
        rates, keen = 0.03 * self.spread(rng, 0.2), rng.random(time.shape) < rng.uniform(0.2, 0.5)
        worst = rates.argmin()
        rates[worst] *= 0.7
        allowed = (keen | (np.arange(self.arms) != worst)).astype(float)
        means = rates * np.where(keen, rng.uniform(4, 8), 1.0)
        return Payouts(means.clip(0, 1), coins=True, allowed=allowed)
