"""A link that is straight, or bent for rewards whose errors grow with their mean."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import pin
from regretless.numerics.state import Scalars
from regretless.numerics.vectors import larger

# Some noise remains where the mean is zero: that of this part of the average reward.
_FLOOR = 0.05
_MOST_POWER = 30.0
_TINY = 1e-100


class _Bent(Scalars):
    centre: float = 0.0
    rate: float = 0.0


@kernels
class Bend(NamedTuple):
    """The mean is `centre` + (exp(`rate` (score - `centre`)) - 1) / `rate`, or at 0 the score.

    Effects that add in the score then multiply the reward, as a shop's size does its profit. The
    noise is taken to grow as the slope does, so all rounds weigh the same in the score.
    """

    v: _Bent

    def mean(self, score: float) -> float:
        v = self.v
        if not v.rate:
            return score
        power = min(v.rate * (score - v.centre), _MOST_POWER)
        return float(v.centre + (math.exp(power) - 1.0) / v.rate)

    def slope(self, mean: float) -> float:
        return float(larger(1.0 + self.v.rate * (mean - self.v.centre), _FLOOR / (1.0 + _FLOOR)))

    def straightened(self, reward: float, near: float) -> float:
        """Return a reward as a score, along the tangent at a mean. A log would bias its average."""
        v = self.v
        if not v.rate:
            return reward
        slope = self.slope(near)
        return float(
            v.centre
            + (math.log(slope) - 1.0 + (1.0 + v.rate * (reward - v.centre)) / slope) / v.rate
        )

    # The rest runs in Python.

    def means(self, scores: Floats) -> Floats:
        return self._each(scores, scores)[0]

    def log_slopes(self, means: Floats) -> Floats:
        return np.log(self._each(means, means)[1])

    def straighten(self, rewards: Floats, near: Floats) -> Floats:
        return self._each(rewards, near)[2]

    def _each(self, values: Floats, near: Floats) -> list[Floats]:
        out = np.empty((3, len(values)))
        _apply(pin(self), np.array([values, near]), out)
        return list(out)

    def bend_to(self, rewards: Floats, means: Floats) -> bool:
        """Bend if the rewards have one sign, and their errors would be more even so."""
        v, errors = self.v, rewards - means
        v.centre, v.rate = rewards.mean(), 0.0
        if abs(v.centre) > _TINY and errors.any() and not (rewards * v.centre < 0.0).any():
            v.rate = 1.0 / ((1.0 + _FLOOR) * v.centre)
            logs = self.log_slopes(means)
            v.rate *= np.linalg.norm(errors * np.exp(logs.mean() - logs)) < np.linalg.norm(errors)
        return bool(v.rate)


@entry
def _apply(bend: Bend, given: Floats, out: Floats) -> None:
    """One loop serves all three functions, since each would take as long to compile."""
    for row in range(given.shape[1]):
        value, near = given[0, row], given[1, row]
        out[0, row], out[1, row] = bend.mean(value), bend.slope(value)
        out[2, row] = bend.straightened(value, near)


def start_bend() -> Bend:
    return Bend(_Bent())
