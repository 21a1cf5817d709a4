"""Routes whose reward is a sum over their edges, of which only the sum is seen."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.models.batch import Prior, fit_afresh, seconds
from regretless.models.correlated import (
    Spanning,
    draw_thetas,
    postpone_spanner,
    spanner,
    spanner_is_due,
    spanner_seconds,
)
from regretless.models.fit import Fit, Form, start_fit
from regretless.models.history import History, start_history
from regretless.models.model import Counts, Request, gives_errors
from regretless.models.refits import refits
from regretless.numerics import ridge
from regretless.numerics.hooks import checks, in_range
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import pin
from regretless.numerics.random import split, u64
from regretless.numerics.scale import Scale
from regretless.numerics.state import Fixed, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import add_scaled, copy, fill, multiply
from regretless.spaces.paths import Paths
from regretless.spaces.route_menu import RouteMenu, route_menu
from regretless.spaces.space import Task, Turn

_MOST_SPANNED = 48
_POOL = 96
# The cost of a unit of length is all but unknown at first.
_VAGUE = 1e4


def start_routes(space: Paths, task: Task, request: Request, form: Form) -> "EdgeRegression":
    edges = space.dimension
    draws = 32 if edges <= 500 else 8
    entries = _MOST_SPANNED + _POOL if request.shortlist else draws
    fit = start_fit(task, request, replace(form, raw=True), 1, 1 + edges, 2)
    fit.weights[0, 0] = -1.0  # Shorter is better, until a reward gives the true rate.
    fit.strengths[0] = fit.ceiling[0] = fit.factor[0, 0] = _VAGUE
    return EdgeRegression(
        fit,
        start_history(Task(space), 2048, 1 + edges, form.half_life),
        spanned=zeros(_MOST_SPANNED, len(space.graph.nodes), dtype=np.int64),
        spanned_hops=zeros(_MOST_SPANNED, dtype=np.int64),
        v=Spanning(),
        listing=_Listing(),
        menu=route_menu(space, entries),
        scale=fit.scale,
        lengths=space.graph.lengths / space.graph.lengths.mean(),
        costs=zeros(edges),
        x=zeros(1 + edges),
        scores=zeros(entries),
        widths=zeros(entries),
        thetas=zeros(draws, 1 + edges),
        rivals=zeros(draws, entries),
        spans=request.shortlist,
    )


class _Listing(Scalars):
    plausible: int = 0


@kernels
class EdgeRegression(NamedTuple):
    """An edge's reward is its length times (a common rate + its own deviation).

    Learning the common rate, and how far edges deviate, is what lets unseen edges be judged.
    Each way of scoring first lists the routes worth a look; unused entries score -inf.
    """

    fit: Fit
    history: History
    spanned: Ints
    spanned_hops: Ints
    v: Spanning
    listing: Unsaved[_Listing]
    menu: RouteMenu
    scale: Unsaved[Scale]
    lengths: Fixed
    costs: Scratch
    x: Scratch
    scores: Scratch
    widths: Scratch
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
        thetas = draw_thetas(self.fit, turn, self.thetas[:count], with_mean)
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

    def sample(self, turn: Turn) -> Floats:
        scores: Floats = self.draw_rivals(turn, 1, False)[0]
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        """Each of a batch of draws, of which `sample` is one, votes for the route that it found."""
        thetas = draw_thetas(self.fit, turn, self.thetas, False)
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

    def deviations(self, entries: int) -> Floats:
        """Return the first routes' deviations in units of the noise, and 0 for the others."""
        fill(self.widths, 0.0)
        for arm in range(entries):
            self.widths[arm] = math.sqrt(self.fit.variance(0, self.describe(self.menu.route(arm))))
        return self.widths

    def upper(self, turn: Turn) -> Floats:
        """Exact optimism over routes is NP-hard, so bound the best routes of some draws."""
        self.list_plausible(turn, len(self.thetas) // 2, True)
        scores = self.score(self.fit.weights[0], self.scores)
        add_scaled(scores, self.fit.radius(0), self.deviations(self.menu.v.listed))
        return scores

    def estimate(self, turn: Turn) -> Floats:
        self.list_plausible(turn, 3, True)
        self.listing.plausible = self.menu.v.listed
        for member in range(len(self.spanned)):
            if self.spanned_hops[member] > 0:
                self.menu.offer_route(self.spanned[member][: self.spanned_hops[member]])
        return self.score(self.fit.weights[0], self.scores)

    def errors(self, turn: Turn) -> Floats:
        """A variance is costly, so the routes that are listed only to span the others get none."""
        errors = self.deviations(self.listing.plausible)
        multiply(errors, self.noise())
        return errors

    def noise(self) -> float:
        return self.fit.noise()

    def dimension(self) -> int:
        return len(self.x)

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        fit, x = self.fit, self.x
        reward = fit.observe(turn, reward)
        x[0] = 0.0
        for edge in range(len(turn.point)):
            x[1 + edge] = turn.point[edge] * self.lengths[edge]
            x[0] += x[1 + edge]
        if self.scale.v.count == 1.0:
            fit.v.offset = max(2.0 * reward, 0.0)
            fit.weights[0, 0] = (reward - fit.v.offset) / x[0]
            fit.v.guess = 0.1 * abs(reward)
        fit.absorb(turn, 0, x, fit.predict(0, x), reward)
        due = self.history.append(turn, arm, reward)
        return due or (self.spans and spanner_is_due(self.v, fit))

    # The rest runs in Python.

    def is_sound(self) -> bool:
        hops = in_range(self.spanned.shape[1], self.spanned_hops)
        return hops and in_range(len(self.costs), self.spanned)

    def counts(self) -> Counts:
        return Counts(half_life=self.history.half_life)

    def refit_seconds(self) -> float:
        spans = self.spans and spanner_is_due(self.v, self.fit)
        needed = self.history.is_due() * seconds(self.fit, self.history.v.rows, 3)
        return needed + spans * spanner_seconds(_POOL, len(self.x))

    def overwritten(self) -> list[Floats]:
        return []

    def postpone(self) -> None:
        self.history.postpone()
        postpone_spanner(self.v, self.fit)

    def refit(self) -> None:
        """Refit, and find a spanner of the routes that are plausibly best."""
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
            prior = Prior(np.zeros((0, 0)), np.ones(len(groups)), groups, least, 1e8)
            sweeps = 2 if len(groups) < 500 else 1
            fit_afresh(fit, features, rows.rewards, rows.weights, None, prior, rows.rewards, sweeps)
        if self.spans and spanner_is_due(self.v, fit):
            thetas = np.tile(fit.weights, (_POOL, 1))
            features = np.empty((_POOL, len(self.x)))
            features = features[: _list_pool(pin(self), thetas, features)]
            members = spanner(features, features @ fit.weights[0], fit)[:_MOST_SPANNED]
            self.spanned_hops[:] = 0
            self.spanned[: len(members)] = self.menu.routes[members]
            self.spanned_hops[: len(members)] = self.menu.hops[members]
        self.postpone()


checks.add(EdgeRegression)
gives_errors.add(EdgeRegression)
refits.add(EdgeRegression)


@entry
def _list_pool(model: EdgeRegression, thetas: Floats, out: Floats) -> int:
    """List the best routes of some draws, describe them in `out`, and return how many."""
    key = split(u64(0), int(model.scale.v.count))
    ridge.perturb(model.fit.factor[0], 1.5 * model.fit.noise(), key, thetas)
    model.menu.clear()
    for row in range(len(thetas)):
        arm = model.offer(thetas[row])
        copy(out[arm], model.describe(model.menu.route(arm)))
    return model.menu.v.listed
