"""Estimators of the loss vector, and corrections to it.

Every estimate is baseline + (loss - baseline) / probability on the played arm and the baseline
elsewhere. That is unbiased for any baseline fixed before the draw.
"""

import math
from typing import NamedTuple

from regretless.policies.mirror.iterate import Feedback, Iterate, Role, part


class Estimator(Role):
    def baseline(self, it: Iterate, arm: int) -> float:
        raise NotImplementedError

    def common(self) -> bool:
        """Return True if all arms have the same baseline, which then moves no weight."""
        return False


@part(Estimator)
class ImportanceWeighted(NamedTuple):
    """A baseline of zero."""

    def baseline(self, it: Iterate, arm: int) -> float:
        return 0.0

    def common(self) -> bool:
        return True


@part(Estimator)
class AroundPrediction(NamedTuple):
    """The prediction is the baseline, so good predictions mean little variance."""

    def baseline(self, it: Iterate, arm: int) -> float:
        return float(it.prediction[arm])


@part(Estimator)
class AroundPreviousLoss(NamedTuple):
    """The previous loss is the baseline of all arms."""

    def baseline(self, it: Iterate, arm: int) -> float:
        return float(it.v.anchor_loss)

    def common(self) -> bool:
        return True


@part(Estimator)
class BelowUsualLoss(NamedTuple):
    """All arms' baseline is a deviation below the usual loss, as a `ByErrors` schedule measures it.

    A baseline of zero drowns the gaps in noise when a few rewards are large. One at the usual loss
    lets a lucky arm leap ahead.
    """

    def baseline(self, it: Iterate, arm: int) -> float:
        # Half of such an error's square is the baseline's own offset.
        return max(it.v.usual - math.sqrt(0.5 * it.v.total_energy / (it.v.rounds + 1.0)), 0.0)

    def common(self) -> bool:
        return True


@part(Estimator)
class ReducedVariance(NamedTuple):
    """A baseline of 1/2 for arms with weight at least (2 rate)^2, else zero."""

    def baseline(self, it: Iterate, arm: int) -> float:
        return 0.5 if it.weights[arm] * it.inverse_rates[arm] ** 2 >= 4.0 else 0.0


class Correction(Role):
    def penalty(self, it: Iterate, feedback: Feedback) -> float:
        """Return what is added to the played arm's estimate."""
        return 0.0


@part(Correction)
class NoCorrection(NamedTuple):
    """Option II of BROAD-OMD."""


@part(Correction)
class VariancePenalty(NamedTuple):
    """Option I of BROAD-OMD: strength * rate * weight * (estimate - baseline)^2."""

    strength: float = 6.0

    def penalty(self, it: Iterate, feedback: Feedback) -> float:
        # A late loss was drawn under an older weight, which its probability reflects.
        weight = min(it.weights[feedback.arm], 2.0 * feedback.probability)
        step = feedback.error / feedback.probability
        return float(self.strength * weight * step * step / it.inverse_rates[feedback.arm])
