"""What a part of a state may do in Python, beside its kernels.

A class of part opts in with `hook.add(cls)`, and mypy then holds it to the hook's protocol.
"""

from collections.abc import Mapping, Sequence
from typing import Generic, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from regretless.base.arrays import Floats, Ints
from regretless.numerics.state import PER_ARM, leaves, parts, statistics

P = TypeVar("P")
#: In place of an arm's old index: it is new, or it is back with what had been learnt of it.
NEW, BACK = -1, -2
#: What has been learnt of one arm.
Record = Mapping[str, Floats]


class Hook(Generic[P]):
    """The classes that have declared that they follow the protocol P."""

    def __init__(self) -> None:
        self._classes: set[type[P]] = set()

    def add(self, cls: type[P]) -> None:
        self._classes.add(cls)

    def of(self, part: object) -> P | None:
        """Return the part if it follows the protocol."""
        return cast(P, part) if type(part) in self._classes else None

    def within(self, state: object) -> list[P]:
        """Return a state's parts that follow the protocol, innermost first."""
        return [cast(P, part) for part in parts(state) if type(part) in self._classes]


class Checks(Protocol):
    def is_sound(self) -> bool:
        """Return whether loaded statistics are safe to run on. Kernels check no bounds."""


class Adopts(Protocol):
    def adopt(self, old: Self) -> None:
        """Finish taking over from a part with fewer features or other arms, after the copy."""


class Rearranges(Protocol):
    def rearrange(self, kept: Ints) -> None:
        """Follow a change of arms. `kept` gives each arm's old index, or `NEW` or `BACK`."""


class Exports(Protocol):
    """For what is learnt outside arrays and records."""

    def export(self) -> object:
        """Return it as numbers, strings, arrays, lists and dicts."""

    def restore(self, content: object) -> None:
        """Invert `export`."""


class Rescues(Protocol):
    def rescue(self) -> None:
        """Finish with a general solver whatever a kernel has given up on, if anything."""


class Reports(Protocol):
    def report(self, truth: Floats | None) -> dict[str, float]:
        """Return figures about the run, given the arms' true means if they are known."""


checks = Hook[Checks]()
adopts = Hook[Adopts]()
rearranges = Hook[Rearranges]()
exports = Hook[Exports]()
rescues = Hook[Rescues]()
reports = Hook[Reports]()


def in_range(size: int, *indices: ArrayLike) -> bool:
    """Return whether all these can index an array of this size."""
    return all(np.min(index) >= 0 and np.max(index) < size for index in indices)


def rescue(state: object) -> None:
    for part in rescues.within(state):
        part.rescue()


def record_of(state: object, arm: int) -> dict[str, Floats]:
    """Return all that a state has learnt of one arm."""
    rows = ((name, array) for name, array, role in leaves(state) if role == PER_ARM)
    return {name: np.array(array[arm], float, ndmin=1) for name, array in rows}


def carry_over(
    old: object, new: object, kept: Ints | None = None, records: Sequence[Record] = ()
) -> None:
    """Copy what one state has learnt into a fresh one with more features or other arms.

    `kept` gives each new arm's old index, or `NEW`, or `BACK` for those that have `records`.
    """
    learnt = statistics(old)
    for name, target, role in leaves(new):
        source = learnt[name]
        if source is target:
            continue
        both = tuple(slice(n) for n in map(min, source.shape, target.shape))
        if kept is not None and role == PER_ARM:
            rest = (slice(None), *both[1:])
            target[rest][kept >= 0] = source[rest][kept[kept >= 0]]
            for arm, record in zip(np.flatnonzero(kept == BACK), records, strict=False):
                if name in record and record[name].size == target[0].size:
                    target[arm : arm + 1] = record[name]
        else:
            target[both] = source[both]
    for before, part in zip(parts(old), parts(new), strict=True):
        if (heir := adopts.of(part)) is not None:
            heir.adopt(cast(Adopts, before))
        if kept is not None and (moved := rearranges.of(part)) is not None:
            moved.rearrange(kept)
