"""The state of inverse gap weighting, and how boldly it explores by default."""

import math
from typing import Generic, NamedTuple, Protocol, TypeVar

from regretless.base.arrays import Floats
from regretless.models.finite import Posterior
from regretless.models.joint import SHORTLIST_ABOVE, JointRegression
from regretless.models.model import Counts, Errors, Estimates, gives_errors
from regretless.models.per_arm import ArmRegressions
from regretless.models.regressor import OwnRegression
from regretless.models.routes import EdgeRegression
from regretless.models.shift import ShiftedCurve
from regretless.numerics.jit import kernels
from regretless.numerics.random import split
from regretless.numerics.simplex import capped_gap_weights, inverse_gap_weights
from regretless.numerics.state import Scratch, zeros
from regretless.numerics.vectors import add_scaled, argmax, draw, lowest
from regretless.policies.policy import State, modelled
from regretless.policies.structured.fair_trial import FairTrial
from regretless.spaces.space import Turn

M = TypeVar("M", bound=Estimates)
E = TypeVar("E", bound=Errors)
In = TypeVar("In", contravariant=True)


class Schedule(NamedTuple):
    """gamma is `boldness` sqrt(t K) over the noise, with K held between `fewest` and `most` arms.

    Estimates are raised by `optimism` standard errors. On a box, play is spread over a share
    `spread` / sqrt(t) of it, or with 0 over the smallest cell.
    """

    boldness: float = 2.0
    fewest: float = 1.0
    most: float = math.inf
    optimism: float = 1.5
    spread: float = 0.0


#: Measured for each kind of model; any other gets the defaults, which suit unrelated arms.
SCHEDULES: dict[type, Schedule] = {
    Posterior: Schedule(optimism=0.0),
    OwnRegression: Schedule(optimism=1.0),
    ArmRegressions: Schedule(50 / math.sqrt(30), fewest=30.0, optimism=1.4),
    JointRegression: Schedule(6.0, most=float(SHORTLIST_ABOVE), optimism=1.0),
    EdgeRegression: Schedule(4.0, most=1.0, optimism=2.0),
    # The best action is located by the slopes on either side, so play must stay spread.
    ShiftedCurve: Schedule(3.0, optimism=0.0, spread=1.7),
}
_LEAST_SPREAD, _MOST_SPREAD = 0.025, 0.9


class Bonus(Protocol[In]):
    def add(self, model: In, turn: Turn, scores: Floats, pulls: Floats) -> None:
        """Raise the estimates just made."""


@kernels
class NoBonus(NamedTuple):
    def add(self, model: Estimates, turn: Turn, scores: Floats, pulls: Floats) -> None:
        pass


@kernels
class Optimism(NamedTuple):
    errors: float
    trial: FairTrial

    def add(self, model: Errors, turn: Turn, scores: Floats, pulls: Floats) -> None:
        if self.errors > 0.0:
            errors, scale = model.errors(turn), model.scale
            if not len(pulls):
                add_scaled(scores, self.errors, errors)
                return
            owed = self.trial.owed(pulls, scale)
            for arm in range(len(pulls)):
                scores[arm] += self.errors * errors[arm] + self.trial.benefit(
                    pulls[arm], owed, scale
                )


@kernels
class GapWeighting(NamedTuple, Generic[M]):
    """A gamma of 0 means the schedule's. A smoothing of 0 means arms, and NaN the schedule's."""

    model: M
    bonus: Bonus[M]
    counts: Counts
    schedule: Schedule
    weights: Scratch
    gamma: float
    smoothing: float

    def spread(self, turn: Turn, out: Floats) -> bool:
        model, schedule, shortlist = self.model, self.schedule, self.counts.shortlist
        scores = model.estimate(turn)
        self.bonus.add(model, turn, scores, self.counts.pulls)
        if len(shortlist) and not turn.restricted:
            best = argmax(scores, split(turn.key, 0))[0]
            for arm in range(len(scores)):
                if not (shortlist[arm] or arm == best):
                    scores[arm] = -math.inf
        turn.bar(scores)
        rounds = min(model.scale.v.count + 1.0, self.counts.half_life)
        arms = turn.choices(len(out)) if self.smoothing == 0.0 else 1
        gamma = math.sqrt(rounds * min(max(arms, schedule.fewest), schedule.most))
        gamma *= schedule.boldness / model.noise()
        if self.smoothing == 0.0:
            inverse_gap_weights(scores, self.gamma or gamma, out)
            return True
        smoothing, volumes = self.smoothing, model.menu.volumes
        if math.isnan(smoothing):
            spread = min(max(schedule.spread / math.sqrt(rounds), _LEAST_SPREAD), _MOST_SPREAD)
            smoothing = spread if schedule.spread else lowest(volumes)
        capped_gap_weights(scores, volumes, self.gamma or gamma / smoothing, smoothing, out)
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.spread(turn, self.weights)
        arm, probability = draw(self.weights, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(GapWeighting)


def _start(model: M, bonus: Bonus[M], gamma: float, smoothing: float) -> GapWeighting[M]:
    schedule, weights = SCHEDULES.get(type(model), Schedule()), zeros(len(model.menu.volumes))
    return GapWeighting(model, bonus, model.counts(), schedule, weights, gamma, smoothing)


def optimistic_weighting(
    model: E, gamma: float | None = None, smoothing: float = 0.0
) -> GapWeighting[E]:
    """A fixed gamma leaves the estimates alone."""
    optimism = 0.0 if gamma else SCHEDULES.get(type(model), Schedule()).optimism
    return _start(model, Optimism(optimism, FairTrial()), gamma or 0.0, smoothing)


def gap_weighting(model: Estimates, gamma: float | None, smoothing: float = 0.0) -> State:
    if (with_errors := gives_errors.of(model)) is not None:
        return optimistic_weighting(with_errors, gamma, smoothing)
    return _start(model, NoBonus(), gamma or 0.0, smoothing)
