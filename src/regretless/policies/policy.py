"""The contract between policies and the drivers that run them."""

from collections.abc import Callable
from typing import Any, Self

from regretless.base.arrays import Floats
from regretless.base.settings import Settings
from regretless.numerics.state import parts
from regretless.spaces.space import Task, Turn

#: Returned by `choose` in place of an arm: run `maintain`, then ask again.
PENDING = -1


class Policy(Settings):
    """The settings of a way to choose actions. `start` returns the state that does the work."""

    def resolve(self, task: Task) -> Self:
        """Return the policy with the settings that depend on the task filled in."""
        return self

    def start(self, task: Task) -> Any:
        """Return a fresh `State`, or raise ValueError if the policy does not suit the task."""
        raise NotImplementedError

    def notes(self, task: Task) -> int:
        """Return how many numbers `choose` leaves in the ticket's notes."""
        return 0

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

    def needs_for_theory(self, task: Task, *names: str) -> list[Any]:
        """Return the named settings, refusing to go on without them and a reward range."""
        missing = [name for name in names if getattr(self, name) is None]
        if task.reward_range is None:
            missing.append("reward_range")
        if missing:
            raise ValueError(
                f"{type(self).__name__}(tuning='theory') also needs: {', '.join(missing)}"
            )
        return [getattr(self, name) for name in names]


class State:
    """The kernels of a started policy: methods of a named tuple of arrays.

    Only `learn` may change what has been learnt. That makes a state a function of its rewards in
    order of arrival, which is what lets it be restarted, shared and asked for probabilities.
    """

    def choose(self, turn: Turn) -> tuple[int, float]:
        """Return an arm and the chance of drawing it, or NaN where that is costly to know."""
        raise NotImplementedError

    def spread(self, turn: Turn, out: Floats) -> bool:
        """Write the distribution that `choose` draws from. Return False to ask for `maintain`."""
        raise NotImplementedError

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        """Learn from a reward, higher being better. Return True to ask for `maintain`.

        Notes are NaN for a reward from an old log, which came with no ticket.
        """
        raise NotImplementedError


def maintain(state: Any) -> None:
    """Do the rare work that a kernel asked for, in Python: refits, or a general LP solver."""
    for part in parts(state):
        if hasattr(part, "maintain"):
            part.maintain()


def reporter(state: Any) -> Callable[[Floats | None], dict[str, float]]:
    """Return a function from the arms' true means, if known, to what the state says of its run."""
    reporting = [part for part in parts(state) if hasattr(part, "report")]
    return lambda truth: {k: v for part in reporting for k, v in part.report(truth).items()}
