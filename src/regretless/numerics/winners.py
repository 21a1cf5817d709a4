"""The chance that each of several independent draws is the largest: Thompson's probabilities."""

import math

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernel, subroutine
from regretless.numerics.vectors import fill, multiply, total

#: The rows of working space that `winning_chances` needs, each with an entry for each arm.
ROWS = 5
# Each step is this share of the distance from where the integrand starts.
_STEP = 1.0 / 64.0


@kernel
def _support(beta: bool, a: float, b: float) -> tuple[float, float]:
    """Return an interval outside which the distribution has next to no mass."""
    if not beta:
        return a - 7.0 * b, a + 7.0 * b
    mode, deviation = math.log(a / b), math.sqrt(1.0 / a + 1.0 / b)
    return mode - 7.0 * deviation - 14.0 / a, mode + 7.0 * deviation + 14.0 / b


@subroutine
def winning_chances(beta: bool, a: Floats, b: Floats, work: Floats, out: Floats) -> None:
    """Integrate each density times the other distribution functions, to about 1e-6.

    The draws are Beta(a, b), handled as logits, or normal with mean a and deviation b. An arm
    with a = -inf is barred. Every arm that can win starts at or below the largest lower end of
    the supports, so steps that grow with the distance from there resolve narrow and wide alike.
    """
    ends, constants, density, slope, below = work[0], work[1], work[2], work[3], work[4]
    start, stop, narrowest = -math.inf, -math.inf, math.inf
    for i in range(len(a)):
        ends[i] = -math.inf
        if a[i] > -math.inf:
            low, ends[i] = _support(beta, a[i], b[i])
            start, stop = max(start, low), max(stop, ends[i])
            narrowest = min(narrowest, ends[i] - low)
            if beta:
                constants[i] = math.lgamma(a[i] + b[i]) - math.lgamma(a[i]) - math.lgamma(b[i])
            else:
                constants[i] = -math.log(b[i] * math.sqrt(2.0 * math.pi))
    fill(out, 0.0)
    fill(density, 0.0)
    fill(slope, 0.0)
    fill(below, 1.0)
    offset = 0.5 * narrowest
    distance = stop - start + offset
    while distance > offset:
        distance *= math.exp(-_STEP)
        x = start - offset + distance
        log_up = -math.log1p(math.exp(-x)) if beta else 0.0
        up = math.exp(log_up)
        product = 1.0
        for i in range(len(a)):
            if x < ends[i]:
                if beta:
                    log_density = a[i] * log_up + b[i] * (log_up - x)
                    gradient = a[i] - (a[i] + b[i]) * up
                else:
                    z = (x - a[i]) / b[i]
                    log_density, gradient = -0.5 * z * z, -z / b[i]
                new = math.exp(constants[i] + log_density) * distance
                new_slope = new * (gradient * distance + 1.0)
                # The trapezium rule in log distance, with its end correction.
                area = _STEP * (new + density[i]) / 2 + _STEP**2 * (new_slope - slope[i]) / 12
                below[i] = max(below[i] - area, 1e-30)
                density[i], slope[i] = new, new_slope
                product *= below[i]
        for i in range(len(a)):
            out[i] += density[i] * product / below[i]
        if product < 1e-12:
            break
    for i in range(len(a)):
        if a[i] > -math.inf:
            out[i] = max(out[i], 1e-14)
    multiply(out, 1.0 / total(out))
