"""Model classes: what a policy assumes about how rewards relate."""

from regretless.models.additive import Additive
from regretless.models.blend import Blend
from regretless.models.finite import FiniteClass
from regretless.models.independent import Independent
from regretless.models.linear import GLM, Kernel, Linear
from regretless.models.lipschitz import Lipschitz
from regretless.models.shift import Shift

__all__ = [
    "GLM",
    "Additive",
    "Blend",
    "FiniteClass",
    "Independent",
    "Kernel",
    "Linear",
    "Lipschitz",
    "Shift",
]
