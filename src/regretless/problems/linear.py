"""Synthetic problems with linear structure."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.base.settings import ArmCount, Chance, Dimension, NonNegative
from regretless.models import GLM, Linear
from regretless.numerics.jit import kernels
from regretless.numerics.random import Key, normal, split, uniform
from regretless.numerics.state import zeros
from regretless.numerics.vectors import dot, highest, logistic
from regretless.problems.arms import GAUSSIAN, table_instances
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.space import Task


class Contextual(Problem):
    """Normal contexts, and for each arm a reward linear in them, with weights drawn for each run.

    With `click_rate`, rewards are 0 or 1, by a logistic model with about that rate on average.
    """

    features: Annotated[int, msgspec.Meta(ge=1, le=limits.FEATURES)] = 10
    arms: ArmCount = 5
    sigma: NonNegative = 0.5
    _: KW_ONLY
    click_rate: Chance | None = None

    @property
    def models(self) -> Linear | GLM:
        return Linear() if self.click_rate is None else GLM()

    def instances(self, horizon: int) -> Draw:
        limits.check(self.arms * self.features, limits.TABLE_CELLS, "weights")
        rate = self.click_rate
        task = Task(Arms(self.arms), self.features, None if rate is None else (0.0, 1.0))
        level = math.nan if rate is None else math.log(rate / (1 - rate)) - 0.5 + rate

        def draw(rng: np.random.Generator) -> Instance:
            weights = rng.normal(size=(self.arms, self.features)) / math.sqrt(self.features)
            scratch = zeros(self.features), zeros(self.arms)
            return Instance(task, LinearArms(weights, *scratch, self.sigma, level))

        return draw


@kernels
class LinearArms(NamedTuple):
    weights: Floats
    context: Floats
    scores: Floats
    sigma: float
    level: float

    def begin(self, t: int, key: Key) -> Floats:
        for j in range(len(self.context)):
            self.context[j] = normal(split(key, j + 2))
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        for other in range(len(self.scores)):
            self.scores[other] = dot(self.context, self.weights[other])
        mean, best = self.scores[arm], highest(self.scores)
        if math.isnan(self.level):
            return mean + self.sigma * normal(key), best - mean
        mean = logistic(self.level + mean)
        return 1.0 * (uniform(key) < mean), logistic(self.level + best) - mean

    def hindsight(self, rounds: int) -> float:
        return 0.0


def _unit_vectors(rng: np.random.Generator, count: int, dimension: int) -> Floats:
    limits.check(count * dimension, limits.TABLE_CELLS, "action features")
    vectors = rng.normal(size=(count, dimension))
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


class RandomLinear(Problem):
    """Actions and weights that are random unit vectors, drawn for each run."""

    dimension: Dimension = 5
    arms: ArmCount = 50
    sigma: NonNegative = 0.5

    @property
    def models(self) -> Linear:
        return Linear()

    def vectors(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        vectors = _unit_vectors(rng, self.arms + 1, self.dimension)
        return vectors[1:], vectors[0]

    def instances(self, horizon: int) -> Draw:
        def draw(rng: np.random.Generator) -> Instance:
            features, weights = self.vectors(rng)
            task = Task(Vectors(features))
            return table_instances(task, features @ weights, 1, GAUSSIAN, self.sigma)(rng)

        return draw


class InformativeArm(RandomLinear):
    """Good arms that differ little, and poor arms with large features that tell them apart.

    The first feature earns 4. The good arms have all of it, and `spread` of the other features;
    each poor arm has none of it and much of one other.
    """

    dimension: Annotated[int, msgspec.Meta(ge=2, le=limits.DIMENSION)] = 2
    arms: ArmCount = 10
    sigma: NonNegative = 1.0
    spread: Chance = 0.04

    def vectors(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        others = _unit_vectors(rng, self.arms + 1, self.dimension - 1)
        good = np.column_stack([np.ones(self.arms), self.spread * others[1:]])
        poor = np.eye(self.dimension)[1:]
        return np.vstack([good, poor, -poor]), np.append(4.0, others[0])
