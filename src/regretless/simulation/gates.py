"""Which arms a simulation allows in each round."""

import math
from typing import NamedTuple, Protocol

from regretless.base.arrays import Bools, Floats
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, split, uniform
from regretless.problems.problem import World


class Gate(Protocol):
    def restricts(self) -> bool: ...

    def draw(self, t: int, key: Key, allowed: Bools) -> None:
        """Write round t's set."""

    def out_of_reach(self, world: World, allowed: Bools, point: Floats, key: Key) -> float:
        """Return how far the best allowed arm falls short of the best."""


@kernels
class Open(NamedTuple):
    def restricts(self) -> bool:
        return False

    def draw(self, t: int, key: Key, allowed: Bools) -> None:
        pass

    def out_of_reach(self, world: World, allowed: Bools, point: Floats, key: Key) -> float:
        return 0.0


@kernels
class Chances(NamedTuple):
    """Rows of chances, which repeat. If no arm is drawn, the one that came nearest is allowed."""

    rows: Floats

    def restricts(self) -> bool:
        return True

    def draw(self, t: int, key: Key, allowed: Bools) -> None:
        row, least, nearest = self.rows[t % len(self.rows)], math.inf, 0
        for arm in range(len(row)):
            luck = uniform(split(key, arm))
            allowed[arm] = luck < row[arm]
            if row[arm] > 0.0 and luck / row[arm] < least:
                least, nearest = luck / row[arm], arm
        allowed[nearest] = True

    def out_of_reach(self, world: World, allowed: Bools, point: Floats, key: Key) -> float:
        least = math.inf
        for arm in range(len(allowed)):
            if allowed[arm]:
                least = min(least, world.pull(arm, point, key)[1])
        return least
