"""What the parts of a mirror-descent policy read and write."""

from collections.abc import Callable
from typing import NamedTuple

from regretless.base.settings import register
from regretless.numerics.jit import C, kernels_like
from regretless.numerics.random import Key
from regretless.numerics.state import PerArm, Scratch, Vars


class Iterate(NamedTuple):
    """The arrays of optimistic mirror descent. Losses are in [0, 1].

    The iterate is kept in the dual: `weights` minimises <w, dual + prediction> plus the
    regulariser. At a fixed rate that equals the papers' two mirror steps.

    `energy` holds sums of squared errors and `memory` holds past losses. Both are rescaled, like
    the dual and the prediction, when a learnt reward window moves.

    `v` has `rounds`, `epoch`, `shift` (the normalising constant), `rate`, `total_energy`, and
    `anchor` with `anchor_loss`: the last arm that was played while in the `minority`.
    """

    dual: PerArm
    prediction: PerArm
    inverse_rates: PerArm
    weights: PerArm
    pulls: PerArm
    energy: PerArm
    memory: PerArm
    minority: PerArm
    v: Vars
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


def part(role: type) -> Callable[[C], C]:
    """Declare a named tuple of settings to be a part, with its role's default methods."""

    def decorate(cls: C) -> C:
        register(cls)
        cls.role = role  # type: ignore[attr-defined]
        return kernels_like(role)(cls)

    return decorate
