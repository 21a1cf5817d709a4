"""The decision-estimation coefficient, with certificates."""

import time
from dataclasses import dataclass

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Numbers, as_floats, as_positive
from regretless.models import FiniteClass
from regretless.numerics.design import affine_basis, log_det_design
from regretless.numerics.game import Game, start_game
from regretless.numerics.jit import entry
from regretless.numerics.simplex import inverse_gap_weights
from regretless.spaces.arms import Vectors

_STARTS = 64


@dataclass(frozen=True, eq=False)
class Coefficient:
    """`lower` <= DEC <= `upper`, with the learner's `distribution` over actions at `estimate`.

    For a table, `adversary` is the distribution over models that proves `lower`.
    """

    lower: float
    upper: float
    distribution: Floats
    estimate: Floats
    adversary: Floats | None = None


@entry
def _igw(estimates: Floats, gamma: float, out: Floats) -> None:
    inverse_gap_weights(estimates, gamma, out)


def igw(estimates: Numbers, gamma: float) -> Floats:
    """Return the inverse gap weights 1 / (lam + 4 gamma gap), which sum to 1.

    They solve the DEC game exactly for unrelated arms. Textbooks write 2 gamma in place of 4.
    """
    values = as_floats(estimates, "estimates", 1)
    out = np.empty(len(values))
    _igw(values, as_positive(gamma, "gamma"), out)
    return out


def as_table(table: Numbers | FiniteClass) -> Floats:
    models = table if isinstance(table, FiniteClass) else FiniteClass(table)
    checked: Floats = models.table
    return checked


@entry
def _solve(game: Game, gap: float) -> bool:
    return game.solve(gap, 0.0)


def _solve_at(game: Game, estimate: Floats, span: float) -> Coefficient:
    game.estimate[:] = estimate
    if not _solve(game, 1e-9 * span):
        game.solve_with_highs()
    adversary = np.zeros(len(game.table))
    adversary[game.rows[: game.v.rows]] = game.q[: game.v.rows]
    lower, upper = sorted((float(game.v.lower), float(game.v.upper)))  # They can cross by rounding.
    return Coefficient(lower, upper, game.p.copy(), game.estimate.copy(), adversary)


def dec(
    table: Numbers | FiniteClass | Vectors,
    gamma: float,
    estimate: Numbers | None = None,
    time_limit: float = 10.0,
) -> Coefficient:
    """Return bounds on min over p, max over f, of E_p[max f - f(a) - gamma (f(a) - estimate(a))^2].

    `table` has a row for each model f and a column for each action. With an `estimate`, the bounds
    all but meet. Without one they hold for the whole class: the supremum over its convex hull.
    That is not a concave problem, so `lower` is the best found within `time_limit` seconds.

    For the class of all linear functions of some `Vectors`, `estimate` is a weight vector, and
    `upper` is the log-determinant design's value, which is about dimension / (4 gamma).
    """
    gamma, time_limit = as_positive(gamma, "gamma"), as_positive(time_limit, "time_limit")
    if isinstance(table, Vectors):
        return _linear(table.features, gamma, estimate)
    table = as_table(table)
    game, span = start_game(table, table.T.copy()), float(np.ptp(table)) or 1.0
    game.v.gamma = gamma
    if estimate is not None:
        estimate = as_floats(estimate, "estimate", 1)
        if len(estimate) != table.shape[1]:
            raise ValueError(
                f"the estimate has {len(estimate)} values for {table.shape[1]} actions"
            )
        return _solve_at(game, estimate, span)
    best = _search(game, span, time.monotonic() + time_limit)
    game.v.gamma = 0.0  # Ignoring what is learnt bounds the value too.
    rank = affine_basis(table.T).shape[1] - 1
    upper = max(min(rank / (4 * gamma), _solve_at(game, table[0], span).upper), best.lower)
    return Coefficient(best.lower, upper, best.distribution, best.estimate, best.adversary)


def _search(game: Game, span: float, deadline: float) -> Coefficient:
    """Climb from the centroid, vertices and random mixtures.

    Against a fixed adversary the worst estimate is the adversary's mean, so no step goes down.
    """
    table, rng = game.table, np.random.default_rng(0)
    best = _solve_at(game, table.mean(axis=0), span)
    for start in range(_STARTS):
        count = 1 if start % 4 == 1 else min(int(2 ** rng.uniform(1, 5)), len(table))
        mixture = (
            rng.dirichlet(np.ones(count)) @ table[rng.choice(len(table), count, replace=False)]
        )
        found = _solve_at(game, mixture, span) if start else best
        for _ in range(100):
            if time.monotonic() > deadline:
                return max(best, found, key=lambda result: result.lower)
            assert found.adversary is not None
            before, found = found, _solve_at(game, found.adversary @ table, span)
            if found.lower < before.lower + 1e-7 * span:
                break
        best = max(best, found, key=lambda result: result.lower)
    return best


@entry
def _design(
    z: Floats, means: Floats, gamma: float, p: Floats, scratch: tuple[Floats, Floats, Floats]
) -> float:
    return log_det_design(z, means, gamma, 1e-6, p, scratch[0], scratch[1], scratch[2])


def _linear(features: Floats, gamma: float, estimate: Numbers | None) -> Coefficient:
    weights = (
        np.zeros(features.shape[1]) if estimate is None else as_floats(estimate, "estimate", 1)
    )
    if len(weights) != features.shape[1]:
        raise ValueError(
            f"the estimate has {len(weights)} weights for {features.shape[1]} features"
        )
    z, means = affine_basis(features), features @ weights
    arms, size = z.shape
    p = np.full(arms, 1 / arms)
    _design(z, means, gamma, p, (np.zeros((size, size)), np.zeros(arms), np.zeros(size)))
    p /= p.sum()
    centred = features - p @ features
    moves = centred @ np.linalg.pinv((features.T * p) @ features, hermitian=True) / (2 * gamma)
    values = centred @ weights + (moves * centred).sum(axis=1) / 2
    # The worst cases against p form a finite subclass, whose value bounds the class's from below.
    worst = np.argsort(-values - p)[: min(200, limits.TABLE_CELLS // arms)]
    lower = dec((weights + moves[worst]) @ features.T, gamma, means).lower
    upper = (size - 1) / (4 * gamma) if estimate is None else float(values.max())
    return Coefficient(min(max(lower, 0.0), upper), upper, p, means)
