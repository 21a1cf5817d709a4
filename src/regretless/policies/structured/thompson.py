"""Posterior sampling."""

import math
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Tuning
from regretless.numerics.jit import kernels
from regretless.numerics.vectors import argmax
from regretless.policies.structured.rule import Rule
from regretless.spaces.space import Task, Turn


class Thompson(Rule):
    """Draws a model from the posterior and plays its best action."""

    _: KW_ONLY
    tuning: Tuning = "default"

    def start(self, task: Task) -> Any:
        if self.tuning == "theory":
            self.needs_for_theory(task)
        return PosteriorSampling(self.start_model(task, theory=self.tuning == "theory"))

    def covers(self, task: Task) -> bool:
        covers: bool = self.resolve(task).models.samples_every_arm(task)
        return covers


@kernels
class PosteriorSampling(NamedTuple):
    model: Any

    def choose(self, turn: Turn) -> tuple[int, float]:
        arm = argmax(turn.bar(self.model.sample(turn)), turn.key)[0]
        return arm, self.model.menu.serve(turn, arm, math.nan)

    def spread(self, turn: Turn, out: Floats) -> bool:
        self.model.odds(turn, out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        due: bool = self.model.update(turn, arm, reward)
        return due
