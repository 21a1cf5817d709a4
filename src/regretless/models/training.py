"""Copies of a user's regressor, and the jobs that train them."""

import _thread
import copy
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.basis import Basis

#: A context, an arm and its reward.
Round = tuple[Floats, int, float]
# Some regressors refuse to fit fewer rows than this, which is no fault.
_FEW_ROWS = 32


def learns_stepwise(regressor: object) -> bool:
    return hasattr(regressor, "learn_one") or hasattr(regressor, "partial_fit")


def fresh_copy(template: object) -> Any:
    regressor: Any = copy.deepcopy(template)
    if hasattr(regressor, "get_params"):  # Seeded, so that a rebuilt copy is the same.
        settings = regressor.get_params().items()
        unset = [k for k, v in settings if k.endswith("random_state") and v is None]
        regressor.set_params(**dict.fromkeys(unset, 0))
    return regressor


class Fit(NamedTuple):
    """A copy, with the scaling of the contexts that it learns from and the actions' features."""

    regressor: Any
    basis: Basis
    actions: Floats | None

    def _inputs(self, contexts: Sequence[Floats], arms: list[int] | Ints) -> Floats:
        z = self.basis.expand_all(np.array(contexts).reshape(len(contexts), -1))
        z = z[:, min(1, len(self.basis.centre)) :]
        if self.actions is None:
            return z
        return np.hstack([np.broadcast_to(z, (len(arms), z.shape[1])), self.actions[arms]])

    def learn(self, rounds: Sequence[Round]) -> Exception | None:
        """Return any error. The rewards are on record by now, so raising would fail each replay."""
        contexts, arms, rewards = zip(*rounds, strict=True)
        inputs, regressor = self._inputs(contexts, list(arms)), self.regressor
        try:
            if hasattr(regressor, "learn_one"):
                for x, reward in zip(inputs.tolist(), rewards, strict=True):
                    regressor.learn_one(dict(enumerate(x)), reward)
            elif hasattr(regressor, "partial_fit"):
                regressor.partial_fit(inputs, np.array(rewards))
            else:
                regressor.fit(inputs, np.array(rewards)).predict(inputs[:1])
        except Exception as error:
            return error
        return None

    def warn(self, error: Exception, rows: int) -> None:
        if rows >= _FEW_ROWS:
            message = f"{self.regressor!r} failed to learn; its last fit stands: {error}"
            warnings.warn(message, stacklevel=2)

    def predict(self, context: Floats, arms: Ints) -> Floats:
        inputs = self._inputs([context], arms)
        if hasattr(self.regressor, "predict_one"):
            rows = inputs.tolist()
            return np.array([self.regressor.predict_one(dict(enumerate(x))) for x in rows], float)
        return np.ravel(self.regressor.predict(inputs))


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
                fit = self._fit._replace(regressor=fresh_copy(self._fit.regressor))
                self._error, self._fit, self._ran = fit.learn(self._rounds), fit, True

    def result(self) -> Fit | None:
        self.run()
        rows, self._rounds = len(self._rounds), []
        if self._error is None:
            self._before = None
            return self._fit
        self._fit.warn(self._error, rows)
        return None if self._before is None else self._before.result()
