"""What the ledger needs of a place that keeps decisions and events.

A log applies no rules. It numbers decisions, orders events, lets a decision be closed only once,
and makes each write whole or absent, whatever interrupts it.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from regretless.base.packing import Content, Pieces
from regretless.storage.records import Entry, Event

#: Recent outcomes that an agent in memory remembers, at the least.
WINDOW = 100_000


class Rewritten(OSError):
    """The log is not the one that was read so far: it has been restored or replaced."""

    def __str__(self) -> str:
        return "the store was restored or replaced during this call; try again"


class Tally(NamedTuple):
    """What it takes to carry on in memory.

    `recent` holds two generations of outcomes by id: a reward, or None for a time-out. Those of
    the first `forgotten` decisions may be missing. The first `counted` have their numbers as ids.
    """

    decisions: int
    counted: int
    forgotten: int
    open: list[Entry]
    recent: list[dict[int, float | None]]


class Origin(NamedTuple):
    """Where to start replaying, which without a `snapshot` is the beginning.

    A log that no other agent can write has no `settings` or `revisions`.
    """

    settings: Content | None
    revisions: dict[str, int] | None
    snapshot: bytes | memoryview
    #: The last position at the time that those revisions were read.
    head: int


class Shelf(Protocol):
    """Takes snapshots. Each shelf may be used on a thread of its own."""

    def keep_snapshot(self, position: int, pieces: Pieces) -> None: ...

    def close(self) -> None: ...


class RefitShelf(Shelf, Protocol):
    """Also holds finished refits, for a log that several agents share."""

    def refit(self, rewards: int) -> bytes | memoryview:
        """Return the refit that fell due after so many rewards, or nothing if none was kept."""

    def keep_refit(self, position: int, rewards: int, pieces: Pieces) -> None: ...

    def lease(self, rewards: int, patience: float) -> AbstractContextManager[object]:
        """Wait up to so many seconds for the turn to do that refit. It ends with its process."""


class EventLog(Protocol):
    #: Whether other agents may write to it. Its ids are then secret, and its probabilities exact.
    shared: bool
    #: Whether `origin` and `events` can rebuild a learner.
    replays: bool
    #: Whether the last `head` found that another writer had been at work.
    busy: bool
    #: As of the last `head` or write: the decisions made, and the time of the latest.
    decisions: int
    latest: float

    def head(self) -> int:
        """Return the last event's position. Raises `Rewritten`, as batches do, until `origin`."""

    def origin(self) -> Origin: ...

    def events(self, after: int) -> Iterable[Event]:
        """Return the next few events. A log that does not replay has its last write's."""

    def waiting(self) -> int:
        """Return how many decisions are open."""

    def oldest(self, count: int) -> list[Entry]:
        """Return up to so many decisions that were open at the last `head`, oldest first."""

    def still_open(self, first: int, stop: int, position: int, /) -> list[Entry]:
        """Return the decisions with these numbers that were open after an event's whole write.

        A log that is not shared is asked only about its last write, and `first` never falls.
        """

    def find(self, id: int, /) -> Entry | None:
        """Return an open decision. It may just have been closed, which a write finds out."""

    def outcome(self, id: int) -> float | None:
        """Return a closed decision's reward, or None if it timed out. Raise KeyError if unknown."""

    def add(self, entry: Entry) -> bool:
        """Add a decision, unless there has been another writer since `head`. Return which."""

    def add_all(self, make: Callable[[int], list[Entry]]) -> list[Entry]:
        """Add the decisions that `make` numbers from its argument on. It may be called again."""

    def reward(self, entry: Entry, value: float) -> bool:
        """Close an open decision. Like `add`, it may decline, and `extend` must then be used."""

    def extend(self, events: list[Event], seen: int, wait: bool = True) -> int:
        """Append events, and return the last one's position, or 0 if a decision is not open.

        A change is refused if there has been another since position `seen`. Without `wait`,
        raise BlockingIOError if another writer is at work.
        """

    def turn_back(self, now: float, wait: bool = True) -> None:
        """Give this time to the open decisions whose own lies after it."""

    def upgrade(self, revisions: dict[str, int]) -> bool:
        """Record that the algorithms have these revisions from here on. Return if it can."""

    def snapshot_position(self) -> int: ...

    def has_dropped_refits(self, after: int) -> bool:
        """Return whether it is better to start from `origin` than to replay from here."""

    def shelf(self) -> Shelf: ...

    def refit_shelf(self) -> RefitShelf | None:
        """Return None if there is nobody to share refits with."""

    def twin(self) -> "EventLog | None":
        """Return the same log for another thread, if it can be shared."""

    def tally(self) -> Tally: ...

    def close(self) -> None:
        """Release files. They are reopened on the next call."""
