"""Samplers: how the distribution played differs from the weights."""

from typing import NamedTuple

from regretless.base.arrays import Floats, Ints
from regretless.numerics.hooks import rearranges
from regretless.numerics.state import Scalars
from regretless.numerics.vectors import copy, dot, multiply
from regretless.policies.mirror.iterate import Feedback, Iterate, Role, part


class Sampler(Role):
    def tilt(self, it: Iterate, weights: Floats) -> Floats:
        """Return the weights to draw from: those given, or `it.tilted`."""
        return weights

    def record(self, it: Iterate, feedback: Feedback) -> None:
        """Take note of a loss, before the other parts do."""

    def exploration(self, it: Iterate) -> float:
        """Return the share of rounds that pick an arm uniformly."""
        return 0.0

    def withholds(self) -> bool:
        """Return True if those rounds teach only the predictor."""
        return False


@part(Sampler)
class Direct(NamedTuple):
    """Plays the weights."""


@part(Sampler)
class UniformMix(NamedTuple):
    share: float

    def exploration(self, it: Iterate) -> float:
        return self.share


@part(Sampler)
class ReservoirRounds(NamedTuple):
    """Round t fills a `Reservoir` of this size with chance min(1, size K / t)."""

    size: int

    def exploration(self, it: Iterate) -> float:
        return float(min(1.0, self.size * len(it.dual) / (it.v.rounds + 1.0)))

    def withholds(self) -> bool:
        return True


@part(Sampler)
class RecencyBias(NamedTuple):
    """Moves weight from the minority to the last of them played, the more the better it did."""

    strength: float = 8.0

    def tilt(self, it: Iterate, weights: Floats) -> Floats:
        anchor = it.v.anchor
        if not (0 <= anchor < len(weights) and weights[anchor] > 0.0):
            return weights
        pull = self.strength * it.v.rate * (1.0 - it.v.anchor_loss)
        share = pull / (1.0 + pull)
        tilted: Floats = it.tilted
        moved = 0.0
        for arm in range(len(weights)):
            part = share * weights[arm] * it.minority[arm]
            tilted[arm] = weights[arm] - part
            moved += part
        tilted[anchor] += moved
        return tilted


class _Trial(Scalars):
    arm: int = -1
    credit: float = 0.0


@part(Sampler)
class Challenger(NamedTuple):
    """Gives a `share` of the rounds to an outsider that has just done surprisingly well.

    It keeps them while its `credit`, what it has saved against the predicted loss of the weights,
    stays positive. A rarely played arm that has improved is otherwise measured through huge
    importance weights, and can stay unnoticed. `v` is state, which `start` fills.
    """

    share: float = 0.25
    deviations: float = 2.1
    most_credit: float = 2.5
    v: _Trial = None  # type: ignore[assignment]

    def start(self, arms: int) -> "Challenger":
        return self._replace(v=_Trial())

    def record(self, it: Iterate, feedback: Feedback) -> None:
        v, arm, error = self.v, feedback.arm, feedback.error
        if v.arm < 0 and it.weights[arm] < self.share and it.pulls[arm] >= 4.0:
            if error < 0.0 and error * error * it.pulls[arm] > self.deviations**2 * it.energy[arm]:
                v.arm, v.credit = arm, 0.0
        if arm == v.arm:
            saved = dot(it.weights, it.prediction) - feedback.loss
            v.credit = min(v.credit + saved, self.most_credit)
            if v.credit <= 0.0 or it.weights[arm] >= self.share:
                v.arm = -1

    def tilt(self, it: Iterate, weights: Floats) -> Floats:
        arm = self.v.arm
        if not (0 <= arm < len(weights) and weights[arm] > 0.0):
            return weights
        tilted: Floats = it.tilted
        copy(tilted, weights)
        multiply(tilted, 1.0 - self.share)
        tilted[arm] += self.share
        return tilted

    def rearrange(self, kept: Ints) -> None:
        self.v.arm = -1


rearranges.add(Challenger)
