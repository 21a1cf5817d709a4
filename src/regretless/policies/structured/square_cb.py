"""Inverse gap weighting."""

import math
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

from regretless.base.arrays import Floats
from regretless.base.settings import Chance, Positive, Rounds, Tuning
from regretless.numerics.jit import kernels
from regretless.numerics.simplex import capped_gap_weights, inverse_gap_weights
from regretless.numerics.state import Scratch, zeros
from regretless.numerics.vectors import draw
from regretless.policies.structured.rule import Rule
from regretless.spaces.box import Box
from regretless.spaces.space import Task, Turn


class SquareCB(Rule):
    """Explores each action in inverse proportion to its estimated gap; our choice for contexts.

    An action's probability is 1 / (lam + 4 gamma gap), with lam solved exactly (Foster and
    Rakhlin, 2020, who write 2 gamma). On intervals and boxes it is CappedIGW (Rucker et al.,
    2023), whose density is at most 1 / `smoothing` times the uniform one.

    By default gamma grows as sqrt(t) and the estimates get a little optimism. With a fixed
    `gamma`, or under `tuning="theory"` (which needs `horizon`), the estimates are left alone.
    """

    _: KW_ONLY
    gamma: Positive | None = None
    smoothing: Chance | None = None
    tuning: Tuning = "default"
    horizon: Rounds | None = None
    delta: Chance = 0.05

    def start(self, task: Task) -> Any:
        theory = self.tuning == "theory"
        model = self.start_model(task, theory=theory)
        arms = len(model.menu.volumes)
        smoothing = 0.0
        if isinstance(task.space, Box):
            smoothing = self.smoothing or (1.0 / arms if theory else math.nan)
        elif self.smoothing is not None:
            raise ValueError("smoothing applies to intervals and boxes only")
        gamma = self.gamma
        if theory and gamma is None:
            horizon = self.needs_for_theory(task, "horizon")[0]
            error = self.resolve(task).models.estimation_error(task, horizon, self.delta)
            spread = 1.0 / smoothing if smoothing else max(arms - 1, 1)
            gamma = math.sqrt(spread * horizon / (4.0 * error)) / model.scale.width()
        return gap_weighting(model, gamma, smoothing)

    def covers(self, task: Task) -> bool:
        covers: bool = self.resolve(task).models.offers_every_arm(task)
        return covers


def gap_weighting(model: Any, gamma: float | None, smoothing: float = 0.0) -> "GapWeighting":
    return GapWeighting(model, zeros(len(model.menu.volumes)), gamma or 0.0, smoothing)


@kernels
class GapWeighting(NamedTuple):
    """A gamma of 0 means the model's schedule. A smoothing of 0 means arms, NaN the default."""

    model: Any
    weights: Scratch
    gamma: float
    smoothing: float

    def spread(self, turn: Turn, out: Floats) -> bool:
        scores = turn.bar(self.model.hopeful(turn, 0.0 if self.gamma else 1.0))
        if self.smoothing == 0.0:
            inverse_gap_weights(scores, self.gamma or self.model.greed(turn.choices(len(out))), out)
        else:
            volumes = self.model.menu.volumes
            smoothing = self.smoothing if self.smoothing > 0.0 else self.model.smoothing()
            gamma = self.gamma or self.model.greed(1) / smoothing
            capped_gap_weights(scores, volumes, gamma, smoothing, out)
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.spread(turn, self.weights)
        arm, probability = draw(self.weights, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        due: bool = self.model.update(turn, arm, reward)
        return due
