"""The contract between policies and the drivers that run them."""

from typing import Protocol, Self

from regretless.base.arrays import Floats
from regretless.base.settings import Algorithm
from regretless.models.model import Model
from regretless.numerics.hooks import Hook
from regretless.spaces.space import Task, Turn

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


class Policy(Algorithm):
    """The settings of a way to choose actions. `start` returns the state that does the work."""

    def resolve(self, task: Task) -> Self:
        """Return the policy with the settings that depend on the task filled in."""
        return self

    def start(self, task: Task) -> State:
        """Return a fresh state, or raise ValueError if the policy does not suit the task."""
        raise NotImplementedError

    def notes(self, task: Task) -> dict[str, int]:
        """Return what `choose` leaves in the ticket's notes, in order: names and their lengths."""
        return {}

    def reads_contexts(self, task: Task) -> bool:
        """Return whether contexts would make any difference."""
        return False

    def measure(self, task: Task) -> str:
        """Return whether its probabilities are a "mass" or a "density"."""
        return task.space.measure

    def covers(self, task: Task) -> bool:
        """Return whether every allowed action has a chance in every round."""
        return False

    def needs_arms(self, task: Task) -> int:
        """Return the number of arms, refusing other spaces."""
        if not task.space.size:
            raise ValueError(
                f"{type(self).__name__} needs a list of actions, not {type(task.space).__name__}. "
                "SquareCB, Thompson, UCB and E2D work on intervals, boxes and paths; "
                "Scrible works on convex bodies"
            )
        return task.space.size

    def needs_for_theory(self, task: Task, **settings: float | None) -> list[float]:
        """Return the settings' values, refusing to go on without them and a reward range."""
        missing = [name for name, value in settings.items() if value is None]
        if task.reward_range is None:
            missing.append("reward_range")
        if missing:
            raise ValueError(
                f"{type(self).__name__}(tuning='theory') also needs: {', '.join(missing)}"
            )
        return [value for value in settings.values() if value is not None]
