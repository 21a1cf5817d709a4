"""What each entry of a menu has paid, kept beside a regression that may smooth it away."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.numerics.hooks import checks
from regretless.numerics.jit import kernels
from regretless.numerics.state import PerArm, Scalars, Scratch, zeros
from regretless.numerics.vectors import copy, larger
from regretless.spaces.cells import CellMenu
from regretless.spaces.space import Turn

#: Cells are laid out by this many of the latest rounds.
LATEST = 2000
_GROWTH = 1.25


class _Recorded(Scalars):
    rounds: int = 0
    laid_out: int = 0


@kernels
class Record(NamedTuple):
    """Where cells move, `latest` is a ring of rewards, each with its point.

    With contexts a cell has no one mean, so the record is `relative`: of the errors of prediction.
    `errors` is a standard error, in units of the noise, for each cell that `overrule` changed.
    """

    pulls: PerArm
    totals: PerArm
    latest: Floats
    v: _Recorded
    errors: Scratch
    relative: bool

    def add(self, turn: Turn, entry: int, point: Floats, reward: float, guess: float) -> None:
        if turn.age:
            self.totals[entry] += reward - turn.replaces
            if turn.age <= min(len(self.latest), self.v.rounds):
                self.latest[(self.v.rounds - turn.age) % LATEST, 0] += reward - turn.replaces
            return
        reward -= self.relative * guess
        self.pulls[entry] += 1.0
        self.totals[entry] += reward
        if len(self.latest):
            row = self.latest[self.v.rounds % LATEST]
            row[0] = reward
            copy(row[1:], point)
        self.v.rounds += 1

    def overrule(self, scores: Floats, noise: float) -> None:
        """Give a cell its own mean where that is further from its score than luck would put any."""
        limit = 2.0 * math.log(len(scores)) * noise * noise
        for cell in range(len(scores)):
            pulls, self.errors[cell] = self.pulls[cell], 0.0
            excess = self.totals[cell] - (0.0 if self.relative else pulls * scores[cell])
            # An old error that held a cell back would never be put right.
            if excess**2 > limit * pulls and (excess > 0.0 or not self.relative):
                surprise = excess / pulls
                scores[cell] += surprise
                # A peak may fill only part of the cell, whose rewards then vary by its height.
                self.errors[cell] = larger(surprise / noise, 1.0) / math.sqrt(pulls)

    def is_due(self) -> bool:
        """Return whether the cells have fallen behind the play."""
        return bool(self.v.rounds > _GROWTH * self.v.laid_out + LATEST)

    # The rest runs in Python.

    def is_sound(self) -> bool:
        return bool(self.v.rounds >= 0)

    def postpone(self) -> None:
        self.v.laid_out = self.v.rounds

    def refine(self, cells: CellMenu, points: Floats) -> None:
        """Lay the cells out afresh. Rounds before the latest are shared out by volume."""
        if not len(self.latest):
            cells.refine(points)
            return
        older = np.c_[self.pulls, self.totals] - self.latest_in(cells)
        older[older[:, 0] < 1e-6] = 0.0
        centres, widths = cells.centres.copy(), cells.widths.copy()
        cells.refine(points)
        self.pulls[:], self.totals[:] = (
            cells.shares(centres, widths) @ older + self.latest_in(cells)
        ).T

    def latest_in(self, cells: CellMenu) -> Floats:
        """Return each cell's pulls and total among the latest rounds."""
        latest = self.latest[: self.v.rounds]
        found, size = cells.find(latest[:, 1:]), len(self.pulls)
        return np.stack([np.bincount(found, w, size) for w in (None, latest[:, 0])], 1, dtype=float)


checks.add(Record)


def start_record(entries: int, dimension: int, relative: bool) -> Record:
    """`dimension` is 0 unless it must follow moving cells."""
    latest = zeros(LATEST if dimension else 0, 1 + dimension)
    return Record(zeros(entries), zeros(entries), latest, _Recorded(), zeros(entries), relative)
