"""Regularisers: how costs become weights."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.numerics import simplex
from regretless.numerics.vectors import exp, lowest, multiply, total
from regretless.policies.mirror.iterate import Iterate, Role, part


class Regulariser(Role):
    def solve(self, it: Iterate, out: Floats) -> float:
        """Turn `it.costs` into weights, starting from those in `out`. Return the shift."""
        raise NotImplementedError

    def nudge(self, it: Iterate, arm: int, step: float) -> bool:
        """Update the weights after one arm's cost rose, if that is quicker than `solve`."""
        return False


@part(Regulariser)
class LogBarrier(NamedTuple):
    """-sum ln(w) / rate, with a rate for each arm."""

    def solve(self, it: Iterate, out: Floats) -> float:
        return simplex.log_barrier(it.costs, it.inverse_rates, it.v.shift, out)


@part(Regulariser)
class Tsallis(NamedTuple):
    """-2 sum sqrt(w) / rate, with a rate for each arm."""

    def solve(self, it: Iterate, out: Floats) -> float:
        return simplex.tsallis(it.costs, it.inverse_rates, it.v.shift, out)


@part(Regulariser)
class Hybrid(NamedTuple):
    """(K sum w ln(w) - sum ln(w)) / rate, with the first arm's rate for all."""

    def solve(self, it: Iterate, out: Floats) -> float:
        return simplex.hybrid(it.costs, it.inverse_rates[0], it.v.shift, out)


@part(Regulariser)
class Entropy(NamedTuple):
    """sum w ln(w) / rate, with the first arm's rate for all."""

    def solve(self, it: Iterate, out: Floats) -> float:
        least = lowest(it.costs)
        rate = 1.0 / it.inverse_rates[0]
        for arm in range(len(out)):
            # Held above underflow, so that no allowed arm's chance is ever zero.
            weight = exp(rate * (least - it.costs[arm]))
            out[arm] = weight if it.costs[arm] < math.inf else 0.0
        multiply(out, 1.0 / total(out))
        return -least

    def nudge(self, it: Iterate, arm: int, step: float) -> bool:
        exponent = step * it.v.rate
        weight = it.weights[arm] * math.exp(-exponent)
        change = weight - it.weights[arm]
        # A full solve now and then keeps rounding errors from adding up.
        if not (-0.5 < change < 0.5 and exponent < 50.0) or it.v.rounds & 127 == 0:
            return False
        factor = 1.0 / (1.0 + change)
        multiply(it.weights, factor)
        it.weights[arm] = weight * factor
        return True
