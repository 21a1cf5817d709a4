"""Exploration designs for linear classes: the log-determinant design and spanners."""

import math

import numpy as np

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernel, subroutine
from regretless.numerics.vectors import add_scaled, dot, fill

_REFRESH = 50


def affine_basis(points: Floats) -> Floats:
    """Return (x, 1) for each point, in orthonormal coordinates of full column rank."""
    centred = points - points.mean(axis=0)
    lengths = np.abs(centred).max(axis=0)
    varying = lengths > 1e-12 * np.abs(points).max(axis=0)
    left, values, _ = np.linalg.svd(centred[:, varying] / lengths[varying], full_matrices=False)
    rank = int((values > 1e-9 * values.max(initial=0.0)).sum())
    return np.column_stack([left[:, :rank] * math.sqrt(len(points)), np.ones(len(points))])


@kernel
def _reweigh(
    z: Floats, arm: int, change: float, inverse: Floats, norms: Floats, work: Floats
) -> None:
    """Add to an arm's mass in the inverse moment matrix and in every arm's squared norm."""
    for i in range(len(inverse)):
        work[i] = dot(inverse[i], z[arm])
    factor = change / (1.0 + change * dot(z[arm], work))
    for i in range(len(inverse)):
        add_scaled(inverse[i], -factor * work[i], work)
    for other in range(len(z)):
        norms[other] -= factor * dot(z[other], work) ** 2


@kernel
def _refresh(z: Floats, p: Floats, inverse: Floats, norms: Floats, work: Floats) -> None:
    size = len(inverse)
    for i in range(size):
        fill(inverse[i], 0.0)
        for arm in range(len(z)):
            if p[arm] > 0.0:
                add_scaled(inverse[i], p[arm] * z[arm, i], z[arm])
        inverse[i, i] += 1e-12
    for i in range(size):  # Gauss-Jordan, which needs no pivoting on a positive matrix.
        pivot, inverse[i, i] = inverse[i, i], 1.0
        for j in range(size):
            inverse[i, j] /= pivot
        for other in range(size):
            if other != i:
                factor, inverse[other, i] = inverse[other, i], 0.0
                add_scaled(inverse[other], -factor, inverse[i])
    for arm in range(len(z)):
        norms[arm] = 0.0
        for i in range(size):
            norms[arm] += z[arm, i] * dot(inverse[i], z[arm])


@subroutine
def log_det_design(
    z: Floats,
    estimates: Floats,
    gamma: float,
    slack: float,
    p: Floats,
    inverse: Floats,
    norms: Floats,
    work: Floats,
) -> float:
    """Maximise E estimate + ln det(E z z') / (4 gamma) by pairwise Frank-Wolfe, starting at `p`.

    `z` comes from `affine_basis`; arms with an estimate of -inf must start with no mass. Returns
    the game's value at `p` over all linear models, which is at most (rank + slack) / (4 gamma).
    """
    value = math.inf
    for step in range(200 * (len(inverse) + 50)):
        if step % _REFRESH == 0:
            _refresh(z, p, inverse, norms, work)
        up = down = 0
        top, bottom, mean = -math.inf, math.inf, 0.0
        for arm in range(len(z)):
            score = 4.0 * gamma * estimates[arm] + norms[arm]
            if score > top:
                up, top = arm, score
            if p[arm] > 0.0:
                mean += 4.0 * gamma * p[arm] * estimates[arm]
                if score < bottom:
                    down, bottom = arm, score
        value = (top - mean - 1.0) / (4.0 * gamma)
        if top - mean - dot(p, norms) <= slack:
            break
        cross = 0.0
        for i in range(len(inverse)):
            cross += z[up, i] * dot(inverse[i], z[down])
        gain = 4.0 * gamma * (estimates[up] - estimates[down])
        rise, bend = norms[up] - norms[down], norms[up] * norms[down] - cross * cross
        low, high = 0.0, p[down]
        for trial in range(40):  # Bisection on the slope, trying the whole mass first.
            y = high if trial == 0 else 0.5 * (low + high)
            volume = 1.0 + rise * y - bend * y * y
            if volume > 1e-9 and gain * volume + rise - 2.0 * bend * y > 0.0:
                low = y
            else:
                high = y
            if low == high:
                break
        p[up] += low
        p[down] -= low
        _reweigh(z, up, low, inverse, norms, work)
        _reweigh(z, down, -low, inverse, norms, work)
    return value
