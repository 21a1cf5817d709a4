"""Estimation to decisions."""

import math
from dataclasses import KW_ONLY
from typing import Any

from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.models import FiniteClass, Independent
from regretless.models.independent import ArmMeans
from regretless.models.per_arm import ArmRegressions
from regretless.policies.structured.e2d_finite import start_finite
from regretless.policies.structured.e2d_linear import start_design, start_sampled
from regretless.policies.structured.rule import Rule
from regretless.policies.structured.square_cb import gap_weighting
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

    _: KW_ONLY
    gamma: Positive | None = None
    gap: Positive | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    delta: Chance = 0.05

    def start(self, task: Task) -> Any:
        models, theory, gamma = self.resolve(task).models, self.tuning == "theory", self.gamma
        model = self.start_model(task, theory=theory, delta=self.delta)
        # Given the context, separate regressions leave the arms' means unrelated.
        unrelated = isinstance(model, ArmMeans | ArmRegressions)
        if theory and gamma is None:
            if self.horizon is None:
                raise ValueError(
                    "E2D(tuning='theory') also needs: gamma, or horizon and reward_range"
                )
            self.needs_for_theory(task)
            # The game's value is at most rank / (4 gamma).
            rank = len(model.menu.volumes) - 1
            if isinstance(models, FiniteClass):
                rank = min(rank, len(models.table))
            elif not unrelated:
                rank = min(rank, model.features.shape[1] - 1)
            error = models.estimation_error(task, self.horizon, self.delta)
            gamma = math.sqrt(max(rank, 1) * self.horizon / (4 * error)) / model.scale.width()
        if unrelated:
            return gap_weighting(model, gamma)
        if isinstance(models, FiniteClass):
            return start_finite(model, task, gamma, theory, self.gap)
        return start_design(model, gamma) if theory else start_sampled(model, gamma, self.gap)

    def notes(self, task: Task) -> int:
        return int(not isinstance(task.space, Arms))

    def covers(self, task: Task) -> bool:
        models = self.resolve(task).models
        if isinstance(models, FiniteClass):
            return self.tuning == "default"
        return isinstance(models, Independent) or isinstance(task.space, Arms)
