"""Rows of numbers that are found by a hash code."""

import functools
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.hooks import adopts, checks
from regretless.numerics.jit import entry, kernel, kernels, subroutine
from regretless.numerics.pin import pin
from regretless.numerics.random import split, u64
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import fill

# Codes fit a float exactly, and so does the sum of two.
_CODES = 2**52 - 1


@kernel
def coded(source: int, purpose: int) -> int:
    """Return a code for any integer."""
    return int(np.int64(split(u64(source), purpose) >> 12))


@kernel
def paired(first: int, second: int) -> int:
    """Return a code for two, which were made for different purposes."""
    return (first + second) & _CODES


class _Used(Scalars):
    used: int = 0


@kernels
class Table(NamedTuple):
    """The first `v.used` rows are taken, and each starts with its code. The rest are zero.

    `places` holds row numbers plus 1, by open addressing. It is never more than half full.
    """

    rows: Floats
    places: Ints
    v: _Used

    def place(self, code: int) -> int:
        """Return which place a code has or would have."""
        mask = len(self.places) - 1
        at = code & mask
        while self.places[at] and self.rows[self.places[at] - 1, 0] != code:
            at = (at + 1) & mask
        return at

    def find(self, code: int) -> int:
        """Return a code's row, or -1."""
        return int(self.places[self.place(code)] - 1)

    def add(self, code: int) -> int:
        """Like `find`, giving a new code a row if there is room."""
        return _add(self, code)

    def reindex(self) -> None:
        fill(self.places, 0)
        for row in range(self.v.used):
            self.places[self.place(int(self.rows[row, 0]))] = row + 1

    def clear(self) -> None:
        fill(self.places, 0)
        for row in range(self.v.used):
            fill(self.rows[row], 0.0)
        self.v.used = 0

    # The rest runs in Python.

    def is_sound(self) -> bool:
        used, index = self.v.used, self.places
        taken = np.count_nonzero(index) <= used <= len(self.rows)
        return bool(taken and index.min() >= 0 and index.max() <= used)

    def adopt(self, old: "Table") -> None:
        if len(self.places) != len(old.places):
            _reindex(pin(self))


checks.add(Table)
adopts.add(Table)


@subroutine
def _add(table: Table, code: int) -> int:
    at = table.place(code)
    if not table.places[at] and table.v.used < len(table.rows):
        table.rows[table.v.used, 0] = code
        table.v.used += 1
        table.places[at] = table.v.used
    return int(table.places[at] - 1)


@entry
def _reindex(table: Table) -> None:
    table.reindex()


@functools.cache
def prepare_growth() -> None:
    """Load the code for it now, so that no later call waits for that."""
    _reindex(pin(start_table(1, 1)))


def start_table(rows: int, columns: int) -> Table:
    places = 2 << (rows - 1).bit_length()
    return Table(zeros(rows, columns), zeros(places, dtype=np.int32), _Used())
