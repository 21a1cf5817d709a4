"""One regression for all actions, on products of action features and context features."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.basis import Basis, start_basis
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
from regretless.models.history import History, Rows, start_history
from regretless.models.model import Counts, Request, gives_errors, predicts
from regretless.models.record import LATEST, Record, start_record
from regretless.models.refits import refits
from regretless.numerics import ridge
from regretless.numerics.hooks import adopts, rearranges
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import pin
from regretless.numerics.random import normal, split
from regretless.numerics.scale import Scale
from regretless.numerics.state import Fixed, PerArm, Scalars, Scratch, Shared, Unsaved, full, zeros
from regretless.numerics.vectors import (
    add_scaled,
    copy,
    dot,
    fill,
    larger,
    multiply,
    share_among_best,
)
from regretless.spaces.arms import Vectors
from regretless.spaces.box import Box
from regretless.spaces.cells import CellMenu, free_menu, grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

#: With more actions than this, a shortlist is a spanner of them.
SHORTLIST_ABOVE = 256
_CONTEXT_BUMPS = 24
_DRAWS = 32
CELLS_AN_AXIS = 128


def start_joint(
    space: Vectors | Box, task: Task, request: Request, form: Form, draws: bool, shortlists: bool
) -> "JointRegression":
    """`draws` makes room for a batch of posterior draws."""
    table, bumps, raw = form.basis, form.landmarks, form.raw
    moves = table is None and not isinstance(space, Vectors)
    if isinstance(space, Vectors):
        menu, table = grid_menu(space), space.features
    elif table is not None:
        menu = grid_menu(space, len(table))
        if len(menu.volumes) != len(table):
            raise ValueError(f"a basis needs a row for each cell of a grid, not {len(table)} rows")
    else:
        menu = free_menu(space, min(CELLS_AN_AXIS * space.dimension, 512))
        table = menu.centres
    action = start_basis(table.shape[1], bumps, raw=raw, constant=form.intercept)
    bumps = _CONTEXT_BUMPS if bumps and task.features else 0
    context = start_basis(task.features, bumps, squash=bumps > 0, raw=raw)
    entries, width = len(table), len(action.vector)
    size = width * len(context.vector)
    fit = start_fit(task, request, form, 1, size, 9)
    plain = request.theory or request.plain or form.half_life
    model = JointRegression(
        action,
        context,
        fit,
        start_history(task, 0 if raw else 16_384, size, form.half_life, entries),
        start_record(entries, moves * space.dimension, task.features > 0),
        variances=zeros(entries),
        shortlist=full(entries, 1.0),
        v=_Bumps(),
        spanning=Spanning(),
        menu=menu,
        scale=fit.scale,
        table=table,
        features=zeros(entries, width),
        scores=zeros(entries),
        widths=zeros(entries),
        x=zeros(size),
        slopes=zeros(width),
        covariance=zeros(width, width),
        thetas=zeros(_DRAWS, size),
        rivals=zeros(_DRAWS if draws else 1, entries),
        moves=moves,
        local=bool(moves and form.landmarks and not plain),
        shortlists=shortlists,
        shrinks=form.shrinks,
    )
    if not raw:
        action.calibrate(table)
    if len(action.landmarks):
        model.place(table)
    model.refresh()
    return model


class _Bumps(Scalars):
    length: float = 0.5


@kernels
class JointRegression(NamedTuple):
    """`table` has each menu entry's raw features, and `features` their expansion.

    Without contexts the entries' `variances` are kept up to date. Where the menu `moves`, its
    cells follow the actions played, and a reward is learnt at the exact point.

    Bumps of one width cannot show a much narrower peak. So in a `local` model a cell's `record`
    may overrule them, and the cells go on following the play after the last refit.
    """

    action: Basis
    context: Basis
    fit: Shared[Fit]
    history: History
    record: Record
    variances: PerArm
    shortlist: PerArm
    v: _Bumps
    spanning: Spanning
    menu: Grid
    scale: Unsaved[Scale]
    table: Fixed
    features: PerArm
    scores: Scratch
    widths: Scratch
    x: Scratch
    slopes: Scratch
    covariance: Scratch
    thetas: Scratch
    rivals: Scratch
    moves: bool
    local: bool
    shortlists: bool
    shrinks: bool

    def contract(self, theta: Floats) -> Floats:
        """Return a weight vector's slopes in the action features, at the context just expanded."""
        slopes: Floats = self.slopes
        fill(slopes, 0.0)
        for i in range(len(theta) // len(slopes)):
            add_scaled(slopes, self.context.vector[i], theta[i * len(slopes) :])
        return slopes

    def evaluate(self, theta: Floats, out: Floats) -> Floats:
        slopes = self.contract(theta)
        for arm in range(len(out)):
            out[arm] = self.fit.v.offset + dot(slopes, self.features[arm])
        return out

    def predict(self, turn: Turn) -> Floats:
        self.context.expand(turn.context)
        scores = self.evaluate(self.fit.weights[0], self.scores)
        if self.shrinks:
            widths, offset = self.deviations(), self.fit.v.offset
            for arm in range(len(scores)):
                scores[arm] = offset + (scores[arm] - offset) / (1.0 + widths[arm] ** 2)
        if self.local:
            self.record.overrule(scores, self.fit.noise())
        return scores

    def deviations(self) -> Floats:
        """Return the predictions' deviations in units of the noise, after `predict`."""
        widths: Floats = self.widths
        if len(self.context.vector) == 1 and self.fit.forgetting == 0.0:
            copy(widths, self.variances)
        else:
            self.exact_variances(widths)
        for arm in range(len(widths)):
            widths[arm] = math.sqrt(larger(widths[arm], 0.0))
        if self.local:
            for cell in range(len(widths)):
                widths[cell] = self.record.errors[cell] or widths[cell]
        return widths

    def exact_variances(self, out: Floats) -> None:
        """Reduce the covariance to that of the slopes, which is much smaller, and apply it."""
        covariance, factor, whole = self.covariance, self.fit.factor[0], self.x
        for i in range(len(covariance)):
            fill(covariance[i], 0.0)
        for j in range(len(whole)):
            above, at = ridge.column(factor, j)
            end = (j // len(covariance) + 1) * len(covariance)
            copy(whole[:j], above)
            fill(whole[j:end], 0.0)
            whole[j] = 1.0
            slopes = self.contract(whole[:end])
            for i in range(len(covariance)):
                add_scaled(covariance[i], factor[at] * slopes[i], slopes)
        for arm in range(len(out)):
            features, out[arm] = self.features[arm], 0.0
            for i in range(len(features)):
                out[arm] += features[i] * dot(features, covariance[i])

    def estimate(self, turn: Turn) -> Floats:
        return self.fit.to_rewards(self.predict(turn))

    def upper(self, turn: Turn) -> Floats:
        scores = self.predict(turn)
        add_scaled(scores, self.fit.radius(0), self.deviations())
        return scores

    def errors(self, turn: Turn) -> Floats:
        errors = self.deviations()
        multiply(errors, self.fit.noise())
        if self.fit.logistic:  # The rise in the reward that one error in the logit brings.
            add_scaled(errors, 1.0, self.evaluate(self.fit.weights[0], self.rivals[0]))
            add_scaled(self.fit.to_rewards(errors), -1.0, self.scores)
        return errors

    def noise(self) -> float:
        return self.scale.deviation() if self.fit.logistic else self.fit.noise()

    def dimension(self) -> int:
        return len(self.x)

    def sample(self, turn: Turn) -> Floats:
        scores: Floats = self.draw_rivals(turn, 1, False)[0]
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        """Return the chances given a batch of draws, of which `sample` is one picked at random.

        The unconditional chances have no closed form, and an estimate of them would not be the
        chance with which anything was drawn.
        """
        rivals = self.draw_rivals(turn, len(self.rivals), False)
        fill(out, 0.0)
        for row in range(len(rivals)):
            share_among_best(turn.bar(rivals[row]), 1.0 / len(rivals), out)

    def draw_rivals(self, turn: Turn, count: int, with_mean: bool) -> Floats:
        self.context.expand(turn.context)
        thetas = draw_thetas(self.fit, turn, self.thetas[:count], with_mean)
        for row in range(count):
            self.fit.to_rewards(self.evaluate(thetas[row], self.rivals[row]))
        rivals: Floats = self.rivals[:count]
        if self.local:
            means, noise = self.evaluate(self.fit.weights[0], self.scores), self.fit.noise()
            self.record.overrule(means, noise)
            key = split(turn.key, -7)
            for cell in range(len(means)):
                error = noise * self.record.errors[cell]
                for row in range(count if error else 0):
                    luck = normal(split(split(key, row), cell)) if row or not with_mean else 0.0
                    rivals[row, cell] = means[cell] + error * luck
        return rivals

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        fit, x = self.fit, self.x
        reward = fit.observe(turn, reward)
        if not self.history.is_open():
            self.context.watch(turn.context)
        point = self.slopes[: len(turn.point)]
        if self.moves:
            for axis in range(len(point)):
                point[axis] = self.menu.unit(turn, axis)
            action = self.action.expand(point)
        else:
            arm = self.menu.entry(turn, arm)
            action = self.features[arm]
        context = self.context.expand(turn.context)
        fill(x, 0.0)
        for i in range(len(context)):
            add_scaled(x[i * len(action) :][: len(action)], context[i], action)
        guess = fit.predict(0, x)
        self.record.add(
            turn, self.menu.entry(turn, arm), point, reward, guess if fit.v.rounds else reward
        )
        spread = fit.absorb(turn, 0, x, guess, reward)
        if len(context) == 1:
            for other in range(len(self.variances)):
                self.variances[other] -= dot(fit.gain, self.features[other]) ** 2 / spread
        due = self.history.append(turn, arm, reward) or self.cells_are_due()
        return due or (self.shortlists and spanner_is_due(self.spanning, fit))

    def cells_are_due(self) -> bool:
        return self.local and not self.history.is_open() and self.record.is_due()

    # The rest runs in Python.

    def place(self, points: Floats) -> None:
        z = (points - self.action.centre) * self.action.inverse
        spread = ((self.table - self.action.centre) * self.action.inverse) ** 2
        usual = np.average(spread.sum(axis=1), weights=self.menu.volumes)
        length = self.v.length * usual / (z[:: 1 + len(z) // 1000].var(axis=0).sum() or 1.0)
        self.action.place(z, np.ones(len(z)), None, length or 1.0)

    def refresh(self) -> None:
        self.features[:] = self.action.expand_all(self.table)
        if len(self.context.vector) == 1:
            self.context.vector[0] = 1.0
            _recompute_variances(pin(self))

    def design(self, rows: Rows, points: Floats) -> Floats:
        action = self.action.expand_all(points)
        if len(self.context.vector) == 1:
            return action
        context = self.context.expand_all(rows.contexts)
        return (context[:, :, None] * action[:, None, :]).reshape(len(points), -1)

    def counts(self) -> Counts:
        shortlist = self.shortlist[: None if self.shortlists else 0]
        return Counts(shortlist=shortlist, half_life=self.history.half_life)

    def refit_seconds(self) -> float:
        searches = len(self.action.landmarks) and len(self.context.vector) == 1
        needed = seconds(self.fit, self.history.size(), 12 if searches else 3)
        layout = len(self.table) * (2e-5 * self.moves + 1e-9 * len(self.slopes) ** 2)
        layout += 1e-8 * len(self.table) * self.record.latest.size
        needed = needed + layout if self.history.is_due() else layout * self.cells_are_due()
        spans = self.shortlists and spanner_is_due(self.spanning, self.fit)
        return needed + spans * spanner_seconds(*self.features.shape)

    def overwritten(self) -> list[Floats]:
        return []

    def postpone(self) -> None:
        self.history.postpone()
        self.record.postpone()
        postpone_spanner(self.spanning, self.fit)

    def refit(self) -> None:
        if self.history.is_due():
            self.fit_rows(self.history.take(self.scale))
        elif isinstance(self.menu, CellMenu) and self.cells_are_due():
            self.record.refine(self.menu, self.record.latest[:, 1:])
            self.refresh()
        if self.shortlists and spanner_is_due(self.spanning, self.fit):
            scores = self.features @ self.fit.weights[0]
            self.shortlist[:] = 0.0
            self.shortlist[spanner(self.features, scores, self.fit)] = 1.0
        self.postpone()

    def fit_rows(self, kept: Rows) -> None:
        """Rescale, follow the play with cells and landmarks, and pick the best bump width."""
        fit, context, rows = self.fit, self.context, self.history.with_past(kept)
        cells = self.menu if self.moves and isinstance(self.menu, CellMenu) else None
        points = (rows.points - cells.corner) / cells.sides if cells else self.table[rows.arms]
        guesses = rows.rewards
        if fit.logistic:
            guesses = fit.v.offset + self.design(rows, points) @ fit.weights[0]
        played = points[: len(kept.arms)]
        # Cells that the past has laid out stay until there is as much to go by.
        if cells and len(played) >= min(self.history.past[:, 0].sum(), LATEST):
            self.record.refine(cells, played[len(played) // 2 :][-LATEST:])
        context.calibrate(rows.contexts)
        if len(context.landmarks) and len(played):
            z = context.expand_all(kept.contexts)[:, 1 + context.landmarks.shape[1] :]
            context.place(z, kept.weights, None, 1.0)
        trust = self.history.trust(np.arange(9) >= 3)
        # A prior that shrank on scant evidence would stop the exploration to correct it.
        least = np.array([1.0, 1.0, 3.0, *[0.03] * 6])
        if self.history.past.any():
            # Settled play shows only that a context moves the favourite, and it may move the rest.
            least[[4, 5, 7, 8]] = fit.strengths[[3, 3, 6, 6]]

        def attempt(length: float, sweeps: int) -> float:
            self.v.length = length
            if len(self.action.landmarks):
                self.place(np.vstack([self.table[:: 1 + len(self.table) // 500], played[-500:]]))
            groups = (3 * context.groups()[:, None] + self.action.groups()).ravel()
            prior = Prior(*_product(context, self.action), groups, least, trust=trust)
            features = self.design(rows, points)
            return fit_afresh(
                fit, features, rows.rewards, rows.weights, None, prior, guesses, sweeps
            )

        length = float(self.v.length)
        cheap = len(context.vector) == 1 or not len(played)
        if len(self.action.landmarks) and len(points) >= 16 and cheap:
            before = fit.strengths.copy()
            evidence = {}
            for other in {min(max(length * step, 0.002), 2.0) for step in (0.4, 1.0, 1.8)}:
                evidence[other] = attempt(other, 2), fit.strengths.copy()
                fit.strengths[:] = before
            length = max(evidence, key=lambda other: evidence[other][0])
            fit.strengths[:] = evidence[length][1]
        attempt(length, 1 if len(self.x) > 300 else 2)
        self.refresh()

    def adopt(self, old: "JointRegression") -> None:
        """Make room within each context feature's weights for new action features."""
        before, width = len(old.slopes), len(self.slopes)
        if width > before:
            places = np.arange(len(old.x)) // before * width + np.arange(len(old.x)) % before
            fit, (columns, above) = self.fit, np.tril_indices(len(places))
            fit.weights[:], fit.factor[:], fit.ceiling[:] = 0.0, 0.0, 1.0
            fit.factor[0, ridge.diagonal(len(self.x))] = 1.0
            fit.weights[0, places], fit.ceiling[places] = old.fit.weights[0], old.fit.ceiling
            starts = places[columns] * (places[columns] + 1) // 2
            fit.factor[0, starts + places[above]] = old.fit.factor[0]

    def rearrange(self, kept: Ints) -> None:
        """Scale the features that only now vary, about the value that earlier actions had."""
        action = self.action
        reach = np.abs(self.table - self.table[0]).max(axis=0)
        new = (action.inverse == 0) & (reach > 0)
        action.centre[new], action.inverse[new] = self.table[0, new], 1 / reach[new]
        self.refresh()


predicts.add(JointRegression)
gives_errors.add(JointRegression)
refits.add(JointRegression)
adopts.add(JointRegression)
rearranges.add(JointRegression)


def _product(first: Basis, second: Basis) -> tuple[Floats, Floats]:
    """Return the prior precision of the products of two bases' features."""
    if len(first.vector) == 1:
        return second.precision()
    (linked, apart), (other_linked, other_apart) = first.precision(), second.precision()
    if len(linked) or len(other_linked):
        matrix = np.kron(first.precision_matrix(), second.precision_matrix())
        return np.asarray(matrix, float), np.zeros(0)
    return linked, np.outer(apart, other_apart).ravel()


@entry
def _recompute_variances(model: JointRegression) -> None:
    for arm in range(len(model.variances)):
        model.variances[arm] = ridge.variance(model.fit.factor[0], model.features[arm])
