"""Copies of a user's regressor, and the jobs that train them."""

import _thread
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.base.flattening import Flat
from regretless.features.basis import Basis
from regretless.models.estimators import Estimator, Inputs

#: As columns, or as it was given.
Context = Floats | Flat
#: A context, an arm and its reward.
Round = tuple[Context, int, float]
# Some regressors refuse to fit fewer rows than this, which is no fault.
_FEW_ROWS = 32


class Fit(NamedTuple):
    """A copy, with the scaling of the contexts that it learns from and the actions' features."""

    estimator: Estimator
    basis: Basis
    actions: Floats | list[Flat] | None

    def _inputs(self, contexts: Sequence[Context], arms: list[int] | Ints) -> Inputs:
        named = [context for context in contexts if isinstance(context, dict)]
        if named and isinstance(self.actions, list):
            rows = named * (len(arms) // len(named))
            return [row | self.actions[arm] for row, arm in zip(rows, arms, strict=True)]
        if named:
            return named
        z = self.basis.expand_all(np.array(contexts).reshape(len(contexts), -1))
        z = z[:, min(1, len(self.basis.centre)) :]
        if not isinstance(self.actions, np.ndarray):
            return z
        return np.hstack([np.broadcast_to(z, (len(arms), z.shape[1])), self.actions[arms]])

    def learn(self, rounds: Sequence[Round]) -> Exception | None:
        """Return any error. The rewards are on record by now, so raising would fail each replay."""
        contexts, arms, rewards = zip(*rounds, strict=True)
        try:
            self.estimator.learn(self._inputs(contexts, list(arms)), rewards)
        except Exception as error:
            return error
        return None

    def warn(self, error: Exception, rows: int) -> None:
        if rows >= _FEW_ROWS:
            message = f"{self.estimator.copy!r} failed to learn; its last fit stands: {error}"
            warnings.warn(message, stacklevel=2)

    def predict(self, context: Context, arms: Ints) -> Floats:
        return self.estimator.predict(self._inputs([context], arms))


class Training:
    """A fit from nothing, as a job. Any thread may run it, and `result` does if none has.

    If it fails, the result is that of the job `before` it.
    """

    def __init__(self, fit: Fit, rounds: list[Round], before: "Training | None") -> None:
        self._fit, self._rounds, self._before = fit, rounds, before
        self._error: Exception | None = None
        self._ran, self._lock = False, _thread.allocate_lock()

    def run(self) -> None:
        with self._lock:
            if not self._ran:
                fit = self._fit._replace(estimator=Estimator(self._fit.estimator.copy))
                self._error, self._fit, self._ran = fit.learn(self._rounds), fit, True

    def result(self) -> Fit | None:
        self.run()
        rows, self._rounds = len(self._rounds), []
        if self._error is None:
            self._before = None
            return self._fit
        self._fit.warn(self._error, rows)
        return None if self._before is None else self._before.result()
