"""What the rules share: finding their model class, and asking it for what they need."""

from typing import ClassVar, Self, TypeVar

from regretless import models
from regretless.base.settings import Checked
from regretless.models import Additive, Blend, Independent, Kernel, Linear, Shift
from regretless.models.estimators import is_regressor
from regretless.models.model import ModelClass, OffersEstimates, OffersRivals
from regretless.models.regressor import Regressor
from regretless.policies.guard import Guarded
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.box import Box, Interval
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task

Offer = TypeVar("Offer", bound=ModelClass)


class Rule(Guarded):
    """A policy that works with any model class that offers what it `needs`, given as `models`."""

    needs: ClassVar[tuple[type[ModelClass], ...]]

    models: Checked[object] = None

    def check(self) -> None:
        if is_regressor(self.models):
            self._set("models", Regressor(self.models))
        if self.models is None or isinstance(self.models, self.needs):
            return
        name = type(self).__name__
        if not isinstance(self.models, ModelClass):
            raise TypeError(
                f"{name} takes a model class such as rl.Linear(), or a scikit-learn or River "
                f"regressor, not {self.models!r}"
            )
        fitting = [c for c in models.__all__ if issubclass(getattr(models, c), self.needs)]
        rules = [r.__name__ for r in Rule.__subclasses__() if isinstance(self.models, r.needs)]
        raise ValueError(
            f"{name} does not work with {type(self.models).__name__}. {name} takes "
            f"{', '.join(fitting)}; that class works with {', '.join(rules)}"
        )

    def model_class(self, task: Task, offer: type[Offer]) -> Offer:
        """Return the class for this task, with its own defaults filled in."""
        chosen = self.models or self._default(task)
        assert isinstance(chosen, offer)
        return chosen.resolve(task)

    def _default(self, task: Task) -> ModelClass:
        # Estimates alone are cheap enough to afford the more flexible classes.
        flexible, space = OffersEstimates in self.needs, task.space
        theory = getattr(self, "tuning", None) == "theory"
        if isinstance(space, Arms):
            if not (task.features and theory):
                return Blend() if task.features else Independent()
            return Kernel() if flexible else Linear()
        if isinstance(space, Interval) and task.features and flexible:
            return Shift()
        if isinstance(space, Vectors) and space.columns:
            return Linear() if theory or OffersRivals in self.needs else Additive()
        return Kernel() if isinstance(space, Box) else Linear()

    def resolve(self, task: Task) -> Self:
        chosen = self.model_class(task, ModelClass)
        return self if chosen is self.models else self.replace(models=chosen)

    def has_separate_arms(self, task: Task) -> bool:
        chosen = self.model_class(task, ModelClass)
        if isinstance(task.space, Arms) and task.features:
            return chosen.reads_contexts()
        return task.space.size > 0 and isinstance(chosen, Independent)

    def is_sparse(self, task: Task) -> bool:
        return self.model_class(task, ModelClass).is_sparse()

    def amends(self, task: Task) -> bool:
        return self.model_class(task, ModelClass).amends()

    def reads_contexts(self, task: Task) -> bool:
        contextual = not isinstance(self.models, ModelClass) or self.models.reads_contexts()
        return contextual and not isinstance(task.space, Paths)
