"""The scale of the rewards: declared, or learnt from the past alone."""

import math
from typing import NamedTuple

from regretless.numerics.jit import kernels
from regretless.numerics.state import Vars, variables
from regretless.numerics.vectors import larger

# A reward is a lone spike when it lies this many times the others' range beyond them all.
_SPIKE = 4.0
_REWARDS_TO_JUDGE = 10
_FAIR_TRIAL = 2.5


@kernels
class Scale(NamedTuple):
    """A window that holds the rewards, and their mean and variance.

    Without a declared range the window spans the rewards so far, less a lone spike at either
    end. That spike is pulled in to the window; a second one shows that it was no accident, and
    from then on such rewards count in full.
    """

    v: Vars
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
        """Return the window's width. While all rewards are equal any width will do."""
        width: float = self.v.high - self.v.low
        return width if width > 0.0 else 1.0

    def deviation(self) -> float:
        """Return the rewards' standard deviation, which is never zero."""
        if self.v.squares <= 0.0:
            return 0.5 * self.width()
        return min(math.sqrt(self.v.squares / self.v.count), 0.5 * self.width())

    def fair_trial(self, arms: int) -> float:
        """Return how many pulls an arm is owed before its record alone may write it off."""
        return _FAIR_TRIAL * math.log(1.0 + self.v.count / arms)

    def benefit(self, pulls: float, owed: float) -> float:
        """Return the benefit of the doubt for an arm that has not had its fair trial.

        The deviation shrinks as play settles on a steady arm, so a bonus made of it alone would
        never bring back an arm that started badly. The window's width does not shrink.
        """
        return float(self.width() * larger(owed / (pulls + 1.0) - 1.0, 0.0))


def start_scale(declared: tuple[float, float] | None) -> Scale:
    low, high = declared or (0.0, 0.0)
    v = variables(
        count=0.0,
        average=0.0,
        squares=0.0,
        low=low,
        high=high,
        lowest=math.inf,
        next_lowest=math.inf,
        highest=-math.inf,
        next_highest=-math.inf,
    )
    return Scale(v, declared is not None)
