"""What differs between scikit-learn's and River's estimators, behind one pair of calls."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from regretless.base.arrays import Floats
from regretless.base.flattening import Flat

#: Rows of standardised numbers, or contexts as they were given.
Inputs = Floats | list[Flat]
_MOST_CLASSES = 16
# River's steps that look at keys or at strings.
_BY_KEY = {"Select", "SelectType", "Discard", "Renamer", "OneHotEncoder", "FeatureHasher"}


def is_regressor(candidate: object) -> bool:
    pairs = ("fit", "predict"), ("partial_fit", "predict"), ("learn_one", "predict_one")
    has = any(hasattr(candidate, learn) and hasattr(candidate, ask) for learn, ask in pairs)
    return has and not isinstance(candidate, type)


def _is_river(estimator: object) -> bool:
    return hasattr(estimator, "learn_one")


def classifies(estimator: Any) -> bool:
    if _is_river(estimator):
        return hasattr(getattr(estimator, "_last_step", estimator), "predict_proba_one")
    if not hasattr(estimator, "__sklearn_tags__"):
        return hasattr(estimator, "predict_proba")
    return bool(estimator.__sklearn_tags__().estimator_type == "classifier")


def check_estimator(estimator: object) -> None:
    if not is_regressor(estimator):
        raise TypeError(f"{estimator!r} is not a scikit-learn or River regressor")
    if classifies(estimator) and not (_is_river(estimator) or hasattr(estimator, "predict_proba")):
        raise ValueError(
            f"{estimator!r} gives labels but no chances; use a classifier with predict_proba"
        )


def learns_stepwise(estimator: object) -> bool:
    """A classifier's `partial_fit` would have to be told every reward beforehand."""
    return _is_river(estimator) or (hasattr(estimator, "partial_fit") and not classifies(estimator))


def _steps(estimator: Any) -> Iterator[Any]:
    yield estimator
    if not _is_river(estimator):
        yield from getattr(estimator, "get_params", dict)().values()
    elif hasattr(estimator, "steps") or hasattr(estimator, "transformers"):
        steps = estimator.steps if hasattr(estimator, "steps") else estimator.transformers
        for step in steps.values():
            yield from _steps(step)


def picks_by_name(estimator: object) -> bool:
    """Return whether some step needs the context's own keys and values."""
    for step in _steps(estimator):
        if _is_river(step):
            if type(step).__name__ in _BY_KEY or isinstance(getattr(step, "on", None), str):
                return True
        elif type(step).__name__ == "ColumnTransformer":
            columns = (c for *_, picked in step.transformers for c in np.ravel([picked]).tolist())
            if any(isinstance(column, str) or callable(column) for column in columns):
                return True
    return False


def _seeds(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a River estimator that would seed it, and all within it."""
    found: dict[str, Any] = {"seed": 0} if settings.get("seed", 0) is None else {}
    for name, value in settings.items():
        if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
            found[name] = value[0], _seeds(value[1])
        elif isinstance(value, dict) and (inner := _seeds(value)):
            found[name] = inner
    return found


def _untrained(template: Any) -> Any:
    """It is seeded, so that a rebuilt copy is the same. New categories are usual in a bandit."""
    if _is_river(template) and hasattr(template, "_get_params"):
        return template.clone(_seeds(template._get_params()))
    if not hasattr(template, "__sklearn_clone__"):
        return copy.deepcopy(template)
    estimator = template.__sklearn_clone__()
    settings = estimator.get_params()
    changes: dict[str, object] = {
        name: 0 for name in settings if name.endswith("random_state") and settings[name] is None
    }
    for name, step in settings.items():
        if type(step).__name__ == "OneHotEncoder" and step.handle_unknown == "error":
            changes[f"{name}__handle_unknown"] = "ignore"
    return estimator.set_params(**changes)


class Estimator:
    """An untrained copy of a user's estimator. A classifier predicts the mean of its classes."""

    def __init__(self, template: object) -> None:
        self.copy, self._classifies = _untrained(template), classifies(template)
        self._labels: dict[float, int] = {}
        self._columns: list[str] = []

    def _table(self, inputs: Inputs) -> Any:
        if isinstance(inputs, np.ndarray):
            return [dict(enumerate(x)) for x in inputs.tolist()] if _is_river(self.copy) else inputs
        if _is_river(self.copy):
            return [dict(row) for row in inputs]
        import pandas  # type: ignore[import-untyped]

        self._columns = self._columns or list(dict.fromkeys(key for row in inputs for key in row))
        return pandas.DataFrame(inputs, columns=self._columns)

    def learn(self, inputs: Inputs, rewards: Sequence[float]) -> None:
        table, targets = self._table(inputs), list(rewards)
        if self._classifies:
            for reward in rewards:
                if self._labels.setdefault(reward, len(self._labels)) >= _MOST_CLASSES:
                    del self._labels[reward]
                    raise ValueError("a classifier suits a few different rewards; use a regressor")
            targets = [self._labels[reward] for reward in rewards]
        if _is_river(self.copy):
            for x, y in zip(table, targets, strict=True):
                self.copy.learn_one(x, bool(y) if self._classifies and y < 2 else y)
        elif learns_stepwise(self.copy):
            self.copy.partial_fit(table, np.array(targets))
        elif len(self._labels) != 1:
            self.copy.fit(table, np.array(targets)).predict(table[:1])

    def predict(self, inputs: Inputs) -> Floats:
        table, rewards = self._table(inputs), list(self._labels)
        if len(rewards) == 1:
            return np.full(len(inputs), rewards[0])
        if not _is_river(self.copy):
            means = (
                self.copy.predict_proba(table) @ rewards if rewards else self.copy.predict(table)
            )
            return np.ravel(means)
        if not rewards:
            return np.array([self.copy.predict_one(x) for x in table], float)
        chances = (self.copy.predict_proba_one(x).items() for x in table)
        return np.array([sum(p * rewards[int(y)] for y, p in each) for each in chances], float)
