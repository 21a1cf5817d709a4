"""KL-UCB."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Tuning
from regretless.numerics.jit import kernel, kernels, subroutine
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, Scratch, zeros
from regretless.numerics.vectors import argmax, fill, larger
from regretless.policies.guard import Guarded
from regretless.policies.index import HighestIndex
from regretless.spaces.menu import ArmMenu, arm_menu
from regretless.spaces.space import Task, Turn

_EDGE = 1e-12
_UNTRIED = 1e200


class KLUCB(Guarded):
    """Upper confidence bounds from the Bernoulli divergence; strong when rewards are rare.

    Plays the largest q with pulls * kl(mean, q) <= ln t (Garivier and Cappé, 2011), on rewards
    mapped to [0, 1]. `tuning="theory"` adds the 3 ln ln t that the proof needs.
    """

    spelling = "kl-ucb"

    tuning: Tuning = "default"

    def start(self, task: Task) -> HighestIndex:
        arms = self.needs_arms(task)
        if self.tuning == "theory":
            self.needs_for_theory(task)
        return HighestIndex(
            DivergenceBounds(
                pulls=zeros(arms),
                totals=zeros(arms),
                means=zeros(arms),
                entropies=zeros(arms),
                v=_Mapping(),
                scale=task.scale(),
                menu=arm_menu(arms),
                scores=zeros(arms),
                excess=zeros(arms),
                theory=self.tuning == "theory",
            )
        )


@kernel
def _entropy(p: float) -> float:
    return -p * math.log(p) - (1.0 - p) * math.log(1.0 - p)


@subroutine
def divergence_bound(mean: float, entropy: float, level: float) -> float:
    """Return the q above the mean with kl(mean, q) = level, as -ln(1 - q).

    The divergence is convex in that variable, which keeps bounds near 1 apart.
    """
    variance = mean * (1.0 - mean)
    guess = mean + math.sqrt(2.0 * variance * level) + max(2.0 - 4.0 * mean, 0.0) * level / 3.0
    z = (level + entropy) / (1.0 - mean)
    if guess < 1.0:
        z = min(z, -math.log(1.0 - guess))
    for _ in range(50):
        q = 1.0 - math.exp(-z)
        step = ((1.0 - mean) * z - mean * math.log(q) - entropy - level) * q / (q - mean)
        z -= step
        if not abs(step) > 1e-5 * (q - mean):
            break
    return z


class _Mapping(Scalars):
    low: float = 0.0
    high: float = 0.0
    latest: int = 0


@kernels
class DivergenceBounds(NamedTuple):
    """`means` and `entropies` are for rewards mapped from the window `v` to [0, 1]."""

    pulls: PerArm
    totals: PerArm
    means: PerArm
    entropies: PerArm
    v: _Mapping
    scale: Scale
    menu: ArmMenu
    scores: Scratch
    excess: Scratch
    theory: bool

    def upper(self, turn: Turn) -> Floats:
        """Solve for one likely winner. A cheap test then shows which other arms might beat it."""
        scores: Floats = self.scores
        level = math.log(larger(self.scale.v.count, 2.0))
        if self.theory:
            level += 3.0 * math.log(larger(level, 1.0))
        fill(scores, -math.inf)
        arm = self.v.latest
        if not (0 <= arm < len(scores) and turn.allows(arm)):
            arm = turn.any_arm(len(scores), 0.0)
        best = -math.inf
        while True:
            best = larger(best, self.score(arm, level))
            if best == _UNTRIED:
                return scores
            q = 1.0 - math.exp(-best)
            log_q = math.log(q)
            rivals = 0
            for other in range(len(scores)):
                mean = self.means[other]
                divergence = (1.0 - mean) * best - mean * log_q - self.entropies[other]
                spare = level * (1.0 + 1e-7) - self.pulls[other] * divergence * (mean < q)
                waiting = (scores[other] == -math.inf) & turn.allows(other) & (spare > 0.0)
                self.excess[other] = spare if waiting else 0.0
                rivals += waiting
            if rivals == 0:
                return scores
            arm = argmax(self.excess, turn.key)[0]

    def score(self, arm: int, level: float) -> float:
        """Score an arm and all others with the same record, of which 0/1 rewards make many."""
        score = _UNTRIED
        if self.pulls[arm] > 0.0:
            score = divergence_bound(self.means[arm], self.entropies[arm], level / self.pulls[arm])
        pulls, mean = self.pulls[arm], self.means[arm]
        for other in range(len(self.scores)):
            same = (self.pulls[other] == pulls) & ((self.means[other] == mean) | (pulls == 0.0))
            self.scores[other] = score if same else self.scores[other]
        self.scores[arm] = score
        return score

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        if turn.age and self.pulls[arm] > 0.0:
            self.scale.retract(turn.replaces)
            self.totals[arm] -= turn.replaces
            self.pulls[arm] -= 1.0
        self.totals[arm] += self.scale.admit(reward)
        self.pulls[arm] += 1.0
        self.v.latest = arm
        first, last = arm, arm + 1
        if self.v.low != self.scale.v.low or self.v.high != self.scale.v.high:
            self.v.low, self.v.high = self.scale.v.low, self.scale.v.high
            first, last = 0, len(self.pulls)
        for other in range(first, last):
            if last > first + 1:
                self.scale.mend(self.totals, self.pulls, other)
            mean = self.totals[other] / larger(self.pulls[other], 1.0)
            mean = min(max((mean - self.v.low) / self.scale.width(), _EDGE), 1.0 - _EDGE)
            self.means[other], self.entropies[other] = mean, _entropy(mean)
        return False
