"""Noticing that the truth is not in the model class."""

import math

from regretless.base.arrays import Floats
from regretless.models.independent import ArmMeans
from regretless.numerics.jit import kernel

# Fewer pulls say too little about an arm's own noise.
_ENOUGH_PULLS = 5.0


@kernel
def distrust(arms: ArmMeans, fitted: Floats, variance: float, span: float) -> float:
    """Return the share of rounds to play without the class, given its best-fitting model.

    That is all of them once some arm has clearly beaten the model's favourite. Short of that it
    grows with the largest error that noise cannot explain, so small errors cost little.
    """
    level = math.sqrt(2.0 * math.log(100.0 * len(fitted) * math.log(arms.scale.v.count + 3.0)))
    favourite = 0
    error, floor, ceiling = 0.0, -math.inf, math.inf
    for arm in range(len(fitted)):
        leads = fitted[arm] >= fitted[favourite]
        if leads:
            favourite, ceiling = arm, math.inf
        pulls = arms.pulls[arm]
        if pulls >= _ENOUGH_PULLS:
            slack = level * math.sqrt(max(variance, arms.squares[arm] / pulls) / pulls)
            floor = max(floor, arms.means[arm] - slack)
            if leads:
                ceiling = arms.means[arm] + slack
            if abs(arms.means[arm] - fitted[arm]) > slack:
                error = max(error, abs(arms.means[arm] - fitted[arm]))
    return 1.0 if floor > ceiling else min(1.0, 4.0 * error / span)


@kernel
def probe_share(rounds: float) -> float:
    """Return the least such share. A class can be wrong only about arms that it never plays.

    It adds up to half a round in the first 10,000, and to about sqrt(t) / 2 in the long run.
    """
    return min(1e-8 * (rounds + 1.0), 0.3 / math.sqrt(rounds + 1.0))
