"""The settings of a way to choose actions."""

from regretless.base.settings import Algorithm
from regretless.policies.mixing import with_floor
from regretless.policies.state import State
from regretless.spaces.space import Task


class Policy(Algorithm):
    """Settings, whose `start` returns the state that does the work."""

    def resolve(self, task: Task) -> "Policy":
        """Return the policy with the settings that depend on the task filled in."""
        return self

    def start(self, task: Task) -> State:
        """Return a fresh state, or raise ValueError if the policy does not suit the task."""
        raise NotImplementedError

    def begin(self, task: Task) -> State:
        """Return the state that drivers run: that of `start`, under the task's floor."""
        return with_floor(self.start(task), task)

    def amends(self, task: Task) -> bool:
        """Return whether `learn` can take corrections, as `Turn` describes them."""
        return False

    def notes(self, task: Task) -> dict[str, int]:
        """Return what `choose` leaves in the ticket's notes, in order: names and their lengths."""
        return {}

    def reads_contexts(self, task: Task) -> bool:
        """Return whether contexts would make any difference."""
        return False

    def is_sparse(self, task: Task) -> bool:
        """Return whether its model class is, as `ModelClass` describes."""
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
