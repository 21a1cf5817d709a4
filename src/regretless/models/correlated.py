"""What models share whose actions' rewards are correlated, through one vector of weights."""

import math
from typing import Any

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.fit import Fit
from regretless.models.model import Model
from regretless.numerics import ridge
from regretless.numerics.jit import kernel
from regretless.numerics.random import split
from regretless.numerics.vectors import copy, fill, share_among_best
from regretless.spaces.space import Turn


@kernel
def draw_thetas(model: Any, turn: Turn, count: int, with_mean: bool) -> Floats:
    """Return draws from the posterior, after its mean if asked for."""
    thetas: Floats = model.thetas[:count]
    for row in range(count):
        copy(thetas[row], model.fit.weights[0])
    key = split(turn.key, -4)
    ridge.perturb(model.fit.factor[0], model.fit.noise(), key, thetas[int(with_mean) :])
    return thetas


class Correlated(Model):
    rivals: Floats

    def draw_rivals(self, turn: Turn, count: int, with_mean: bool) -> Floats:
        """Return the menu's rewards under each of `draw_thetas`, in the first rows of `rivals`."""
        raise NotImplementedError

    def sample(self, turn: Turn) -> Floats:
        scores: Floats = self.draw_rivals(turn, 1, False)[0]
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        """Return the chances given a batch of draws, of which `sample` is one picked at random.

        The unconditional chances have no closed form, and an estimate of them would not be the
        chance with which anything was drawn.
        """
        rivals = self.draw_rivals(turn, len(self.rivals), False)
        fill(out, 0.0)
        for row in range(len(rivals)):
            share_among_best(turn.bar(rivals[row]), 1.0 / len(rivals), out)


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
