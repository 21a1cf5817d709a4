"""The contract between problems and the simulator."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from regretless.base.arrays import Floats
from regretless.base.settings import Settings
from regretless.models import Independent
from regretless.models.model import ModelClass
from regretless.numerics.random import Key
from regretless.spaces.space import Task


class World(Protocol):
    """The kernels of one run. Rewards here are already higher-is-better."""

    def begin(self, t: int, key: Key) -> Floats:
        """Start round t and return its context, which may be empty."""

    def pull(self, arm: int, point: Floats, key: Key) -> tuple[float, float]:
        """Return the action's reward, and how far its mean falls short of this round's best."""

    def hindsight(self, rounds: int) -> float:
        """Return how far the best fixed action has fallen short of each round's best."""


class Instance(NamedTuple):
    """One run of a problem. `truth` is the arms' mean rewards where they never change.

    `allowed` has rows of each arm's chance of being allowed, a row a round, which then repeat.
    """

    task: Task
    world: World
    truth: Floats | None = None
    allowed: Floats | None = None


Draw = Callable[[np.random.Generator], Instance]


class Problem(Settings):
    """Something to play. Each run may draw its own instance."""

    #: Whether a pull changes it, so that it cannot be asked what another arm would have paid.
    reacts: ClassVar[bool] = False

    @property
    def horizon(self) -> int | None:
        """The number of rounds to play by default."""
        return None

    @property
    def models(self) -> ModelClass | None:
        """The model class that holds the truth, or None if there is none to name."""
        return Independent()

    def instances(self, horizon: int) -> Draw:
        """Prepare what all runs share, and return the function that starts one run."""
        raise NotImplementedError

    def refuse_beyond_data(self, horizon: int) -> None:
        if self.horizon is not None and horizon > self.horizon:
            raise ValueError(
                f"the horizon is {horizon:,} rounds, but the data lasts only {self.horizon:,}"
            )
