"""The scale of the rewards: declared, or learnt from the past alone."""

import math
from typing import NamedTuple

from regretless.base.arrays import Bools, Floats
from regretless.numerics.jit import kernels
from regretless.numerics.state import Scalars

# A reward is a lone spike when it lies this many times the others' range beyond them all.
_SPIKE = 4.0
_REWARDS_TO_JUDGE = 10
# Anything narrower has no reciprocal to square.
_TINY = 1e-150


class Window(Scalars):
    low: float
    high: float
    count: float = 0.0
    average: float = 0.0
    squares: float = 0.0
    lowest: float = math.inf
    next_lowest: float = math.inf
    highest: float = -math.inf
    next_highest: float = -math.inf


@kernels
class Scale(NamedTuple):
    """A window that holds the rewards, and their mean and variance.

    Without a declared range the window spans the rewards so far, less a lone spike at either
    end. That spike is pulled in to the window; a second one shows that it was no accident, and
    from then on such rewards count in full.

    A model with a mean for each arm learns a high spike in full even so (`admit`). Either
    mistake then errs towards playing the arm, which shows whether there is more to come.

    A spike among the first rewards is recognised only after it has been learnt from. `mend`,
    `has_shrunk` and `holds` take it back out of means, sums and rows.
    """

    v: Window
    declared: bool

    def observe(self, reward: float) -> float:
        """Record a reward, and return the value to learn from."""
        v = self.v
        v.count += 1.0
        if not self.declared:
            if not v.next_lowest <= reward <= v.next_highest or v.count == _REWARDS_TO_JUDGE:
                reward = self.stretch(reward)
        change = reward - v.average
        v.average += change / v.count
        v.squares += change * (reward - v.average)
        return reward

    def admit(self, reward: float) -> float:
        """Like `observe`, pulling in only a low spike."""
        return max(self.observe(reward), reward)

    def retract(self, reward: float) -> None:
        """Take a reward back out of the mean and the variance."""
        v = self.v
        if v.count > 1.0:
            v.count -= 1.0
            change = reward - v.average
            v.average -= change / v.count
            v.squares = max(v.squares - change * (reward - v.average), 0.0)

    def stretch(self, reward: float) -> float:
        v = self.v
        v.next_lowest = min(v.next_lowest, max(v.lowest, reward))
        v.next_highest = max(v.next_highest, min(v.highest, reward))
        v.low = v.lowest = min(v.lowest, reward)
        v.high = v.highest = max(v.highest, reward)
        usual = v.next_highest - v.next_lowest
        if usual > 0.0 and v.count >= _REWARDS_TO_JUDGE:
            if v.next_lowest - v.lowest > _SPIKE * usual:
                v.low = v.next_lowest - 0.5 * usual
            if v.highest - v.next_highest > _SPIKE * usual:
                v.high = v.next_highest + 0.5 * usual
        return self.confine(reward)

    def confine(self, value: float) -> float:
        return float(min(max(value, self.v.low), self.v.high))

    def width(self) -> float:
        """Return the window's width. While all rewards are equal, any of their size will do."""
        width: float = self.v.high - self.v.low
        return width if width > _TINY else abs(self.v.high) if abs(self.v.high) > _TINY else 1.0

    def deviation(self) -> float:
        """Return the rewards' standard deviation, which is never zero."""
        if self.v.squares <= 0.0:
            return 0.5 * self.width()
        return min(math.sqrt(self.v.squares / self.v.count), 0.5 * self.width())

    def usual(self) -> float:
        """Return the guess for an arm that has had no reward."""
        return self.v.average if self.v.count else 0.5 * (self.v.low + self.v.high)

    def as_loss(self, reward: float) -> float:
        """Return a reward's place in the window, from 0 at the top to 1 at the bottom."""
        width = self.v.high - self.v.low
        return (self.v.high - reward) / width if width > 0.0 else 0.5

    def mend(self, totals: Floats, pulls: Floats, arm: int) -> bool:
        """Pull in an arm's total if its mean holds an early low spike. Return whether it did."""
        if not self.v.low - totals[arm] / max(pulls[arm], 1.0) > 1e-3 * self.width():
            return False
        totals[arm] = self.v.low * pulls[arm]
        return True

    def has_shrunk(self, width: float) -> bool:
        """Return whether sums that were kept in a window of this width hold an early spike."""
        return self.v.high - self.v.low < 0.5 * width

    def holds(self, rewards: Floats) -> Bools:
        """Return which rewards are not early spikes. Runs in Python."""
        return (rewards >= self.v.low) & (rewards <= self.v.high)


def start_scale(declared: tuple[float, float] | None) -> Scale:
    low, high = declared or (0.0, 0.0)
    return Scale(Window(low=low, high=high), declared is not None)
