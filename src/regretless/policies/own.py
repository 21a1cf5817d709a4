"""A user's own policy in plain Python, adapted to the kernel contract."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.hooks import adopts, exports
from regretless.numerics.random import Key, generator
from regretless.numerics.state import Unsaved
from regretless.policies.policy import Policy
from regretless.spaces.space import Space, Task, Turn

NOTE_SIZE = 8


class Ticket(NamedTuple):
    """What a policy's `choose` returns, and what its `learn` later gets back.

    `action` is an arm's index, or a point in a continuous space. `probability` is the chance (or
    density) of that action, or None if unknown. `note` is a tuple of up to eight numbers that
    `learn` needs from the moment of choosing. The driver fills in `context`.
    """

    action: Any
    probability: float | None = None
    note: tuple[float, ...] = ()
    context: Floats | None = None


class Own(Policy):
    """Any object with `start`, `choose` and `learn`."""

    policy: Any

    def __repr__(self) -> str:
        return f"{type(self.policy).__name__}()"

    def start(self, task: Task) -> "OwnState":
        return OwnState(self.policy, task.space, [self.policy.start(task.space)], generator())

    def notes(self, task: Task) -> dict[str, int]:
        return {"length": 1, "note": NOTE_SIZE}

    def reads_contexts(self, task: Task) -> bool:
        return True

    def covers(self, task: Task) -> bool:
        return bool(getattr(self.policy, "full_support", False))


def is_policy(candidate: object) -> bool:
    return all(callable(getattr(candidate, name, None)) for name in ("start", "choose", "learn"))


def as_policy(policy: object) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, type):
        raise TypeError(f"give a policy, not its class: {policy.__name__}()")
    if not is_policy(policy):
        raise TypeError(
            f"{policy!r} is not a policy; use one such as rl.Auto(), or an object with "
            "start, choose and learn methods"
        )
    return Own(policy)


class OwnState(NamedTuple):
    """`held` is a list of one, so that a restored state can replace the user's."""

    policy: Unsaved[Any]
    space: Space
    held: list[object]
    rng: Callable[[Key], np.random.Generator]

    def _inputs(self, turn: Turn) -> tuple[object, Floats | None, Ints | None]:
        allowed = None
        if self.space.size:
            everything = np.arange(self.space.size)
            allowed = everything[turn.allowed] if turn.restricted else everything
        return self.held[0], turn.context.copy() if len(turn.context) else None, allowed

    def choose(self, turn: Turn) -> tuple[int, float]:
        ticket = self.policy.choose(*self._inputs(turn), self.rng(turn.key))
        name = f"{type(self.policy).__name__}.choose"
        if not isinstance(ticket, Ticket):
            raise TypeError(f"{name} must return rl.Ticket(action, probability), not {ticket!r}")
        arm, probability = ticket.action, ticket.probability
        if not self.space.size:
            arm, turn.point[:] = self.space.locate(ticket.action)
        elif not (isinstance(arm, int | np.integer) and 0 <= arm < self.space.size):
            raise ValueError(f"{name} chose {arm!r}; arms are numbered 0 to {self.space.size - 1}")
        elif not turn.allows(int(arm)):
            raise ValueError(f"{name} chose arm {arm}, which is not among those allowed")
        most = 1 + 1e-9 if self.space.measure == "mass" else math.inf
        if probability is not None and not 0 < probability <= most:
            raise ValueError(f"{name} gave the probability {probability}; it must be in (0, 1]")
        if not isinstance(ticket.note, tuple) or len(ticket.note) > NOTE_SIZE:
            raise ValueError(f"{name}: a note is a tuple of at most {NOTE_SIZE} numbers")
        turn.notes[: 1 + len(ticket.note)] = len(ticket.note), *ticket.note
        return int(arm), math.nan if probability is None else float(probability)

    def spread(self, turn: Turn, out: Floats) -> bool:
        if not hasattr(self.policy, "probabilities"):
            raise TypeError(
                f"this needs {type(self.policy).__name__}.probabilities(state, context, allowed), "
                "returning a chance for each arm"
            )
        out[:] = self.policy.probabilities(*self._inputs(turn))
        return True

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        length = 0 if math.isnan(turn.notes[0]) else int(turn.notes[0])
        ticket = Ticket(
            int(arm) if self.space.size else self.space.action(arm, turn.point),
            None if math.isnan(probability) else float(probability),
            tuple(turn.notes[1 : 1 + length].tolist()),
            turn.context.copy() if len(turn.context) else None,
        )
        self.policy.learn(self.held[0], ticket, float(reward))
        return False

    def export(self) -> object:
        state = self.held[0]
        if not isinstance(state, Mapping | np.ndarray | None):
            raise TypeError(
                f"to be saved, the state of {type(self.policy).__name__} must be an array or a "
                f"dict of arrays, numbers and strings, not {type(state).__name__}"
            )
        return state

    def restore(self, content: object) -> None:
        self.held[0] = content

    def adopt(self, old: "OwnState") -> None:
        if old.space != self.space:
            raise TypeError("actions cannot be added to or removed from a plain-Python policy")
        self.held[0] = old.held[0]


exports.add(OwnState)
adopts.add(OwnState)
