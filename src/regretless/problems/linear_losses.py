"""Sequences of loss vectors over a convex body."""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import ArraySetting, Floats, Ints, as_floats
from regretless.base.settings import Checked, Rounds
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, normal, split
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import add_scaled, dot
from regretless.problems.problem import Draw, Instance, Problem
from regretless.problems.sequences import LEADERS, part_lengths
from regretless.spaces.bodies import Ball, Polytope, Simplex
from regretless.spaces.box import Box
from regretless.spaces.space import Space, Task


def _instances(task: Task, losses: Floats, lengths: Ints | int, noise: float = 0.0) -> Draw:
    space, size = task.space, task.space.dimension
    corners, halves, radius = np.zeros((1, size)), np.zeros(size), 0.0
    if isinstance(space, Ball):
        radius = space.radius
    elif isinstance(space, Box):
        corners, halves = space.corner + space.sides[None] / 2, space.sides / 2
    elif isinstance(space, Polytope) and size > 1:
        from scipy.spatial import HalfspaceIntersection

        limits.check(size, 12, "dimensions in a simulated polytope, whose corners must be listed")
        faces = np.column_stack([space.matrix, -space.bounds])
        corners = np.ascontiguousarray(HalfspaceIntersection(faces, space.extent[0]).intersections)
    elif isinstance(space, Simplex):
        corners = np.eye(size)
    else:
        raise ValueError(f"the space must be a Ball, Box, Simplex or Polytope, not {space}")
    held = np.zeros(len(losses), np.int64) + lengths

    def draw(rng: np.random.Generator) -> Instance:
        run = _Position(), zeros(size), zeros(0)
        return Instance(task, LossVectors(losses, held, corners, halves, radius, noise, *run))

    return draw


class _Position(Scalars):
    row: int = 0
    since: int = 0
    best: float = 0.0
    bests: float = 0.0


@kernels
class LossVectors(NamedTuple):
    """The body is the hull of `corners`, plus a box of `halves` and a ball of `radius`."""

    losses: Floats
    lengths: Ints
    corners: Floats
    halves: Floats
    radius: float
    noise: float
    v: _Position
    summed: Floats
    context: Floats

    def least(self, loss: Floats) -> float:
        best = math.inf
        for corner in range(len(self.corners)):
            best = min(best, dot(loss, self.corners[corner]))
        for i in range(len(loss)):
            best -= abs(loss[i]) * self.halves[i]
        return best - self.radius * math.sqrt(dot(loss, loss))

    def begin(self, t: int, key: Key) -> Floats:
        v = self.v
        if t - v.since >= self.lengths[v.row]:
            v.row, v.since = (v.row + 1) % len(self.lengths), t
        if t == v.since:
            v.best = self.least(self.losses[v.row])
        v.bests += v.best
        add_scaled(self.summed, 1.0, self.losses[v.row])
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        mean = dot(point, self.losses[self.v.row])
        along, length = 0.0, 1e-300
        for i in range(len(point) * (self.noise > 0.0)):
            z = normal(split(key, i))
            along += z * point[i]
            length += z * z
        return -mean - self.noise * along / math.sqrt(length), max(mean - self.v.best, 0.0)

    def hindsight(self, rounds: int) -> float:
        return float(self.least(self.summed) - self.v.bests)


class LinearLosses(Problem):
    """A table of loss vectors, each held for `hold` rounds. An action loses its inner product."""

    losses: ArraySetting
    space: Checked[Space]
    hold: Rounds = 1

    def check(self) -> None:
        self._set("losses", as_floats(self.losses, "losses", 2))
        if not isinstance(self.space, Space) or self.losses.shape[1] != self.space.dimension:
            raise ValueError(f"losses have {self.losses.shape[1]} columns, unlike {self.space}")

    @property
    def horizon(self) -> int:
        return len(self.losses) * self.hold

    def instances(self, horizon: int) -> Draw:
        self.refuse_beyond_data(horizon)
        return _instances(Task(self.space, losses=True), self.losses, self.hold)


class LinearSequence(Problem):
    """One of five standard sequences of loss vectors on the unit ball."""

    name: Literal["const", "rotate", "switch", "noisy", "flip"]
    dimension: Annotated[int, msgspec.Meta(ge=4, le=limits.DIMENSION)] = 5

    @property
    def horizon(self) -> int:
        return 100_000

    def instances(self, horizon: int) -> Draw:
        task = Task(Ball(self.dimension), reward_range=(-1.0, 1.0), losses=True)
        axes = np.eye(self.dimension)
        if self.name == "rotate":
            hold = math.ceil(horizon * self.dimension / 1e7)
            angles = 4 * np.pi * np.arange(0, horizon, hold)[:, None] / horizon
            turning = 0.4 * (np.cos(angles) * axes[1] + np.sin(angles) * axes[2])
            return _instances(task, 0.3 * axes[0] + turning, hold)
        if self.name == "switch":
            return _instances(
                task, 0.5 * axes[list(LEADERS)], part_lengths(horizon, np.arange(1, 5) / 5)
            )
        sizes = {"const": [0.5], "noisy": [0.1], "flip": [1.0, -0.8]}[self.name]
        return _instances(task, np.outer(sizes, axes[0]), 1, 0.9 * (self.name == "noisy"))
