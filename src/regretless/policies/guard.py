"""What keeps any policy on a list of arms from locking on to a wrong one."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.hooks import NEW, rearranges
from regretless.numerics.jit import entry, kernel, kernels, subroutine
from regretless.numerics.state import PerArm, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import larger, multiply, total
from regretless.policies.levels import Levels, start_levels
from regretless.policies.mixing import Mixed, with_floor
from regretless.policies.policy import Policy
from regretless.policies.state import State
from regretless.spaces.menu import arm_menu
from regretless.spaces.space import Task, Turn


class _Constants(NamedTuple):
    """An arm is owed `probes` (sqrt(t / K + `start`) - sqrt(`start`)) pulls."""

    probes: float = 1.5
    start: float = 200.0
    silent: float = 4.0  # Times as many while its reward has made few moves, like a rare payer's.
    few_moves: float = 5.0
    haste: float = 10.0  # A debt is paid over this part of the rounds so far.
    mixing: float = 5.0  # The uniform share for each unit of doubt about a round's level.
    sure: float = 3.0  # Standard errors from the usual reward that end a newcomer's trial.


_CHOSEN = _Constants()
# Settings that name an algorithm, where any other tunes it.
_NAMING = ("models", "adapt_to", "delta", "horizon", "variation")


class Guarded(Policy):
    """A policy that runs under a `Guard`, unless its exploration has been set by hand."""

    revision = 2

    def has_separate_arms(self, task: Task) -> bool:
        """Return whether it learns a list of arms, each from its own rewards alone."""
        return True

    def begin(self, task: Task) -> State:
        state, arms = self.start(task), task.space.size
        settings = (field for field in dataclasses.fields(self) if field.name not in _NAMING)
        if self.has_separate_arms(task) and all(
            getattr(self, s.name) == s.default for s in settings
        ):
            state = Mixed(state, start_guard(task), arm_menu(arms), zeros(arms), -12)
        return with_floor(state, task)

    def amends(self, task: Task) -> bool:
        return True


class _Watch(Scalars):
    """`reserved` is worked out again at the round `due`, and sums to `mass`.

    `pardon` is the pulls that each arm is taken to have had before the guard began.
    """

    rounds: float = 0.0
    average: float = 0.0
    squares: float = 0.0
    due: float = 0.0
    mass: float = 0.0
    pardon: float = 0.0
    newcomers: int = 0
    coins: int = 1


@kernels
class Guard(NamedTuple):
    """Sets rounds aside for three things that no policy's own estimates can tell it.

    An arm may hide a rare, large reward. A newcomer is no better for being unknown, so it is kept
    from the policy and given about a fair share, for up to `trial` pulls. And an arm may look good
    only for the rounds in which it is allowed. `low` and `high` are infinite if undeclared.
    """

    pulls: PerArm
    means: PerArm
    latest: PerArm
    moves: PerArm
    trial: PerArm
    reserved: PerArm
    levels: Levels
    v: _Watch
    subset: Scratch
    settled: Unsaved[Bools]
    low: float
    high: float

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        if not turn.restricted:
            return self.reserved, self.v.mass
        arms, choices = len(self.subset), turn.choices(len(self.subset))
        for arm in range(arms):
            self.subset[arm] = self.reserved[arm] * turn.allows(arm) * arms / choices
        return self.subset, _capped(self.subset, choices)

    def narrow(self, turn: Turn) -> Turn:
        left = 0
        for arm in range(len(self.settled) if self.v.newcomers else 0):
            self.settled[arm] = turn.allows(arm) and self.trial[arm] == 0.0
            left += self.settled[arm]
        return turn.among(self.settled if left else turn.allowed, turn.restricted or left > 0)

    def level(self, turn: Turn, arm: int, reward: float) -> float:
        v, pulls, surprise = self.v, self.pulls[arm], reward - self.means[arm]
        v.rounds += 1.0
        change = reward - v.average
        v.average += change / v.rounds
        v.squares += change * (reward - v.average)
        v.coins &= (reward == self.low) | (reward == self.high)
        self.pulls[arm] += 1.0
        self.means[arm] += surprise / (pulls + 1.0)
        self.moves[arm] += reward != self.latest[arm]
        self.latest[arm] = reward
        level = 0.0
        if turn.restricted or self.levels.v.rounds > 0.0:
            level = _observe(self.levels, turn, arm, surprise, pulls, v.rounds)
        if v.rounds >= v.due or self.trial[arm] > 0.0:
            _plan(self)
        return level

    def plan(self) -> None:
        v, arms, t = self.v, len(self.pulls), self.v.rounds + 1.0
        fair, best, tried, usual = 1.0 / arms, -math.inf, 0.0, 0.0
        for arm in range(arms):
            best = larger(best, self.means[arm] if self.pulls[arm] > 0.0 else -math.inf)
            tried, usual = tried + (self.pulls[arm] > 0.0), usual + self.means[arm]
        dear = 2.0 * larger(best - usual / larger(tried, 1.0), 0.0)
        owed = _CHOSEN.probes * (math.sqrt(t * fair + _CHOSEN.start) - math.sqrt(_CHOSEN.start))
        # Coin flips in a declared range hide nothing, and a range bounds what anything else can.
        owed, bound = 0.0 if v.coins else owed, math.log(t + 1.0)
        mixing = fair * min(_CHOSEN.mixing * self.levels.v.doubt, math.sqrt(arms / t))
        for arm in range(arms):
            room, gap = bound * (self.high - self.means[arm]), best - self.means[arm]
            # An arm far behind the others would need a far larger jackpot.
            due = owed * (dear / gap if gap > dear else 1.0)
            due = due if self.moves[arm] > _CHOSEN.few_moves else _CHOSEN.silent * owed
            due = room / gap if due * gap > room else due
            debt = _CHOSEN.haste * (np.floor(due) - self.pulls[arm] - v.pardon) / t
            self.reserved[arm] = min(larger(debt, mixing), fair)
        if v.newcomers:
            self.judge_newcomers()
        v.mass = _capped(self.reserved, arms)
        v.due = v.rounds + t / (4.0 * _CHOSEN.haste)

    def judge_newcomers(self) -> None:
        v = self.v
        v.newcomers, deviation = 0, math.sqrt(v.squares / larger(v.rounds, 1.0)) + 1e-140
        for arm in range(len(self.pulls)):
            z = (self.means[arm] - v.average) * math.sqrt(self.pulls[arm]) / deviation
            if self.pulls[arm] >= self.trial[arm] or abs(z) > _CHOSEN.sure:
                self.trial[arm] = 0.0
            else:
                v.newcomers += 1
                self.reserved[arm] = math.exp(z) / len(self.pulls)

    def rearrange(self, kept: Ints) -> None:
        """A newcomer's trial lasts until it is as well known as the median arm."""
        self.trial[kept == NEW] = np.median(self.pulls[kept != NEW])
        if self.v.rounds:
            self.trial[kept == NEW] += 1.0
        self.v.newcomers = int(np.count_nonzero(self.trial))
        _replan(self)


rearranges.add(Guard)


@kernel
def _capped(shares: Floats, choices: int) -> float:
    """Leave the policy one arm's fair share at least, and return what is set aside."""
    mass, most = total(shares), 1.0 - 1.0 / choices
    if mass > most:
        multiply(shares, most / mass)
    return min(mass, most)


# These are rare, and would slow the usual path if they were inlined there.


@subroutine
def _observe(
    levels: Levels, turn: Turn, arm: int, surprise: float, pulls: float, rounds: float
) -> float:
    return levels.observe(turn, arm, surprise, pulls, rounds)


@subroutine
def _plan(guard: Guard) -> None:
    guard.plan()


@entry
def _replan(guard: Guard) -> None:
    _plan(guard)


def start_guard(task: Task) -> Guard:
    arms, (low, high) = task.space.size, task.bounds or (-math.inf, math.inf)
    records = [zeros(arms) for _ in range(6)]
    scratch = zeros(arms), np.ones(arms, np.bool_)
    return Guard._make([*records, start_levels(arms), _Watch(), *scratch, float(low), float(high)])
