"""Convex bodies, as action spaces of linear bandits."""

import functools
from typing import Annotated

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import ArraySetting, Floats, as_floats
from regretless.base.settings import Dimension, Positive
from regretless.spaces.space import Space

_SLACK = 1e-9


class Body(Space):
    """A convex set of vectors."""

    def contains(self, point: Floats) -> bool:
        raise NotImplementedError

    def action(self, arm: int, point: Floats) -> Floats:
        return point.copy()

    def locate(self, action: object) -> tuple[int, Floats]:
        point = as_floats(np.atleast_1d(np.asanyarray(action)), "the action", 1)
        if len(point) != self.dimension or not self.contains(point):
            raise ValueError(f"the action {action!r} lies outside {self}")
        return 0, point


class Ball(Body):
    """Vectors of so many `dimensions`, with length at most `radius`."""

    dimensions: Dimension
    radius: Positive = 1.0

    @property
    def dimension(self) -> int:
        return self.dimensions

    def contains(self, point: Floats) -> bool:
        return bool(np.linalg.norm(point) <= self.radius * (1 + _SLACK))


class Simplex(Body):
    """Ways to split a whole into so many non-negative `shares`."""

    shares: Annotated[int, msgspec.Meta(ge=2, le=limits.DIMENSION)]

    @property
    def dimension(self) -> int:
        return self.shares

    def contains(self, point: Floats) -> bool:
        return bool(point.min() >= 0 and abs(point.sum() - 1) < _SLACK)


class Polytope(Body):
    """Vectors x with `matrix` x <= `bounds`. The set must be bounded and have an interior."""

    matrix: ArraySetting
    bounds: ArraySetting

    def check(self) -> None:
        self._set("matrix", as_floats(self.matrix, "matrix", 2))
        self._set("bounds", as_floats(self.bounds, "bounds", 1))
        limits.check(self.dimension, limits.DIMENSION, "dimensions")
        if len(self.bounds) != len(self.matrix):
            raise ValueError(f"there are {len(self.matrix)} rows, but {len(self.bounds)} bounds")
        self.extent  # noqa: B018

    @property
    def dimension(self) -> int:
        return int(self.matrix.shape[1])

    def contains(self, point: Floats) -> bool:
        return bool((self.matrix @ point <= self.bounds + _SLACK * (1 + abs(self.bounds))).all())

    def lowest(self, costs: Floats) -> float:
        """Return the least cost of any point."""
        from scipy.optimize import linprog

        solution = linprog(costs, self.matrix, self.bounds, bounds=(None, None))
        if not solution.success or solution.fun is None:
            raise ValueError("the polytope must be bounded and not empty")
        return float(solution.fun)

    @functools.cached_property
    def extent(self) -> tuple[Floats, Floats, float]:
        """Return a centre, how far each axis reaches from it, and the radius of a ball about the
        centre that fits inside, in units of those reaches."""
        from scipy.optimize import linprog

        axes = np.eye(self.dimension)
        low, high = np.array([(self.lowest(axis), -self.lowest(-axis)) for axis in axes]).T
        norms = np.linalg.norm(self.matrix * (high - low), axis=1)
        costs, rows = np.append(np.zeros(self.dimension), -1), np.column_stack([self.matrix, norms])
        largest = linprog(costs, rows, self.bounds, bounds=(None, None))
        if (
            not largest.success
            or largest.x is None
            or largest.x[-1] < _SLACK
            or (high <= low).any()
        ):
            raise ValueError("the polytope has no interior; for shares that sum to 1 use Simplex")
        centre = np.array(largest.x[:-1])
        return centre, np.maximum(high - centre, centre - low), float(largest.x[-1])
