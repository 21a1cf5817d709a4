"""A log of past decisions, whatever format it came from."""

import dataclasses
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.base import limits
from regretless.base.arrays import Bools, Floats, Ints
from regretless.features.encoder import as_rows
from regretless.spaces.arms import Finite
from regretless.spaces.space import Space


@dataclass(frozen=True, repr=False, eq=False)
class Log:
    """Each array has an entry for each row. Slice a log, or index it with a mask, to split it.

    `taken` holds arms' indices in a finite `space`, and otherwise points. `rewards` are
    higher-is-better: a log of `losses` has had its sign changed. `contexts` is a data frame, a
    list or None. `allowed` marks each row's allowed actions, and `full_support` whether all of
    them had a chance; None means that the format does not say. `weights` undoes subsampling.
    `origins` and `ids` name the agent and the decision, `numbers` counts its decisions, and
    `evaluated` holds the arms that a VW `--eval` file asks about. Rows that are not `teachable`
    must not be learnt from.
    """

    space: Space
    taken: Any
    rewards: Floats
    probabilities: Floats | None
    losses: bool = False
    contexts: Any = None
    allowed: Bools | None = None
    full_support: Bools | None = None
    weights: Floats | None = None
    teachable: Bools | None = None
    origins: NDArray[np.str_ | np.object_] | None = None
    ids: Ints | None = None
    numbers: Ints | None = None
    evaluated: Ints | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} rows over {self.space}>"

    def __getitem__(self, rows: slice | Sequence[int] | Ints | Bools) -> "Log":
        index = np.arange(len(self))[rows]
        if index.ndim != 1:
            raise TypeError("index a log with a slice, a mask or a list of rows")
        columns: dict[str, Any] = {
            k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        if isinstance(self.contexts, list):
            columns["contexts"] = [self.contexts[row] for row in index]
        elif self.contexts is not None:
            columns["contexts"] = self.contexts[index]
        return dataclasses.replace(self, **columns)

    @property
    def measure(self) -> str:
        """Whether the probabilities are a "mass" or a "density"."""
        return self.space.measure

    @property
    def actions(self) -> Any:
        """The actions that the logging policy chose among: a list, or a continuous space."""
        return list(self.space.actions) if isinstance(self.space, Finite) else self.space

    @property
    def chosen(self) -> list[Any]:
        """The action taken in each row."""
        if isinstance(self.space, Finite):
            actions = self.space.actions
            return [actions[arm] for arm in self.taken.tolist()]
        return [self.space.action(0, point) for point in self.taken]

    def each_context(self) -> Iterator[object]:
        if self.contexts is None:
            return iter([None] * len(self))
        if hasattr(self.contexts, "iter_rows"):
            return (row for row in self.contexts.iter_rows(named=True))
        return (row for row in as_rows(self.contexts))

    def fingerprints(self, length: int) -> NDArray[np.uint64]:
        """Return a hash of every run of `length` rows' actions and rewards."""
        if isinstance(self.space, Finite):
            names = [zlib.crc32(str(name).encode(errors="replace")) for name in self.space.actions]
            rows = np.array(names, np.uint64)[self.taken]
        else:
            rows = self.taken.view(np.uint64).sum(axis=1)
        rows = rows * np.uint64(0x9E3779B97F4A7C15) ^ np.abs(self.rewards).view(np.uint64)
        rows = (rows ^ rows >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        base = 0x94D049BB133111EB
        rising, falling = (
            np.full(len(rows), pow(base, p, 2**64), np.uint64).cumprod() for p in (1, -1)
        )
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(rows * rising)])
        runs: NDArray[np.uint64] = sums[length:] - sums[:-length]
        runs *= falling[: max(len(rows) - length + 1, 0)]
        return runs


def check_rows(log: Log, place: Callable[[int], str]) -> Log:
    """Refuse impossible rewards and probabilities. `place` turns a row's index into words."""
    if not len(log):
        raise ValueError("the log has no rows with a reward")
    bad = np.flatnonzero(~(np.abs(log.rewards) <= limits.MAGNITUDE))
    if len(bad):
        raise ValueError(f"{place(bad[0])}: the reward must be a finite number")
    if log.probabilities is not None:
        most = 1 + 1e-6 if log.measure == "mass" else limits.MAGNITUDE
        bad = np.flatnonzero(~((log.probabilities > 0) & (log.probabilities <= most)))
        if len(bad):
            rule = "above 0 and at most 1" if log.measure == "mass" else "above 0"
            found = log.probabilities[bad[0]]
            cure = "; for densities, give actions=rl.Interval(low, high)" * bool(found > most)
            raise ValueError(
                f"{place(bad[0])}: the probability is {found}, and must be {rule}{cure}"
            )
    return log
