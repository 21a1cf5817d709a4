"""What an allowed set says about its round, so that arms are compared on like rounds."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics import ridge
from regretless.numerics.hooks import NEW, checks, in_range, rearranges
from regretless.numerics.jit import kernels
from regretless.numerics.state import PerArm, Scalars, Scratch, zeros
from regretless.numerics.vectors import add_scaled, copy, dot, fill
from regretless.spaces.space import Turn

# More arms than this share columns, which keeps a round's cost level.
_COLUMNS = 32


class _Evidence(Scalars):
    """`squares` sums the squared rewards about their arms' means, and `left` is unexplained.

    `doubt` is the usual variance of a round's level, in units of the noise's.
    """

    columns: int
    rounds: float = 0.0
    squares: float = 0.0
    left: float = 0.0
    doubt: float = 0.0
    matters: int = 0


@kernels
class Levels(NamedTuple):
    """A ridge regression of the reward on which arms were barred, within each arm.

    Only an arm that is played under several sets can tell a good round from a good arm. `met`
    holds the columns' means over each arm's pulls, and `usual` those over all rounds. Levels are
    measured from `origin`: the usual round, at the time that they were first seen to matter.
    """

    column: PerArm
    met: PerArm
    usual: Floats
    origin: Floats
    weights: Floats
    factor: Floats
    v: _Evidence
    barred: Scratch
    offsets: Scratch
    gain: Scratch

    def observe(
        self, turn: Turn, arm: int, reward: float, mean: float, pulls: float, rounds: float
    ) -> float:
        """Return the round's level. `mean` is that of the arm's earlier `pulls`."""
        v, new = self.v, turn.age == 0
        barred, x, met = self.barred[: v.columns], self.offsets[: v.columns], self.met[arm]
        fill(barred, 0.0)
        for other in range(len(self.column)):
            barred[int(self.column[other])] += not turn.allows(other)
        for j in range(len(x)):
            x[j] = barred[j] - self.usual[j]
            self.usual[j] += new * x[j] / rounds
        v.rounds += new
        # Exploring cannot help a round that left no choice.
        doubt = ridge.variance(self.factor, x) * (turn.choices(len(self.column)) > 1)
        v.doubt += (doubt - v.doubt) / min(v.rounds + 1.0 - new, 50.0)

        share = math.sqrt(pulls / (pulls + 1.0))
        for j in range(len(x)):
            x[j] = share * (barred[j] - met[j])
            met[j] += new * (barred[j] - met[j]) / (pulls + 1.0)
        surprise, fitted = share * (reward - mean), dot(x, self.weights)
        # A correction adds no information, and takes back what the presumed reward added.
        spread = ridge.absorb(self.factor, x, 1.0 if new else ridge.NO_INFORMATION, self.gain)
        step = (surprise - fitted) / spread
        if not new:
            presumed, spread = share * (turn.replaces - mean), 1.0 + dot(x, self.gain)
            step = surprise - presumed
            v.squares -= presumed**2
            v.left -= (presumed - fitted) ** 2 / spread
        add_scaled(self.weights[: len(x)], step, self.gain)
        v.squares += surprise**2
        v.left += (surprise - fitted) ** 2 / spread
        if not v.matters:
            copy(self.origin, self.usual)
            v.matters = self.explains()
        return v.matters * (dot(barred, self.weights) - dot(self.origin, self.weights))

    def explains(self) -> bool:
        """Return whether the fit is two deviations better than chance would make it."""
        v, freedom = self.v, 0.0
        for j in range(v.columns):
            freedom += 1.0 - self.factor[ridge.column(self.factor, j)[1]]
        chance = freedom + 2.0 * math.sqrt(2.0 * freedom) + 1.0
        return bool((v.squares - v.left) * v.rounds > chance * v.left)

    def unrestricted(self) -> float:
        """Return the level of a round that bars no arm. Runs in Python."""
        return -float(self.v.matters * self.origin @ self.weights)

    def is_sound(self) -> bool:
        return bool(self.v.columns <= _COLUMNS) and in_range(self.v.columns, self.column)

    def rearrange(self, kept: Ints) -> None:
        counts = np.bincount(self.column[kept != NEW].astype(int), minlength=_COLUMNS)
        self.column[kept == NEW] = np.resize(counts.argsort(kind="stable"), np.sum(kept == NEW))
        self.v.columns = max(self.v.columns, int(self.column.max()) + 1)


checks.add(Levels)
rearranges.add(Levels)


def start_levels(arms: int) -> Levels:
    column, factor = zeros(arms), zeros(_COLUMNS * (_COLUMNS + 1) // 2)
    column[:], factor[ridge.diagonal(_COLUMNS)] = np.arange(arms) % _COLUMNS, 1.0
    usual, origin, weights, *scratch = (zeros(_COLUMNS) for _ in range(6))
    evidence = _Evidence(columns=min(arms, _COLUMNS))
    return Levels(column, zeros(arms, _COLUMNS), usual, origin, weights, factor, evidence, *scratch)
