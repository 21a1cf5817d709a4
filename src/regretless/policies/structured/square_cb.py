"""Inverse gap weighting."""

import math
from dataclasses import KW_ONLY

from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.models.model import OffersEstimates, Request
from regretless.policies.state import State
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.gap_weighting import gap_weighting
from regretless.policies.structured.rule import Rule
from regretless.policies.structured.scouting import scouting
from regretless.spaces.box import Box
from regretless.spaces.space import Task


class SquareCB(Rule):
    """Explores each action in inverse proportion to its estimated gap; our choice for contexts.

    An action's probability is 1 / (lam + 4 gamma gap), with lam solved exactly (Foster and
    Rakhlin, 2020, who write 2 gamma). On intervals and boxes it is CappedIGW (Rucker et al.,
    2023), whose density is at most 1 / `smoothing` times the uniform one.

    By default gamma grows as sqrt(t) and the estimates get a little optimism. With a fixed
    `gamma`, or under `tuning="theory"` (which needs `horizon`), the estimates are left alone.
    """

    needs = (OffersEstimates,)

    _: KW_ONLY
    gamma: Positive | None = None
    smoothing: Chance | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    delta: Chance = 0.05

    def start(self, task: Task) -> State:
        theory = self.tuning == "theory"
        models = self.model_class(task, OffersEstimates)
        request = Request(FairTrial(), theory, self.delta, horizon=self.horizon, shortlist=True)
        model = models.estimates(task, request)
        arms = len(model.menu.volumes)
        smoothing = None
        if isinstance(task.space, Box):
            smoothing = self.smoothing or (1.0 / arms if theory else 0.0)
        elif self.smoothing is not None:
            raise ValueError("smoothing applies to intervals and boxes only")
        gamma = self.gamma
        if theory and gamma is None:
            horizon = self.needs_for_theory(task, horizon=self.horizon)[0]
            error = models.estimation_error(task, request)
            spread = 1.0 / smoothing if smoothing else max(arms - 1, 1)
            gamma = math.sqrt(spread * horizon / (4.0 * error)) / model.scale.width()
        state = gap_weighting(model, gamma, smoothing)
        return state if gamma else scouting(state, model)

    def covers(self, task: Task) -> bool:
        return not self.model_class(task, OffersEstimates).shortlists(task)
