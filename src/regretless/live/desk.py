"""Single calls into a policy's kernels, at the least cost from Python."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regretless.base.arrays import Bools, Floats
from regretless.models.model import Model
from regretless.numerics.jit import kernel, kernels, quick_entry
from regretless.numerics.pin import Pinned, unpin
from regretless.numerics.random import Key, split
from regretless.numerics.state import parts, zeros
from regretless.numerics.vectors import copy
from regretless.policies.policy import Policy, maintain
from regretless.spaces.space import Task, Turn


@kernels
class _Buffers(NamedTuple):
    state: Any
    key: Key
    context: Floats
    allowed: Bools
    point: Floats
    notes: Floats
    weights: Floats


@kernel
def _turn(b: _Buffers, id: int, restricted: bool) -> Turn:
    return Turn(split(b.key, id), b.context, b.allowed, restricted, b.point, b.notes)


@quick_entry
def _choose(address: Any, id: int, restricted: bool) -> Any:
    b = unpin(address)
    return b.state.choose(_turn(b, id, restricted))


@quick_entry
def _spread(address: Any, id: int, restricted: bool) -> Any:
    b = unpin(address)
    return b.state.spread(_turn(b, id, restricted), b.weights)


@quick_entry
def _learn(address: Any, id: int, arm: int, probability: float, reward: float) -> Any:
    b = unpin(address)
    return b.state.learn(_turn(b, id, False), arm, probability, reward)


@quick_entry
def _estimate(address: Any) -> None:
    b = unpin(address)
    copy(b.weights, b.state.model.estimate(_turn(b, 0, False)))


class Desk:
    """A started policy with the buffers that its kernels read and write.

    Fill `context` and `allowed` before choosing; `ticket` then holds the point and the notes.
    Each kernel is compiled when first needed.
    """

    def __init__(self, policy: Policy, task: Task, key: Key) -> None:
        self.state = policy.start(task)
        self.menu: Any = next(
            (part for part in parts(self.state) if hasattr(part, "volumes")), None
        )
        dimension = task.space.dimension
        self.context = np.full(task.features, np.nan)
        self.allowed = np.ones(task.space.size, np.bool_)
        self.ticket: Floats = zeros(dimension + policy.notes(task))
        self.point = self.ticket[:dimension]
        self.weights: Floats = zeros(task.space.size or len(getattr(self.menu, "volumes", ())))
        shared = self.context, self.allowed, self.point, self.ticket[dimension:], self.weights
        self._pinned = Pinned(_Buffers(self.state, np.uint64(key), *shared), self.state)  # type: ignore[arg-type]

    @cached_property
    def choose(self) -> Callable[[int, bool], tuple[int, float]]:
        return self._pinned.bind(_choose, 0, False)

    @cached_property
    def learn(self) -> Callable[[int, int, float, float], bool]:
        return self._pinned.bind(_learn, 0, 0, 0.0, 0.0)

    @cached_property
    def _spread(self) -> Callable[[int, bool], bool]:
        return self._pinned.bind(_spread, 0, False)

    def spread(self, id: int, restricted: bool) -> Floats:
        """Return the chance of each entry of the menu. The next call overwrites it."""
        while not self._spread(id, restricted):
            maintain(self.state)
        return self.weights

    def estimate(self) -> Floats | None:
        """Return each entry's predicted reward, if the policy has a model that predicts."""
        model = type(getattr(self.state, "model", None))
        if getattr(model, "estimate", Model.estimate) is Model.estimate:
            return None
        self._pinned.bind(_estimate)()
        return self.weights
