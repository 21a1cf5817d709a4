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
from regretless.base.flattening import flatten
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


def as_names(names: Any) -> int | tuple[object, ...]:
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

    def features_of(self, arm: int) -> object:
        """Return an action's features as a dict or a list, or None if it has none."""
        return None

    def listing(self, names: Sequence[object], features: Sequence[object], tidy: bool) -> "Finite":
        """Return a space of the same kind with other actions. None keeps an action's features.

        If it is to be `tidy`, categories that no action has lose their columns.
        """
        raise NotImplementedError


class Arms(Finite):
    """Actions that have only names: a list of them, or a count K that means 0 to K - 1."""

    names: Any

    def check(self) -> None:
        self._set("names", as_names(self.names))

    def listing(self, names: Sequence[object], features: Sequence[object], tidy: bool) -> "Arms":
        if any(each is not None and each != {} for each in features):
            raise ValueError("these actions have no features; create the agent with a dict of them")
        return Arms(names)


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
        self._set("names", as_names(count if self.names is None else self.names))
        if self.size != count:
            raise ValueError(f"there are {self.size} names for {count} rows of features")

    def features_of(self, arm: int) -> object:
        row = self.features[arm]
        if self.columns is None:
            return row.tolist()
        cells = ((self.columns[at], float(row[at])) for at in np.flatnonzero(row))
        return {key: category[0] if category else value for (key, *category), value in cells}

    def check_form(self, name: object, features: object) -> None:
        """Refuse an action's features if they are unlike the others'."""
        width = self.features.shape[1]
        if features is None or isinstance(features, Mapping) != (self.columns is not None):
            form = "a dict" if self.columns else f"{width} numbers"
            raise ValueError(f"give the features of {name!r} as {form}, like the other actions'")
        if self.columns is None:
            if (count := len(as_floats(features, "the action's features", 1))) != width:
                raise ValueError(f"{name!r} has {count} features, and the others have {width}")

    def listing(self, names: Sequence[object], features: Sequence[object], tidy: bool) -> "Vectors":
        arms = [
            self.arms.get(n, -1) if f is None else -1 for n, f in zip(names, features, strict=True)
        ]
        given: list[Any] = [features[place] for place, arm in enumerate(arms) if arm < 0]
        for place in np.flatnonzero(np.array(arms) < 0).tolist():
            self.check_form(names[place], features[place])
        columns = self.columns
        if columns is not None:
            columns, given = _tabulate(given, columns)
        width = len(columns) if columns else self.features.shape[1]
        table = np.pad(self.features[arms], ((0, 0), (0, width - self.features.shape[1])))
        table[np.array(arms) < 0] = np.reshape(given, (-1, width))
        if tidy and columns:
            used = np.count_nonzero(table, axis=0) > 0
            used[0] |= not used.any()
            table, columns = table[:, used], tuple(itertools.compress(columns, used))
        return Vectors(table, names, columns)


def _tabulate(
    rows: Iterable[Mapping[object, object]], known: Sequence[tuple[str, ...]]
) -> tuple[tuple[tuple[str, ...], ...], list[list[object]]]:
    """Return columns and rows of numbers: a string becomes a 0/1 column, a missing value 0."""
    cells = [
        dict(
            ((key, value), 1.0) if isinstance(value, str) else ((key,), value)
            for key, value in flatten(row, "an action's").items()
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
