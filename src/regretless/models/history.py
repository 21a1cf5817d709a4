"""The early rounds, kept so that a model can be refitted as it learns what suits the data."""

from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.hooks import adopts, rearranges
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import copy
from regretless.spaces.space import Task, Turn


class Rows(NamedTuple):
    contexts: Floats
    points: Floats
    arms: Ints
    rewards: Floats
    weights: Floats


class _Schedule(Scalars):
    rows: int = 0
    due: int = 4


@kernels
class History(NamedTuple):
    """A refit is due whenever the rows have grown by the factor `growth`.

    The last one comes when the history is full. It is then erased, and learning goes on online.
    A model that forgets drops the older half instead, and keeps refitting.
    """

    contexts: Floats
    points: Floats
    arms: Ints
    rewards: Floats
    v: _Schedule
    growth: float
    half_life: float

    def is_open(self) -> bool:
        return bool(0 <= self.v.rows < len(self.arms))

    def append(self, turn: Turn, arm: int, reward: float) -> bool:
        """Keep a round, and return whether a refit is due."""
        if self.is_open():
            row = self.v.rows
            copy(self.contexts[row], turn.context)
            copy(self.points[row], turn.point)
            self.arms[row], self.rewards[row] = arm, reward
            self.v.rows += 1
        return self.is_due()

    def is_due(self) -> bool:
        return bool(self.v.rows >= self.v.due)

    # The rest runs in Python.

    def columns(self) -> tuple[Floats, Floats, Ints, Floats]:
        return self.contexts, self.points, self.arms, self.rewards

    def copy_rows(self, source: "History", stale: int) -> None:
        """Take the first `v.rows` rows from another history, in place of so many `stale` ones."""
        count = max(self.v.rows, 0)
        for mine, theirs in zip(self.columns(), source.columns(), strict=True):
            mine[:count], mine[count : max(stale, 0)] = theirs[:count], 0

    def take(self, scale: Scale) -> Rows:
        """Return the rows for a refit, and schedule the next one."""
        count = int(self.v.rows)
        kept = np.flatnonzero((self.arms[:count] >= 0) & scale.holds(self.rewards[:count]))
        weights = 0.5 ** np.minimum((count - 1 - kept) / self.half_life, 200)
        rows = Rows._make([*(array.take(kept, 0) for array in self.columns()), weights])
        self.postpone()
        return rows

    def postpone(self) -> None:
        count = int(self.v.rows)
        if not self.is_due():
            return
        if count == len(self.arms):
            left = count // 2 if self.half_life < count else 0
            for array in self.columns():
                array[:left], array[left:] = array[count - left :], 0
            self.v.rows = left or -1
        step = max(4, min((self.growth - 1) * count, max(4 * self.half_life, 1000)))
        due = self.v.rows + step
        self.v.due = int(due) if 1.2 * due < len(self.arms) else len(self.arms)

    def adopt(self, old: "History") -> None:
        self.contexts[: max(self.v.rows, 0), old.contexts.shape[1] :] = np.nan
        if max(self.v.due, self.v.rows) > len(self.arms) and not self.is_open():
            self.v.rows = -1  # Wide contexts have less room, and there are too many rows for it.
        self.v.due = min(self.v.due, len(self.arms))

    def rearrange(self, kept: Ints) -> None:
        arms = self.arms[: max(self.v.rows, 0)]
        moves = np.full(max(arms.max(initial=0), kept.max()) + 2, -1)
        moves[kept[kept >= 0]] = np.flatnonzero(kept >= 0)
        arms[:] = moves[arms]


adopts.add(History)
rearranges.add(History)


def start_history(task: Task, rows: int, size: int, half_life: float | None) -> History:
    """`size` is the number of weights in one fit. Larger fits are refitted less often."""
    rows = min(rows, 4096) if task.features + task.space.dimension > 512 else rows
    return History(
        zeros(rows, task.features),
        zeros(rows, task.space.dimension),
        zeros(rows, dtype=np.int64),
        zeros(rows),
        _Schedule(),
        growth=1.6 if size <= 500 else 4.0,
        half_life=half_life or np.inf,
    )
