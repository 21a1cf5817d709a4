"""Arms that say nothing about each other."""

import math
from typing import Any, Literal, NamedTuple

from regretless.base.arrays import Floats
from regretless.models.model import Model, ModelClass, Use
from regretless.numerics import winners
from regretless.numerics.jit import kernels_like
from regretless.numerics.random import gamma, gamma_step, normal, split, uniform
from regretless.numerics.scale import Scale
from regretless.numerics.state import PerArm, Scratch, Vars, full, variables, zeros
from regretless.numerics.vectors import copy, larger
from regretless.spaces.cells import grid_menu
from regretless.spaces.space import Task, Turn

# How many poor rewards in a row may still be put down to bad luck.
_UNLUCKY = 4.0
# Above any reward, yet finite.
_UNTRIED = 1e200


class Independent(ModelClass):
    """Every arm has a mean of its own. Contexts are ignored.

    `posterior` matters to Thompson sampling. "auto" is Beta while every reward is 0 or 1 (or an
    end of the declared range), and Gaussian with an estimated variance otherwise. "beta" needs a
    range, and turns a reward between its ends into a coin flip (Agrawal and Goyal, 2012).
    """

    posterior: Literal["auto", "beta", "gaussian"] = "auto"

    def start(self, task: Task, use: Use) -> Any:
        means = start_means(task, 1.0 if use.exploration is None else use.exploration)
        if use.rule != "Thompson":
            return means
        flips = self.posterior == "beta" or (use.theory and self.posterior == "auto")
        if flips and task.bounds is None:
            raise ValueError("a Beta posterior needs a reward_range")
        low, high = task.bounds or ((-1.0, 0.0) if task.losses else (0.0, 1.0))
        arms = len(means.pulls)
        return ArmPosteriors(
            means,
            means.scale,
            means.menu,
            successes=full(arms, 1.0),
            failures=full(arms, 1.0),
            success_steps=full(arms, gamma_step(1.0)),
            failure_steps=full(arms, gamma_step(1.0)),
            v=variables(binary=int(self.posterior != "gaussian")),
            work=zeros(winners.ROWS + 1, arms),
            low=low,
            high=high,
            flips=flips,
        )

    def estimation_error(self, task: Task, horizon: int, delta: float) -> float:
        return len(grid_menu(task.space).volumes) * math.log(horizon + 1)


@kernels_like(Model)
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
    menu: Any
    scores: Scratch
    exploration: float

    def estimate(self, turn: Turn) -> Floats:
        untried = self.scale.v.high + self.scale.width()
        scores: Floats = self.scores
        for arm in range(len(scores)):
            scores[arm] = self.means[arm] if self.pulls[arm] > 0.0 else untried
        return scores

    def upper(self, turn: Turn) -> Floats:
        """UCB1. Without a declared range, twice the rewards' deviation stands in for its width."""
        level = self.exploration * math.sqrt(2.0 * math.log(larger(self.scale.v.count, 2.0)))
        scores: Floats = self.scores
        width = self.scale.width() if self.scale.declared else 2.0 * self.scale.deviation()
        for arm in range(len(scores)):
            error = larger(width * self.inverse_roots[arm], self.doubt[arm])
            scores[arm] = self.means[arm] + level * error
        return scores

    def hopeful(self, turn: Turn, optimism: float) -> Floats:
        scores = self.estimate(turn)
        deviation = 1.5 * optimism * self.scale.deviation()
        owed = self.scale.fair_trial(len(scores))
        for arm in range(len(scores)):
            benefit = optimism * self.scale.benefit(self.pulls[arm], owed)
            scores[arm] += deviation * self.inverse_roots[arm] + benefit
        return scores

    def greed(self, arms: int) -> float:
        return 2.0 * math.sqrt(arms * (self.scale.v.count + 1.0)) / self.scale.deviation()

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        self.record(self.menu.entry(turn, arm), self.scale.observe(reward))
        return False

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
                inside = self.scale.confine(self.means[arm])
                if abs(inside - self.means[arm]) > 1e-3 * self.scale.width():
                    self.means[arm], self.totals[arm] = inside, inside * self.pulls[arm]
                    self.squares[arm] = 0.0
                self.doubt[arm] = self.own_error(arm)

    def own_error(self, arm: int) -> float:
        behind = larger(self.scale.v.average - self.means[arm], 0.0)
        variation = self.squares[arm] + min(self.pulls[arm], _UNLUCKY) * behind * behind
        return float(math.sqrt(larger(variation, 0.0)) / self.pulls[arm])


def start_means(task: Task, exploration: float, menu: Any = None) -> ArmMeans:
    menu = grid_menu(task.space) if menu is None else menu
    arms = len(menu.volumes)
    statistics = [zeros(arms) for _ in range(5)]
    doubt = full(arms, _UNTRIED)
    return ArmMeans._make([*statistics, doubt, task.scale(), menu, zeros(arms), exploration])


@kernels_like(Model)
class ArmPosteriors(NamedTuple):
    """A Beta and a Gaussian posterior for each arm. `v.binary` says which one is in use."""

    arms: ArmMeans
    scale: Scratch
    menu: Scratch
    successes: PerArm
    failures: PerArm
    success_steps: PerArm
    failure_steps: PerArm
    v: Vars
    work: Scratch
    low: float
    high: float
    flips: bool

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
        deviation, owed = self.scale.deviation(), self.scale.fair_trial(len(errors))
        arms.estimate(turn)
        for arm in range(len(errors)):
            error = larger(deviation * arms.inverse_roots[arm], arms.own_error(arm))
            error = larger(error, 0.5 * self.scale.benefit(arms.pulls[arm], owed))
            errors[arm] = error if arms.pulls[arm] > 0.0 else deviation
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
            self.successes[arm] += success
            self.failures[arm] += not success
            self.success_steps[arm] = gamma_step(self.successes[arm])
            self.failure_steps[arm] = gamma_step(self.failures[arm])
        return False
