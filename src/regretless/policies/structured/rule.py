"""What the rules share: finding their model class and starting it."""

from typing import Any, Self

from regretless import models
from regretless.models import default_models
from regretless.models.linear import FeatureModel
from regretless.models.model import ModelClass, Use
from regretless.models.regressor import Regressor, is_regressor
from regretless.policies.policy import Policy
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task


class Rule(Policy):
    """A policy that works with any model class, given as `models`."""

    models: Any = None

    def check(self) -> None:
        if is_regressor(self.models):
            self._set("models", Regressor(self.models))
        if self.models is None:
            return
        name = type(self).__name__
        if not isinstance(self.models, ModelClass):
            raise TypeError(
                f"{name} takes a model class such as rl.Linear(), or a scikit-learn or River "
                f"regressor, not {self.models!r}"
            )
        if name not in self.models.rules:
            fitting = [c for c in models.__all__ if name in getattr(models, c).rules]
            raise ValueError(
                f"{name} does not work with {type(self.models).__name__}. {name} takes "
                f"{', '.join(fitting)}; that class works with {', '.join(self.models.rules)}"
            )

    def resolve(self, task: Task) -> Self:
        chosen = (self.models or default_models(task, type(self).__name__)).resolve(task)
        return self if chosen is self.models else self.replace(models=chosen)

    def reads_contexts(self, task: Task) -> bool:
        contextual = isinstance(self.models, FeatureModel | Regressor | None)
        return contextual and not isinstance(task.space, Paths)

    def start_model(self, task: Task, **use: Any) -> Any:
        return self.resolve(task).models.start(task, Use(type(self).__name__, **use))
