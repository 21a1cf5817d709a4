"""Problems given by a table of the arms' means."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import ArraySetting, Floats, Ints, as_floats
from regretless.base.settings import NonNegative, Rounds
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, normal, uniform
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import larger
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task

EXACT, BERNOULLI, GAUSSIAN, UNIFORM, RELATIVE = range(5)


class _Position(Scalars):
    row: int = 0
    since: int = 0


@kernels
class MeanTable(NamedTuple):
    """Rows of means in the user's units. Each is held for its `length`, and they then repeat.

    Arm a reads column `order[a]`. `behind` sums each column's gaps over the rows that have ended.
    """

    means: Floats
    best: Floats
    lengths: Ints
    order: Ints
    behind: Floats
    v: _Position
    context: Floats
    sign: float
    noise: int
    spread: float

    def begin(self, t: int, key: Key) -> Floats:
        v = self.v
        if t - v.since >= self.lengths[v.row]:
            row, best, weight = self.means[v.row], self.best[v.row], self.sign * (t - v.since)
            for column in range(len(row)):
                self.behind[column] += weight * (best - row[column])
            v.row = v.row + 1 if v.row + 1 < len(self.lengths) else 0
            v.since = t
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        value = mean = self.means[self.v.row, self.order[arm]]
        if self.noise == BERNOULLI:
            value = abs(np.ceil(mean - uniform(key)))  # A comparison would become a branch.
        elif self.noise == UNIFORM:
            value += self.spread * (2.0 * uniform(key) - 1.0)
        elif self.noise != EXACT:
            value += self.spread * normal(key) * (mean if self.noise == RELATIVE else 1.0)
        return self.sign * value, self.sign * (self.best[self.v.row] - mean)

    def hindsight(self, rounds: int) -> float:
        row, best = self.means[self.v.row], self.best[self.v.row]
        weight = self.sign * (rounds - self.v.since)
        least = -np.inf
        for column in range(len(row)):
            least = larger(least, -self.behind[column] - weight * (best - row[column]))
        return -least


def table_instances(
    task: Task,
    means: Floats,
    lengths: Ints | int = 1,
    noise: int = EXACT,
    spread: float = 0.0,
    shuffle: bool = False,
) -> Draw:
    """Return the runs of a table of means, or of one row that lasts for ever."""
    truth = task.sign * means if means.ndim == 1 and not shuffle else None
    if means.ndim == 1:
        means, lengths = means[None], limits.HORIZON
    means = np.array(means, order="C", copy=None if means.flags.writeable else True)
    best = means.min(axis=1) if task.losses else means.max(axis=1)
    held = np.zeros(len(means), np.int64) + lengths
    arms = means.shape[1]

    def draw(rng: np.random.Generator) -> Instance:
        order = rng.permutation(arms) if shuffle else np.arange(arms)
        run = (zeros(arms), _Position(), zeros(0))
        world = MeanTable(means, best, held, order, *run, task.sign, noise, float(spread))
        return Instance(task, world, truth)

    return draw


class Bernoulli(Problem):
    """Arms that pay 1 or 0. `means` has one for each arm, or a row of them for each round."""

    means: ArraySetting
    _: KW_ONLY
    losses: bool = False

    def check(self) -> None:
        self._set("means", as_floats(self.means, "means", 1, 2))
        outside = self.means[(self.means < 0) | (self.means > 1)]
        if outside.size:
            raise ValueError(f"a Bernoulli mean must be between 0 and 1, not {outside[0]}")

    @property
    def horizon(self) -> int | None:
        return len(self.means) if self.means.ndim == 2 else None

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        task = Task(Arms(self.means.shape[-1]), reward_range=(0.0, 1.0), losses=self.losses)
        return table_instances(task, self.means, noise=BERNOULLI)


class Gaussian(Problem):
    """Arms with normal noise. `means` has one for each arm, or a row of them for each round."""

    means: ArraySetting
    sigma: NonNegative = 1.0
    _: KW_ONLY
    losses: bool = False

    def check(self) -> None:
        self._set("means", as_floats(self.means, "means", 1, 2))

    @property
    def horizon(self) -> int | None:
        return len(self.means) if self.means.ndim == 2 else None

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        task = Task(Arms(self.means.shape[-1]), losses=self.losses)
        return table_instances(task, self.means, noise=GAUSSIAN, spread=self.sigma)


class Table(Problem):
    """A record of what every arm paid: a row for each round, a column for each arm.

    Each row lasts `hold` rounds. `noise` adds normal noise with that share of the value as its
    deviation. A data frame's columns name the arms.
    """

    values: ArraySetting
    losses: bool = False
    hold: Rounds = 1
    _: KW_ONLY
    noise: NonNegative = 0.0
    names: Any = None

    def check(self) -> None:
        names = getattr(self.values, "columns", None) if self.names is None else self.names
        self._set("values", as_floats(self.values, "the table", 2))
        self._set("names", Arms(self.values.shape[1] if names is None else names).names)
        if Arms(self.names).size != self.values.shape[1]:
            raise ValueError(f"the names do not match the table's {self.values.shape[1]} columns")

    @property
    def horizon(self) -> int:
        return len(self.values) * self.hold

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        task = Task(Arms(self.names), losses=self.losses)
        noise = RELATIVE if self.noise else EXACT
        return table_instances(task, self.values, self.hold, noise, self.noise)
