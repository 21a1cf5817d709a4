"""What models share whose actions' rewards are correlated, through one vector of weights."""

import math

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.fit import Fit
from regretless.numerics import ridge
from regretless.numerics.jit import kernel
from regretless.numerics.random import split
from regretless.numerics.state import Scalars
from regretless.numerics.vectors import copy
from regretless.spaces.space import Turn


@kernel
def draw_thetas(fit: Fit, turn: Turn, thetas: Floats, with_mean: bool) -> Floats:
    """Fill rows with draws from the posterior, after its mean if asked for."""
    for row in range(len(thetas)):
        copy(thetas[row], fit.weights[0])
    key = split(turn.key, -4)
    ridge.perturb(fit.factor[0], fit.noise(), key, thetas[int(with_mean) :])
    return thetas


class Spanning(Scalars):
    """The count of rewards after which the spanner is renewed."""

    spanner_due: float = 0.0


@kernel
def spanner_is_due(v: Spanning, fit: Fit) -> bool:
    return fit.scale.v.count > v.spanner_due


def postpone_spanner(v: Spanning, fit: Fit) -> None:
    if spanner_is_due(v, fit):
        v.spanner_due = 1.25 * fit.scale.v.count + 4


def spanner_seconds(rows: int, columns: int) -> float:
    return 1e-3 + rows * columns * (2e-8 + 1e-9 * min(rows, columns))


def spanner(features: Floats, scores: Floats, fit: Fit) -> Ints:
    """Return a barycentric spanner of the rows, after shrinking each by its estimated gap.

    Every shrunken row is a combination of those returned, with coefficients of at most 2.
    """
    from scipy.linalg import qr

    eta = 8 * math.sqrt(fit.scale.v.count + 1) / (fit.noise() * min(features.shape))
    rows = features / np.sqrt(1 + eta * (scores.max() - scores))[:, None]
    triangle, order = qr(rows.T, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > 1e-9 * abs(triangle[0, 0])).sum())
    coordinates, members = triangle[:rank], np.arange(rank)
    while True:
        weights = np.abs(np.linalg.solve(coordinates[:, members], coordinates))
        if weights.max() <= 2:
            return np.asarray(order[members], np.int64)
        out, into = np.unravel_index(weights.argmax(), weights.shape)
        members[out] = into
