"""Predictors: guesses at the next losses, which the weights anticipate."""

from typing import NamedTuple

from regretless.numerics.random import split, uniform
from regretless.numerics.vectors import larger, total
from regretless.policies.mirror.iterate import Feedback, Iterate, Role, part


class Predictor(Role):
    def active(self) -> bool:
        """Return False if the prediction is always zero."""
        return True

    def initial(self) -> float:
        """Return the prediction before any loss."""
        return 0.0

    def slots(self) -> int:
        """Return how many losses of each arm `it.memory` must hold."""
        return 0

    def observe(self, it: Iterate, feedback: Feedback) -> None:
        """Update `it.prediction`."""


@part(Predictor)
class NoPrediction(NamedTuple):
    """Predicts zero."""

    def active(self) -> bool:
        return False


@part(Predictor)
class LastLoss(NamedTuple):
    """Predicts each arm's last observed loss."""

    first: float = 0.0

    def initial(self) -> float:
        return self.first

    def observe(self, it: Iterate, feedback: Feedback) -> None:
        it.prediction[feedback.arm] = feedback.loss


@part(Predictor)
class MovingAverage(NamedTuple):
    """Predicts each arm's mean loss at first, then an average with weight `step` on the latest."""

    step: float = 0.125

    def initial(self) -> float:
        return 0.5

    def observe(self, it: Iterate, feedback: Feedback) -> None:
        arm = feedback.arm
        it.pulls[arm] += 1.0
        weight = larger(1.0 / it.pulls[arm], self.step)
        it.prediction[arm] += weight * (feedback.loss - it.prediction[arm])


@part(Predictor)
class Reservoir(NamedTuple):
    """Predicts the mean of a uniform sample of each arm's losses, fed by exploration rounds."""

    size: int
    first: float = 0.0

    def initial(self) -> float:
        return self.first

    def slots(self) -> int:
        return self.size

    def observe(self, it: Iterate, feedback: Feedback) -> None:
        if feedback.explored:
            arm = feedback.arm
            slot = int(it.pulls[arm])
            if not 0 <= slot < self.size:
                slot = int(uniform(split(feedback.key, -2)) * self.size)
            it.memory[arm, slot] = feedback.loss
            it.pulls[arm] = min(it.pulls[arm] + 1.0, self.size)
            it.prediction[arm] = total(it.memory[arm][: int(it.pulls[arm])]) / it.pulls[arm]


@part(Predictor)
class Minority(NamedTuple):
    """Arms with weight under `threshold` share the last loss among them; others have their own."""

    threshold: float
    first: float = 0.0

    def initial(self) -> float:
        return self.first

    def slots(self) -> int:
        return 1

    def observe(self, it: Iterate, feedback: Feedback) -> None:
        it.memory[feedback.arm, 0] = feedback.loss
        for arm in range(len(it.weights)):
            small = it.weights[arm] < self.threshold
            it.minority[arm] = small
            it.prediction[arm] = it.v.anchor_loss if small else it.memory[arm, 0]
