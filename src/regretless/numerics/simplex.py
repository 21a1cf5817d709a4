"""Distributions over arms that are known up to one normalising constant.

Each solver takes a cost for each arm, where infinity bars the arm, and a positive inverse rate
for each arm. `shift` is a guess at the constant, and the constant is returned.
"""

import math

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernel
from regretless.numerics.vectors import highest, larger, log, lowest, multiply

_MAX_STEPS = 100
# Draws are from the normalised weights, so this does not touch the probabilities reported.
_TOLERANCE = 1e-4


@kernel
def _least_shift(costs: Floats, inverse_rates: Floats) -> float:
    """Return the shift at which some arm has all the mass. The root is not to its left."""
    least = -math.inf
    for i in range(len(costs)):
        least = larger(least, inverse_rates[i] - costs[i])
    return least


@kernel
def log_barrier(costs: Floats, inverse_rates: Floats, shift: float, out: Floats) -> float:
    """Solve out = inverse_rates / (costs + shift), by Newton's method on the concave 1/sum."""
    least = _least_shift(costs, inverse_rates)
    for _ in range(_MAX_STEPS):
        shift = larger(shift, least)
        mass = slope = 0.0
        for i in range(len(costs)):
            inverse = 1.0 / (costs[i] + shift)
            out[i] = inverse_rates[i] * inverse
            mass += out[i]
            slope += out[i] * inverse
        if abs(mass - 1.0) < _TOLERANCE:
            break
        shift += mass * (mass - 1.0) / slope
    return shift


@kernel
def tsallis(costs: Floats, inverse_rates: Floats, shift: float, out: Floats) -> float:
    """Solve out = (inverse_rates / (costs + shift))^2, by Newton's method on sum^(-1/2)."""
    least = _least_shift(costs, inverse_rates)
    for _ in range(_MAX_STEPS):
        shift = larger(shift, least)
        mass = slope = 0.0
        for i in range(len(costs)):
            inverse = 1.0 / (costs[i] + shift)
            root = inverse_rates[i] * inverse
            out[i] = root * root
            mass += out[i]
            slope += out[i] * inverse
        if abs(mass - 1.0) < _TOLERANCE:
            break
        shift += mass * (math.sqrt(mass) - 1.0) / slope
    return shift


@kernel
def hybrid(costs: Floats, inverse_rate: float, shift: float, out: Floats) -> float:
    """Solve 1/out - K ln(out) = (costs + shift) / inverse_rate, starting from `out`.

    Newton's method runs on the shift and on the reciprocals of all arms at once. The equation
    is concave in a reciprocal, so iterates held to 1 or more converge from any start.
    """
    arms = len(costs)
    least = inverse_rate - lowest(costs)
    rate = 1.0 / inverse_rate
    for _ in range(_MAX_STEPS):
        shift = larger(shift, least)
        mass = slope = error = 0.0
        for i in range(arms):
            x = larger(out[i], 1e-200)
            damping = 1.0 / (1.0 + arms * x)
            step = ((costs[i] + shift) * rate * x - 1.0 + arms * x * log(x)) * damping
            out[i] = x / larger(1.0 + step, x)
            mass += out[i]
            slope += out[i] * out[i] / (1.0 + arms * out[i])
            error = larger(error, abs(step) if costs[i] < math.inf else 0.0)
        if error < 1e-3 and abs(mass - 1.0) < _TOLERANCE:
            break
        if error < 0.3:
            shift += inverse_rate * (mass - 1.0) / slope
    return shift


@kernel
def inverse_gap_weights(estimates: Floats, gamma: float, out: Floats) -> None:
    """Set out = 1 / (lam + 4 gamma gap), summing to 1. An estimate of -inf bars its arm."""
    best = highest(estimates)
    lam = 1.0
    mass = 1.0
    for _ in range(_MAX_STEPS):
        mass = slope = 0.0
        for i in range(len(estimates)):
            out[i] = 1.0 / (lam + 4.0 * gamma * (best - estimates[i]))
            mass += out[i]
            slope += out[i] * out[i]
        if mass - 1.0 < 1e-13:
            break
        lam += mass * (mass - 1.0) / slope
    multiply(out, 1.0 / mass)


@kernel
def capped_gap_weights(
    estimates: Floats, volumes: Floats, gamma: float, smoothing: float, out: Floats
) -> None:
    """Set out = volumes / (h (1 + 4 gamma max(level - estimates, 0))), summing to 1.

    h is `smoothing`, or up to 2% more, which keeps the density's cap and saves many steps.
    """
    low, level = lowest(estimates), highest(estimates)
    high = level + 1.0 / (4.0 * gamma * smoothing)
    mass, goal = 1.0, min(1.01 * smoothing, 1.0)
    for _ in range(_MAX_STEPS):
        mass = slope = 0.0
        for i in range(len(estimates)):
            inverse = 1.0 / (1.0 + 4.0 * gamma * larger(level - estimates[i], 0.0))
            out[i] = volumes[i] * inverse
            mass += out[i]
            slope += out[i] * inverse * (level >= estimates[i])
        if smoothing <= mass <= 1.02 * smoothing:
            break
        if mass > goal:
            low = level
        else:
            high = level
        level += mass * (mass - goal) / (4.0 * gamma * goal * slope + 1e-300)
        if not low < level < high:  # The kinks can throw Newton's method off.
            level = 0.5 * (low + high)
    multiply(out, 1.0 / mass)
