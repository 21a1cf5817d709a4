"""Estimation to decisions."""

import math
from dataclasses import KW_ONLY

from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.models import FiniteClass, Independent
from regretless.models.joint import JointRegression
from regretless.models.model import Model, ModelClass, OffersRivals, Request
from regretless.policies.state import State
from regretless.policies.structured.e2d_finite import start_finite
from regretless.policies.structured.e2d_linear import start_design, start_sampled
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.gap_weighting import gap_weighting
from regretless.policies.structured.rule import Rule
from regretless.policies.structured.scouting import scouting
from regretless.spaces.arms import Arms
from regretless.spaces.space import Task


class E2D(Rule):
    """Weighs regret against information by solving a game each round (Foster et al., 2021).

    It will play an action known to be poor if that teaches enough, which optimism and posterior
    sampling never do. On `Independent()` the game's solution is inverse gap weighting.

    `gamma` prices information; by default it grows by itself. `gap` is the largest certified gap
    of a game's solution, in reward units. `tuning="theory"` plays against the whole class at a
    fixed gamma, which is given or follows from `horizon`.
    """

    spelling = "e2d"
    needs = (OffersRivals, FiniteClass)

    _: KW_ONLY
    gamma: Positive | None = None
    gap: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    delta: Chance = 0.05

    def start(self, task: Task) -> State:
        theory = self.tuning == "theory"
        request = Request(FairTrial(), theory, self.delta, horizon=self.horizon)
        if isinstance(self.models, FiniteClass):
            posterior = self.models.estimates(task, request)
            rank = min(posterior.table.shape[1] - 1, len(posterior.table))
            gamma = self._gamma(task, request, posterior, rank)
            return start_finite(posterior, task, gamma, theory, self.gap)
        models = self.model_class(task, OffersRivals)
        rivals = models.rivals(task, request)
        if rivals is None:
            model = models.estimates(task, request)
            rank = len(model.menu.volumes) - 1
            return gap_weighting(model, self._gamma(task, request, model, rank))
        if not theory:
            return scouting(start_sampled(rivals, self.gamma, self.gap), rivals)
        if not isinstance(rivals, JointRegression):
            raise ValueError("E2D's log-det design needs a list of actions; use the default tuning")
        rank = min(rivals.features.shape) - 1
        return start_design(rivals, self._gamma(task, request, rivals, rank) or 0.0)

    def _gamma(self, task: Task, request: Request, model: Model, rank: int) -> float | None:
        """Return the fixed gamma, if any. The game's value is at most rank / (4 gamma)."""
        if self.gamma or not request.theory:
            return self.gamma
        if self.horizon is None:
            raise ValueError("E2D(tuning='theory') also needs: gamma, or horizon and reward_range")
        self.needs_for_theory(task)
        error = self.model_class(task, ModelClass).estimation_error(task, request)
        return math.sqrt(max(rank, 1) * self.horizon / (4 * error)) / model.scale.width()

    def notes(self, task: Task) -> dict[str, int]:
        return {} if isinstance(task.space, Arms) else {"value": 1}

    def covers(self, task: Task) -> bool:
        if isinstance(self.models, FiniteClass):
            return self.tuning == "default"
        return isinstance(self.models, Independent) or isinstance(task.space, Arms)
