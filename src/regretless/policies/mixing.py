"""Setting some of a state's rounds aside for given actions, with the probabilities kept exact."""

import math
from typing import NamedTuple, Protocol

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.random import split, uniform
from regretless.numerics.state import Inline, Scratch, Unsaved, zeros
from regretless.numerics.vectors import draw
from regretless.policies.state import PENDING, State
from regretless.spaces.menu import Menu, arm_menu
from regretless.spaces.space import Task, Turn


class _Entries(Menu, Protocol):
    def density(self, entry: int, chance: float, /) -> float: ...


class Reserve(Protocol):
    def shares(self, turn: Turn) -> tuple[Floats, float]:
        """Return the chance set aside for each arm, and their sum."""

    def narrow(self, turn: Turn) -> Turn:
        """Return the turn on which the state chooses, after `shares`."""

    def level(self, turn: Turn, arm: int, reward: float) -> float:
        """Take note of a reward, and return the part of it that is not the arm's doing."""


@subroutine
def _spread(state: State, turn: Turn, out: Floats) -> bool:
    """Choosing rarely needs it, and would be slower with it inlined."""
    return state.spread(turn, out)


@kernels
class Mixed(NamedTuple):
    """`branch` keeps its draws apart from those of any other part."""

    state: Inline[State]
    reserve: Reserve
    menu: Unsaved[_Entries]
    weights: Scratch
    branch: int

    def choose(self, turn: Turn) -> tuple[int, float]:
        shares, mass = self.reserve.shares(turn)
        turn, key = self.reserve.narrow(turn), split(turn.key, self.branch)
        arm, probability = self.state.choose(turn)
        if arm < 0 or mass == 0.0:
            return arm, probability
        if uniform(key) < mass:
            arm = draw(shares, split(key, 0))[0]
            if not math.isnan(probability):
                if not _spread(self.state, turn, self.weights):
                    return PENDING, 0.0
                probability = self.weights[arm]
            probability = self.menu.serve(turn, arm, probability)
        return arm, self.menu.density(arm, shares[arm]) + (1.0 - mass) * probability

    def spread(self, turn: Turn, out: Floats) -> bool:
        shares, mass = self.reserve.shares(turn)
        solved = _spread(self.state, self.reserve.narrow(turn), out)
        for arm in range(len(out)):
            out[arm] = shares[arm] + (1.0 - mass) * out[arm]
        return solved

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        level = self.reserve.level(turn, arm, reward)
        key, context, allowed, restricted, point, notes, age, replaces, number = turn
        turn = Turn(key, context, allowed, restricted, point, notes, age, replaces - level, number)
        return self.state.learn(turn, arm, probability, reward - level)


class Shares(Protocol):
    def shares(self, turn: Turn) -> tuple[Floats, float]: ...


@kernels
class Aside(NamedTuple):
    """A reserve that only sets chances aside."""

    source: Unsaved[Shares]

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        return self.source.shares(turn)

    def narrow(self, turn: Turn) -> Turn:
        return turn

    def level(self, turn: Turn, arm: int, reward: float) -> float:
        return 0.0


@kernels
class Floor(NamedTuple):
    each: Scratch
    floor: float

    def shares(self, turn: Turn) -> tuple[Floats, float]:
        for arm in range(len(self.each)):
            self.each[arm] = self.floor * turn.allows(arm)
        return self.each, min(self.floor * turn.choices(len(self.each)), 1.0)


def with_floor(state: State, task: Task) -> State:
    if not task.floor:
        return state
    arms = task.space.size
    return Mixed(state, Aside(Floor(zeros(arms), task.floor)), arm_menu(arms), zeros(arms), -11)
