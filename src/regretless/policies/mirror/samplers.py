"""Samplers: how the distribution played differs from the weights."""

from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.policies.mirror.iterate import Iterate, part


class Sampler:
    def tilt(self, it: Iterate, weights: Floats) -> Floats:
        """Return the weights to draw from: those given, or `it.tilted`."""
        return weights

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
