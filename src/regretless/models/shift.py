"""One curve over an interval, which the context slides and lifts, or tilts and multiplies."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats
from regretless.features.basis import Basis, start_basis
from regretless.models.batch import Prior, fit_afresh, seconds
from regretless.models.bend import Bend, start_bend
from regretless.models.fit import Fit, start_fit
from regretless.models.history import History, Rows, start_history
from regretless.models.joint import CELLS_AN_AXIS
from regretless.models.linear import Refitted
from regretless.models.model import Counts, OffersEstimates, Request, predicts
from regretless.models.record import Record, start_record
from regretless.models.refits import refits
from regretless.numerics.jit import entry, kernel, kernels
from regretless.numerics.pin import pin
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scratch, Unsaved, full, view, zeros
from regretless.numerics.vectors import copy, dot, fill, highest, larger
from regretless.spaces.box import Interval
from regretless.spaces.cells import CellMenu, cell_menu
from regretless.spaces.space import Task, Turn

_CELLS = 64
_KNOTS = 29
_TILT = 5
_BUMPS = 12
_FIRST_FIT = 15
_LAST_FRESH_START = 1000
_CURVE = _KNOTS + _TILT
# With this, a lean and a lift have about the same prior.
_LEAN = 8.0
# The evidence that the bent form gives away: to luck, and in each row to uneven noise alone.
_LUCK, _UNEVEN = 25.0, 0.1


class Shift(Refitted, OffersEstimates):
    """For contexts on an `Interval`: reward = g(action - h(context)) + v(context) + b(action).

    All four functions are learnt. Every reward teaches the one curve g, so this needs far fewer
    rounds than a free surface. It suits doses and estimates, where the context moves the best
    action. If the evidence favours it, as for prices, the form is instead
    log reward = g(action) + v(context) + h(context) action. `Kernel` allows any shape.
    """

    def estimates(self, task: Task, request: Request) -> "ShiftedCurve":
        if not isinstance(task.space, Interval):
            raise ValueError(f"Shift works on an Interval, not on {type(task.space).__name__}")
        basis = start_basis(task.features, _BUMPS if task.features else 0, squash=True)
        size = _CURVE + 2 * len(basis.vector)
        fit = start_fit(task, request, self.form(task, request), 1, size, 8)
        history = start_history(task, 3000, size, self.half_life, CELLS_AN_AXIS)._replace(
            growth=1.9
        )
        menu = cell_menu(task.space, _CELLS)
        record, scratch = start_record(_CELLS, 0, True), (zeros(_CELLS), zeros(size), full(2, 1.0))
        local = not (request.theory or self.half_life)
        return ShiftedCurve(
            basis, fit, start_bend(), history, record, menu, fit.scale, *scratch, local
        )

    def estimation_error(self, task: Task, request: Request) -> float:
        return len(self.estimates(task, request).x) * math.log((request.horizon or 1) + 1)


@kernel
def _spline(position: float, knots: int) -> tuple[int, float]:
    """Return the first of the three quadratic B-splines at a position in [0, 1], and how far in."""
    place = position * (knots - 2)
    first = int(-larger(-larger(place, 0.0), 3.0 - knots))
    return first, place - first


@kernel
def _shapes(s: float) -> tuple[float, float, float]:
    """Return those splines' values. Past the ends they go on as straight lines."""
    t = -larger(-larger(s, 0.0), -1.0)
    left, right = (1.0 - t) * (0.5 * (1.0 - t) - (s - t)), t * (0.5 * t + (s - t))
    return left, 1.0 - left - right, right


@kernel
def _curve(weights: Floats, position: float) -> float:
    first, s = _spline(position, len(weights))
    left, middle, right = _shapes(s)
    return float(left * weights[first] + middle * weights[first + 1] + right * weights[first + 2])


@kernel
def _curve_features(out: Floats, position: float) -> None:
    first, s = _spline(position, len(out))
    fill(out, 0.0)
    out[first], out[first + 1], out[first + 2] = _shapes(s)


class _Data(NamedTuple):
    """A refit's rows, with their contexts expanded and their actions from 0 to 1."""

    rows: Rows
    contexts: Floats
    actions: Floats
    prior: Prior


@kernels
class ShiftedCurve(NamedTuple):
    """The weights are g's, then b's, then v's and h's in turn for each context feature.

    An extended Kalman filter tracks them, and refits are Gauss-Newton steps. h's weights are
    stored times `fit.v.guess`, a reward scale, so that all weights share units. Under a `bend`, h
    leans the curve and does not shift it. If it is `local`,
    a cell's `record` may show a peak that is too narrow for the curves.
    """

    basis: Basis
    fit: Fit
    bend: Bend
    history: History
    record: Record
    menu: CellMenu
    scale: Unsaved[Scale]
    scores: Scratch
    x: Scratch
    noises: Scratch
    local: bool

    def effects(self, context: Floats) -> tuple[float, float, float]:
        """Return the lift, the shift and the lean."""
        weights = self.fit.weights[0][_CURVE:]
        lift = move = 0.0
        for j in range(len(context)):
            lift += weights[2 * j] * context[j]
            move += weights[2 * j + 1] * context[j]
        if self.bend.v.rate:
            return lift, 0.0, _LEAN * move
        return lift, move / (self.fit.v.guess or 1.0), 0.0

    def estimate(self, turn: Turn) -> Floats:
        scores: Floats = self.scores
        weights = self.fit.weights[0]
        lift, shift, lean = self.effects(self.basis.expand(turn.context))
        curve, tilt, level = weights[:_KNOTS], weights[_KNOTS:_CURVE], lift + self.fit.v.offset
        for cell in range(len(scores)):
            action = (cell + 0.5) / _CELLS
            scores[cell] = (
                level + _curve(curve, 0.25 + 0.5 * (action - shift)) + _curve(tilt, action)
            ) + lean * (action - 0.5)
        if self.fit.v.guess == 0.0:  # Nothing is known until the first fit.
            fill(scores, 0.0)
        elif self.local:
            self.record.overrule(scores, self.fit.noise())
        for cell in range(len(scores) if self.bend.v.rate else 0):
            scores[cell] = self.bend.mean(scores[cell])
        self.noises[0] = self.bend.slope(highest(scores)) * self.scale.deviation()
        self.noises[1] = abs(self.bend.v.rate) * self.fit.noise()
        return scores

    def noise(self) -> float:
        """It is that of the context just estimated."""
        return float(self.noises[0])

    def linearise(self, context: Floats, action: float) -> float:
        """Set `x` to the prediction's gradient in the weights, and return the prediction."""
        x, weights = self.x, self.fit.weights[0]
        lift, shift, lean = self.effects(context)
        position = 0.25 + 0.5 * (action - shift)
        _curve_features(x[:_KNOTS], position)
        _curve_features(x[_KNOTS:_CURVE], action)
        rise = _curve(weights[:_KNOTS], position + 0.005) - _curve(
            weights[:_KNOTS], position - 0.005
        )
        slope = -50.0 * rise / (self.fit.v.guess or 1.0)
        slope = _LEAN * (action - 0.5) if self.bend.v.rate else slope
        for j in range(len(context)):
            x[_CURVE + 2 * j], x[_CURVE + 2 * j + 1] = context[j], slope * context[j]
        return float(self.fit.v.offset + dot(x[:_CURVE], weights) + lift + lean * (action - 0.5))

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        reward = self.fit.observe(turn, reward)
        if not self.history.is_open():
            self.basis.watch(turn.context)
        prediction = self.linearise(self.basis.expand(turn.context), self.menu.unit(turn, 0))
        score, lesson = reward, turn
        if self.bend.v.rate:
            # The tangent is taken where the mean will lie once this reward is learnt.
            doubt = 0.0 if turn.age else self.fit.variance(0, self.x)
            near = self.scale.confine(self.bend.mean(prediction))
            near += doubt / (1.0 + doubt) * (reward - near)
            score = self.bend.straightened(reward, near)
            lesson = turn.replacing(self.bend.straightened(turn.replaces, near))
        guess = prediction if self.fit.v.guess else score
        self.record.add(lesson, self.menu.entry(turn, arm), turn.point, score, guess)
        self.fit.absorb(lesson, 0, self.x, prediction, score)
        return self.history.append(turn, arm, reward)

    # The rest runs in Python.

    def counts(self) -> Counts:
        return Counts(half_life=self.history.half_life, variation=self.noises[1:])

    def refit_seconds(self) -> float:
        rows = self.history.size()
        return self.history.is_due() * seconds(self.fit, rows, 12 * (rows >= _FIRST_FIT))

    def overwritten(self) -> list[Floats]:
        return []

    def postpone(self) -> None:
        self.history.postpone()

    def refit(self) -> None:
        """Rescale the features, and keep whichever form and start has the most evidence."""
        basis, fit, kept = self.basis, self.fit, self.history.take(self.scale)
        rows, count = self.history.with_past(kept), len(kept.arms)
        if len(rows.rewards) < _FIRST_FIT:
            return
        actions = (rows.points[:, 0] - self.menu.corner) / self.menu.sides
        first, bent, contexts = not fit.v.guess, self.bend.v.rate, basis.expand_all(rows.contexts)
        shifts = contexts @ fit.weights[0, _CURVE + 1 :: 2] / (fit.v.guess or 1.0)
        means = self.bend.means(self.linearise_all(contexts, actions)[1])
        basis.calibrate(rows.contexts)
        if len(basis.landmarks) and count:
            z = basis.expand_all(kept.contexts)[:, 1 + _BUMPS :]
            basis.place(z, kept.weights, None, 1.0)
        contexts = basis.expand_all(rows.contexts)
        data, fit.v.guess = _Data(rows, contexts, actions, self.prior()), self.scale.deviation()
        if bent:
            evidence = self.lean(data, means)
        else:
            gram = contexts.T @ contexts + 0.01 * np.eye(contexts.shape[1])
            carried = np.linalg.solve(gram, shifts @ contexts) * (not first)
            evidence = self.descend(data, carried, 3 if len(actions) < 500 else 2, first)
        if 0 < count < _LAST_FRESH_START or evidence == -math.inf:
            # A wrong shift bends the curve to suit itself, so a fresh start competes with it.
            fresh = _follow_best_rounds(
                *(a[: count or None] for a in (contexts, actions, rows.rewards))
            )
            evidence = self.better(evidence, lambda: self.descend(data, fresh, 4, True))
        if len(basis.landmarks) and not (first or bent):
            self.better(evidence, lambda: self.lean(data, means))

    def better(self, evidence: float, attempt: Callable[[], float]) -> float:
        """Try another fit, and keep it unless it has less evidence."""
        learnt = [*self.fit.learnt(), view(self.bend.v)]
        saved = [array.copy() for array in learnt]
        self.fit.strengths[:] = 1.0
        if (other := attempt()) >= evidence:
            return other
        for array, before in zip(learnt, saved, strict=True):
            array[:] = before
        return evidence

    def lean(self, data: _Data, means: Floats) -> float:
        """Fit the bent form by Fisher scoring from some means, and return the evidence."""
        fit, bend, rows = self.fit, self.bend, data.rows
        ends, was_bent = (rows.rewards.min(), rows.rewards.max()), bend.v.rate
        if not bend.bend_to(rows.rewards, means.clip(*ends)):
            return -math.inf
        means = means if was_bent else (means + rows.rewards) / 2
        features = self.linearise_all(data.contexts, data.actions)[0]
        for last in (False, True):
            targets = bend.straighten(rows.rewards, means.clip(*ends))
            given = features, targets, rows.weights, None, data.prior
            evidence = fit_afresh(fit, *given, targets, 1, not last)
            evidence -= float(rows.weights @ bend.log_slopes(means.clip(*ends)))
            means = bend.means(fit.v.offset + features @ fit.weights[0])
        return evidence - _LUCK - _UNEVEN * len(means)

    def linearise_all(self, contexts: Floats, actions: Floats) -> tuple[Floats, Floats]:
        features, scores = np.empty((len(actions), len(self.x))), np.empty(len(actions))
        _linearise_all(pin(self), contexts, actions, features, scores)
        return features, scores

    def descend(self, data: _Data, start: Floats, steps: int, blind: bool) -> float:
        """Take damped steps, and return the evidence. A `blind` start first has to find a curve."""
        (rows, contexts, actions, prior), fit = data, self.fit
        weights, self.bend.v.rate = fit.weights[0], 0.0
        shift = weights[_CURVE + 1 :: 2]
        if blind:
            weights[:] = 0.0
        shift[:] = fit.v.guess * start
        for step in range(steps):
            features, before = self.linearise_all(contexts, actions)[0], shift.copy()
            targets = rows.rewards + features[:, _CURVE + 1 :: 2] @ shift
            given = features, targets, rows.weights, None
            evidence = fit_afresh(fit, *given, prior, targets, int(step == 1), step < steps - 1)
            shift[:] = before if blind and not step else 0.7 * shift + 0.3 * before
        return evidence

    def prior(self) -> Prior:
        """Return smooth curves, and shifts of a few tenths of the interval."""
        from scipy.linalg import block_diag

        pairs = np.kron(self.basis.precision_matrix(), np.diag([1.0, 20.0]))
        paired = (2 + 2 * self.basis.groups()[:, None] + [0, 1]).ravel()
        groups = np.concatenate([np.repeat([0, 1], [_KNOTS, _TILT]), paired], dtype=np.int64)
        least = np.array([1.0, 1e-3, 1.0, 1e-3, 1e-2, 0.3, 1e-2, 1.0])
        linked = block_diag(_smooth(_KNOTS, 10.0), _smooth(_TILT, 0.01), pairs)
        return Prior(linked, np.zeros(0), groups, least, 1e4, self.history.trust(np.arange(8) >= 4))


predicts.add(ShiftedCurve)
refits.add(ShiftedCurve)


@functools.cache
def _smooth(knots: int, size: float) -> Floats:
    bends = np.diff(np.eye(knots), 2, axis=0)
    precision: Floats = (bends.T @ bends * knots * 0.4 + 0.01 * np.eye(knots)) / size
    return precision


def _follow_best_rounds(contexts: Floats, actions: Floats, rewards: Floats) -> Floats:
    """Return a linear shift that runs through the actions of the best rounds."""
    plain = np.r_[0, 1 + _BUMPS : contexts.shape[1]]
    x = contexts[:, plain]
    merit = np.maximum(rewards - np.median(rewards), 0.0) ** 2
    merit /= merit.max() or 1.0
    shift = np.zeros(contexts.shape[1])
    gram = (x.T * merit) @ x + 0.1 * np.eye(len(plain))
    shift[plain] = np.linalg.solve(gram, (merit * (actions - 0.5)) @ x)
    return shift


@entry
def _linearise_all(
    model: ShiftedCurve, contexts: Floats, actions: Floats, out: Floats, scores: Floats
) -> None:
    for row in range(len(actions)):
        scores[row] = model.linearise(contexts[row], actions[row])
        copy(out[row], model.x)
