"""Single calls into a policy's kernels, at the least cost from Python."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.base.arrays import Bools, Floats, Ints
from regretless.models.additive import SumOfEffects
from regretless.models.model import Predicts, predicts
from regretless.models.refits import refits
from regretless.numerics.hooks import Record, carry_over, rescue
from regretless.numerics.jit import is_kernels, kernel, kernels, quick_entry
from regretless.numerics.pin import bind, bind_unlocked, is_pinned, pin
from regretless.numerics.random import split, u64
from regretless.numerics.state import buffers, parts, sharing, zeros
from regretless.numerics.vectors import copy, fill
from regretless.policies.guard import Guard
from regretless.policies.levels import Levels
from regretless.policies.policy import Policy
from regretless.policies.state import State, modelled
from regretless.spaces.cells import CellMenu
from regretless.spaces.route_menu import RouteMenu
from regretless.spaces.space import Task, Turn, plain_turn
from regretless.storage.ids import make_id
from regretless.storage.records import ticket_fields, ticket_header

#: The key of an agent's draws. All its runners share it.
Keys = NDArray[np.uint64]
Choose = Callable[[int, bool, int], tuple[int, float, int]]
Learn = Callable[[int, int, float, float], bool]
# Above this, a state takes too long to copy within a call, and too much room to keep two.
_SMALL_BYTES = 12 * 2**20


@kernels
class _Buffers(NamedTuple):
    state: State
    keys: Keys
    context: Floats
    allowed: Bools
    point: Floats
    notes: Floats
    weights: Floats
    lesson: Floats


@kernels
class _Predictor(NamedTuple):
    model: Predicts
    context: Floats
    allowed: Bools
    weights: Floats


@kernel
def _turn(b: _Buffers, number: int, restricted: bool) -> Turn:
    return plain_turn(split(b.keys[0], number), b.context, b.allowed, restricted, b.point, b.notes)


@quick_entry
def _choose(b: _Buffers, number: int, restricted: bool, salt: int) -> tuple[int, float, int]:
    arm, probability = b.state.choose(_turn(b, number, restricted))
    noise = split(split(u64(salt ^ int(np.float64(probability).view(np.int64))), number), arm)
    return arm, probability, make_id(number, int(np.int64(noise >> 1)))


@quick_entry
def _spread(b: _Buffers, number: int, restricted: bool) -> bool:
    return b.state.spread(_turn(b, number, restricted), b.weights)


@quick_entry
def _learn(b: _Buffers, number: int, arm: int, probability: float, reward: float) -> bool:
    restricted, age, replaces = b.lesson[0] != 0.0, int(b.lesson[1]), b.lesson[2]
    fill(b.lesson, 0.0)
    key = split(b.keys[0], number)
    turn = Turn(key, b.context, b.allowed, restricted, b.point, b.notes, age, replaces, number)
    return b.state.learn(turn, arm, probability, reward)


@quick_entry
def _estimate(b: _Predictor) -> None:
    turn = plain_turn(u64(0), b.context, b.allowed, False, b.weights[:0], b.weights[:0])
    copy(b.weights, b.model.estimate(turn))


class Runner:
    """A started policy with the buffers that its kernels read and write.

    Fill `context` and `allowed` before choosing; `ticket` then holds the point and the notes.
    `lesson` gives the next reward alone its turn's `restricted`, `age` and `replaces`.
    Each kernel is compiled when first needed. A compiled one cannot be interrupted, but a state
    in plain Python is `torn` if its `learn` did not return.
    """

    def __init__(
        self,
        policy: Policy,
        task: Task,
        keys: Keys,
        shares: "Runner | None" = None,
        outgrows: "Runner | None" = None,
    ) -> None:
        """It learns into the statistics of one that it `shares`, which must have none for each arm.

        From one that it `outgrows` it takes over the arrays that stay the same size.
        """
        self.policy, self.task, self.keys, self.state = policy, task, keys, policy.begin(task)
        if shares is not None:
            self.state = sharing(self.state, shares.state)
        if outgrows is not None:
            self.state = sharing(self.state, outgrows.state, scalars=False)
        menus = (part for part in parts(self.state) if isinstance(part, CellMenu | RouteMenu))
        self.menu = next(menus, None)
        dimension = task.space.dimension
        self._fields = {"point": dimension} | policy.notes(task)
        self.header = ticket_header(self._fields)
        self.context = np.full(task.features + task.tokens, np.nan)
        self.allowed = np.ones(task.space.size, np.bool_)
        self.ticket: Floats = zeros(sum(self._fields.values()))
        self.ticket_bytes = self.ticket.view(np.uint8).data
        self.point = self.ticket[:dimension]
        self.weights: Floats = zeros(len(self.menu.volumes) if self.menu else task.space.size)
        self.lesson: Floats = zeros(3)
        shared = self.context, self.allowed, self.point, self.ticket[dimension:], self.weights
        given = _Buffers(self.state, keys, *shared, self.lesson)
        self._pinned = given
        if is_kernels(self.state):
            self._pinned = pin(given)
        self.in_python, self.torn = not is_pinned(self._pinned), False
        self.is_small = sum(array.nbytes for array in buffers(self.state)) <= _SMALL_BYTES
        self.refitted = next(iter(refits.within(self.state)), None)
        rules = modelled.within(self.state)
        self.model: Predicts | None = predicts.of(rules[-1].model) if rules else None
        self.effects = next((p for p in parts(self.state) if isinstance(p, SumOfEffects)), None)
        self.guards = [part for part in parts(self.state) if isinstance(part, Guard)]
        self._estimate: Callable[[], None] | None = None
        #: What `bind_choose` has returned.
        self.choose: Choose | None = None
        self._spread: Callable[[int, bool], bool] | None = None
        #: What `bind_learn` has returned for calls that hold the GIL.
        self.learn: Learn | None = None
        self._learn_aside: Learn | None = None

    def bind_choose(self) -> Choose:
        """Return the call that takes a number, whether `allowed` applies, and a salt.

        It gives an arm, its chance and an id.
        """
        self.choose = self.choose or bind(_choose, self._pinned, 0, False, 0)
        return self.choose

    def bind_learn(self, aside: bool = False) -> Learn:
        """Return the call that takes a number, an arm, its chance and a reward.

        It gives whether more work is due. `aside` is for a thread that must not hold up others.
        """
        if aside:
            self._learn_aside = self._learn_aside or bind_unlocked(
                _learn, self._pinned, 0, 0, 0.0, 0.0
            )
            return self._learn_aside
        self.learn = self.learn or bind(_learn, self._pinned, 0, 0, 0.0, 0.0)
        return self.learn

    def rescued(self, attempt: Callable[[], bool]) -> None:
        """Rescue the state until an attempt succeeds."""
        done = False
        while not done:
            try:
                rescue(self.state)
            finally:  # Even if interrupted, since a solution left unused would answer another call.
                done = attempt()

    def spread(self, number: int, restricted: bool) -> Floats:
        """Return the chance of each entry of the menu. The next call overwrites it."""
        spread = self._spread = self._spread or bind(_spread, self._pinned, 0, False)
        if not spread(number, restricted):
            self.rescued(lambda: spread(number, restricted))
        return self.weights

    def estimate(self, level: float = 0.0) -> Floats:
        """Return each entry's reward as the `model` predicts it, within any declared range."""
        assert self.model is not None
        if self._estimate is None:
            given = _Predictor(self.model, self.context, self.allowed, self.weights)
            self._estimate = bind(_estimate, pin(given) if is_kernels(self.model) else given)
        self._estimate()
        return (self.weights + level).clip(*self.task.bounds or (-np.inf, np.inf))

    def shown(self) -> Floats:
        """Like `estimate`, for a round that allows every arm. The model knows the usual round."""
        levels = (part for part in parts(self.state) if isinstance(part, Levels))
        return self.estimate(sum(part.unrestricted() for part in levels))

    def filled(self) -> Floats:
        """Return the part of `context` that is in use."""
        count = self.context[self.task.features] if self.task.tokens else 0.0
        return self.context[: self.task.features + (1 + int(count) if count > 0 else 1)]

    def read_ticket(self, ticket: bytes) -> None:
        """Take a ticket's fields by name. Any that it lacks are NaN."""
        if ticket.startswith(self.header):
            self.ticket_bytes[:] = ticket.removeprefix(self.header)
            return
        given, blank = ticket_fields(ticket), np.float64(np.nan).tobytes()
        self.ticket_bytes[:] = b"".join(
            given[name] if len(given.get(name, b"")) == 8 * length > 0 else blank * length
            for name, length in self._fields.items()
        )

    def with_room(self, task: Task) -> "Runner":
        """Return a runner to take this one's place, for a task that differs only in its room."""
        return self.moved(Runner(self.policy, task, self.keys, outgrows=self), None)

    def moved(self, fresh: "Runner", kept: Ints | None, records: Sequence[Record] = ()) -> "Runner":
        """Give what this one has learnt to a fresh runner, with more features or other arms."""
        carry_over(self.state, fresh.state, kept, records)
        return fresh
