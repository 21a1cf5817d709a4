"""Routes whose reward is a sum over their edges, of which only the sum is seen."""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.correlated import Correlated, draw_thetas, spanner
from regretless.models.fit import Fit, Prior, start_fit
from regretless.models.history import History, start_history
from regretless.models.model import Use
from regretless.numerics import ridge
from regretless.numerics.jit import entry, kernels_like
from regretless.numerics.random import split, u64
from regretless.numerics.state import Fixed, Scratch, Vars, variables, within, zeros
from regretless.numerics.vectors import fill
from regretless.spaces.paths import Paths, RouteMenu
from regretless.spaces.space import Task, Turn

_MOST_SPANNED = 48
_POOL = 96
# The cost of a unit of length is all but unknown at first.
_VAGUE = 1e4


def start_routes(task: Task, use: Use, settings: Any) -> "EdgeRegression":
    space = task.space
    assert isinstance(space, Paths)
    if use.theory and use.rule == "E2D":
        raise ValueError("E2D's log-det design needs a list of actions; on paths use the default")
    edges = space.dimension
    draws = 32 if edges <= 500 else 8
    entries = _MOST_SPANNED + _POOL if use.rule == "SquareCB" else draws
    fit = start_fit(task, use, settings, 1, 1 + edges, 2, centred=False)
    fit.weights[0, 0] = -1.0  # Shorter is better, until a reward gives the true rate.
    fit.strengths[0] = fit.ceiling[0] = fit.factor[0, 0] = _VAGUE
    return EdgeRegression(
        fit,
        start_history(Task(space), 2048, 1 + edges, settings.half_life),
        spanned=zeros(_MOST_SPANNED, len(space.graph.nodes), dtype=np.int64),
        spanned_hops=zeros(_MOST_SPANNED, dtype=np.int64),
        v=variables(spanner_due=0.0),
        menu=space.menu(entries),
        scale=fit.scale,
        lengths=space.graph.lengths / space.graph.lengths.mean(),
        costs=zeros(edges),
        x=zeros(1 + edges),
        scores=zeros(entries),
        thetas=zeros(draws, 1 + edges),
        rivals=zeros(draws, entries),
        spans=use.rule == "SquareCB",
    )


@kernels_like(Correlated)
class EdgeRegression(NamedTuple):
    """An edge's reward is its length times (a common rate + its own deviation).

    Learning the common rate, and how far edges deviate, is what lets unseen edges be judged.
    Each rule lists the routes worth a look, and scores them; unused entries score -inf.
    """

    fit: Fit
    history: History
    spanned: Ints
    spanned_hops: Ints
    v: Vars
    menu: RouteMenu
    scale: Scratch
    lengths: Fixed
    costs: Scratch
    x: Scratch
    scores: Scratch
    thetas: Scratch
    rivals: Scratch
    spans: bool

    def price(self, theta: Floats) -> Floats:
        costs: Floats = self.costs
        rate = theta[0] if self.scale.v.count > 0.0 else -1.0
        for edge in range(len(costs)):
            costs[edge] = -self.lengths[edge] * (rate + theta[1 + edge])
        return costs

    def offer(self, theta: Floats) -> int:
        return self.menu.offer(self.price(theta), 1e-3 * abs(self.fit.weights[0, 0]))

    def score(self, theta: Floats, out: Floats) -> Floats:
        costs = self.price(theta)
        fill(out, -math.inf)
        for arm in range(self.menu.v.listed):
            out[arm] = self.fit.v.offset - self.menu.total(arm, costs)
        return out

    def list_plausible(self, turn: Turn, count: int, with_mean: bool) -> Floats:
        thetas = draw_thetas(self, turn, count, with_mean)
        self.menu.clear()
        for row in range(count):
            self.offer(thetas[row])
        return thetas

    def draw_rivals(self, turn: Turn, count: int, with_mean: bool) -> Floats:
        thetas = self.list_plausible(turn, count, with_mean)
        for row in range(count):
            self.score(thetas[row], self.rivals[row])
        rivals: Floats = self.rivals[:count]
        return rivals

    def odds(self, turn: Turn, out: Floats) -> None:
        """Like `Correlated.odds`, but each draw votes for the route that its own search found."""
        thetas = draw_thetas(self, turn, len(self.thetas), False)
        self.menu.clear()
        fill(out, 0.0)
        for row in range(len(thetas)):
            out[self.offer(thetas[row])] += 1.0 / len(thetas)

    def describe(self, edges: Ints) -> Floats:
        x: Floats = self.x
        fill(x, 0.0)
        for edge in edges:
            x[0] += self.lengths[edge]
            x[1 + edge] = self.lengths[edge]
        return x

    def with_bonus(self, width: float, entries: int) -> Floats:
        scores = self.score(self.fit.weights[0], self.scores)
        for arm in range(entries):
            scores[arm] += width * math.sqrt(
                self.fit.variance(0, self.describe(self.menu.route(arm)))
            )
        return scores

    def upper(self, turn: Turn) -> Floats:
        """Exact optimism over routes is NP-hard, so bound the best routes of some draws."""
        self.list_plausible(turn, len(self.thetas) // 2, True)
        return self.with_bonus(self.fit.radius(0), self.menu.v.listed)

    def hopeful(self, turn: Turn, optimism: float) -> Floats:
        self.list_plausible(turn, 3, True)
        plausible = self.menu.v.listed  # A variance is costly, so only these get optimism.
        for member in range(len(self.spanned)):
            if self.spanned_hops[member] > 0:
                self.menu.offer_route(self.spanned[member][: self.spanned_hops[member]])
        return self.with_bonus(2.0 * optimism * self.fit.noise(), plausible)

    def greed(self, arms: int) -> float:
        rounds = min(self.scale.v.count + 1.0, self.history.half_life)
        return float(4.0 * math.sqrt(rounds) / self.fit.noise())

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        fit, x = self.fit, self.x
        reward = fit.observe(reward)
        x[0] = 0.0
        for edge in range(len(turn.point)):
            x[1 + edge] = turn.point[edge] * self.lengths[edge]
            x[0] += x[1 + edge]
        if self.scale.v.count == 1.0:
            fit.v.offset = max(2.0 * reward, 0.0)
            fit.weights[0, 0] = (reward - fit.v.offset) / x[0]
            fit.v.guess = 0.1 * abs(reward)
        fit.absorb(0, x, fit.predict(0, x), reward)
        due = self.history.append(turn, arm, reward)
        return due or (self.spans and self.scale.v.count > self.v.spanner_due)

    def is_sound(self) -> bool:
        hops = within(self.spanned.shape[1], self.spanned_hops)
        return hops and within(len(self.costs), self.spanned)

    def maintain(self) -> None:
        """Refit, and find a spanner of the routes that are plausibly best. Runs in Python."""
        fit = self.fit
        if self.history.is_due():
            rows = self.history.take(self.scale)
            x = rows.points * self.lengths
            features = np.column_stack([x.sum(axis=1), x])
            # Rewards above zero are read as a constant less the edges' costs.
            fit.v.offset = max(2.0 * rows.rewards.max(), 0.0)
            fit.v.guess = 0.1 * abs(float(np.median(rows.rewards)))
            groups = np.minimum(np.arange(len(self.x)), 1)
            # Edges differ by a good part of their cost, even if the routes tried do not show it.
            spread = (0.25 if np.ptp(self.lengths) else 0.5) * fit.weights[0, 0] / fit.noise()
            least = np.array([_VAGUE, min(max(spread**2, 0.1), 1e8)])
            fit.strengths[:] = np.maximum(fit.strengths, least)
            prior = Prior(np.ones(len(groups)), groups, least, 1e8)
            blocks, sweeps = np.zeros(len(x), np.int64), 2 if len(groups) < 500 else 1
            fit.refit(features, rows.rewards, rows.weights, blocks, prior, rows.rewards, sweeps)
        if self.spans and self.scale.v.count > self.v.spanner_due:
            self.v.spanner_due = 1.25 * self.scale.v.count + 4
            thetas = np.tile(fit.weights, (_POOL, 1))
            _list_pool(self, thetas)
            routes = [self.menu.route(arm) for arm in range(self.menu.v.listed)]
            features = np.array([self.describe(route).copy() for route in routes])
            members = spanner(features, features @ fit.weights[0], fit)[:_MOST_SPANNED]
            self.spanned_hops[:] = 0
            self.spanned[: len(members)] = self.menu.routes[members]
            self.spanned_hops[: len(members)] = self.menu.hops[members]


@entry
def _list_pool(model: EdgeRegression, thetas: Floats) -> None:
    key = split(u64(0), int(model.scale.v.count))
    ridge.perturb(model.fit.factor[0], 1.5 * model.fit.noise(), key, thetas)
    model.menu.clear()
    for row in range(len(thetas)):
        model.offer(thetas[row])
