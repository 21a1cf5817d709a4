"""What an agent hands out, and what its log holds."""

from typing import Any, Literal, NamedTuple

import msgspec

from regretless.base.packing import Content
from regretless.features.encoder import Context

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


class Entry(msgspec.Struct, gc=False):
    """A decision with what learning from it needs. `number` counts decisions, and keys the draw."""

    decision: Decision
    number: int
    context: Context
    ticket: bytes
    time: float = 0.0


#: The kinds of event. The first three close a decision, and each decision is closed at most once.
REWARD, EXPIRY, DEFAULT, CHANGE, UPGRADE, CREATION = range(6)


class Event(msgspec.Struct, gc=False):
    """A `change` lists the actions, or holds rows of an old log."""

    kind: int
    entry: Entry | None = None
    reward: float | None = None
    change: Content | None = None


class TimeOut(NamedTuple):
    """What becomes of a decision that gets no reward."""

    seconds: float | None
    reward: float | None

    @property
    def kind(self) -> int:
        return EXPIRY if self.reward is None else DEFAULT

    def cutoff(self, now: float) -> float:
        """Return the time up to which open decisions have timed out."""
        return now - self.seconds if self.seconds else float("-inf")


def ticket_header(fields: dict[str, int]) -> bytes:
    """Return what precedes a ticket's doubles: the names and lengths of its fields."""
    header = ",".join(f"{name}:{length}" for name, length in fields.items() if length)
    return f"{header};".encode() if header else b""


def ticket_fields(ticket: bytes) -> dict[str, bytes]:
    header, _, numbers = ticket.partition(b";")
    fields = {}
    for name, length in (field.split(":") for field in header.decode().split(",") if field):
        fields[name], numbers = numbers[: 8 * int(length)], numbers[8 * int(length) :]
    return fields
