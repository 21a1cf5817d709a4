"""Refits as jobs.

A refit that falls due after some reward takes effect `lag` rewards later, in every driver. Until
then the old fit goes on learning and deciding. The new one then learns those same rewards, so it
ends as if the refit had taken no time, whichever thread or process did the work.
"""

from typing import Protocol

from regretless.base.arrays import Floats
from regretless.models.history import History
from regretless.numerics.hooks import Hook
from regretless.numerics.state import buffers, parts
from regretless.numerics.table import Table

#: The lag gives a refit the time that it needs at this many rewards a second, or more.
PACE = 200
LONGEST_LAG = 2048
# Late in a run a longer lag costs no regret, and lets the pace be faster.
_SHARE_OF_ROWS = 1 / 32
# A quick refit is given time at this pace, as far as this share of the rows allows.
_BRISK_PACE, _MOST_SHARE = 2000, 1 / 4


class Refits(Protocol):
    @property
    def history(self) -> History: ...

    def refit_seconds(self) -> float:
        """Return about how long the refit that is due would take, from sizes alone; 0 if none."""

    def overwritten(self) -> list[Floats]:
        """Return large statistics that a refit writes without reading."""

    def refit(self) -> None:
        """Do the refit that is due, in place, and schedule the next."""

    def postpone(self) -> None:
        """Only schedule the next."""


refits = Hook[Refits]()


def _rows_in_use(state: object) -> dict[int, int]:
    """By the id of each table's array, which is mostly empty."""
    return {id(part.rows): part.v.used for part in parts(state) if isinstance(part, Table)}


class RefitJob:
    """All that a refit reads, as it stood when the refit fell due.

    Making one is quick. It changes nothing, so it can be run on any thread, and run again.
    """

    def __init__(self, state: object, model: Refits) -> None:
        # Rows are only appended, so the ones that there are now need no copy yet. But their
        # rewards can be corrected.
        self._history = model.history._replace(rewards=model.history.rewards.copy())
        spared = set(map(id, [*model.history.columns(), *model.overwritten()]))
        used = _rows_in_use(state)
        self._inputs = [
            None if id(a) in spared else a[: used.get(id(a))].copy() for a in buffers(state)
        ]
        self.seconds = model.refit_seconds()
        rows = model.history.v.rows
        brisk = min(_BRISK_PACE * self.seconds, _MOST_SHARE * rows)
        needed = max(PACE * self.seconds, _SHARE_OF_ROWS * rows, brisk)
        self.lag = min(1 + int(needed), LONGEST_LAG)

    def rewind(self, state: object) -> Refits:
        """Put the inputs into a state of the same shape, and return its model."""
        (model,) = refits.within(state)
        stale, used = model.history.v.rows, _rows_in_use(state)
        for array, value in zip(buffers(state), self._inputs, strict=True):
            if value is not None:
                array[: len(value)], array[len(value) : used.get(id(array), 0)] = value, 0
        model.history.copy_rows(self._history, stale)
        return model

    def run(self, state: object) -> None:
        """Leave the refitted statistics in a state of the same shape."""
        self.rewind(state).refit()
