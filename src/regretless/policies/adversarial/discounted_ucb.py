"""Discounted UCB."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Chance, Positive
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scratch, full, zeros
from regretless.numerics.vectors import larger, total
from regretless.policies.guard import Guarded
from regretless.policies.index import HighestIndex
from regretless.spaces.menu import ArmMenu, arm_menu
from regretless.spaces.space import Task, Turn

# The count of an untried arm, and the least that discounting leaves.
_NO_PULLS = 1e-100


class DiscountedUCB(Guarded):
    """UCB on discounted counts; the baseline for drift, which needs tuning to the problem.

    Each round multiplies every arm's count n by `discount`. The index is the discounted mean plus
    `exploration` times sqrt(ln(1 + sum n) / n), in units of the reward range.
    """

    discount: Chance = 0.995
    exploration: Positive = 0.1

    def start(self, task: Task) -> HighestIndex:
        arms = self.needs_arms(task)
        state = full(arms, _NO_PULLS), zeros(arms), task.scale(), arm_menu(arms), zeros(arms)
        return HighestIndex(DiscountedMeans(*state, self.discount, self.exploration))


@kernels
class DiscountedMeans(NamedTuple):
    pulls: PerArm
    means: PerArm
    scale: Scale
    menu: ArmMenu
    scores: Scratch
    discount: float
    exploration: float

    def upper(self, turn: Turn) -> Floats:
        level = math.sqrt(math.log1p(larger(total(self.pulls), 1.0)))
        level *= self.exploration * self.scale.width()
        scores: Floats = self.scores
        for arm in range(len(scores)):
            scores[arm] = self.means[arm] + level / math.sqrt(self.pulls[arm])
        return scores

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        reward = self.scale.admit(reward)
        if turn.age:
            weight = min(self.discount ** (turn.age - 1.0) / self.pulls[arm], 1.0)
            self.means[arm] += weight * (reward - turn.replaces)
            return False
        for other in range(len(self.pulls)):
            self.pulls[other] = larger(self.pulls[other] * self.discount, _NO_PULLS)
        self.pulls[arm] += 1.0
        self.means[arm] += (reward - self.means[arm]) / self.pulls[arm]
        return False
