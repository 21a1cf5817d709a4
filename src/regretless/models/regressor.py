"""A user's own scikit-learn or River regressor as a model class."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.base.settings import Checked
from regretless.features.basis import Basis, start_basis
from regretless.models.model import Counts, OffersEstimates, Request, gives_errors, predicts
from regretless.numerics.hooks import adopts, exports, rearranges
from regretless.numerics.scale import Scale
from regretless.numerics.state import Unsaved
from regretless.spaces.arms import Vectors
from regretless.spaces.cells import CellMenu, grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

# After this many rounds the features' scales are final.
_SCALED_BY = 1024
# Some regressors refuse to fit fewer rows than this, which is no fault.
_FEW_ROWS = 32


def is_regressor(candidate: object) -> bool:
    pairs = ("fit", "predict"), ("partial_fit", "predict"), ("learn_one", "predict_one")
    has = any(hasattr(candidate, learn) and hasattr(candidate, ask) for learn, ask in pairs)
    return has and not isinstance(candidate, type)


class Regressor(OffersEstimates):
    """Your own scikit-learn or River regressor, which is copied and never changed.

    Each plain arm gets a copy. Actions with features share one, which sees the context and then
    the action's features. Inputs are standardised. One with `partial_fit` or `learn_one` learns
    from each reward; any other is refitted whenever its data has doubled. If it fails, its last
    fit stands, with a warning.
    """

    regressor: Checked[object]

    def check(self) -> None:
        if not is_regressor(self.regressor):
            raise TypeError(f"{self.regressor!r} is not a scikit-learn or River regressor")

    def reads_contexts(self) -> bool:
        return True

    def estimates(self, task: Task, request: Request) -> "OwnRegression":
        menu, actions = grid_menu(task.space), None
        table = task.space.features if isinstance(task.space, Vectors) else None
        if (table := menu.centres if isinstance(menu, CellMenu) else table) is not None:
            actions = (table - table.mean(axis=0)) / np.where(
                np.ptp(table, axis=0), table.std(axis=0), 1
            )
        basis = start_basis(task.features)
        return OwnRegression(self.regressor, actions, task.scale(), menu, basis, [], {}, {})


class OwnRegression(NamedTuple):
    """Keeps every round as (context, arm, reward), from which the copies can be rebuilt."""

    template: Unsaved[object]
    actions: Unsaved[Floats | None]
    scale: Scale
    menu: Grid
    basis: Unsaved[Basis]
    rounds: Unsaved[list[tuple[Floats, int, float]]]
    copies: Unsaved[dict[int, Any]]
    rows: Unsaved[dict[int, list[int]]]

    def _inputs(self, contexts: Sequence[Floats], arms: list[int] | Ints) -> Floats:
        basis = self.basis
        z = basis.expand_all(np.array(contexts).reshape(len(contexts), -1))[
            :, min(1, len(basis.centre)) :
        ]
        if self.actions is None:
            return z
        return np.hstack([np.broadcast_to(z, (len(arms), z.shape[1])), self.actions[arms]])

    def _fresh(self) -> Any:
        regressor: Any = copy.deepcopy(self.template)
        if hasattr(regressor, "get_params"):  # Seeded, so that a rebuilt copy is the same.
            unset = [
                k
                for k, v in regressor.get_params().items()
                if k.endswith("random_state") and v is None
            ]
            regressor.set_params(**dict.fromkeys(unset, 0))
        return regressor

    def _train(self, block: int, rows: list[int], afresh: bool) -> None:
        contexts, arms, rewards = zip(*(self.rounds[row] for row in rows), strict=True)
        inputs = self._inputs(contexts, list(arms))
        regressor = self._fresh() if afresh else self.copies[block]
        try:
            if hasattr(regressor, "learn_one"):
                for x, reward in zip(inputs.tolist(), rewards, strict=True):
                    regressor.learn_one(dict(enumerate(x)), reward)
            elif hasattr(regressor, "partial_fit"):
                regressor.partial_fit(inputs, np.array(rewards))
            else:
                regressor.fit(inputs, np.array(rewards)).predict(inputs[:1])
        except Exception as error:
            # The reward is part of the record by now, so raising would fail every replay of it.
            if len(self.rows[block]) >= _FEW_ROWS:
                warnings.warn(
                    f"{regressor!r} failed to learn; its last fit stands: {error}", stacklevel=2
                )
            return
        self.copies[block] = regressor

    def _record(self, context: Floats, arm: int, reward: float) -> None:
        block = arm if self.actions is None else 0
        rows = self.rows.setdefault(block, [])
        rows.append(len(self.rounds))
        self.rounds.append((context, arm, reward))
        count = len(self.rounds)
        if count <= _SCALED_BY and count & (count - 1) == 0:
            self.basis.calibrate(np.array([round_[0] for round_ in self.rounds]))
            for other, members in self.rows.items():
                self._train(other, members, afresh=True)
        elif hasattr(self.template, "learn_one") or hasattr(self.template, "partial_fit"):
            self._train(block, rows[-1:], afresh=block not in self.copies)
        elif len(rows) & (len(rows) - 1) == 0:
            self._train(block, rows, afresh=True)
        if count > _SCALED_BY:
            self.basis.watch(context)

    def estimate(self, turn: Turn) -> Floats:
        scores = np.full(len(self.menu.volumes), self.scale.v.high)
        inputs = self._inputs([turn.context], np.arange(len(scores)))
        for block, regressor in self.copies.items():
            where = slice(block, block + 1) if self.actions is None else slice(None)
            if hasattr(regressor, "predict_one"):
                scores[where] = [regressor.predict_one(dict(enumerate(x))) for x in inputs.tolist()]
            else:
                scores[where] = np.ravel(regressor.predict(inputs))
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
        self._record(
            turn.context.copy(), int(self.menu.entry(turn, arm)), self.scale.observe(reward)
        )
        return False

    def export(self) -> Floats:
        return np.array([[arm, reward, *context] for context, arm, reward in self.rounds])

    def restore(self, content: object) -> None:
        self.rounds.clear()
        self.rows.clear()
        self.copies.clear()
        for arm, reward, *context in np.asarray(content, float):
            padding = [math.nan] * (len(self.basis.centre) - len(context))
            self._record(np.array(context + padding), int(arm), float(reward))

    def adopt(self, old: "OwnRegression") -> None:
        if len(old.menu.volumes) == len(self.menu.volumes):
            self.restore(old.export())
        else:
            self.rounds.extend(old.rounds)

    def rearrange(self, kept: Ints) -> None:
        moves = {old: new for new, old in enumerate(kept.tolist())}
        self.restore([(moves[arm], r, *context) for context, arm, r in self.rounds if arm in moves])


predicts.add(OwnRegression)
gives_errors.add(OwnRegression)
exports.add(OwnRegression)
adopts.add(OwnRegression)
rearranges.add(OwnRegression)
