"""The order in which a simulation's rewards reach the policy.

A lesson is one call of `learn`. It is the decision's number, its slot in the ring of tickets, the
reward, and the `age` of a `Turn`.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.arrivals import Arrivals
from regretless.numerics.jit import kernels
from regretless.numerics.state import Fixed, Scalars, zeros

_OPEN, _CLOSED = -1, -2


class Mail(Protocol):
    @property
    def default(self) -> float:
        """What a correction replaces."""

    def post(self, played: int, slot: int, released: int, rewards: Floats) -> int:
        """Take the latest round's reward, and return how many lessons have now been released."""

    def lesson(self, index: int, tail: int, rewards: Floats) -> tuple[int, int, float, int]:
        """`tail` is the slot of the decision whose number is `index`."""


@kernels
class InOrder(NamedTuple):
    delay: int
    batch: int
    default: float = 0.0

    def post(self, played: int, slot: int, released: int, rewards: Floats) -> int:
        return played - self.delay if self.batch == 1 or played % self.batch == 0 else released

    def lesson(self, index: int, tail: int, rewards: Floats) -> tuple[int, int, float, int]:
        return index, tail, rewards[tail], 0


class _Count(Scalars):
    reached: int = 0
    amended: int = 0


@kernels
class ByReward(NamedTuple):
    """A reward's delay is interpolated between the `delays` at some `values`.

    `ends` has the first and last number, plus 1, of those due in each round, which `next` chains.
    `status` is open, closed, or a presumed decision's place in line. `default` is NaN if nothing
    is to be presumed.
    """

    values: Fixed
    delays: Fixed
    ends: Ints
    next: Ints
    status: Ints
    numbers: Ints
    ages: Ints
    arrivals: Floats
    v: _Count
    batch: int
    default: float

    def wait(self, reward: float) -> int:
        values, delay = self.values, self.delays[0]
        for i in range(1, len(values)):
            share = min(max((reward - values[i - 1]) / (values[i] - values[i - 1]), 0.0), 1.0)
            delay += share * (self.delays[i] - self.delays[i - 1])
        return int(delay + 0.5)

    def post(self, played: int, slot: int, released: int, rewards: Floats) -> int:
        ring = len(self.next)
        due = -(-(played + self.wait(rewards[slot])) // self.batch) * self.batch
        self.status[slot], self.next[slot] = _OPEN, 0
        if due - played < ring:  # Or it falls after the horizon.
            ends = self.ends[due % ring]
            if ends[0]:
                self.next[(ends[1] - 1) % ring] = played
            ends[0], ends[1] = ends[0] or played, played
        following, self.ends[played % ring, 0] = self.ends[played % ring, 0], 0
        while following:
            released = self.close(following - 1, rewards[(following - 1) % ring], played, released)
            following = self.next[(following - 1) % ring]
        return released

    def close(self, number: int, reward: float, played: int, released: int) -> int:
        v, ring, a = self.v, len(self.next), self.arrivals
        before = Arrivals(a[0], a[1], a[2], a[3], a[4], a[5], a[6])
        after = before.after(number, reward, self.default)
        for place, value in enumerate(after):
            a[place] = value
        place, self.status[number % ring] = self.status[number % ring], _CLOSED
        stop = (
            v.reached if math.isnan(self.default) else before.reach(v.reached, number, self.default)
        )
        for other in range(max(v.reached, played - ring), stop):
            if self.status[other % ring] == _OPEN:
                self.status[other % ring] = released - v.amended
                released = self.release(other, -1, released)
        v.reached = stop + (number == stop)
        if place == _OPEN:
            return self.release(number, 0, released)
        if reward == self.default:
            return released
        v.amended += 1
        return self.release(number, released - v.amended + 1 - place, released)

    def release(self, number: int, age: int, released: int) -> int:
        at = released % len(self.ages)
        self.numbers[at], self.ages[at] = number, age
        return released + 1

    def lesson(self, index: int, tail: int, rewards: Floats) -> tuple[int, int, float, int]:
        at = index % len(self.ages)
        number, age, slot = self.numbers[at], self.ages[at], self.numbers[at] % len(self.next)
        return number, slot, self.default if age < 0 else rewards[slot], max(age, 0)


def by_reward(delays: dict[float, int], batch: int, default: float, ring: int) -> ByReward:
    values = sorted(delays)
    return ByReward(
        np.array(values, float),
        np.array([delays[value] for value in values], float),
        zeros(ring, 2, dtype=np.int64),
        zeros(ring, dtype=np.int64),
        zeros(ring, dtype=np.int64),
        zeros(2 * ring, dtype=np.int64),
        zeros(2 * ring, dtype=np.int64),
        np.array(Arrivals()),
        _Count(),
        batch,
        default,
    )
