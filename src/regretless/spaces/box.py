"""Continuous actions between bounds."""

from typing import Any, ClassVar, Literal

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, as_floats
from regretless.spaces.space import Space


class Box(Space):
    """Vectors whose coordinates each lie between a low and a high bound."""

    measure: ClassVar[Literal["mass", "density"]] = "density"

    low: Any
    high: Any

    def check(self) -> None:
        low, high = as_floats(self.low, "low", 1), as_floats(self.high, "high", 1)
        limits.check(len(low), limits.DIMENSION, "dimensions")
        if low.shape != high.shape or not (low < high).all():
            raise ValueError(f"each low bound needs a high bound above it, unlike {low} and {high}")
        self._set("low", low)
        self._set("high", high)

    @property
    def dimension(self) -> int:
        return int(np.size(self.low))

    @property
    def corner(self) -> Floats:
        return np.array(self.low, dtype=float, ndmin=1)

    @property
    def sides(self) -> Floats:
        return np.array(self.high, dtype=float, ndmin=1) - self.corner  # type: ignore[no-any-return]

    def action(self, arm: int, point: Floats) -> Floats | float:
        return point.copy()

    def locate(self, action: object) -> tuple[int, Floats]:
        point = as_floats(np.atleast_1d(np.asanyarray(action)), "the action", 1)
        if len(point) != self.dimension or (point < self.low).any() or (point > self.high).any():
            raise ValueError(f"the action {action!r} lies outside {self}")
        return 0, point


class Interval(Box):
    """Numbers between a low and a high bound: a dose, a price."""

    def check(self) -> None:
        low, high = as_floats([self.low, self.high], "the interval's ends", 1).tolist()
        if low >= high:
            raise ValueError(f"an interval needs low < high, not {low} and {high}")
        self._set("low", low)
        self._set("high", high)

    def action(self, arm: int, point: Floats) -> float:
        return float(point[0])
