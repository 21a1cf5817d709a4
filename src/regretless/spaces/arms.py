"""Finite action spaces."""

import functools
import itertools
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_count, as_floats
from regretless.base.settings import unknown
from regretless.spaces.space import Space

_NO_POINT = np.zeros(0)


def as_name(name: object) -> object:
    """Return a name in its one form. JSON turns tuples into lists, and NumPy wraps numbers."""
    if isinstance(name, list | tuple):
        return tuple(map(as_name, name))
    times = np.datetime64 | np.timedelta64  # Their items would be bare integers.
    return name.item() if isinstance(name, np.generic) and not isinstance(name, times) else name


def _checked(name: object) -> object:
    name = as_name(name)
    if isinstance(name, tuple):
        return tuple(map(_checked, name))
    finite = isinstance(name, float) and math.isfinite(name)
    if not (
        finite or isinstance(name, str | None) or (isinstance(name, int) and abs(name) < 2**63)
    ):
        raise TypeError(f"an action must be a string, a number or a tuple of them, not {name!r}")
    return name


def _as_names(names: Any) -> int | tuple[object, ...]:
    if isinstance(names, numbers.Number):
        return as_count(names, "the number of actions", most=limits.ARMS)
    if isinstance(names, str | bytes | set | frozenset) or not hasattr(names, "__len__"):
        raise TypeError(f"actions must be a count, a list or an action space, not {names!r}")
    limits.check(len(names), limits.ARMS, "actions")
    names = tuple(map(_checked, names))
    if not names:
        raise ValueError("there are no actions; give at least one")
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(f"the action {twice!r} is listed twice; names must differ")
    counted = all(type(name) is int and name == arm for arm, name in enumerate(names))
    return len(names) if counted else names


class Finite(Space):
    """A space whose actions can be listed."""

    @property
    def actions(self) -> Sequence[object]:
        names = self.names  # type: ignore[attr-defined]
        return range(names) if isinstance(names, int) else names

    @functools.cached_property
    def arms(self) -> dict[object, int]:
        return {name: arm for arm, name in enumerate(self.actions)}

    @property
    def size(self) -> int:
        return len(self.actions)

    def action(self, arm: int, point: Floats) -> object:
        return self.actions[arm]

    def arm(self, action: object) -> int:
        """Return an action's index."""
        try:
            return self.arms[action]
        except (KeyError, TypeError):
            raise unknown("action", action, self.actions[:1000]) from None

    def select(self, allowed: object) -> list[int]:
        """Return the arms in a list of actions, or in a mask of booleans, in order."""
        if isinstance(allowed, str | bytes) or not isinstance(allowed, Iterable):
            raise TypeError(f"allowed must be a list of actions, not {allowed!r}")
        labelled = getattr(allowed, "items", None)  # A dict, or a pandas series.
        labels, values = (
            zip(*labelled(), strict=True)
            if labelled and len(list(allowed))
            else ((), tuple(allowed))
        )
        flags = [type(value) in (bool, np.bool_) for value in values]
        if any(flags) and not self._has_flags:
            by_name = bool(labels) and all(label in self.arms for label in labels)
            if not all(flags) or not (by_name or len(values) == self.size):
                raise ValueError(f"a mask needs one True or False for each of {self.size} actions")
            if not by_name and self._is_shuffled:
                raise ValueError("a mask is unclear for numbers that are out of order; list them")
            names = itertools.compress(labels if by_name else self.actions, values)
            arms = sorted(set(map(self.arm, names)))
        else:
            arms = sorted(set(map(self.arm, labels if isinstance(allowed, Mapping) else values)))
            if len(values) == self.size > 2 and len(arms) <= 2 and set(values) <= {0, 1}:
                raise ValueError(
                    "allowed could be a mask or a list of actions; give booleans, or no repeats"
                )
        if not arms:
            raise ValueError("allowed is empty; allow at least one action")
        return arms

    @functools.cached_property
    def _is_shuffled(self) -> bool:
        counted = range(self.size)
        return self.arms.keys() == set(counted) and list(self.actions) != list(counted)

    @functools.cached_property
    def _has_flags(self) -> bool:
        return any(type(name) is bool for name in self.actions)

    def match(self, names: Iterable[object]) -> Ints:
        """Return the index of each name from a file, where "3" and 3 are alike, or -1."""
        spelt = {str(name): arm for arm, name in enumerate(self.actions)}
        return np.array([self.arms.get(name, spelt.get(str(name), -1)) for name in names], np.int64)

    def locate(self, action: object) -> tuple[int, Floats]:
        return self.arm(action), _NO_POINT

    def adding(self, action: object, features: object) -> "Finite":
        raise NotImplementedError

    def removing(self, arm: int) -> "Finite":
        raise NotImplementedError


class Arms(Finite):
    """Actions that have only names: a list of them, or a count K that means 0 to K - 1."""

    names: Any

    def check(self) -> None:
        self._set("names", _as_names(self.names))

    def adding(self, action: object, features: object) -> "Arms":
        if features is not None:
            raise ValueError("these actions have no features; create the agent with rl.Vectors")
        return Arms((*self.actions, action))

    def removing(self, arm: int) -> "Arms":
        return Arms((*self.actions[:arm], *self.actions[arm + 1 :]))


class Vectors(Finite):
    """Actions with features of their own, so that what is learnt of one carries to the others.

    `features` is a table with a row for each action, or a mapping from each action's name to its
    vector or to a dict of numbers, strings and booleans. `columns` names the features.
    """

    features: Any
    names: Any = None
    columns: Any = None

    def check(self) -> None:
        rows = self.features
        if isinstance(rows, Mapping):
            self._set("names", list(rows))
            rows = list(rows.values())
        if isinstance(rows, list | tuple) and rows and all(isinstance(r, Mapping) for r in rows):
            columns, rows = _tabulate(rows, ())
            self._set("columns", columns)
        self._set("features", as_floats(rows, "the actions' features", 2))
        count, width = self.features.shape
        limits.check(width, limits.FEATURES, "action features")
        self._set("names", _as_names(count if self.names is None else self.names))
        if self.size != count:
            raise ValueError(f"there are {self.size} names for {count} rows of features")

    def adding(self, action: object, features: object) -> "Vectors":
        columns, width = self.columns, self.features.shape[1]
        if features is None or isinstance(features, Mapping) != (columns is not None):
            form = "a dict" if columns else f"{width} numbers"
            raise ValueError(f"give the features of {action!r} as {form}, like the other actions'")
        if isinstance(features, Mapping):
            columns, (features,) = _tabulate([features], columns)
            width = len(columns)
        row = as_floats(features, "the action's features", 1)
        if len(row) != width:
            raise ValueError(f"{action!r} has {len(row)} features, and the others have {width}")
        others = np.pad(self.features, ((0, 0), (0, width - self.features.shape[1])))
        return Vectors(np.vstack([others, row]), (*self.actions, action), columns)

    def removing(self, arm: int) -> "Vectors":
        names = (*self.actions[:arm], *self.actions[arm + 1 :])
        return Vectors(np.delete(self.features, arm, axis=0), names, self.columns)


def _tabulate(
    rows: Iterable[Mapping[object, object]], known: Sequence[tuple[str, ...]]
) -> tuple[tuple[tuple[str, ...], ...], list[list[object]]]:
    """Return columns and rows of numbers: a string becomes a 0/1 column, a missing value 0."""
    cells = [
        dict(
            ((str(key), value), 1.0) if isinstance(value, str) else ((str(key),), value)
            for key, value in row.items()
            if value is not None
        )
        for row in rows
    ]
    columns = tuple(dict.fromkeys([*known, *(column for row in cells for column in row)]))
    limits.check(len(columns), limits.FEATURES, "action features")
    return columns, [[row.get(column, 0.0) for column in columns] for row in cells]


def as_space(actions: object) -> Space:
    """Return the space that a user's `actions` stands for."""
    if isinstance(actions, Space):
        return actions
    return Vectors(actions) if isinstance(actions, Mapping) else Arms(actions)
