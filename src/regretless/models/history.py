"""The early rounds, kept so that a model can be refitted as it learns what suits the data."""

from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.hooks import adopts, rearranges
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, zeros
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
    past_noise: float = 0.0
    past_age: int = 0
    credit: float = 0.0
    stale: int = 0


@kernels
class History(NamedTuple):
    """A refit is due whenever the rows have grown by the factor `growth`.

    The last one comes when the history is full. It is then erased, and learning goes on online.
    A model that forgets drops the older half instead, and keeps refitting.

    `past` sums up the rounds before the first context: each menu entry's pulls, mean and point.
    The prior lets contexts change 1 / (1 + `v.credit`) of what it otherwise would. The credit runs
    out by the last refit, so play neither starts afresh nor stays blind to contexts that matter.
    """

    contexts: Floats
    points: Floats
    arms: Ints
    rewards: Floats
    past: PerArm
    v: _Schedule
    growth: float
    half_life: float

    def is_open(self) -> bool:
        return bool(0 <= self.v.rows < len(self.arms))

    def append(self, turn: Turn, arm: int, reward: float) -> bool:
        """Keep a round or correct one, and return whether a refit is due."""
        if turn.age:
            row = self.v.rows - turn.age
            if 0 <= row < len(self.arms) and self.arms[row] == arm:
                self.rewards[row] = reward
        elif self.is_open():
            row = self.v.rows
            copy(self.contexts[row], turn.context)
            copy(self.points[row], turn.point)
            self.arms[row], self.rewards[row] = arm, reward
            self.v.rows += 1
        return self.is_due()

    def is_due(self) -> bool:
        return bool(self.v.rows >= self.v.due)

    def forget(self, recent: int) -> None:
        """Have the next refit keep only so many of the rounds so far, even if it was to be none."""
        v = self.v
        if v.rows < 0:
            v.rows, v.due = 0, recent
        elif not self.is_due():
            v.stale, v.due = max(v.rows - recent, 1), v.rows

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
        kept = kept[kept >= self.v.stale]
        self.past[:, 0] *= not self.v.stale
        weights = 0.5 ** np.minimum((count - 1 - kept) / self.half_life, 200)
        rows = Rows._make([*(array.take(kept, 0) for array in self.columns()), weights])
        horizon = min(self.past[:, 0].sum(), len(self.arms))
        self.v.credit = max((horizon / (count + 1)) ** 2 - 1, 0.0)
        self.postpone()
        return rows

    def remember(self, pulls: Floats, means: Floats, points: Floats, noise: float) -> None:
        self.past[: len(pulls)], self.v.past_noise = np.c_[pulls, means, points], noise

    def with_past(self, rows: Rows) -> Rows:
        """Add two rows with no context for each entry, which have its pulls, mean and noise."""
        arms = np.flatnonzero(self.past[:, 0]).repeat(2)
        if not len(arms):
            return rows
        past, blank = self.past[arms], np.full((len(arms), self.contexts.shape[1]), np.nan)
        rewards = past[:, 1] + np.resize([1, -1], len(arms)) * self.v.past_noise
        added = blank, past[:, 2:], arms, rewards, past[:, 0] / 2
        return Rows._make(np.concatenate(pair) for pair in zip(rows, added, strict=True))

    def size(self) -> int:
        """Return how many rows a refit would read."""
        return int(self.v.rows + 2 * np.count_nonzero(self.past[:, 0]))

    def trust(self, contextual: Bools) -> Floats:
        """Return a factor for each group's prior variance, given which depend on the context."""
        return np.where(contextual, 1 / (1 + self.v.credit), 1.0)

    def postpone(self) -> None:
        count = int(self.v.rows)
        if not self.is_due():
            return
        self.past[:, 0] *= 0.5 ** ((count - self.v.past_age) / self.half_life)
        if count == len(self.arms) or self.v.stale:
            left = count - self.v.stale if self.v.stale else count // 2 * (self.half_life < count)
            for array in self.columns():
                array[:left], array[left:count] = array[count - left : count], 0
            count = left if self.v.stale else count
            self.v.rows, self.v.stale = left or -1, 0
        self.v.past_age = self.v.rows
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
        moves = np.full(max(arms.max(initial=0), kept.max(initial=0)) + 2, -1)
        moves[kept[kept >= 0]] = np.flatnonzero(kept >= 0)
        arms[:] = moves[arms]


adopts.add(History)
rearranges.add(History)


def start_history(
    task: Task, rows: int, size: int, half_life: float | None, entries: int = 0
) -> History:
    """`size` is the number of weights in one fit. Larger fits are refitted less often.

    `entries` is the length of the menu that the task has without contexts.
    """
    rows = min(rows, 4096) if task.features + task.space.dimension > 512 else rows
    return History(
        zeros(rows, task.features),
        zeros(rows, task.space.dimension),
        zeros(rows, dtype=np.int64),
        zeros(rows),
        zeros(entries, 2 + task.space.dimension),
        _Schedule(),
        growth=1.6 if size <= 500 else 4.0,
        half_life=half_life or np.inf,
    )
