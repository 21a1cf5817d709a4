"""Single calls into a policy's kernels, at the least cost from Python."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.base.arrays import Bools, Floats, Ints
from regretless.models.model import Predicts, predicts
from regretless.numerics.hooks import carry_over, rescue
from regretless.numerics.jit import kernel, kernels, quick_entry
from regretless.numerics.pin import Pinned, unpin
from regretless.numerics.random import split
from regretless.numerics.state import buffers, parts, zeros
from regretless.numerics.vectors import copy
from regretless.policies.policy import Modelled, Policy, State, modelled
from regretless.spaces.cells import CellMenu
from regretless.spaces.route_menu import RouteMenu
from regretless.spaces.space import Task, Turn
from regretless.storage.ids import make_id
from regretless.storage.records import ticket_fields, ticket_header

#: The keys of an agent's random streams, by purpose. All its runners share them.
Keys = NDArray[np.uint64]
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


@kernel
def _turn(b: _Buffers, number: int, restricted: bool) -> Turn:
    return Turn(split(b.keys[0], number), b.context, b.allowed, restricted, b.point, b.notes)


@quick_entry
def _choose(address: _Buffers, number: int, restricted: bool, salt: int) -> tuple[int, float, int]:
    b = unpin(address)
    arm, probability = b.state.choose(_turn(b, number, restricted))
    noise = split(split(salt ^ int(np.float64(probability).view(np.int64)), number), arm)
    return arm, probability, make_id(number, int(np.int64(noise >> 1)))


@quick_entry
def _spread(address: _Buffers, number: int, restricted: bool) -> bool:
    b = unpin(address)
    return b.state.spread(_turn(b, number, restricted), b.weights)


@quick_entry
def _learn(address: _Buffers, number: int, arm: int, probability: float, reward: float) -> bool:
    b = unpin(address)
    return b.state.learn(_turn(b, number, False), arm, probability, reward)


@quick_entry
def _estimate(address: _Buffers) -> None:
    b = unpin(address)
    copy(b.weights, b.state.model.estimate(_turn(b, 0, False)))  # type: ignore[attr-defined]


class Runner:
    """A started policy with the buffers that its kernels read and write.

    Fill `context` and `allowed` before choosing; `ticket` then holds the point and the notes.
    Each kernel is compiled when first needed. A compiled one cannot be interrupted, but a state
    in plain Python is `torn` if its `learn` did not return.
    """

    def __init__(self, policy: Policy, task: Task, keys: Keys) -> None:
        self.policy, self.task, self.keys, self.state = policy, task, keys, policy.start(task)
        menus = (part for part in parts(self.state) if isinstance(part, CellMenu | RouteMenu))
        self.menu = next(menus, None)
        dimension = task.space.dimension
        self._fields = {"point": dimension} | policy.notes(task)
        self.header = ticket_header(self._fields)
        self.context = np.full(task.features, np.nan)
        self.allowed = np.ones(task.space.size, np.bool_)
        self.ticket: Floats = zeros(sum(self._fields.values()))
        self._bytes = self.ticket.view(np.uint8).data
        self.point = self.ticket[:dimension]
        self.weights: Floats = zeros(len(self.menu.volumes) if self.menu else task.space.size)
        shared = self.context, self.allowed, self.point, self.ticket[dimension:], self.weights
        self._pinned = Pinned(_Buffers(self.state, keys, *shared), self.state)
        self.compiled, self.torn = self._pinned.compiled, False

    @cached_property
    def is_small(self) -> bool:
        return sum(array.nbytes for array in buffers(self.state)) <= _SMALL_BYTES

    @cached_property
    def choose(self) -> Callable[[int, bool, int], tuple[int, float, int]]:
        """From a number, whether `allowed` applies and a salt, to an arm, its chance and an id."""
        return self._pinned.bind(_choose, 0, False, 0)

    @cached_property
    def learn(self) -> Learn:
        """Takes a number, an arm, its chance and a reward. Gives whether more work is due."""
        learn: Learn = self._pinned.bind(_learn, 0, 0, 0.0, 0.0)

        def watched(number: int, arm: int, probability: float, reward: float) -> bool:
            due = learn(number, arm, probability, reward)
            self.torn = False
            return due

        return learn if self.compiled else watched

    @cached_property
    def learn_aside(self) -> Learn:
        """Like `learn`, for a thread that must not hold up the others."""
        if not self.compiled:
            return self.learn
        return self._pinned.bind_unlocked(_learn, 0, 0, 0.0, 0.0)

    @cached_property
    def _spread(self) -> Callable[[int, bool], bool]:
        return self._pinned.bind(_spread, 0, False)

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
        if not self._spread(number, restricted):
            self.rescued(lambda: self._spread(number, restricted))
        return self.weights

    @cached_property
    def model(self) -> Predicts | None:
        state: Modelled | None = modelled.of(self.state)
        return None if state is None else predicts.of(state.model)

    def estimate(self) -> Floats:
        """Return each entry's reward as the `model` predicts it."""
        self._pinned.bind(_estimate)()
        return self.weights

    def write_ticket(self) -> bytes:
        return self.header + self._bytes

    def read_ticket(self, ticket: bytes) -> None:
        """Take a ticket's fields by name. Any that it lacks are NaN."""
        if ticket.startswith(self.header):
            self._bytes[:] = ticket[len(self.header) :]
            return
        given, blank = ticket_fields(ticket), np.float64(np.nan).tobytes()
        self._bytes[:] = b"".join(
            given[name] if len(given.get(name, b"")) == 8 * length > 0 else blank * length
            for name, length in self._fields.items()
        )

    def moved(self, fresh: "Runner", kept: Ints | None) -> "Runner":
        """Give what this one has learnt to a fresh runner, with more features or other arms."""
        carry_over(self.state, fresh.state, kept)
        return fresh
