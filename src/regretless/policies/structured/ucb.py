"""Optimism."""

from dataclasses import KW_ONLY
from typing import Any

from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.policies.index import HighestIndex
from regretless.policies.structured.rule import Rule
from regretless.spaces.space import Task


class UCB(Rule):
    """Plays the action with the highest upper confidence bound: UCB1, LinUCB, generalized UCB.

    `exploration` multiplies the confidence width. Confidence sets fail with chance `delta`.
    """

    _: KW_ONLY
    exploration: Positive | None = None
    delta: Chance = 0.05
    tuning: Tuning = "default"
    horizon: Rounds | None = None

    def start(self, task: Task) -> Any:
        theory = self.tuning == "theory"
        if theory:
            self.needs_for_theory(task)
        settings = {"delta": self.delta, "exploration": self.exploration, "horizon": self.horizon}
        return HighestIndex(self.start_model(task, theory=theory, **settings))
