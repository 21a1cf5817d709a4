"""The eluder dimension of a table of models."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from regretless.analysis import eluder_search
from regretless.analysis.coefficient import as_table
from regretless.base.arrays import Floats, Numbers, as_count, as_floats, as_positive
from regretless.models import FiniteClass

_GUESSES = 32


@dataclass(frozen=True, eq=False)
class Witness:
    """A sequence that anyone can check, with D[f, a] = (table[f, a] - reference[a])^2.

    For each i, D[models[i], actions[i]] >= threshold, while D[models[i], actions[:i]] sums to less
    than threshold, and threshold > epsilon^2. It is empty when no model is more than epsilon from
    the reference, where the dimension is 1 by convention.
    """

    actions: tuple[int, ...]
    models: tuple[int, ...]
    threshold: float
    reference: Floats


@dataclass(frozen=True, eq=False)
class Eluder:
    """`lower` <= dimension <= `upper`. The `witness` has `lower` actions."""

    lower: int
    upper: int
    witness: Witness

    @property
    def exact(self) -> bool:
        return self.lower == self.upper


def eluder_dimension(
    table: Numbers | FiniteClass,
    epsilon: float,
    reference: ArrayLike | None = None,
    time_limit: float = 10,
) -> Eluder:
    """Return how many actions in a row can each hold a surprise of more than `epsilon`.

    `table` has a row for each model and a column for each action. `reference` is the true model:
    a row's index, or a value for each action. Without it the result is the largest over all rows.
    The bounds are equal unless the search ran into `time_limit` seconds.
    """
    table = as_table(table)
    floor = 0.0 if epsilon == 0 else as_positive(epsilon, "epsilon") ** 2
    time_limit = as_positive(time_limit, "time_limit")
    references = table
    is_row = reference is None or not np.ndim(reference)
    if not is_row:
        references = as_floats(reference, "reference", 1)[None]
        if references.shape[1] != table.shape[1]:
            raise ValueError(f"the reference needs a value for each of {table.shape[1]} actions")
    elif reference is not None:
        references = table[[as_count(reference, "reference (a row's index)", 0, len(table) - 1)]]
    hunt = _Hunt(table, floor, references[0], time_limit)
    # A model is never its own witness.
    uppers = np.full(len(references), min(table.shape[1], len(table) - is_row))
    # Quick guesses for every reference come first, so that exact searches start from a high bar.
    for step in (hunt.guess, hunt.settle):
        for row, values in enumerate(references):
            if uppers[row] > hunt.length and (hunt.has_time() or (step == hunt.guess and not row)):
                uppers[row] = step(values)
    return Eluder(max(hunt.length, 1), int(max(uppers.max(), hunt.length, 1)), hunt.best)


class _Hunt:
    """The best witness so far. Only the table's own entries need be tried as thresholds."""

    def __init__(self, table: Floats, floor: float, reference: Floats, time_limit: float) -> None:
        self._table, self._floor = table, floor
        self._search = eluder_search.start_search(*table.shape)
        self._nodes = max(1, 2_000_000 // table.size)
        self.best = Witness((), (), np.inf, reference)
        eluder_search.advance(self._search, 0)  # Compiling does not count against the limit.
        eluder_search.matching_bound(self._search)
        self._deadline = time.monotonic() + time_limit

    @property
    def length(self) -> int:
        return len(self.best.actions)

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _load(self, reference: Floats) -> Floats:
        self._reference, distances = reference, self._search.distances
        distances[:] = (self._table - reference) ** 2
        return np.unique(distances[distances > self._floor])

    def _bound(self, threshold: float) -> int:
        self._search.begin(threshold, threshold, 0)
        return eluder_search.matching_bound(self._search)

    def _run(self, low: float, high: float, goal: int) -> int:
        search = self._search
        search.begin(low, high, goal)
        while (status := eluder_search.advance(search, self._nodes)) == eluder_search.RUNNING:
            if not self.has_time():
                break
        # Any path is a valid sequence when the search was for a single threshold.
        if low == high and search.v.depth > self.length:
            actions = search.path[: search.v.depth]
            models = []
            for depth, action in enumerate(actions):
                alive = search.alive[depth, : search.living[depth]]
                models.append(int(alive[search.distances[alive, action].argmax()]))
            self.best = Witness(tuple(actions.tolist()), tuple(models), float(low), self._reference)
        return status

    def guess(self, reference: Floats) -> int:
        """Raise the lower bound greedily, and return an upper bound."""
        thresholds = self._load(reference)
        upper = self._bound(thresholds[0]) if len(thresholds) else 0
        for threshold in thresholds[:: 1 + len(thresholds) // _GUESSES]:
            if self.length < upper and (self.has_time() or not self.length):
                self._run(threshold, threshold, 0)
        return upper

    def settle(self, reference: Floats) -> int:
        """Rule out ranges of thresholds at once, splitting those that might do better."""
        thresholds = self._load(reference)
        self._search.ranked[:] = self._search.distances.argsort(axis=1)
        ranges = [(0, len(thresholds) - 1)] if len(thresholds) else []
        while ranges and self.has_time() and self.length < min(self._table.shape):
            first, last = ranges[-1]
            status = self._run(thresholds[first], thresholds[last], self.length + 1)
            if status == eluder_search.EXHAUSTED:
                ranges.pop()
            elif status == eluder_search.FOUND and first < last:
                ranges[-1:] = [(first, (first + last) // 2), ((first + last) // 2 + 1, last)]
        return self._bound(thresholds[min(ranges)[0]]) if ranges else 0
