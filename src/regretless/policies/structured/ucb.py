"""Optimism."""

from dataclasses import KW_ONLY

from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.models.model import OffersBounds, Request
from regretless.policies.index import HighestIndex
from regretless.policies.state import State
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.rule import Rule
from regretless.policies.structured.scouting import scouting
from regretless.spaces.space import Task


class UCB(Rule):
    """Plays the action with the highest upper confidence bound: UCB1, LinUCB, generalized UCB.

    `exploration` multiplies the confidence width. Confidence sets fail with chance `delta`.
    """

    needs = (OffersBounds,)

    _: KW_ONLY
    exploration: Positive | None = None
    delta: Chance = 0.05
    tuning: Tuning = "default"
    horizon: Rounds | None = None

    def start(self, task: Task) -> State:
        theory = self.tuning == "theory"
        if theory:
            self.needs_for_theory(task)
        request = Request(FairTrial(), theory, self.delta, self.exploration or 1.0, self.horizon)
        model = self.model_class(task, OffersBounds).bounds(task, request)
        return scouting(HighestIndex(model), model)
