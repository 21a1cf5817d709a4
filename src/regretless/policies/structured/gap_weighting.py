"""The state of inverse gap weighting, and how boldly it explores by default."""

import math
from typing import Generic, NamedTuple, Protocol, TypeVar

from regretless.base.arrays import Floats
from regretless.models.additive import SumOfEffects
from regretless.models.blend import Blended
from regretless.models.finite import Posterior
from regretless.models.joint import SHORTLIST_ABOVE, JointRegression
from regretless.models.model import Errors, Estimates, gives_errors
from regretless.models.per_arm import ArmRegressions
from regretless.models.regressor import OwnRegression
from regretless.models.routes import EdgeRegression
from regretless.models.shift import ShiftedCurve
from regretless.numerics.jit import kernels
from regretless.numerics.simplex import capped_gap_weights, inverse_gap_weights
from regretless.numerics.state import Scratch, zeros
from regretless.numerics.vectors import add_scaled, draw, highest, larger, lowest
from regretless.policies.contending import clarity
from regretless.policies.state import State, modelled
from regretless.policies.structured.fair_trial import FairTrial
from regretless.spaces.space import Turn

M = TypeVar("M", bound=Estimates)
E = TypeVar("E", bound=Errors)
In = TypeVar("In", contravariant=True)


class Schedule(NamedTuple):
    """gamma is `boldness` sqrt(t K) over the noise, with K held between `fewest` and `most` arms.

    Estimates are raised by `optimism` standard errors. On a box, play is spread over a share
    `spread` / sqrt(t) of it, or with 0 over the smallest cell. The boldness grows by `sharpen`
    times the `clarity` of the choice.
    """

    boldness: float = 2.0
    fewest: float = 1.0
    most: float = math.inf
    optimism: float = 1.5
    spread: float = 0.0
    sharpen: float = 0.0


_SPARSE = Schedule(0.7, fewest=30.0, optimism=1.4, sharpen=15.0)
#: Measured for each kind of model; any other gets the defaults, which suit unrelated arms.
SCHEDULES: dict[type, Schedule] = {
    Posterior: Schedule(optimism=0.0),
    OwnRegression: Schedule(optimism=1.0),
    ArmRegressions: Schedule(50 / math.sqrt(30), fewest=30.0, optimism=1.4),
    Blended: _SPARSE,
    SumOfEffects: _SPARSE,
    JointRegression: Schedule(6.0, most=float(SHORTLIST_ABOVE), optimism=1.0),
    EdgeRegression: Schedule(4.0, most=1.0, optimism=2.0),
    # The best action is located by the slopes on either side, so play must stay spread.
    ShiftedCurve: Schedule(3.0, optimism=0.0, spread=1.7),
}
_LEAST_SPREAD, _MOST_SPREAD = 0.025, 0.9
_HAZE = 2.0


class Bonus(Protocol[In]):
    def add(self, model: In, turn: Turn, scores: Floats) -> None:
        """Raise the estimates just made."""


@kernels
class NoBonus(NamedTuple):
    def add(self, model: Estimates, turn: Turn, scores: Floats) -> None:
        pass


@kernels
class Optimism(NamedTuple):
    errors: float

    def add(self, model: Errors, turn: Turn, scores: Floats) -> None:
        if self.errors > 0.0:
            add_scaled(scores, self.errors, model.errors(turn))


@kernels
class OptimismWithTrial(NamedTuple):
    errors: float
    trial: FairTrial
    pulls: Scratch

    def add(self, model: Errors, turn: Turn, scores: Floats) -> None:
        if self.errors > 0.0:
            errors, scale, trial = model.errors(turn), model.scale, self.trial
            owed = trial.owed(self.pulls, scale)
            for arm in range(len(scores)):
                scores[arm] += self.errors * errors[arm] + trial.benefit(
                    self.pulls[arm], owed, scale
                )


class Weights(Protocol):
    def weigh(self, turn: Turn, scores: Floats, rounds: float, scale: float, out: Floats) -> None:
        """Turn scores into chances. The schedule's gamma is `scale` sqrt(rounds K)."""


@kernels
class OnArms(NamedTuple):
    """A gamma of 0 means the schedule's."""

    gamma: float
    fewest: float
    most: float
    shortlist: Scratch

    def weigh(self, turn: Turn, scores: Floats, rounds: float, scale: float, out: Floats) -> None:
        if len(self.shortlist) and not turn.restricted:
            best = highest(scores)
            for arm in range(len(scores)):
                if not (self.shortlist[arm] or scores[arm] == best):
                    scores[arm] = -math.inf
        arms = min(larger(float(turn.choices(len(out))), self.fewest), self.most)
        inverse_gap_weights(turn.bar(scores), self.gamma or scale * math.sqrt(rounds * arms), out)


@kernels
class OnCells(NamedTuple):
    """A gamma or a smoothing of 0 means the schedule's.

    Where the noise exceeds the mean, as with rare sales, a curve's slopes need a wider spread.
    """

    gamma: float
    smoothing: float
    spread: float
    volumes: Scratch
    variation: Scratch

    def weigh(self, turn: Turn, scores: Floats, rounds: float, scale: float, out: Floats) -> None:
        haze = larger(1.0, _HAZE * self.variation[0] ** 2) if len(self.variation) else 1.0
        spread = min(larger(haze * self.spread / math.sqrt(rounds), _LEAST_SPREAD), _MOST_SPREAD)
        smoothing = self.smoothing or (spread if self.spread else lowest(self.volumes))
        gamma = self.gamma or scale * math.sqrt(rounds) / smoothing
        capped_gap_weights(scores, self.volumes, gamma, smoothing, out)


@kernels
class GapWeighting(NamedTuple, Generic[M]):
    model: M
    bonus: Bonus[M]
    chances: Weights
    weights: Scratch
    pulls: Scratch
    trial: FairTrial
    boldness: float
    half_life: float
    sharpen: float

    def spread(self, turn: Turn, out: Floats) -> bool:
        model = self.model
        scores = self.trial.try_first(model.estimate(turn), self.pulls, model.scale)
        noise, boldness = model.noise(), self.boldness
        if self.sharpen:
            boldness += self.sharpen * clarity(turn, scores, noise)
        self.bonus.add(model, turn, scores)
        rounds = min(model.scale.v.count + 1.0, self.half_life)
        self.chances.weigh(turn, scores, rounds, boldness / noise, out)
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.spread(turn, self.weights)
        arm, probability = draw(self.weights, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return self.model.update(turn, arm, reward)


modelled.add(GapWeighting)


def _start(model: M, bonus: Bonus[M], gamma: float, smoothing: float | None) -> GapWeighting[M]:
    schedule, counts, volumes = (
        SCHEDULES.get(type(model), Schedule()),
        model.counts(),
        model.menu.volumes,
    )
    chances: Weights = OnArms(gamma, schedule.fewest, schedule.most, counts.shortlist)
    if smoothing is not None:
        chances = OnCells(gamma, smoothing, schedule.spread, volumes, counts.variation)
    rest = counts.own_pulls, FairTrial(), schedule.boldness, counts.half_life, schedule.sharpen
    return GapWeighting(model, bonus, chances, zeros(len(volumes)), *rest)


def optimistic_weighting(
    model: E, gamma: float | None = None, smoothing: float | None = None
) -> GapWeighting[E]:
    """A fixed gamma leaves the estimates alone."""
    errors = 0.0 if gamma else SCHEDULES.get(type(model), Schedule()).optimism
    pulls = model.counts().pulls
    bonus = OptimismWithTrial(errors, FairTrial(), pulls) if len(pulls) else Optimism(errors)
    return _start(model, bonus, gamma or 0.0, smoothing)


def gap_weighting(model: Estimates, gamma: float | None, smoothing: float | None = None) -> State:
    """`smoothing` is None on a list of actions. On a box, 0 means the schedule's."""
    if (with_errors := gives_errors.of(model)) is not None:
        return optimistic_weighting(with_errors, gamma, smoothing)
    return _start(model, NoBonus(), gamma or 0.0, smoothing)
