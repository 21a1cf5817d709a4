"""Loops over vectors, written so that they vectorise."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.jit import INLINED, kernel, subroutine
from regretless.numerics.random import Key, uniform

_SHORT = 16
_INDEX = 2**20 - 1  # Enough for limits.ARMS.


def larger(a: float, b: float) -> float:
    """Return the larger of two numbers, neither NaN. Unlike `max`, it vectorises in a loop."""
    return max(a, b)


@intrinsic  # type: ignore[untyped-decorator]
def _maximum(typing_context: object, a: object, b: object) -> tuple[object, Callable[..., object]]:
    def generate(
        context: object, builder: Any, signature: object, values: Sequence[object]
    ) -> object:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *values, flags=flags), *values, flags=flags)

    return types.float64(types.float64, types.float64), generate


@overload(larger, jit_options=INLINED)  # type: ignore[untyped-decorator]
def _larger(a: object, b: object) -> Callable[[object, object], object]:
    def select(a: object, b: object) -> object:
        return _maximum(a, b)

    return select


@kernel
def log(x: float) -> float:
    """Return the logarithm of a positive, normal number. Unlike `math.log`, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # Leaves a factor between 1/sqrt(2) and sqrt(2).
    factor = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (factor - 1.0) / (factor + 1.0)
    q = s * s
    series = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q / 17)))
    series = 1.0 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * series)))
    return float(exponent * math.log(2.0) + 2.0 * s * series)


@kernel
def exp(x: float) -> float:
    """Return e^x for x <= 0, to 9 digits and never below e^-200. It vectorises."""
    x = larger(x, -200.0)
    twos = np.floor(x / math.log(2.0) + 0.5)
    r = x - twos * math.log(2.0)
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r / 40320)))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * series)))
    return float(series * np.int64((int(twos) + 1023) << 52).view(np.float64))


@kernel
def decay(x: float) -> float:
    """Return (1 + x / 64)^-64 for x >= 0: near e^-x, at a third of its cost. It vectorises."""
    y = 64.0 / (64.0 + x)
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return (y * y) * (y * y)


@kernel
def logistic(z: float) -> float:
    return 1.0 / (1.0 + math.exp(-max(z, -700.0)))


@kernel
def highest(values: Floats) -> float:
    best = -math.inf
    for i in range(len(values)):
        best = larger(best, values[i])
    return best


@kernel
def lowest(values: Floats) -> float:
    best = -math.inf
    for i in range(len(values)):
        best = larger(best, -values[i])
    return -best


@kernel
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel
def dot(a: Floats, b: Floats) -> float:
    """Return the inner product over the length of `a`."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@kernel
def fill(target: Floats | Ints | Bools, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def copy(target: Floats | Ints | Bools, source: Floats | Ints | Bools) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def multiply(target: Floats, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@kernel
def argmax(scores: Floats, key: Key) -> tuple[int, int]:
    """Return a uniform choice among the highest scores, and how many there are.

    A score may be -inf, but not +inf or NaN.
    """
    # With the index packed into a score's last bits, one maximum finds both. Scores too close
    # for that fail the check below, which the processor need not wait for.
    packed = -math.inf
    for i in range(len(scores)):
        bits = np.float64(larger(scores[i], -1e300)).view(np.int64)
        packed = larger(packed, float(np.int64(bits & ~_INDEX | i).view(np.float64)))
    index = int(np.float64(packed).view(np.int64) & _INDEX)
    index = index if index < len(scores) else 0
    rivals = 0
    for i in range(len(scores)):
        rivals += scores[i] >= scores[index]
    return (index, 1) if rivals == 1 else _break_tie(scores, key)


@subroutine
def _break_tie(scores: Floats, key: Key) -> tuple[int, int]:
    best = highest(scores)
    ties = 0
    for i in range(len(scores)):
        ties += scores[i] == best
    skip = int(uniform(key) * ties)
    for i in range(len(scores)):
        skip -= scores[i] == best
        if skip < 0:
            return i, ties
    return 0, 1


@kernel
def share_among_best(scores: Floats, mass: float, out: Floats) -> None:
    """Add to `out` the chances of `argmax`, times `mass`."""
    best = highest(scores)
    ties = 0
    for i in range(len(scores)):
        ties += scores[i] == best
    for i in range(len(scores)):
        if scores[i] == best:
            out[i] += mass / ties


@kernel
def draw(weights: Floats, key: Key) -> tuple[int, float]:
    """Return an index drawn in proportion to the weights, and its chance."""
    mass = total(weights)
    left = uniform(key) * mass
    start = 0
    # Skipping eight at a time shortens the chain of dependent additions.
    while start + _SHORT < len(weights):
        block = total(weights[start:][:8])
        if left < block:
            break
        left -= block
        start += 8
    for index in range(start, len(weights)):
        left -= weights[index]
        if left < 0.0:
            return index, weights[index] / mass
    index = _break_tie(weights, key)[0]  # Rounding ran past the end.
    return index, weights[index] / mass
