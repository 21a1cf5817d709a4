"""What keeps any policy on a list of arms from locking on to a wrong one."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.hooks import NEW, rearranges
from regretless.numerics.jit import entry, kernel, kernels, subroutine
from regretless.numerics.pin import pin
from regretless.numerics.state import PerArm, Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import highest, larger, multiply, total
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
    steady: float = 4.0  # Times as many while its reward has made few moves, like a rare payer's.
    few_moves: float = 5.0
    hopeful: float = 4.0  # In place of `probes`, and with no `start`, for one that `wins` mostly.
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
            state = Mixed(
                state, start_guard(task, self.covers(task)), arm_menu(arms), zeros(arms), -12
            )
        return with_floor(state, task)

    def amends(self, task: Task) -> bool:
        return True


class _Watch(Scalars):
    """`reserved` is worked out again at the round `due`, and sums to `mass`.

    `steps` sums the squared steps between an arm's rewards. `pardon` is the pulls that each arm
    is taken to have had before the guard began. `best` is just above the highest mean.
    """

    rounds: float = 0.0
    steps: float = 0.0
    due: float = 0.0
    mass: float = 0.0
    pardon: float = 0.0
    best: float = math.inf
    newcomers: int = 0
    coins: int = 1


@kernels
class Guard(NamedTuple):
    """Sets rounds aside for what no policy's own estimates can tell it.

    An arm may hide a rare, large reward. A newcomer is no better for being unknown, so it is kept
    from the policy and given about a fair share, for up to `trial` pulls. An arm may look good
    only for the rounds in which it is allowed. And where no answer means the `default` reward, only
    another arm's answer shows that an arm has none. So no arm may take all the rounds, as an
    untried one would, or any under a policy that is `decisive`.

    Coin flips pay `tails` or `heads`. `high` is infinite if undeclared, and `default` is NaN. A
    model that has contexts `compares` like rounds by itself. There an arm `wins` when it pays more
    than the best mean. If it mostly does, the contexts may yet tell when its losses come.
    """

    pulls: PerArm
    totals: PerArm
    latest: PerArm
    moves: PerArm
    wins: PerArm
    trial: PerArm
    reserved: PerArm
    levels: Levels
    v: _Watch
    subset: Scratch
    settled: Unsaved[Bools]
    tails: float
    heads: float
    high: float
    default: float
    decisive: bool
    compares: bool

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        if not turn.restricted:
            return self.reserved, self.v.mass
        arms, choices = len(self.subset), turn.choices(len(self.subset))
        for arm in range(arms):
            self.subset[arm] = self.reserved[arm] * turn.allows(arm) * arms / choices
        return self.subset, _capped(self.subset, choices)

    def narrow(self, turn: Turn) -> Turn:
        left = 0
        for arm in range(len(self.settled) if self.v.newcomers or self.decisive else 0):
            mute = self.decisive and self.latest[arm] == self.default and self.moves[arm] <= 1.0
            self.settled[arm] = turn.allows(arm) and self.trial[arm] == 0.0 and not mute
            left += self.settled[arm]
        return turn.among(self.settled if left else turn.allowed, turn.restricted or left > 0)

    def level(self, turn: Turn, arm: int, reward: float) -> float:
        v, step, level = self.v, reward - self.latest[arm], 0.0
        if self.compares:
            self.wins[arm] += (reward > v.best) - 1.0 * (turn.age > 0 and turn.replaces > v.best)
        elif turn.restricted or self.levels.v.rounds > 0.0:
            level = _observe(self, turn, arm, reward)
        v.coins &= (reward == self.tails) | (reward == self.heads)
        v.steps += step * step if self.pulls[arm] > 0.0 else 0.0
        v.rounds += turn.age == 0
        self.pulls[arm] += turn.age == 0
        self.totals[arm] += reward - turn.replaces if turn.age else reward
        self.moves[arm] += step != 0.0
        self.latest[arm] = reward
        if v.rounds >= v.due or self.trial[arm] > 0.0:
            _plan(self)
        return level

    def mean(self, arm: int) -> float:
        return float(self.totals[arm] / larger(self.pulls[arm], 1.0))

    def plan(self) -> None:
        v, arms, t = self.v, len(self.pulls), self.v.rounds + 1.0
        v.due = v.rounds + t / (4.0 * _CHOSEN.haste)
        silent = not math.isnan(self.default)
        # Coin flips in a declared range hide nothing, and a range bounds what anything else can.
        coins = v.coins and (self.high < math.inf or highest(self.moves) > _CHOSEN.few_moves)
        if coins and not (v.mass or v.newcomers or self.levels.v.doubt or silent):
            return
        fair, best, tried, usual = 1.0 / arms, -math.inf, 0, 0.0
        for arm in range(arms):
            best = larger(best, self.mean(arm) if self.pulls[arm] > 0.0 else -math.inf)
            tried, usual = tried + (self.pulls[arm] > 0.0), usual + self.mean(arm)
        v.best = best + 1e-9 * abs(best) if tried else math.inf
        dear = 2.0 * larger(best - usual / larger(1.0 * tried, 1.0), 0.0)
        owed = _CHOSEN.probes * (math.sqrt(t * fair + _CHOSEN.start) - math.sqrt(_CHOSEN.start))
        owed, bound = 0.0 if coins else owed, math.log(t + 1.0)
        listens = self.decisive or (silent and tried + v.newcomers < arms)
        mixing = 1.0 if listens else _CHOSEN.mixing * self.levels.v.doubt
        mixing = fair * min(mixing, math.sqrt(arms / t))
        for arm in range(arms):
            room, gap = bound * (self.high - self.mean(arm)), best - self.mean(arm)
            # An arm far behind the others would need a far larger jackpot.
            due = owed * (dear / gap if gap > dear else 1.0)
            due = due if self.moves[arm] > _CHOSEN.few_moves else _CHOSEN.steady * owed
            if 2.0 * self.wins[arm] > self.pulls[arm] and not coins:
                due = larger(due, _CHOSEN.hopeful * math.sqrt(t * fair))
            due = room / gap if due * gap > room else due
            debt = _CHOSEN.haste * (np.floor(due) - self.pulls[arm] - v.pardon) / t
            self.reserved[arm] = min(larger(debt, mixing), fair)
        if v.newcomers:
            self.judge_newcomers()
        v.mass = _capped(self.reserved, arms)

    def judge_newcomers(self) -> None:
        v, rounds = self.v, larger(total(self.pulls), 1.0)
        average, deviation = total(self.totals) / rounds, math.sqrt(0.5 * v.steps / rounds) + 1e-140
        v.newcomers = 0
        for arm in range(len(self.pulls)):
            z = (self.mean(arm) - average) * math.sqrt(self.pulls[arm]) / deviation
            if self.pulls[arm] >= self.trial[arm] or abs(z) > _CHOSEN.sure:
                self.trial[arm] = 0.0
            else:
                v.newcomers += 1
                self.reserved[arm] = math.exp(z) / len(self.pulls)

    def forgive(self) -> None:
        """Count the pulls owed from here on, since another algorithm chose the earlier ones."""
        self.reserved[:] = self.v.rounds = self.v.due = self.v.mass = 0.0

    def rearrange(self, kept: Ints) -> None:
        """A newcomer's trial lasts until it is as well known as the median arm."""
        self.trial[kept == NEW] = (
            np.median(self.pulls[kept != NEW]) if (kept != NEW).any() else -1.0
        )
        if self.v.rounds:
            self.trial[kept == NEW] += 1.0
        np.maximum(self.trial, 0.0, out=self.trial)
        self.v.newcomers = int(np.count_nonzero(self.trial))
        _replan(pin(self))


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
def _observe(guard: Guard, turn: Turn, arm: int, reward: float) -> float:
    mean, pulls = guard.mean(arm), guard.pulls[arm]
    return guard.levels.observe(turn, arm, reward, mean, pulls, guard.v.rounds + 1.0)


@subroutine
def _plan(guard: Guard) -> None:
    guard.plan()


@entry
def _replan(guard: Guard) -> None:
    _plan(guard)


def start_guard(task: Task, covers: bool) -> Guard:
    arms, (low, high) = task.space.size, task.bounds or (-math.inf, math.inf)
    records = [zeros(arms) for _ in range(7)]
    scratch = zeros(arms), np.ones(arms, np.bool_)
    default = math.nan if task.default_reward is None else task.sign * task.default_reward
    # With contexts an arm is often rarely right, and probing it as a lottery would be dear.
    tails, heads = task.ends if task.features else (low, high)
    decisive, compares = not (covers or math.isnan(default)), task.features > 0
    settings = float(tails), float(heads), float(high), default, decisive, compares
    return Guard._make([*records, start_levels(arms), _Watch(), *scratch, *settings])
