"""Arms that say nothing about each other."""

import math
from typing import Literal, NamedTuple

from regretless.base.arrays import Floats
from regretless.models.model import (
    Counts,
    Doubt,
    OffersBounds,
    OffersRivals,
    OffersSamples,
    Request,
    gives_errors,
    predicts,
)
from regretless.numerics import winners
from regretless.numerics.hooks import checks
from regretless.numerics.jit import kernels
from regretless.numerics.random import gamma, gamma_step, normal, split, uniform
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scalars, Scratch, Unsaved, full, zeros
from regretless.numerics.vectors import copy, larger
from regretless.spaces.cells import grid_menu
from regretless.spaces.menu import Grid
from regretless.spaces.space import Task, Turn

# How many poor rewards in a row may still be put down to bad luck.
_UNLUCKY = 4.0
# Above any reward, yet finite.
_UNTRIED = 1e200


class Independent(OffersRivals, OffersBounds, OffersSamples):
    """Every arm has a mean of its own. Contexts are ignored.

    `posterior` matters to Thompson sampling. "auto" is Beta while every reward is 0 or 1 (or an
    end of the declared range), and Gaussian with an estimated variance otherwise. "beta" needs a
    range, and turns a reward between its ends into a coin flip (Agrawal and Goyal, 2012).
    """

    posterior: Literal["auto", "beta", "gaussian"] = "auto"

    def estimates(self, task: Task, request: Request) -> "ArmMeans":
        return start_means(task, request.width, grid_menu(task.space))

    bounds = estimates

    def samples(self, task: Task, request: Request) -> "ArmPosteriors":
        means = self.estimates(task, request)
        flips = self.posterior == "beta" or (request.theory and self.posterior == "auto")
        if flips and task.bounds is None:
            raise ValueError("a Beta posterior needs a reward_range")
        low, high = task.ends
        arms = len(means.pulls)
        return ArmPosteriors(
            means,
            means.scale,
            means.menu,
            successes=full(arms, 1.0),
            failures=full(arms, 1.0),
            success_steps=full(arms, gamma_step(1.0)),
            failure_steps=full(arms, gamma_step(1.0)),
            v=_Family(binary=self.posterior != "gaussian"),
            work=zeros(winners.ROWS + 1, arms),
            low=low,
            high=high,
            flips=flips,
            doubt=request.doubt,
        )

    def estimation_error(self, task: Task, request: Request) -> float:
        return len(grid_menu(task.space).volumes) * math.log((request.horizon or 1) + 1)


@kernels
class ArmMeans(NamedTuple):
    """Each arm's mean, and what its standard error is made from.

    A shared noise level shrinks as play settles on a steady arm, and would then write off an arm
    that merely started badly. So `doubt` is a standard error from the arm's own record.
    """

    pulls: PerArm
    totals: PerArm
    squares: PerArm
    means: PerArm
    inverse_roots: PerArm
    doubt: PerArm
    scale: Scale
    menu: Grid
    scores: Scratch
    work: Scratch
    width_factor: float

    def estimate(self, turn: Turn) -> Floats:
        untried = self.scale.usual()
        scores: Floats = self.scores
        for arm in range(len(scores)):
            scores[arm] = self.means[arm] if self.pulls[arm] > 0.0 else untried
        return scores

    def upper(self, turn: Turn) -> Floats:
        """UCB1. Without a declared range, twice the rewards' deviation stands in for its width."""
        level = self.width_factor * math.sqrt(2.0 * math.log(larger(self.scale.v.count, 2.0)))
        scores: Floats = self.scores
        width = self.scale.width() if self.scale.declared else 2.0 * self.scale.deviation()
        for arm in range(len(scores)):
            error = larger(width * self.inverse_roots[arm], self.doubt[arm])
            scores[arm] = self.means[arm] + level * error
        return scores

    def errors(self, turn: Turn) -> Floats:
        deviation = self.noise()
        for arm in range(len(self.work)):
            own = self.doubt[arm] if self.pulls[arm] > 0.0 else 0.0
            self.work[arm] = larger(deviation * self.inverse_roots[arm], own)
        return self.work

    def noise(self) -> float:
        return self.scale.deviation()

    def counts(self) -> Counts:
        return Counts(self.pulls, own_pulls=self.pulls)

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        arm = self.menu.entry(turn, arm)
        if turn.age:
            self.retract(arm, turn.replaces)
        self.record(arm, self.scale.admit(reward))
        return False

    def retract(self, arm: int, reward: float) -> None:
        """Take a reward back, just before `record` takes another in its place."""
        if self.pulls[arm] > 0.0:
            self.scale.retract(reward)
            before = reward - self.means[arm]
            self.pulls[arm] -= 1.0
            self.totals[arm] -= reward
            self.means[arm] = self.totals[arm] / larger(self.pulls[arm], 1.0)
            left = self.squares[arm] - before * (reward - self.means[arm])
            self.squares[arm] = larger(left, 0.0) if self.pulls[arm] > 1.0 else 0.0

    def record(self, arm: int, reward: float) -> None:
        before = reward - self.means[arm]
        self.pulls[arm] += 1.0
        self.totals[arm] += reward
        inverse = 1.0 / self.pulls[arm]
        self.means[arm] = self.totals[arm] * inverse
        self.squares[arm] += before * (reward - self.means[arm])
        self.inverse_roots[arm] = math.sqrt(self.pulls[arm]) * inverse
        self.doubt[arm] = 0.0
        if not self.scale.declared:
            self.doubt[arm] = self.own_error(arm)
            rounds = int(self.scale.v.count)
            if rounds & (rounds - 1) == 0:
                self.review()

    def review(self) -> None:
        """Catch up with the overall mean, and with a spike that came too early to be recognised."""
        for arm in range(len(self.pulls)):
            if self.pulls[arm] > 0.0:
                if self.scale.mend(self.totals, self.pulls, arm):
                    self.means[arm], self.squares[arm] = self.totals[arm] / self.pulls[arm], 0.0
                self.doubt[arm] = self.own_error(arm)

    def own_error(self, arm: int) -> float:
        behind = larger(self.scale.v.average - self.means[arm], 0.0)
        variation = self.squares[arm] + min(self.pulls[arm], _UNLUCKY) * behind * behind
        return float(math.sqrt(larger(variation, 0.0)) / self.pulls[arm])


predicts.add(ArmMeans)
gives_errors.add(ArmMeans)


def start_means(task: Task, width: float, menu: Grid) -> ArmMeans:
    arms = len(menu.volumes)
    statistics = [zeros(arms) for _ in range(5)]
    doubt = full(arms, _UNTRIED)
    return ArmMeans._make([*statistics, doubt, task.scale(), menu, zeros(arms), zeros(arms), width])


class _Family(Scalars):
    binary: int


@kernels
class ArmPosteriors(NamedTuple):
    """A Beta and a Gaussian posterior for each arm. `v.binary` says which one is in use."""

    arms: ArmMeans
    scale: Unsaved[Scale]
    menu: Unsaved[Grid]
    successes: PerArm
    failures: PerArm
    success_steps: PerArm
    failure_steps: PerArm
    v: _Family
    work: Scratch
    low: float
    high: float
    flips: bool
    doubt: Doubt

    def estimate(self, turn: Turn) -> Floats:
        return self.arms.estimate(turn)

    def is_sound(self) -> bool:
        shapes = self.successes, self.failures, self.success_steps, self.failure_steps
        return all(0 < array.min() <= array.max() < 1e18 for array in shapes) and bool(
            min(self.successes.min(), self.failures.min()) >= 1
        )

    def sample(self, turn: Turn) -> Floats:
        scores: Floats = self.arms.scores
        if self.v.binary:
            for arm in range(len(scores)):
                up = gamma(
                    split(turn.key, 2 * arm + 1), self.successes[arm], self.success_steps[arm]
                )
                down = gamma(
                    split(turn.key, 2 * arm + 2), self.failures[arm], self.failure_steps[arm]
                )
                scores[arm] = up / down  # The odds rank the arms as the Beta draws would.
        else:
            errors = self.gaussian(turn)
            for arm in range(len(scores)):
                scores[arm] += errors[arm] * normal(split(turn.key, arm + 1))
        return scores

    def gaussian(self, turn: Turn) -> Floats:
        """Leave the posterior means in the scores, and return the deviations."""
        arms = self.arms
        errors: Floats = self.work[winners.ROWS]
        deviation = self.scale.deviation()
        self.doubt.try_first(arms.estimate(turn), arms.pulls, self.scale)
        for arm in range(len(errors)):
            errors[arm] = larger(deviation * arms.inverse_roots[arm], arms.own_error(arm))
        self.doubt.widen(errors, arms.pulls, self.scale, 1.0)
        for arm in range(len(errors)):
            errors[arm] = errors[arm] if arms.pulls[arm] > 0.0 else deviation
        return errors

    def odds(self, turn: Turn, out: Floats) -> None:
        first, second = self.arms.scores, self.failures
        if self.v.binary:
            copy(first, self.successes)
        else:
            second = self.gaussian(turn)
        winners.winning_chances(self.v.binary == 1, turn.bar(first), second, self.work, out)

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        self.arms.update(turn, arm, reward)
        arm = self.menu.entry(turn, arm)
        success = reward == self.high
        if not success and reward != self.low:
            if self.flips:
                success = uniform(split(turn.key, -2)) * (self.high - self.low) < reward - self.low
            else:
                self.v.binary = 0
        if self.v.binary:
            if turn.age:
                presumed = self.successes if turn.replaces == self.high else self.failures
                presumed[arm] = larger(presumed[arm] - 1.0, 1.0)
            self.successes[arm] += success
            self.failures[arm] += not success
            self.success_steps[arm] = gamma_step(self.successes[arm])
            self.failure_steps[arm] = gamma_step(self.failures[arm])
        return False


checks.add(ArmPosteriors)
predicts.add(ArmPosteriors)
