"""What an agent hands out, and what it keeps until the reward comes."""

from typing import Any, Literal

import msgspec

#: What became of a reward.
Outcome = Literal["learnt", "repeated", "expired"]


class Decision(msgspec.Struct, frozen=True, gc=False):
    """An action to take. Pass the decision, or its `id`, to `learn`.

    `probability` is the true chance of drawing that action, after any floor and allowed set: a
    mass or a density, as `measure` says. It is None only where it is costly and was not asked
    for. `full_support` says whether every allowed action had a chance. `allowed` is None if all
    actions were.
    """

    id: int
    action: Any
    probability: float | None
    measure: str = "mass"
    full_support: bool = False
    allowed: tuple[Any, ...] | None = None


#: An open decision: the decision, its context, and the point and notes of its ticket as bytes.
Open = tuple[Decision, Any, bytes]
