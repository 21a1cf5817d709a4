"""A regression on the context for each arm."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.features.basis import CONSTANT, Basis, start_basis
from regretless.models.batch import Prior, fit_afresh, seconds, voices
from regretless.models.fit import Fit, Form, start_fit
from regretless.models.history import History, start_history
from regretless.models.model import Counts, Doubt, Request, gives_errors, predicts
from regretless.models.refits import refits
from regretless.numerics import winners
from regretless.numerics.jit import entry, kernels
from regretless.numerics.pin import pin
from regretless.numerics.random import normal, split
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scratch, Unsaved, zeros
from regretless.numerics.vectors import add_scaled, copy, dot, larger, multiply, total
from regretless.spaces.menu import ArmMenu, arm_menu
from regretless.spaces.space import Task, Turn

_BUMP_WIDTH = 0.6
# A stronger prior than this lets bumps chase single rewards.
_MOST_SIGNAL = 20.0


def start_per_arm(task: Task, request: Request, form: Form) -> "ArmRegressions":
    arms, bumps = task.space.size, form.landmarks if task.features else 0
    constant = form.intercept or not task.features
    basis = start_basis(task.features, bumps, bumps > 0, form.raw, constant)
    size = len(basis.vector)
    fit = start_fit(task, request, form, arms, size, 3)
    rows = 0 if form.raw else 32_768 if bumps or fit.logistic else 2048
    return ArmRegressions(
        basis,
        fit,
        start_history(task, rows, size, form.half_life, arms),
        pulls=zeros(arms),
        visits=zeros(arms, max(bumps, 1)),
        scale=fit.scale,
        menu=arm_menu(arms),
        scores=zeros(arms),
        work=zeros(winners.ROWS + 1, arms),
        nearby=zeros(max(bumps, 1)),
        shrinks=form.shrinks,
        doubt=request.doubt,
    )


@kernels
class ArmRegressions(NamedTuple):
    """`visits` counts each arm's pulls near each landmark.

    It gives rough `errors` for the price of a prediction, where the exact `widths` cost the
    square of that.
    """

    basis: Basis
    fit: Fit
    history: History
    pulls: PerArm
    visits: PerArm
    scale: Unsaved[Scale]
    menu: ArmMenu
    scores: Scratch
    work: Scratch
    nearby: Scratch
    shrinks: bool
    doubt: Doubt

    def predict(self, turn: Turn) -> Floats:
        """Return each allowed arm's prediction before the link."""
        x = self.basis.expand(turn.context)
        scores: Floats = self.scores
        for arm in range(len(scores)):
            scores[arm] = self.fit.predict(arm, x) if turn.allows(arm) else 0.0
            if self.shrinks:
                offset = self.fit.v.offset
                scores[arm] = offset + (scores[arm] - offset) / (1.0 + self.fit.variance(arm, x))
        return scores

    def widths(self, turn: Turn) -> Floats:
        """Return the predictions' deviations in units of the noise, after `predict`."""
        widths: Floats = self.work[winners.ROWS]
        for arm in range(len(widths)):
            variance = self.fit.variance(arm, self.basis.vector) if turn.allows(arm) else 1.0
            widths[arm] = math.sqrt(variance)
        if not (self.fit.ridge or self.fit.logistic):
            self.doubt.widen(widths, self.pulls, self.scale, 1.0 / self.fit.noise())
        return widths

    def estimate(self, turn: Turn) -> Floats:
        return self.fit.to_rewards(self.predict(turn))

    def upper(self, turn: Turn) -> Floats:
        scores, widths = self.predict(turn), self.widths(turn)
        for arm in range(len(scores)):
            scores[arm] += self.fit.radius(arm) * widths[arm]
        return scores

    def sample(self, turn: Turn) -> Floats:
        scores, widths, noise = self.predict(turn), self.widths(turn), self.fit.noise()
        for arm in range(len(scores)):
            scores[arm] += noise * widths[arm] * normal(split(turn.key, arm + 1))
        return scores

    def odds(self, turn: Turn, out: Floats) -> None:
        scores, widths = self.predict(turn), self.widths(turn)
        multiply(widths, self.fit.noise())
        winners.winning_chances(False, turn.bar(scores), widths, self.work, out)

    def locate(self) -> Floats:
        """Return how the context just expanded is shared among the landmarks."""
        nearby: Floats = self.nearby
        bumps = self.basis.bumps()
        nearby[0] = 1.0
        for m in range(len(bumps)):
            nearby[m] = bumps[m] * bumps[m]
        multiply(nearby, 1.0 / larger(total(nearby), 1e-9))
        return nearby

    def visit(self, arm: int, weight: float) -> None:
        nearby = self.locate()
        weight /= larger(dot(nearby, nearby), 0.05)
        if not len(self.basis.bumps()):
            weight /= len(self.basis.vector)
        add_scaled(self.visits[arm], weight, nearby)

    def errors(self, turn: Turn) -> Floats:
        errors: Floats = self.work[winners.ROWS]
        nearby, deviation = self.locate(), self.noise()
        # Pulls from before the first context count in full for a call without one.
        z, past, strengths = self.basis.scaled(), self.history.past, self.fit.strengths
        credit = self.history.v.credit / max(1.0, strengths[1], strengths[2])
        credit = credit if dot(z, z) else math.inf
        for arm in range(len(errors)):
            visits = dot(nearby, self.visits[arm]) / self.fit.inflation(arm)
            visits += min(past[arm, 0], credit)
            errors[arm] = deviation / math.sqrt(1.0 + visits)
        return errors

    def noise(self) -> float:
        return self.scale.deviation()

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        reward = self.fit.observe(turn, reward)
        if not self.history.is_open():
            self.basis.watch(turn.context)
        x = self.basis.expand(turn.context)
        if not turn.age:
            if self.fit.forgetting > 0.0:
                multiply(self.visits[arm], 1.0 / self.fit.inflation(arm))
            self.visit(arm, 1.0)
            self.pulls[arm] += 1.0
        self.fit.absorb(turn, arm, x, self.fit.predict(arm, x), reward)
        return self.history.append(turn, arm, reward)

    # The rest runs in Python.

    def counts(self) -> Counts:
        return Counts(self.pulls, half_life=self.history.half_life)

    def refit_seconds(self) -> float:
        rows, columns = self.history.v.rows, len(self.basis.centre)
        needed = seconds(self.fit, self.history.size(), 2)
        if len(self.basis.landmarks):  # Two expansions, and eigenvectors for the metric.
            needed += 4e-8 * rows * len(self.basis.vector)
            needed += 3e-10 * (
                _shows_relevance(rows, columns) * columns**3 + min(rows, columns) ** 3
            )
        return self.history.is_due() * needed

    def overwritten(self) -> list[Floats]:
        return [self.fit.factor]

    def postpone(self) -> None:
        self.history.postpone()

    def refit(self) -> None:
        """Rescale, move the landmarks to where the errors are, and fit afresh."""
        basis, fit, rows = self.basis, self.fit, self.history.take(self.scale)
        bumps, count, whole = basis.landmarks.shape[1], len(rows.arms), self.history.with_past(rows)
        guesses = whole.rewards
        if bumps or fit.logistic:
            old = basis.expand_all(whole.contexts)
            guesses = fit.v.offset + np.einsum("ij,ij->i", old, fit.weights[whole.arms])
        basis.calibrate(whole.contexts[:: 1 + count // 4096])
        if bumps and count:
            recent = slice(max(count - 1000, 0), count)
            root = _relevance(basis.slopes(old[recent], fit.weights[rows.arms[recent]]), count)
            errors = (rows.rewards - guesses[:count]) ** 2
            need = (errors / (errors.mean() or 1.0) + 0.2) * rows.weights
            need /= np.sqrt(np.bincount(rows.arms)[rows.arms])
            basis.v.active = 0
            z = basis.expand_all(rows.contexts)[:, 1 + bumps :]
            basis.place(z, need, root, _BUMP_WIDTH)
        features = basis.expand_all(whole.contexts)
        prior = Prior(
            *basis.precision(),
            basis.groups(),
            np.array([0.1, 1e-3, 1e-2]),
            most=_MOST_SIGNAL if bumps else 1e6,
            trust=self.history.trust(np.arange(3) != CONSTANT),
            voices=voices(whole.rewards, whole.arms) if bumps else None,
        )
        fit_afresh(fit, features, whole.rewards, whole.weights, whole.arms, prior, guesses)
        if bumps:
            self.visits[:] = 0.0
            _recount(pin(self), features, rows.arms, rows.weights)


predicts.add(ArmRegressions)
gives_errors.add(ArmRegressions)
refits.add(ArmRegressions)


@entry
def _recount(model: ArmRegressions, features: Floats, arms: Ints, weights: Floats) -> None:
    for row in range(len(arms)):
        copy(model.basis.vector, features[row])
        model.visit(arms[row], weights[row])


def _shows_relevance(rounds: int, columns: int) -> bool:
    """With fewer rounds than this the gradients say too little to be worth the eigenvectors."""
    return rounds >= max(30, columns / 4)


def _relevance(slopes: Floats, rounds: int) -> Floats | None:
    """Return a map that stretches the directions in which predictions change most.

    This is the average outer product of gradients, trusted more as rounds accumulate.
    """
    columns = slopes.shape[1]
    if not _shows_relevance(rounds, columns):
        return None
    outer = slopes.T @ slopes
    if not outer.trace() > 0:
        return None
    outer = outer + np.diag(outer.diagonal())
    values, vectors = np.linalg.eigh(outer * (columns / outer.trace()))
    doubt = 0.1 + 0.9 * 10 * columns / (10 * columns + rounds)
    root: Floats = (vectors * ((1 - doubt) * np.maximum(values, 0) + doubt) ** 0.35).T
    return root
