"""The pulls that an arm is owed before its record alone may write it off."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernels
from regretless.numerics.scale import Scale
from regretless.numerics.vectors import larger


@kernels
class FairTrial(NamedTuple):
    """Each of K arms is owed `length` ln(1 + t / K) pulls, and the benefit of the doubt until then.

    The rewards' deviation shrinks as play settles on a steady arm, so a bonus made of it alone
    would never bring back an arm that started badly. The benefit is in units of the rewards'
    window, which does not shrink.
    """

    length: float = 2.5

    def owed(self, pulls: Floats, scale: Scale) -> float:
        return self.length * math.log(1.0 + scale.v.count / len(pulls))

    def benefit(self, pulls: float, owed: float, scale: Scale) -> float:
        return scale.width() * larger(owed / (pulls + 1.0) - 1.0, 0.0)

    def try_first(self, scores: Floats, pulls: Floats, scale: Scale) -> Floats:
        """Put the arms that have had no reward above every reward."""
        beyond = scale.v.high + scale.width()
        for arm in range(len(pulls)):
            scores[arm] = scores[arm] if pulls[arm] > 0.0 else beyond
        return scores

    def widen(self, errors: Floats, pulls: Floats, scale: Scale, unit: float) -> None:
        """Make two standard errors at least the benefit."""
        owed = self.owed(pulls, scale)
        for arm in range(len(pulls)):
            errors[arm] = larger(errors[arm], 0.5 * unit * self.benefit(pulls[arm], owed, scale))
