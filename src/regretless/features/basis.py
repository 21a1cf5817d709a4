"""From a raw vector to a model's features: a constant, Gaussian bumps and the scaled vector."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.encoder import FLAG
from regretless.numerics.hooks import checks
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import pin
from regretless.numerics.state import Scalars, Scratch, full, zeros
from regretless.numerics.vectors import copy, exp, fill, log, total

CONSTANT, BUMPS, LINEAR = range(3)

_FLAG_VALUE = 1.5
_CLIP = 5.0
_SEEN_TO_SCALE = 30.0
_MOST_DIRECTIONS = 32
_POOL = 1000


class _Placed(Scalars):
    active: int = 0


@kernels
class Basis(NamedTuple):
    """`vector` is (1, bumps, z), so that new raw columns only append to it.

    z is the raw vector, centred and scaled. With `squash` it also goes through asinh, which tames
    heavy tails. A column whose `inverse` scale is still 0 reads as 0, as a missing value does.
    Bump m is exp(-|z metric - landmark m|^2); only the first `v.active` have been placed.
    """

    centre: Floats
    inverse: Floats
    gain: Floats
    tally: Floats
    metric: Floats
    landmarks: Floats
    v: _Placed
    vector: Scratch
    squash: bool
    constant: float

    def scaled(self) -> Floats:
        z: Floats = self.vector[1 + self.landmarks.shape[1] :]
        return z

    def bumps(self) -> Floats:
        bumps: Floats = self.vector[1:][: self.landmarks.shape[1]]
        return bumps

    def expand(self, raw: Floats) -> Floats:
        z, bumps = self.scaled(), self.bumps()
        for j in range(len(z)):
            z[j] = (raw[j] - self.centre[j]) * self.inverse[j] if abs(raw[j]) < FLAG else 0.0
        if self.squash:
            for j in range(len(z)):
                size = abs(z[j])
                size = self.gain[j] * log(size + math.sqrt(1.0 + size * size))
                z[j] = math.copysign(size if size < _CLIP else _CLIP, z[j])
        for j in range(len(z)):
            z[j] = _FLAG_VALUE if raw[j] == FLAG else z[j]
        fill(bumps, 0.0)
        bumps = bumps[: self.v.active]
        for direction in range(len(self.landmarks) if len(bumps) else 0):
            y, marks = 0.0, self.landmarks[direction]
            for j in range(len(z)):
                y += z[j] * self.metric[direction, j]
            for m in range(len(bumps)):
                bumps[m] -= (y - marks[m]) ** 2
        for m in range(len(bumps)):
            bumps[m] = exp(bumps[m])
        vector: Floats = self.vector
        vector[0] = self.constant
        return vector

    def watch(self, raw: Floats) -> None:
        """Fix the scale of a column that has none, once it has been seen to vary.

        Until now it read as 0, so nothing that was learnt becomes wrong.
        """
        for j in range(len(self.inverse)):
            if self.inverse[j] == 0.0 and abs(raw[j]) < FLAG:
                tally, change = self.tally[j], raw[j] - self.tally[j, 1]
                tally[0] += 1.0
                tally[1] += change / tally[0]
                tally[2] += change * (raw[j] - tally[1])
                if tally[0] >= _SEEN_TO_SCALE and tally[2] > 0.0:
                    self.centre[j] = tally[1]
                    self.inverse[j] = math.sqrt(_SEEN_TO_SCALE / tally[2])

    # The rest runs in Python, at refits.

    def is_sound(self) -> bool:
        return bool(0 <= self.v.active <= self.landmarks.shape[1])

    def expand_all(self, raws: Floats) -> Floats:
        out = np.empty((len(raws), len(self.vector)))
        _expand_all(pin(self), raws, out)
        return out

    def calibrate(self, raws: Floats) -> None:
        """Set each column's centre and scale from a sample."""
        known = np.abs(raws) < FLAG
        counts = np.maximum(known.sum(axis=0), 1)
        if self.squash:
            ordered = np.sort(np.where(known, raws, np.inf), axis=0)
            centre = ordered[(counts - 1) // 2, np.arange(raws.shape[1])]
        else:
            centre = np.where(known, raws, 0.0).sum(axis=0) / counts
        self.centre[:] = np.where(known.any(axis=0), centre, 0.0)
        offsets = np.where(known, raws - self.centre, 0.0)
        if self.squash:
            spread = np.abs(offsets).sum(axis=0) / counts
        else:
            spread = np.sqrt((offsets**2).sum(axis=0) / counts)
        varies = spread > 1e-13 * np.abs(self.centre) + 1e-150
        self.inverse[:] = varies / np.where(varies, spread, 1.0)
        if self.squash:
            squares = (np.arcsinh(offsets * self.inverse) ** 2).sum(axis=0) / counts
            self.gain[:] = 1 / np.sqrt(np.where(varies, squares, 1.0))

    def place(self, z: Floats, need: Floats, root: Floats | None, length: float) -> None:
        """Spread the landmarks over rows of scaled vectors, favouring those with more `need`.

        `root` stretches the space first. `length` is the bumps' squared width, as a share of the
        mean squared distance between rows.
        """
        rng = np.random.default_rng(len(z))
        sample = z[:: 1 + len(z) // _POOL]
        metric = np.eye(z.shape[1]) if root is None else root
        if len(metric) > len(self.metric):
            moved = sample - sample.mean(axis=0)
            axes = _main_axes(moved if root is None else moved @ root.T, len(self.metric))
            metric = axes if root is None else axes @ root
        distance = 2 * (sample @ metric.T).var(axis=0).sum()
        self.metric[:] = metric / math.sqrt(distance * length if distance > 1e-20 else 1.0)
        if len(z) > _POOL:
            z, need = z[rng.choice(len(z), _POOL, p=need / need.sum())], np.ones(_POOL)
        self.landmarks[:] = 0.0
        luck = rng.random(min(self.landmarks.shape[1], len(z)))
        points, nearest = np.ascontiguousarray(self.metric @ z.T), np.full(len(z), 1 / length)
        self.v.active = _spread(points, need, luck, nearest, np.empty(len(z)), self.landmarks)

    def slopes(self, vectors: Floats, weights: Floats) -> Floats:
        """Return the gradient in z of each row's prediction, given that row's weights."""
        split = 1 + self.landmarks.shape[1]
        pulls = vectors[:, 1:split] * weights[:, 1:split]
        embedded = vectors[:, split:] @ self.metric.T
        towards = pulls @ self.landmarks.T - pulls.sum(axis=1)[:, None] * embedded
        slopes: Floats = 2 * towards @ self.metric + weights[:, split:]
        return slopes

    def groups(self) -> Ints:
        sizes = 1, self.landmarks.shape[1], len(self.centre)
        return np.repeat([CONSTANT, BUMPS, LINEAR], sizes)

    def precision(self) -> tuple[Floats, Floats]:
        """Return the weights' prior precision, under which the bumps act as a Gaussian process.

        It is a square for the constant and the bumps, if there are any, and then a diagonal.
        """
        columns = max(int((self.inverse > 0).sum()), min(len(self.inverse), 8), 1)
        diagonal = np.where(self.groups() == LINEAR, columns / 0.3, 1.0)
        if not self.landmarks.shape[1]:
            return np.zeros((0, 0)), diagonal
        square, marks = np.eye(1 + self.landmarks.shape[1]), self.landmarks[:, : self.v.active]
        norms = (marks**2).sum(axis=0)
        overlap = np.exp(2 * marks.T @ marks - norms - norms[:, None])
        square[1 : 1 + len(norms), 1 : 1 + len(norms)] = overlap + 1e-4 * np.eye(len(norms))
        return square, diagonal[len(square) :]

    def precision_matrix(self) -> Floats:
        square, diagonal = self.precision()
        matrix = np.diag(np.concatenate([np.zeros(len(square)), diagonal]))
        matrix[: len(square), : len(square)] = square
        return matrix


checks.add(Basis)


def start_basis(
    columns: int, bumps: int = 0, squash: bool = False, raw: bool = False, constant: bool = True
) -> Basis:
    """With `raw`, the vector is taken as it comes."""
    directions = min(columns, _MOST_DIRECTIONS) if bumps else 0
    return Basis(
        centre=zeros(columns),
        inverse=full(columns, raw),
        gain=full(columns, 1.0),
        tally=zeros(columns, 3),
        metric=zeros(directions, columns),
        landmarks=zeros(directions, bumps),
        v=_Placed(),
        vector=zeros(1 + bumps + columns),
        squash=squash,
        constant=float(constant),
    )


def _main_axes(rows: Floats, count: int) -> Floats:
    """Return the directions in which rows vary most, least first. Missing ones are zero."""
    if len(rows) >= rows.shape[1]:
        return np.asarray(np.linalg.eigh(rows.T @ rows)[1][:, -count:].T, float)
    squares, mixes = np.linalg.eigh(rows @ rows.T)  # The smaller problem.
    real = np.flatnonzero(squares > 1e-12 * squares[-1])[-count:]
    axes = np.zeros((count, rows.shape[1]))
    axes[count - len(real) :] = (mixes[:, real] / np.sqrt(squares[real])).T @ rows
    return axes


@entry
def _expand_all(basis: Basis, raws: Floats, out: Floats) -> None:
    for row in range(len(raws)):
        copy(out[row], basis.expand(raws[row]))


@entry
def _spread(
    points: Floats, need: Floats, luck: Floats, nearest: Floats, work: Floats, out: Floats
) -> int:
    """Pick columns of `points` as k-means++ seeds them. Return how many were distinct."""
    for m in range(len(luck)):
        for i in range(len(work)):
            work[i] = need[i] * nearest[i]
        left = luck[m] * total(work)
        if not left > 1e-12 * luck[m] * total(need):
            return m
        pick = 0
        while pick + 1 < len(work) and left >= work[pick]:
            left -= work[pick]
            pick += 1
        fill(work, 0.0)
        for direction in range(len(points)):
            out[direction, m] = mark = points[direction, pick]
            for i in range(len(work)):
                work[i] += (points[direction, i] - mark) ** 2
        for i in range(len(work)):
            nearest[i] = min(nearest[i], work[i])
    return len(luck)
