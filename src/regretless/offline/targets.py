"""What a target policy would have done in each row of a log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints, as_floats, as_positive
from regretless.formats.log import Log
from regretless.spaces.arms import Finite
from regretless.spaces.box import Box


@dataclass(frozen=True)
class Target:
    """`chances` is the target's probability, or density, of each logged action; one if all alike.

    On a list of actions, row i's whole distribution is `table[which[i]]`, or `table[0]` without
    `which`. It sums to less than 1 where the target plays actions that the log lacks. On a box,
    `table` holds a draw from the target for each row.
    """

    chances: Floats
    table: Floats
    which: Ints | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, log: Log, table: Floats, which: Ints | None, *notes: str) -> "Target":
        chances = table[0][log.taken] if which is None else table[which, log.taken]
        return cls(chances, table, which, notes)

    def missing(self, log: Log) -> float:
        """Return the share of the target's play that the logging policy certainly never made."""
        assert log.probabilities is not None
        if not log.space.size:
            return 0.0
        which = 0 if self.which is None else self.which
        covered = self.table.sum(axis=1)[which]
        if log.allowed is not None:
            covered = np.einsum(
                "ij,ij->i", log.allowed, np.broadcast_to(self.table[which], log.allowed.shape)
            )
        if log.probabilities.max() >= 1:
            covered = np.where(log.probabilities >= 1, self.chances, covered)
        return max(1 - float(np.mean(covered)), 0.0)


def uniform(log: Log) -> Target:
    space = log.space
    if isinstance(space, Box):
        draws = np.random.default_rng(0).random(log.taken.shape) * space.sides + space.corner
        return Target(np.array([1 / space.sides.prod()]), draws)
    if log.allowed is None:
        return Target(np.array([1 / space.size]), np.full((1, space.size), 1 / space.size))
    masks, which = np.unique(log.allowed, axis=0, return_inverse=True)
    return Target.of_rows(log, masks / masks.sum(axis=1, keepdims=True), which.ravel())


def of_arms(log: Log, arms: Ints) -> Target:
    """Return the target that plays one arm in each row, or with -1 an action that the log lacks."""
    played, which = np.unique(arms, return_inverse=True)
    limits.check(len(played) * log.space.size, limits.TABLE_CELLS, "pairs of actions")
    return Target.of_rows(log, 1.0 * (played[:, None] == np.arange(log.space.size)), which)


def _distribution(space: Finite, choice: object) -> Floats:
    if not isinstance(choice, Mapping):
        choice = {choice: 1.0}
    chances = _checked(as_floats([list(choice.values())], "the target's probabilities", 2))[0]
    return np.bincount(space.match(choice) + 1, chances, space.size + 1)[1:]  # type: ignore[return-value]


def _checked(table: Floats) -> Floats:
    bad = np.flatnonzero((table < 0).any(axis=1) | (np.abs(table.sum(axis=1) - 1) > 1e-6))
    if len(bad):
        raise ValueError(
            f"the target's probabilities must be a distribution, unlike {table[bad[0]]}"
        )
    return table


def fixed(log: Log, rule: Any, bandwidth: float | None) -> Target:
    """Return the target for an action, a distribution, a function of the context, or an array."""
    space = log.space
    if isinstance(space, Box):
        return _smoothed(log, space, rule, bandwidth)
    assert isinstance(space, Finite)
    if callable(rule):
        rule = [rule(context) for context in log.each_context()]
    elif isinstance(rule, Mapping | tuple) or not np.ndim(rule):
        return Target.of_rows(log, _distribution(space, rule)[None], None)
    if len(rule) != len(log):
        raise ValueError(f"the target has {len(rule)} rows, and the log {len(log)}")
    rows = np.arange(len(log))
    if isinstance(rule, list) and any(isinstance(choice, Mapping) for choice in rule):
        return Target.of_rows(
            log, np.array([_distribution(space, choice) for choice in rule]), rows
        )
    if isinstance(next(iter(rule)), list | np.ndarray):
        table = _checked(as_floats(rule, "the target's probabilities", 2))
        if table.shape[1] != space.size:
            raise ValueError(f"the target needs a column for each of {space.size} actions")
        return Target.of_rows(log, table, rows)
    return of_arms(log, space.match(rule))


def _smoothed(log: Log, space: Box, rule: object, bandwidth: float | None) -> Target:
    if bandwidth is None:
        raise ValueError(
            "the log has densities, and a fixed action has none; give a bandwidth, to evaluate "
            "playing uniformly within that distance of it"
        )
    reach = as_positive(bandwidth, "bandwidth")
    actions = [rule(context) for context in log.each_context()] if callable(rule) else rule
    centres = as_floats(actions, "the target's actions", 0, 1, 2).reshape(-1, space.dimension)
    if (
        len(centres) not in (1, len(log))
        or (centres < space.low).any()
        or (centres > space.high).any()
    ):
        raise ValueError(f"the target needs an action within {space} for each row")
    low, high = np.maximum(centres - reach, space.low), np.minimum(centres + reach, space.high)
    inside = ((log.taken >= low) & (log.taken <= high)).all(axis=1)
    draws = low + (high - low) * np.random.default_rng(0).random(log.taken.shape)
    return Target(inside / (high - low).prod(axis=1), draws)
