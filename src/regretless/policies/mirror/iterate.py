"""What the parts of a mirror-descent policy read and write."""

from collections.abc import Callable
from typing import NamedTuple, Self

from regretless.base.settings import register
from regretless.numerics.jit import C, kernels_like
from regretless.numerics.random import Key
from regretless.numerics.state import PerArm, Scalars, Scratch


class Progress(Scalars):
    """`shift` is the normalising constant. `anchor` is the last arm played in the minority.

    `usual` is a moving average of the losses.
    """

    rounds: int = 0
    epoch: int = 0
    anchor: int = -1
    anchor_loss: float = 0.0
    shift: float = 0.0
    rate: float = 0.0
    total_energy: float = 0.0
    usual: float = 0.5


class Iterate(NamedTuple):
    """The arrays of optimistic mirror descent. Losses are in [0, 1].

    The iterate is kept in the dual: `weights` minimises <w, dual + prediction> plus the
    regulariser. At a fixed rate that equals the papers' two mirror steps.

    `energy` holds sums of squared errors and `memory` holds past losses. Both are rescaled, like
    the dual and the prediction, when a learnt reward window moves.
    """

    dual: PerArm
    prediction: PerArm
    inverse_rates: PerArm
    weights: PerArm
    pulls: PerArm
    energy: PerArm
    memory: PerArm
    minority: PerArm
    v: Progress
    costs: Scratch
    tilted: Scratch


class Feedback(NamedTuple):
    """One loss. `error` is the loss less the estimator's baseline for that arm."""

    arm: int
    loss: float
    error: float
    probability: float
    explored: bool
    key: Key


class Role:
    """The default methods of the parts that play one role."""

    def start(self, arms: int) -> Self:
        """Return the part with any state of its own filled in. Runs in Python."""
        return self


#: The role of each class of part.
ROLES: dict[type, type[Role]] = {}


def part(role: type[Role]) -> Callable[[C], C]:
    """Declare a named tuple of settings to be a part, with its role's default methods."""

    def decorate(cls: C) -> C:
        register(cls)
        ROLES[cls] = role
        return kernels_like(role)(cls)

    return decorate
