"""Greedy play with uniform exploration."""

import math
from dataclasses import KW_ONLY
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Fraction, Tuning
from regretless.models.model import Estimates, OffersEstimates, Request
from regretless.numerics.jit import kernels
from regretless.numerics.random import split, uniform
from regretless.numerics.state import Scratch
from regretless.numerics.vectors import argmax, fill, share_among_best
from regretless.policies.state import State, modelled
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.rule import Rule
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task, Turn


class EpsilonGreedy(Rule):
    """Plays the best estimate, except for a share of uniform rounds.

    The share is `epsilon` if given, else min(1, sqrt(K / t)). Under `tuning="theory"` it is
    min(1, (K ln(t + 1) / t)^(1/3)).
    """

    needs = (OffersEstimates,)

    _: KW_ONLY
    epsilon: Fraction | None = None
    tuning: Tuning = "default"

    def start(self, task: Task) -> State:
        if isinstance(task.space, Paths):
            raise ValueError("on paths, use Thompson, UCB, SquareCB or E2D")
        epsilon = math.nan if self.epsilon is None else self.epsilon
        request = Request(FairTrial(), plain=self.tuning == "theory")
        model = self.model_class(task, OffersEstimates).estimates(task, request)
        return GreedyState(
            model, model.counts().own_pulls, FairTrial(), epsilon, self.tuning == "theory"
        )

    def covers(self, task: Task) -> bool:
        return self.epsilon != 0


@kernels
class GreedyState(NamedTuple):
    model: Estimates
    pulls: Scratch
    trial: FairTrial
    epsilon: float
    theory: bool

    def scores(self, turn: Turn) -> Floats:
        model = self.model
        return turn.bar(self.trial.try_first(model.estimate(turn), self.pulls, model.scale))

    def share(self, arms: int) -> float:
        if not math.isnan(self.epsilon):
            return self.epsilon
        t = self.model.scale.v.count + 1.0
        if self.theory:
            return float(min(1.0, (arms * math.log(t + 1.0) / t) ** (1.0 / 3.0)))
        return min(1.0, math.sqrt(arms / t))

    def choose(self, turn: Turn) -> tuple[int, float]:
        scores = self.scores(turn)
        arms = turn.choices(len(scores))
        share = self.share(arms)
        best, ties = argmax(scores, turn.key)
        arm = best
        if uniform(split(turn.key, 0)) < share:
            arm = turn.any_arm(len(scores), uniform(split(turn.key, 1)))
        probability = share / arms + (1.0 - share) * (scores[arm] == scores[best]) / ties
        return arm, self.model.menu.serve(turn, arm, probability)

    def spread(self, turn: Turn, out: Floats) -> bool:
        fill(out, 0.0)
        share_among_best(self.scores(turn), 1.0, out)
        turn.mix_uniform(self.share(turn.choices(len(out))), out)
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(GreedyState)
