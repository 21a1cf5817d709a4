"""What a model class offers the rules that choose actions."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from regretless.base.arrays import Floats
from regretless.base.settings import Settings
from regretless.spaces.space import Task, Turn


@dataclass(frozen=True)
class Use:
    """The rule that a model is started for, with the settings that shape its confidence."""

    rule: str
    theory: bool = False
    delta: float = 0.05
    exploration: float | None = None
    horizon: int | None = None


class ModelClass(Settings):
    """A set of reward functions, with a way to estimate which of them is the truth."""

    rules: ClassVar[tuple[str, ...]] = ("EpsilonGreedy", "UCB", "Thompson", "SquareCB", "E2D")

    def start(self, task: Task, use: Use) -> Any:
        """Return a fresh `Model`, or raise ValueError if the class does not suit the task."""
        raise NotImplementedError

    def resolve(self, task: Task) -> Self:
        """Return the class with the settings that depend on the task filled in."""
        return self

    def samples_every_arm(self, task: Task) -> bool:
        """Return whether posterior sampling gives every action a chance."""
        return True

    def offers_every_arm(self, task: Task) -> bool:
        """Return whether inverse gap weighting spreads over all actions, not a shortlist."""
        return True

    def estimation_error(self, task: Task, horizon: int, delta: float) -> float:
        """Return the order of the oracle's total squared error, for rewards in [0, 1]."""
        raise ValueError(f"{self} has no guarantee to tune by; leave out tuning='theory'")


class Model:
    """The kernels of a started model class. It needs only those that its rules call.

    Scores are scratch arrays with an entry for each arm on offer, which the caller may overwrite.
    A model also has a `scale` (the rewards' `Scale`) and a `menu` (what it offers).
    """

    menu: Any

    def estimate(self, turn: Turn) -> Floats:
        """Return the predicted rewards."""
        raise NotImplementedError

    def upper(self, turn: Turn) -> Floats:
        """Return upper confidence bounds."""
        raise NotImplementedError

    def sample(self, turn: Turn) -> Floats:
        """Return the rewards under one draw from the posterior."""
        raise NotImplementedError

    def odds(self, turn: Turn, out: Floats) -> None:
        """Write each allowed arm's chance of being the best under `sample`."""
        raise NotImplementedError

    def hopeful(self, turn: Turn, optimism: float) -> Floats:
        """Return the scores for inverse gap weighting, with a share of the default optimism."""
        return self.estimate(turn)

    def greed(self, arms: int) -> float:
        """Return the default gamma for inverse gap weighting."""
        raise NotImplementedError

    def smoothing(self) -> float:
        """Return the least share of a box over which its play is spread by default."""
        return float(self.menu.finest())

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        """Learn from a reward. Return True if `maintain` must run before the next call."""
        raise NotImplementedError
