"""The contract between a started policy and the drivers that run it."""

from typing import Protocol

from regretless.base.arrays import Floats
from regretless.models.model import Model
from regretless.numerics.hooks import Hook
from regretless.spaces.space import Turn

#: Returned by `choose` in place of an arm: `rescue` the state, then ask again.
PENDING = -1


class State(Protocol):
    """The kernels of a started policy: methods of a named tuple of arrays.

    Only `learn` may change what has been learnt. That makes a state a function of its rewards in
    order of arrival, which is what lets it be restarted, shared and asked for probabilities.
    """

    def choose(self, turn: Turn) -> tuple[int, float]:
        """Return an arm and the chance of drawing it, or NaN where that is costly to know."""

    def spread(self, turn: Turn, out: Floats) -> bool:
        """Write the distribution that `choose` draws from. Return False to ask for a rescue."""

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        """Learn from a reward, higher being better. Return True if a refit or a rescue is due.

        Notes are NaN for a reward from an old log, which came with no ticket.
        """


class Modelled(Protocol):
    @property
    def model(self) -> Model: ...


#: States that decide by one model.
modelled = Hook[Modelled]()
