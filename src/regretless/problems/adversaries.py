"""Adversaries that react to the learner."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.base.arrays import Floats, as_floats, as_range
from regretless.base.settings import ArmCount, Checked, Rounds
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, uniform
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import lowest
from regretless.problems.problem import Draw, Instance, Problem, World
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task

Reaction = Callable[[int, list[int], np.random.Generator], ArrayLike]


class LowerBound(Problem):
    """The adversary that forces regret of order sqrt(arms x path length) on every policy.

    For `active` rounds it redraws the loss of the arm just played and holds the rest; then all
    losses are 0. The total path length is about `active` / 2 (Bubeck et al., 2019). Regret is
    in expectation, against the arm with the lowest mean.
    """

    reacts = True

    arms: ArmCount = 10
    active: Rounds = 10_000

    def check(self) -> None:
        if self.active < self.arms:
            raise ValueError(f"active ({self.active}) must be at least arms ({self.arms})")

    @property
    def horizon(self) -> int:
        return self.active

    def instances(self, horizon: int) -> Draw:
        task = Task(Arms(self.arms), reward_range=(0.0, 1.0), losses=True)

        def draw(rng: np.random.Generator) -> Instance:
            means = np.full(self.arms, 0.5)
            means[rng.integers(self.arms)] -= math.sqrt(self.arms / self.active) / 4
            losses = (rng.random(self.arms) < means).astype(float)
            run = (_Clock(), zeros(0))
            return Instance(task, Redrawn(means, losses, *run, self.active))

        return draw


class _Clock(Scalars):
    t: int = 0


@kernels
class Redrawn(NamedTuple):
    means: Floats
    losses: Floats
    v: _Clock
    context: Floats
    active: int

    def begin(self, t: int, key: Key) -> Floats:
        self.v.t = t
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        if self.v.t >= self.active:
            return 0.0, 0.0
        loss = self.losses[arm]
        self.losses[arm] = uniform(key) < self.means[arm]
        return -loss, self.means[arm] - lowest(self.means)

    def hindsight(self, rounds: int) -> float:
        return 0.0


class Adversary(Problem):
    """Your own adaptive adversary: `losses(t, played, rng)` returns every arm's loss in round t.

    `played` lists the arms chosen in earlier rounds. Each run gets its own deep copy of `losses`.
    """

    reacts = True

    losses: Checked[Reaction]
    arms: ArmCount
    reward_range: Checked[Sequence[float] | Floats | None] = None

    def check(self) -> None:
        if not callable(self.losses):
            raise TypeError(f"losses must be a function of (t, played, rng), not {self.losses!r}")
        self._set("reward_range", as_range(self.reward_range))

    def instances(self, horizon: int) -> Draw:
        task = Task(Arms(self.arms), reward_range=as_range(self.reward_range), losses=True)
        return lambda rng: Instance(task, _Reacting(copy.deepcopy(self.losses), self.arms, rng))


class _Reacting(World):
    def __init__(self, losses: Reaction, arms: int, rng: np.random.Generator) -> None:
        self._losses, self._rng = losses, rng
        self._played: list[int] = []
        self._behind = np.zeros(arms)

    def begin(self, t: int, key: Key) -> Floats:
        return self._behind[:0]

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        given = self._losses(len(self._played), self._played, self._rng)
        losses = as_floats(given, "the adversary's losses", 1)
        if losses.shape != self._behind.shape:
            raise ValueError(
                f"the adversary gave {len(losses)} losses for {len(self._behind)} arms"
            )
        self._played.append(int(arm))
        self._behind += losses - losses.min()
        return -losses[arm], losses[arm] - losses.min()

    def hindsight(self, rounds: int) -> float:
        return float(self._behind.min())
