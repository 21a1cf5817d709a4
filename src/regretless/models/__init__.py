"""Model classes: what a policy assumes about how rewards relate."""

from regretless.models.finite import FiniteClass
from regretless.models.independent import Independent
from regretless.models.linear import GLM, Kernel, Linear
from regretless.models.lipschitz import Lipschitz
from regretless.models.model import ModelClass
from regretless.models.shift import Shift
from regretless.spaces.arms import Arms
from regretless.spaces.box import Box, Interval
from regretless.spaces.space import Task

__all__ = ["GLM", "FiniteClass", "Independent", "Kernel", "Linear", "Lipschitz", "Shift"]


def default_models(task: Task, rule: str) -> ModelClass:
    """Return the class that a rule uses when none is given."""
    if isinstance(task.space, Arms):
        if not task.features:
            return Independent()
        return Kernel() if rule in ("SquareCB", "EpsilonGreedy") else Linear()
    if isinstance(task.space, Interval) and task.features and rule in Shift.rules:
        return Shift()
    return Kernel() if isinstance(task.space, Box) else Linear()
