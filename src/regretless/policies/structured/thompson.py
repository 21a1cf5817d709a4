"""Posterior sampling."""

import math
from dataclasses import KW_ONLY
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Tuning
from regretless.models.model import OffersSamples, Request, Samples
from regretless.numerics.jit import kernels
from regretless.numerics.vectors import argmax
from regretless.policies.state import State, modelled
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.rule import Rule
from regretless.policies.structured.scouting import scouting
from regretless.spaces.space import Task, Turn


class Thompson(Rule):
    """Draws a model from the posterior and plays its best action."""

    needs = (OffersSamples,)

    _: KW_ONLY
    tuning: Tuning = "default"

    def start(self, task: Task) -> State:
        if self.tuning == "theory":
            self.needs_for_theory(task)
        request = Request(FairTrial(), theory=self.tuning == "theory")
        model = self.model_class(task, OffersSamples).samples(task, request)
        return scouting(PosteriorSampling(model), model)

    def covers(self, task: Task) -> bool:
        return self.model_class(task, OffersSamples).samples_every_arm(task)


@kernels
class PosteriorSampling(NamedTuple):
    model: Samples

    def choose(self, turn: Turn) -> tuple[int, float]:
        arm = argmax(turn.bar(self.model.sample(turn)), turn.key)[0]
        return arm, self.model.menu.serve(turn, arm, math.nan)

    def spread(self, turn: Turn, out: Floats) -> bool:
        self.model.odds(turn, out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(PosteriorSampling)
