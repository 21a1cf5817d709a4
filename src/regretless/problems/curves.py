"""Doses and prices: rewards that are smooth functions of a continuous action."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec
import numpy as np

from regretless.base.arrays import Floats, as_floats
from regretless.base.settings import NonNegative
from regretless.numerics.jit import entry, kernels
from regretless.numerics.random import Key, normal, split, uniform
from regretless.numerics.state import Scalars, zeros
from regretless.numerics.vectors import logistic
from regretless.problems.problem import Draw, Instance, Problem
from regretless.spaces.arms import Arms
from regretless.spaces.box import Box, Interval
from regretless.spaces.space import Task

Grid = Annotated[int, msgspec.Meta(ge=2, le=1000)] | None


class Response(Protocol):
    def mean(self, point: Floats, /) -> float:
        """Return the mean reward of an action."""


class Curve(Problem):
    """With `grid`, the actions are that many even steps on each axis, as unrelated arms.

    Regret is still against the best continuous action, so that grids can be compared with it.
    """

    _: KW_ONLY
    grid: Grid = None

    # Not annotated, or they would be settings of every subclass, and come first.
    sigma = 0.1
    patients = False

    @property
    def models(self) -> None:
        return None

    def draw_curve(self, rng: np.random.Generator) -> tuple[Box, Response]:
        """Return the space, and the reward on it."""
        raise NotImplementedError

    def instances(self, horizon: int) -> Draw:
        def draw(rng: np.random.Generator) -> Instance:
            space, curve = self.draw_curve(rng)
            steps = self.grid or 0
            arms = Arms(steps**space.dimension) if steps else None
            points = _grid(space.corner, space.sides, steps)
            run = (
                _Levels(best=_peak(curve, space)),
                zeros(2 * self.patients),
                zeros(space.dimension),
            )
            world = Surface(curve, points, *run, self.sigma)
            return Instance(Task(arms or space, 2 * self.patients), world)

        return draw


def _grid(corner: Floats, sides: Floats, steps: int) -> Floats:
    cells = np.indices((steps,) * len(corner)).reshape(len(corner), -1).T
    return np.ascontiguousarray(corner + sides * (cells + 0.5) / max(steps, 1))


@entry
def _means(curve: Response, points: Floats, out: Floats) -> None:
    for row in range(len(points)):
        out[row] = curve.mean(points[row])


def _peak(curve: Response, space: Box) -> float:
    """Return the highest mean, by grids that close in on it."""
    corner, sides = space.corner, space.sides
    steps = max(5, int(2000 ** (1 / space.dimension)))
    for _ in range(40):
        points = np.clip(_grid(corner, sides, steps), space.corner, space.corner + space.sides)
        means = np.empty(len(points))
        _means(curve, points, means)
        sides = sides * max(0.6, 3 / steps)
        corner, steps = points[means.argmax()] - sides / 2, 5
    return float(means.max())


class _Levels(Scalars):
    best: float
    tolerance: float = 1.0


@kernels
class Surface(NamedTuple):
    """With a context, the patient's `tolerance` divides the doses that the curve sees."""

    curve: Response
    grid: Floats
    v: _Levels
    context: Floats
    dose: Floats
    sigma: float

    def begin(self, t: int, key: Key) -> Floats:
        if len(self.context):
            weight, age = uniform(split(key, 2)), uniform(split(key, 3))
            self.context[0], self.context[1] = 45.0 + 70.0 * weight, 20.0 + 65.0 * age
            self.v.tolerance = (0.5 + 0.5 * weight) * (1.0 - 0.3 * age)
        return self.context

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        action = self.grid[arm] if len(self.grid) else point
        for axis in range(len(action)):
            self.dose[axis] = action[axis] / self.v.tolerance
        mean = self.curve.mean(self.dose)
        return mean + self.sigma * normal(key), max(self.v.best - mean, 0.0)

    def hindsight(self, rounds: int) -> float:
        return 0.0


class Dosing(Curve):
    """Doses from 0 to 1 of one or more drugs. The reward is efficacy less toxicity.

    Each drug's efficacy saturates and its toxicity sets in at levels drawn for each run, and the
    total dose adds toxicity of its own. With `patients`, the context is a weight and an age,
    which scale the dose that the patient can take.
    """

    drugs: Annotated[int, msgspec.Meta(ge=1, le=6)] = 1
    sigma: NonNegative = 0.1
    _: KW_ONLY
    patients: bool = False

    def draw_curve(self, rng: np.random.Generator) -> tuple[Box, Response]:
        halves = rng.uniform(0.1, 0.45, self.drugs)
        limits = halves + rng.uniform(0.25, 0.55, self.drugs)
        space = Interval(0, 1) if self.drugs == 1 else Box([0] * self.drugs, [1] * self.drugs)
        return space, DoseResponse(halves, limits)


@kernels
class DoseResponse(NamedTuple):
    halves: Floats
    limits: Floats

    def mean(self, dose: Floats) -> float:
        benefit = load = 0.0
        for drug in range(len(dose)):
            potency = (dose[drug] / self.halves[drug]) ** 2
            benefit += potency / (1.0 + potency) - logistic((dose[drug] - self.limits[drug]) / 0.1)
            load += dose[drug] / self.limits[drug]
        return benefit / len(dose) - 0.3 * (load / len(dose)) ** 4 / (1.0 + (load / len(dose)) ** 4)


class Pricing(Curve):
    """Prices for one or more products. The reward is the profit per visitor, with normal noise.

    By default prices run from 0 to 1 and demand is a logit choice among the products, drawn for
    each run. Or give `curves`, a table of mean profits at equal steps between the two `prices`,
    and each run draws one of its rows.
    """

    products: Annotated[int, msgspec.Meta(ge=1, le=6)] = 1
    sigma: NonNegative = 0.1
    _: KW_ONLY
    curves: Any = None
    prices: tuple[float, float] = (0.0, 1.0)

    def check(self) -> None:
        if self.curves is not None:
            self._set("curves", as_floats(self.curves, "curves", 2))
            if self.products > 1 or self.curves.shape[1] < 2:
                raise ValueError("curves are for one product, and need at least two columns")

    def draw_curve(self, rng: np.random.Generator) -> tuple[Box, Response]:
        low, high = self.prices
        count = self.products
        space = Interval(low, high) if count == 1 else Box([low] * count, [high] * count)
        if self.curves is not None:
            return space, Interpolated(self.curves[rng.integers(len(self.curves))], low, high)
        worth = low + (high - low) * rng.uniform(0.3, 0.8, count)
        return space, LogitDemand(worth, (high - low) * rng.uniform(0.05, 0.15))


@kernels
class LogitDemand(NamedTuple):
    worth: Floats
    spread: float

    def mean(self, prices: Floats) -> float:
        revenue, appeal = 0.0, 1.0
        for product in range(len(prices)):
            odds = math.exp((self.worth[product] - prices[product]) / self.spread)
            revenue += prices[product] * odds
            appeal += odds
        return revenue / appeal


@kernels
class Interpolated(NamedTuple):
    """A curve through the centres of equal cells, flat beyond the outermost."""

    values: Floats
    low: float
    high: float

    def mean(self, price: Floats) -> float:
        last = len(self.values) - 1
        place = min(
            max((price[0] - self.low) / (self.high - self.low) * (last + 1) - 0.5, 0.0), last
        )
        left = min(int(place), last - 1)
        return float(
            self.values[left] + (place - left) * (self.values[left + 1] - self.values[left])
        )
