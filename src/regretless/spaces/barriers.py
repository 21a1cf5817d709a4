"""Self-concordant barriers of convex bodies, in coordinates where the body is near unit size.

Each has two kernels. `invert(theta, x)` moves x to where the barrier's gradient is theta.
`axis(x, i, step, dual)` gives the i-th axis of the Hessian's unit ellipsoid at x, which lies in
the body, and the vector that reads that axis's share off a loss: sum dual step' is the identity.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from regretless.base.arrays import Floats
from regretless.numerics.chasing import EUCLIDEAN, MAXIMUM, SUM
from regretless.numerics.jit import kernel, kernels
from regretless.numerics.simplex import log_barrier
from regretless.numerics.state import Fixed, Scratch, full, zeros
from regretless.numerics.vectors import add_scaled, copy, dot, fill, multiply, total
from regretless.spaces.bodies import Ball, Polytope, Simplex
from regretless.spaces.box import Box
from regretless.spaces.space import Space


class Barrier(Protocol):
    def invert(self, theta: Floats, x: Floats) -> None: ...

    def axis(self, x: Floats, i: int, step: Floats, dual: Floats) -> None: ...


class Geometry(NamedTuple):
    """An action is `centre` + `sides` * x. Inside the body fits a ball of radius `inradius`."""

    barrier: Barrier
    centre: Fixed
    sides: Fixed
    axes: int
    norm: int
    inradius: float


def geometry(space: Space) -> Geometry:
    size = space.dimension
    origin, ones = np.zeros(size), np.ones(size)
    if isinstance(space, Ball):
        return Geometry(BallBarrier(), origin, space.radius * ones, size, EUCLIDEAN, 1.0)
    if isinstance(space, Box):
        half = space.sides / 2
        return Geometry(BoxBarrier(), space.corner + half, half, size, MAXIMUM, 1.0)
    if isinstance(space, Simplex):
        barrier = SimplexBarrier(full(size, 1.0), zeros(size))
        return Geometry(barrier, origin, ones, size - 1, SUM, size**-0.5)
    if isinstance(space, Polytope):
        centre, sides, inradius = space.extent
        faces = space.matrix * sides, space.bounds - space.matrix @ centre
        walls = PolytopeBarrier(*faces, zeros(size, size), zeros(size))
        return Geometry(walls, centre, sides, size, MAXIMUM, inradius)
    raise ValueError(f"Scrible needs a Ball, Box, Simplex or Polytope, not {type(space).__name__}")


@kernel
def _reflect(x: Floats, i: int, out: Floats) -> None:
    """Write the i-th vector of an orthonormal basis whose first vector lies along x."""
    length = math.sqrt(dot(x, x))
    fill(out, 0.0)
    out[i] = 1.0
    if length > 1e-100:
        lead = math.copysign(length, x[0])
        factor = -(x[i] + lead * (i == 0)) / (lead * (lead + x[0]))
        add_scaled(out, factor, x)
        out[0] += factor * lead


@kernels
class BallBarrier(NamedTuple):
    """-ln(1 - |x|^2)."""

    def invert(self, theta: Floats, x: Floats) -> None:
        copy(x, theta)
        multiply(x, 1.0 / (1.0 + math.sqrt(1.0 + dot(theta, theta))))

    def axis(self, x: Floats, i: int, step: Floats, dual: Floats) -> None:
        room = max(1.0 - dot(x, x), 1e-15)
        root = math.sqrt(2.0 / room + (i == 0) * 4.0 * (1.0 - room) / room**2)
        _reflect(x, i, step)
        copy(dual, step)
        multiply(step, 1.0 / root)
        multiply(dual, root)


@kernels
class BoxBarrier(NamedTuple):
    """-sum ln(1 - x_i^2)."""

    def invert(self, theta: Floats, x: Floats) -> None:
        for i in range(len(x)):
            x[i] = theta[i] / (1.0 + math.sqrt(1.0 + theta[i] ** 2))

    def axis(self, x: Floats, i: int, step: Floats, dual: Floats) -> None:
        fill(step, 0.0)
        fill(dual, 0.0)
        dual[i] = math.sqrt(2.0 * (1.0 + x[i] ** 2)) / max(1.0 - x[i] ** 2, 1e-15)
        step[i] = 1.0 / dual[i]


@kernels
class SimplexBarrier(NamedTuple):
    """-sum ln x_i, on the plane where they sum to 1."""

    ones: Fixed
    costs: Scratch

    def invert(self, theta: Floats, x: Floats) -> None:
        copy(self.costs, theta)
        multiply(self.costs, -1.0)
        log_barrier(self.costs, self.ones, -math.inf, x)
        multiply(x, 1.0 / total(x))

    def axis(self, x: Floats, i: int, step: Floats, dual: Floats) -> None:
        _reflect(x, i + 1, dual)
        for j in range(len(x)):
            step[j] = dual[j] * x[j]
            dual[j] /= x[j]


@kernels
class PolytopeBarrier(NamedTuple):
    """-sum ln(bounds - matrix x). Its axes come from the Hessian's Cholesky factor, `root`."""

    matrix: Fixed
    bounds: Fixed
    root: Scratch
    work: Scratch

    def factor(self, x: Floats) -> None:
        """Factor the Hessian by rotating in one face at a time. `work` is overwritten."""
        root, row = self.root, self.work
        for i in range(len(x)):
            fill(root[i], 0.0)
        for face in range(len(self.bounds)):
            copy(row, self.matrix[face])
            multiply(row, 1.0 / (self.bounds[face] - dot(x, row)))
            for i in range(len(x)):
                if row[i] != 0.0:
                    length = math.sqrt(root[i, i] ** 2 + row[i] ** 2)
                    c, s = root[i, i] / length, row[i] / length
                    for j in range(i, len(x)):
                        root[i, j], row[j] = (
                            c * root[i, j] + s * row[j],
                            c * row[j] - s * root[i, j],
                        )

    def back(self, vector: Floats) -> None:
        for i in range(len(vector) - 1, -1, -1):
            vector[i] -= dot(vector[i + 1 :], self.root[i][i + 1 :])
            vector[i] /= self.root[i, i]

    def invert(self, theta: Floats, x: Floats) -> None:
        """Take damped Newton steps from x, each of which stays inside."""
        step = self.work
        for _ in range(200):
            self.factor(x)
            copy(step, theta)
            for face in range(len(self.bounds)):
                slack = self.bounds[face] - dot(x, self.matrix[face])
                add_scaled(step, -1.0 / slack, self.matrix[face])
            for i in range(len(x)):
                step[i] /= self.root[i, i]
                add_scaled(step[i + 1 :], -step[i], self.root[i][i + 1 :])
            decrement = math.sqrt(dot(step, step))
            self.back(step)
            add_scaled(x, 1.0 / (1.0 + decrement), step)
            if decrement < 1e-3:
                break

    def axis(self, x: Floats, i: int, step: Floats, dual: Floats) -> None:
        self.factor(x)
        copy(dual, self.root[i])
        fill(step, 0.0)
        step[i] = 1.0
        self.back(step)
