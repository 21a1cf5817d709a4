"""Predicting a loss vector from the slices {m: <w, m> = c, |m| <= radius} that hold it."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.numerics.hooks import checks
from regretless.numerics.jit import kernel, kernels
from regretless.numerics.state import Fixed, Scalars, Scratch, zeros
from regretless.numerics.vectors import add_scaled, copy, dot, fill, multiply

#: Norms, by the unit ball in which the actions lie.
EUCLIDEAN, MAXIMUM, SUM = range(3)


@kernel
def onto_ball(m: Floats, radius: float) -> None:
    length = math.sqrt(dot(m, m))
    if length > radius:
        multiply(m, radius / length)


@kernel
def onto_slice(m: Floats, w: Floats, c: float, radius: float) -> None:
    """Project onto a slice. If noise has emptied it, take the ball's point nearest its plane."""
    squared = dot(w, w)
    if squared > 1e-200:
        add_scaled(m, -dot(m, w) / squared, w)
        reach = radius * math.sqrt(squared)
        along = min(max(c, -reach), reach) / squared
        onto_ball(m, math.sqrt(max(radius * radius - along * along * squared, 0.0)))
        add_scaled(m, along, w)


@kernel
def _onto_unit_ball(y: Floats, norm: int) -> None:
    if norm == EUCLIDEAN:
        onto_ball(y, 1.0)
        return
    cut = 0.0
    for _ in range(len(y) * (norm == SUM)):  # Michelot's method.
        mass, count = 0.0, 0
        for i in range(len(y)):
            mass += abs(y[i]) * (abs(y[i]) > cut)
            count += abs(y[i]) > cut
        if mass - 1.0 <= cut * count * (1.0 + 1e-12):
            break
        cut = (mass - 1.0) / count
    for i in range(len(y)):
        y[i] = math.copysign(min(max(abs(y[i]) - cut, 0.0), 1.0), y[i])


class _Window(Scalars):
    held: int = 0


@kernels
class Chaser(NamedTuple):
    """Sellke's functional Steiner point, on a window of the latest slices.

    For each of the fixed `directions` q it finds the path through the slices that minimises its
    length in the dual norm less <q, end>, by a fixed number of primal-dual steps. The prediction
    is the mean of the ends. Paths start from the prediction held before the window, `before[0]`.
    """

    normals: Floats
    levels: Floats
    before: Floats
    v: _Window
    directions: Fixed
    path: Scratch
    leaps: Scratch
    tensions: Scratch
    norm: int
    steps: int

    def is_sound(self) -> bool:
        return bool(0 <= self.v.held <= len(self.levels))

    def chase(self, m: Floats, w: Floats, c: float, radius: float) -> None:
        held = self.v.held
        if held == len(self.levels):
            held -= 1
            for s in range(held):
                copy(self.normals[s], self.normals[s + 1])
                copy(self.before[s], self.before[s + 1])
                self.levels[s] = self.levels[s + 1]
        copy(self.normals[held], w)
        copy(self.before[held], m)
        self.levels[held] = c
        self.v.held = held = held + 1
        size = 0.0
        for s in range(held):
            miss = self.levels[s] - dot(self.before[0], self.normals[s])
            size = max(
                size, abs(miss) / (math.sqrt(dot(self.normals[s], self.normals[s])) + 1e-100)
            )
        if size > 1e-14 * radius:
            fill(m, 0.0)
            for direction in range(len(self.directions)):
                end = self.shortest(self.directions[direction], min(size, radius), radius)
                add_scaled(m, 1.0 / len(self.directions), end)

    def shortest(self, q: Floats, size: float, radius: float) -> Floats:
        """Run Chambolle and Pock's method, with steps in proportion to the distances at hand."""
        held, path, leaps, tensions = self.v.held, self.path, self.leaps, self.tensions
        for s in range(held + 1):
            copy(path[s], self.before[0])
            copy(leaps[s], self.before[0])
            copy(tensions[s], q)
        for _ in range(self.steps):
            for s in range(held):
                z, leap = path[s + 1], leaps[s + 1]
                for i in range(len(z)):
                    leap[i] = -z[i]
                    z[i] -= 0.49 * size * (tensions[s, i] - tensions[s + 1, i])
                onto_slice(z, self.normals[s], self.levels[s], radius)
                add_scaled(leap, 2.0, z)
            for s in range(held):
                for i in range(len(q)):
                    tensions[s, i] += 0.49 / size * (leaps[s + 1, i] - leaps[s, i])
                _onto_unit_ball(tensions[s], self.norm)
        end: Floats = path[held]
        return end


checks.add(Chaser)


def start_chaser(size: int, norm: int, window: int, pairs: int, steps: int) -> Chaser:
    """Directions are uniform in the actions' unit ball, in opposite pairs."""
    rng = np.random.default_rng(size)
    if norm == MAXIMUM:
        half = rng.uniform(-1, 1, (pairs, size))
    else:
        raw = (
            rng.normal(size=(pairs, size)) if norm == EUCLIDEAN else rng.laplace(size=(pairs, size))
        )
        lengths = np.linalg.norm(raw, 2 if norm == EUCLIDEAN else 1, axis=1, keepdims=True)
        half = raw / lengths * rng.random((pairs, 1)) ** (1 / size)
    slices = zeros(window, size), zeros(window), zeros(window, size), _Window()
    work = [zeros(window + 1, size) for _ in range(3)]
    return Chaser._make([*slices, np.vstack([half, -half]), *work, norm, steps])
