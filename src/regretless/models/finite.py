"""A model class that is a table."""

import functools
import math
from dataclasses import KW_ONLY
from typing import Literal, NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import ArraySetting, Floats, Ints, as_floats
from regretless.base.settings import Positive
from regretless.models.model import (
    Counts,
    OffersBounds,
    OffersEstimates,
    OffersSamples,
    Request,
    predicts,
)
from regretless.numerics.hooks import checks, in_range
from regretless.numerics.jit import kernels
from regretless.numerics.random import split
from regretless.numerics.scale import Scale, start_scale
from regretless.numerics.state import Fixed, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import (
    add_scaled,
    copy,
    draw,
    fill,
    lowest,
    multiply,
    share_among_best,
    total,
)
from regretless.spaces.cells import grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

# Averages skip a model whose log weight is this far outside the confidence set.
_NEGLIGIBLE = 6.0


class FiniteClass(OffersEstimates, OffersBounds, OffersSamples):
    """A table of possible mean rewards: a row for each model, a column for each action.

    On an `Interval` the columns are equal cells from low to high. `sigma` is the noise's standard
    deviation; it is estimated if left out, and raised if the data shows it to be too low.
    `oracle` is exponential weights, or the aggregating algorithm, which needs bounded rewards.
    """

    table: ArraySetting
    sigma: Positive | None = None
    _: KW_ONLY
    oracle: Literal["exponential-weights", "aggregating"] = "exponential-weights"

    def check(self) -> None:
        self._set("table", as_floats(self.table, "the table of models", 2))
        limits.check(len(self.table), limits.MODELS, "models")

    @functools.cached_property
    def _layouts(self) -> dict[float, tuple[Floats, Floats, Floats, Ints]]:
        return {}

    def layout(self, sign: float) -> tuple[Floats, Floats, Floats, Ints]:
        """Return the table as rewards, transposed, and each row's best value and best arm."""
        if sign not in self._layouts:
            table = self.table if sign > 0 else -self.table
            self._layouts[sign] = table, table.T.copy(), table.max(axis=1), table.argmax(axis=1)
        return self._layouts[sign]

    def estimates(self, task: Task, request: Request) -> "Posterior":
        models, arms = self.table.shape
        menu = grid_menu(task.space, arms)
        if len(menu.volumes) != arms:
            raise ValueError(
                f"the table has {arms} columns, but there are {len(menu.volumes)} actions; "
                "it needs a row for each model and a column for each action"
            )
        table, transposed, best, best_arms = self.layout(task.sign)
        low, high = task.bounds or (table.min(), best.max())
        span = float(high - low) or 1.0
        aggregates = self.oracle == "aggregating"
        if aggregates and task.bounds is None:
            raise ValueError("the aggregating oracle needs a reward_range")
        # The rates 2 and 1/2 on [0, 1] of the regret bounds, written as variances.
        variance = span**2 / 4 if aggregates else 0.0
        if request.theory and not aggregates:
            variance = (self.sigma or span) ** 2
        radius = math.log(models / request.delta) * request.width
        model = Posterior(
            table,
            transposed,
            best,
            best_arms,
            errors=zeros(models),
            weights=zeros(models),
            alive=np.arange(models),
            v=_Weighting(alive=models, variance=variance or (self.sigma or span / 2) ** 2),
            # The table gives the scale, so no reward is taken for a spike.
            scale=start_scale((low, low + span)),
            menu=menu,
            scores=zeros(arms),
            spare=zeros(arms),
            fixed_variance=variance,
            stated=(self.sigma or 0.0) ** 2,
            radius=radius,
            fixed_radius=8 * radius * span**2 if request.theory else 0.0,
            usual_span=8.0 * float(np.median(np.ptp(table, axis=1))) or math.inf,
            aggregates=aggregates,
        )
        model.weights[:] = 1 / models
        return model

    bounds = samples = estimates

    def samples_every_arm(self, task: Task) -> bool:
        return False

    def estimation_error(self, task: Task, request: Request) -> float:
        return 2 * math.log(len(self.table) / request.delta)


class _Weighting(Scalars):
    alive: int
    variance: float
    least: float = 0.0


@kernels
class Posterior(NamedTuple):
    """Each model's summed squared error, and the weights of the `v.alive` models in `alive`.

    Weights are recomputed from the errors, so a model dropped too soon can always come back.
    """

    table: Fixed
    transposed: Fixed
    best: Fixed
    best_arms: Unsaved[Ints]
    errors: Floats
    weights: Floats
    alive: Ints
    v: _Weighting
    scale: Scale
    menu: Grid
    scores: Scratch
    spare: Scratch
    fixed_variance: float
    stated: float
    radius: float
    fixed_radius: float
    aggregates: bool
    usual_span: float

    def span(self) -> float:
        """Return the scale of rewards, which one wild model must not set."""
        return min(self.scale.width(), self.usual_span)

    def estimate(self, turn: Turn) -> Floats:
        scores: Floats = self.scores
        fill(scores, 0.0)
        if not self.aggregates:
            for i in range(self.v.alive):
                add_scaled(scores, self.weights[i], self.table[self.alive[i]])
            return scores
        low, span = self.scale.v.low, self.scale.width()
        fill(self.spare, 0.0)
        for i in range(self.v.alive):
            for arm in range(len(scores)):
                mean = (self.table[self.alive[i], arm] - low) / span
                scores[arm] += self.weights[i] * math.exp(-2.0 * (1.0 - mean) ** 2)
                self.spare[arm] += self.weights[i] * math.exp(-2.0 * mean**2)
        for arm in range(len(scores)):
            scores[arm] = low + span * (0.5 + math.log(scores[arm] / self.spare[arm]) / 4.0)
        return scores

    def is_sound(self) -> bool:
        return in_range(len(self.errors), self.alive, self.v.alive - 1) and bool(
            self.v.variance > 0
        )

    def within_confidence(self, model: int) -> bool:
        radius = self.fixed_radius or 2.0 * self.v.variance * self.radius
        return bool(self.errors[model] <= self.v.least + radius)

    def upper(self, turn: Turn) -> Floats:
        """Score only the best actions of the most hopeful models, ties going to the best fit."""
        scores: Floats = self.scores
        top, fit = -math.inf, math.inf
        for sweep in range(2):
            fill(scores, -math.inf)
            for model in range(len(self.errors)):
                if self.within_confidence(model):
                    value, arm = self.best[model], self.best_arms[model]
                    if not turn.allows(arm):
                        value = -math.inf
                        for other in range(len(scores)):
                            if turn.allows(other) and self.table[model, other] > value:
                                value, arm = self.table[model, other], other
                    if value > top or (value == top and self.errors[model] <= fit):
                        top, fit = value, self.errors[model]
                        if sweep:
                            scores[arm] = value
        return scores

    def sample(self, turn: Turn) -> Floats:
        i = draw(self.weights[: self.v.alive], split(turn.key, 0))[0]
        scores: Floats = self.scores
        copy(scores, self.table[self.alive[i]])
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        fill(out, 0.0)
        for i in range(self.v.alive):
            copy(self.scores, self.table[self.alive[i]])
            share_among_best(turn.bar(self.scores), self.weights[i], out)

    def noise(self) -> float:
        return math.sqrt(self.v.variance)

    def counts(self) -> Counts:
        return Counts()

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        v, errors, means = self.v, self.errors, self.transposed[self.menu.entry(turn, arm)]
        if turn.age:
            self.scale.retract(turn.replaces)
            for model in range(len(errors)):
                errors[model] = max(errors[model] - (means[model] - turn.replaces) ** 2, 0.0)
        self.scale.observe(reward)
        for model in range(len(errors)):
            errors[model] += (means[model] - reward) ** 2
        v.least = lowest(errors)
        rounds = self.scale.v.count
        if self.fixed_variance > 0.0:
            v.variance = self.fixed_variance
        elif self.stated > 0.0:
            v.variance = max(self.stated, v.least / (rounds + 4.0 * math.sqrt(rounds) + 8.0))
        else:
            v.variance = (v.least + self.span() ** 2 / 8.0) / (
                0.5 + rounds * rounds / (rounds + 2.0)
            )
        alive, rate = 0, 0.5 / v.variance
        for model in range(len(errors)):
            excess = rate * (errors[model] - v.least)
            if excess < self.radius + _NEGLIGIBLE:
                self.alive[alive], self.weights[alive] = model, math.exp(-excess)
                alive += 1
        v.alive = alive
        multiply(self.weights[:alive], 1.0 / total(self.weights[:alive]))
        return False


checks.add(Posterior)
predicts.add(Posterior)
