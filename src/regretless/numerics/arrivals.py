"""When a decision that has no reward yet counts as its default reward.

Good news comes first: a click arrives at once, and its absence only at the time-out. So a decision
that a later one has overtaken is presumed to get the default, and is corrected if it does not.
"""

import math
from typing import NamedTuple

from regretless.numerics.jit import kernels

# A default this many times the rewards' range away from them would upset a learnt scale.
_FAR = 10.0
_REWARDS_TO_JUDGE = 3
_ORDERLY = 8.0


@kernels
class Arrivals(NamedTuple):
    """Counts of how rewards have come. `late` ones were for decisions that had been `overtaken`."""

    latest: float = -1.0
    overtaken: float = 0.0
    late: float = 0.0
    defaults: float = 0.0
    rewards: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    def after(self, number: int, reward: float, default: float) -> "Arrivals":
        latest, overtaken, late, defaults, rewards, low, high = self
        if number > latest:
            latest, overtaken = float(number), overtaken + number - latest - 1.0
        elif reward != default:
            late += 1.0
        if reward == default:
            return Arrivals(latest, overtaken, late, defaults + 1.0, rewards, low, high)
        low, high = min(low, reward), max(high, reward)
        return Arrivals(latest, overtaken, late, defaults, rewards + 1.0, low, high)

    def reach(self, reached: int, number: int, default: float) -> int:
        """Return the number below which to presume, when the decision `number` closes.

        Nothing is presumed where rewards are merely out of order, nor is a far-off penalty unless
        it has been met or rewards keep their order. The more rewards are late, the more evenly
        presuming is spread over them.
        """
        latest, overtaken, late, defaults, rewards, low, high = self
        far = _FAR * (high - low)
        usual = rewards >= _REWARDS_TO_JUDGE and (far == 0.0 or low - far <= default <= high + far)
        orderly = rewards >= _ORDERLY * (late + 1.0)
        if 3.0 * late > 2.0 * overtaken or not (usual or orderly or defaults >= 2.0):
            return reached
        behind = max(latest, number) - reached
        return reached + max(math.ceil(behind * (rewards - late + 1.0) / (rewards + late + 1.0)), 0)
