"""Passing what was learnt without contexts to a model that has them."""

import math

import numpy as np

from regretless.base.arrays import Floats
from regretless.models.additive import SumOfEffects
from regretless.models.drifting import Drifting
from regretless.models.independent import ArmMeans
from regretless.models.joint import JointRegression
from regretless.models.model import Model
from regretless.models.per_arm import ArmRegressions
from regretless.models.record import Record
from regretless.models.shift import ShiftedCurve
from regretless.numerics.hooks import carry_over
from regretless.numerics.state import parts
from regretless.spaces.cells import CellMenu
from regretless.spaces.space import plain_turn

# Where actions share weights, the most played say nearly all, and the fit stays small.
_MOST_SHARED = 1024
_NEWTON_STEPS = 8
_Regression = ArmRegressions | JointRegression | ShiftedCurve


def recall(old: Model, means: Floats, new: object) -> bool:
    """Fit a fresh model to an old one's `means`. Return False if it keeps no history to do so."""
    models = [part for part in parts(new) if isinstance(part, SumOfEffects | _Regression)]
    if not models or any(isinstance(m, _Regression) and not m.history.is_open() for m in models):
        return False
    (pulls, guessed), scale = _pulls(old, means), old.scale
    if isinstance(old, JointRegression) and not (guessed or old.fit.forgetting):
        means = old.record.totals / np.where(pulls, pulls, 1.0)  # Estimates would be shrunk twice.
    means = np.where(pulls > 0, means, 0.0)
    between = 0.0 if guessed else pulls @ (means - scale.v.average) ** 2 / scale.v.count
    noise = math.sqrt(max(scale.deviation() ** 2 - between, 0.0))
    for model in models:
        carry_over(scale, model.scale)
        if isinstance(model, SumOfEffects):
            _into_effects(pulls, means, noise, model)
        else:
            _into_regression(old, pulls.copy(), means, noise, model)
    return True


def _into_effects(pulls: Floats, means: Floats, noise: float, new: SumOfEffects) -> None:
    arms = np.argsort(-pulls, kind="stable")[: np.count_nonzero(pulls)]
    new.remember(arms[: None if new.barred else _MOST_SHARED], pulls, means, noise)


def _into_regression(
    old: Model, pulls: Floats, means: Floats, noise: float, new: _Regression
) -> None:
    history, fit, scale = new.history, new.fit, old.scale
    if isinstance(new, ArmRegressions):
        new.pulls[:] = pulls
    else:
        pulls[np.argsort(-pulls, kind="stable")[_MOST_SHARED:]] = 0.0
    points = np.zeros((len(pulls), history.points.shape[1]))
    if isinstance(old.menu, CellMenu):
        points = old.menu.corner + old.menu.sides * old.menu.centres
        if isinstance(new, JointRegression):
            carry_over(old.menu, new.menu)
    if isinstance(old, JointRegression) and isinstance(new, JointRegression):
        fit.strengths[:3] = old.fit.strengths[:3]  # The groups that need no context.
    fit.v.low, fit.v.high = min(fit.v.low, scale.v.low), max(fit.v.high, scale.v.high)
    remembered = min(1.0, history.half_life / math.log(2) / scale.v.count)
    history.remember(pulls * remembered, means, points, noise)
    for _ in range(_NEWTON_STEPS if fit.logistic else 1):
        history.v.due = 0
        new.refit()
    if isinstance(old.menu, CellMenu) and not isinstance(new, ArmRegressions):
        _keep_peaks(old.menu, pulls, means, new)


def _keep_peaks(
    cells: CellMenu, pulls: Floats, means: Floats, new: JointRegression | ShiftedCurve
) -> None:
    """Record what the new fit leaves unexplained, which is all that it knows of a narrow peak."""
    assert isinstance(new.menu, CellMenu)
    blank = np.full(new.history.contexts.shape[1], np.nan)
    guesses = new.estimate(plain_turn(0, blank, np.zeros(0, bool), False, blank, blank))
    counts, totals = (new.menu.shares(cells.centres, cells.widths) @ np.c_[pulls, pulls * means]).T
    new.record.pulls[:], new.record.totals[:] = counts, totals - counts * guesses


def _pulls(model: Model, means: Floats) -> tuple[Floats, bool]:
    """Return each entry's pulls, and whether some are guessed.

    Rounds that no part has counted are dealt out as a rule would have played them.
    """
    pulls, uncounted = np.zeros(len(means)), model.scale.v.count
    for part in parts(model):
        if isinstance(part, ArmMeans | ArmRegressions | Drifting):
            return part.pulls.copy(), False
        if isinstance(part, Record):
            pulls, uncounted = part.pulls, uncounted - part.v.rounds
    each = min(uncounted / len(means), math.sqrt(uncounted / len(means)))
    pulls = pulls + each
    pulls[means.argmax()] += uncounted - each * len(means)
    return pulls, uncounted > 0
