"""Bounds and samples from a model that gives only estimates and their errors."""

from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.model import (
    Bounds,
    Errors,
    OffersBounds,
    OffersRivals,
    OffersSamples,
    Request,
    Samples,
    predicts,
)
from regretless.numerics import winners
from regretless.numerics.jit import kernels
from regretless.numerics.random import normal, split
from regretless.numerics.scale import Scale
from regretless.numerics.state import Inline, Scratch, Unsaved, zeros
from regretless.numerics.vectors import add_scaled, larger
from regretless.spaces.menu import Menu
from regretless.spaces.space import Task, Turn

# The errors of a sum of independent weights overstate those of the sum, which the data pins down.
_BOUND, _DRAW = 1.5, 0.7


@kernels
class NormalErrors(NamedTuple):
    """Takes the actions' rewards to be normal and independent."""

    model: Inline[Errors]
    scale: Unsaved[Scale]
    menu: Unsaved[Menu]
    work: Scratch
    width: float

    def estimate(self, turn: Turn) -> Floats:
        return self.model.estimate(turn)

    def upper(self, turn: Turn) -> Floats:
        scores = self.model.estimate(turn)
        add_scaled(scores, self.width, self.model.errors(turn))
        return scores

    def deviations(self, turn: Turn, scores: Floats) -> Floats:
        errors = self.model.errors(turn)
        for arm in range(len(errors)):
            errors[arm] = larger(self.width * errors[arm], 1e-12 * abs(scores[arm]) + 1e-150)
        return errors

    def sample(self, turn: Turn) -> Floats:
        scores = self.model.estimate(turn)
        deviations = self.deviations(turn, scores)
        for arm in range(len(scores)):
            scores[arm] += deviations[arm] * normal(split(turn.key, arm + 1))
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        scores = self.model.estimate(turn)
        deviations = self.deviations(turn, scores)
        winners.winning_chances(False, turn.bar(scores), deviations, self.work, out)

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


predicts.add(NormalErrors)


class OffersErrors(OffersRivals, OffersBounds, OffersSamples):
    """A class that serves every rule through its estimates and their errors. It is sparse."""

    def reads_contexts(self) -> bool:
        return True

    def is_sparse(self) -> bool:
        return True

    def estimates(self, task: Task, request: Request) -> Errors:
        raise NotImplementedError

    def _normal(self, task: Task, request: Request, width: float) -> NormalErrors:
        model = self.estimates(task, request)
        work = zeros(winners.ROWS, task.space.size)
        return NormalErrors(model, model.scale, model.menu, work, width)

    def bounds(self, task: Task, request: Request) -> Bounds:
        return self._normal(task, request, _BOUND * request.width)

    def samples(self, task: Task, request: Request) -> Samples:
        return self._normal(task, request, _DRAW)
