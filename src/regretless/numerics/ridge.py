"""Recursive least squares on a factored covariance, which rounding cannot make indefinite.

The covariance is U D U' with U unit upper triangular (Bierman's form). `factor` packs the columns
one after another, with D's entry in place of each diagonal 1. So a model that gains features only
appends to it.
"""

import functools
import math

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import kernel, subroutine
from regretless.numerics.random import Key, normal, split
from regretless.numerics.vectors import add_scaled, dot

#: A noise with which `absorb` only works out the gain.
NO_INFORMATION = 1e150


@functools.lru_cache(maxsize=8)
def diagonal(size: int) -> Ints:
    """Return where D's entries lie in a packed factor."""
    return np.cumsum(np.arange(1, size + 1)) - 1


@kernel
def column(factor: Floats, j: int) -> tuple[Floats, int]:
    """Return U's column above the diagonal, and the position of D's entry."""
    start = j * (j + 1) // 2
    return factor[start:][:j], start + j


@subroutine
def variance(factor: Floats, x: Floats) -> float:
    result = 0.0
    for j in range(len(x)):
        above, at = column(factor, j)
        f = x[j] + dot(above, x)
        result += factor[at] * f * f
    return result


@subroutine
def absorb(factor: Floats, x: Floats, noise: float, gain: Floats) -> float:
    """Condition on one observation. Sets `gain` to the old covariance times x.

    Returns the observation's variance, noise included.
    """
    after = noise
    for j in range(len(x)):
        above, at = column(factor, j)
        f = x[j] + dot(above, x)
        step = factor[at] * f
        before, after = after, after + f * step
        factor[at] *= before / after
        pull = f / before
        for i in range(len(above)):
            old = above[i]
            above[i] = old - pull * gain[i]
            gain[i] += old * step
        gain[j] = step
    return after


@subroutine
def perturb(factor: Floats, deviation: float, key: Key, draws: Floats) -> None:
    """Add to each row a normal draw with the covariance times deviation^2."""
    for j in range(draws.shape[1]):
        above, at = column(factor, j)
        scale = deviation * math.sqrt(factor[at])
        for row in range(len(draws)):
            step = scale * normal(split(split(key, row), j))
            add_scaled(draws[row][:j], step, above)
            draws[row, j] += step
