"""A user's own scikit-learn or River regressor as a model class."""

import collections
import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from regretless.base import background, limits
from regretless.base.arrays import Floats, Ints
from regretless.base.flattening import Flat
from regretless.base.settings import Checked
from regretless.features.basis import Basis, start_basis
from regretless.models.estimators import Estimator, check_estimator, learns_stepwise, picks_by_name
from regretless.models.model import Counts, OffersEstimates, Request, gives_errors, predicts
from regretless.models.refits import LONGEST_LAG
from regretless.models.training import Context, Fit, Round, Training
from regretless.numerics.hooks import adopts, carry_over, exports, rearranges
from regretless.numerics.scale import Scale
from regretless.numerics.state import Unsaved
from regretless.spaces.arms import Vectors
from regretless.spaces.cells import CellMenu, grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

# After this many rounds the features' scales are final.
_SCALED_BY = 1024
# A refit's lag, as a share of the rounds. It is long, since nothing says how slow the refit is.
_LAG = 1 / 8


class Regressor(OffersEstimates):
    """Your own scikit-learn or River regressor, which is copied and never changed.

    Each plain arm gets a copy. Actions with features share one, which sees the context and then
    the action's features. Inputs are standardised, unless it picks columns by name. One with
    `partial_fit` or `learn_one` learns from each reward; any other is refitted on another thread
    whenever its data has doubled. If it fails, its last fit stands, with a warning.
    """

    revision = 2

    regressor: Checked[object]

    def check(self) -> None:
        check_estimator(self.regressor)

    def reads_contexts(self) -> bool:
        return True

    def amends(self) -> bool:
        return False

    def estimates(self, task: Task, request: Request) -> "OwnRegression":
        menu = grid_menu(task.space)
        actions: Floats | list[Flat] | None = None
        table = task.space.features if isinstance(task.space, Vectors) else None
        if (table := menu.centres if isinstance(menu, CellMenu) else table) is not None:
            actions = (table - table.mean(axis=0)) / np.where(
                np.ptp(table, axis=0), table.std(axis=0), 1
            )
        given: list[Flat | None] = [None] * picks_by_name(self.regressor)
        if given and isinstance(task.space, Vectors) and task.space.columns:
            actions = [cast(Flat, task.space.features_of(arm)) for arm in range(task.space.size)]
        elif given and table is not None:
            names = [f"action.{axis}" for axis in range(table.shape[1])]
            points = menu.corner + menu.sides * table if isinstance(menu, CellMenu) else table
            actions = [dict(zip(names, point, strict=True)) for point in points.tolist()]
        parts = self.regressor, actions, task.scale(), menu, start_basis(task.features)
        return OwnRegression(*parts, [], {}, {}, collections.deque(), given)


class OwnRegression(NamedTuple):
    """Keeps every round, from which the copies can be rebuilt.

    A block is an arm, or all actions if they have features. `waiting` holds the refits that have
    yet to take effect, each with its block and the count of rounds at which it does. If the
    regressor picks columns by name, the driver puts each context into `given`, which is else empty.
    """

    template: Unsaved[object]
    actions: Unsaved[Floats | list[Flat] | None]
    scale: Scale
    menu: Grid
    basis: Unsaved[Basis]
    rounds: Unsaved[list[Round]]
    rows: Unsaved[dict[int, list[Round]]]
    copies: Unsaved[dict[int, Training]]
    waiting: Unsaved[collections.deque[tuple[int, int, Training]]]
    given: Unsaved[list[Flat | None]]

    def _context(self, turn: Turn) -> Context:
        if not self.given:
            return turn.context.copy()
        if self.given[0] is None:
            raise ValueError(
                "a pipeline that picks columns by name needs an Agent, and contexts as dicts"
            )
        return self.given[0]

    def _refit(self, block: int) -> Training:
        """One that learns stepwise takes effect at once, and so does a block's first."""
        basis, lag = self.basis, 0
        if not learns_stepwise(self.template):
            basis = start_basis(len(basis.centre))
            carry_over(self.basis, basis)
            lag = min(int(_LAG * len(self.rounds)), LONGEST_LAG) * (block in self.copies)
        earlier = [self.copies.get(block), *(job for _, of, job in self.waiting if of == block)]
        job = Training(
            Fit(Estimator(self.template), basis, self.actions), self.rows[block][:], earlier[-1]
        )
        if lag:
            self.waiting.append((len(self.rounds) + lag, block, job))
        else:
            self.copies[block] = job
        return job

    def _record(self, round_: Round, replaying: bool) -> None:
        """A replay leaves refits to be run when needed, so that only the last ones are."""
        block, stepwise = round_[1] if self.actions is None else 0, learns_stepwise(self.template)
        rows = self.rows.setdefault(block, [])
        rows.append(round_)
        self.rounds.append(round_)
        count, jobs = len(self.rounds), []
        if count <= _SCALED_BY and count & (count - 1) == 0:
            if not self.given:
                self.basis.calibrate(np.array([context for context, _, _ in self.rounds]))
            jobs = [self._refit(other) for other in self.rows]
        elif stepwise and block in self.copies and (fit := self.copies[block].result()):
            if error := fit.learn([round_]):
                fit.warn(error, len(rows))
        elif stepwise or len(rows) & (len(rows) - 1) == 0:
            jobs = [self._refit(block)]
        if stepwise:  # These share the basis, which is about to move on.
            for job in jobs:
                job.result()
        elif jobs and not replaying:
            background.start(lambda: list(map(Training.run, jobs)), self.waiting)
        while self.waiting and self.waiting[0][0] <= count:
            _, block, self.copies[block] = self.waiting.popleft()
        if count > _SCALED_BY and isinstance(round_[0], np.ndarray):
            self.basis.watch(round_[0])

    def estimate(self, turn: Turn) -> Floats:
        scores = np.full(len(self.menu.volumes), self.scale.v.high)
        context = self._context(turn)
        for block, job in self.copies.items():
            if fit := job.result():
                where = slice(block, block + 1) if self.actions is None else slice(None)
                scores[where] = fit.predict(context, np.arange(len(scores)))
        if not (np.abs(scores) <= limits.MAGNITUDE).all():
            warnings.warn(f"{self.template!r} has diverged; using the mean reward", stacklevel=2)
            scores[~(np.abs(scores) <= limits.MAGNITUDE)] = self.scale.v.average
        return scores

    def errors(self, turn: Turn) -> Floats:
        """Guess them from each plain arm's pulls. A regressor that actions share gives none."""
        pulls = np.array([len(self.rows.get(arm, ())) for arm in range(len(self.menu.volumes))])
        errors: Floats = self.noise() / np.sqrt(1 + pulls / len(self.basis.vector))
        return errors * (self.actions is None)

    def noise(self) -> float:
        return self.scale.deviation()

    def counts(self) -> Counts:
        return Counts()

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        entry = int(self.menu.entry(turn, arm))
        self._record((self._context(turn), entry, self.scale.observe(reward)), replaying=False)
        return False

    def export(self) -> object:
        if self.given:
            return [[arm, reward, context] for context, arm, reward in self.rounds]
        return np.array([[arm, reward, *context] for context, arm, reward in self.rounds])

    def restore(self, content: object) -> None:
        rounds: list[Round] = []
        for arm, reward, *context in cast(Iterable[list[Any]], content):
            named = context[0] if context and isinstance(context[0], dict) else {}
            rounds.append(
                (named if self.given else np.array(context, float), int(arm), float(reward))
            )
        self._replay(rounds)

    def _replay(self, rounds: list[Round]) -> None:
        self.rounds.clear()
        self.rows.clear()
        self.copies.clear()
        self.waiting.clear()
        for context, arm, reward in rounds:
            if isinstance(context, np.ndarray):
                context = np.append(context, [math.nan] * (len(self.basis.centre) - len(context)))
            self._record((context, arm, reward), replaying=True)

    def adopt(self, old: "OwnRegression") -> None:
        self.given[:] = old.given
        if len(old.basis.centre) < len(self.basis.centre):
            self._replay(old.rounds[:])
        else:  # `rearrange` follows.
            self.rounds.extend(old.rounds)

    def rearrange(self, kept: Ints) -> None:
        moves = {old: new for new, old in enumerate(kept.tolist())}
        self._replay([(context, moves[arm], r) for context, arm, r in self.rounds if arm in moves])


predicts.add(OwnRegression)
gives_errors.add(OwnRegression)
exports.add(OwnRegression)
adopts.add(OwnRegression)
rearranges.add(OwnRegression)
