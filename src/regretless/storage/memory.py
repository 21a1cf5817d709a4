"""The event log of an agent that lives in memory.

CPython raises an interrupt only at a call or at the end of a loop's body. So each write here ends
in a run of statements whose only call, if any, comes last.
"""

import collections
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Self

from regretless.base.packing import Pieces
from regretless.storage import event_log
from regretless.storage.event_log import Origin, Tally
from regretless.storage.ids import number_of
from regretless.storage.records import REWARD, Entry, Event


class MemoryLog:
    """Keeps open decisions and recent outcomes. With a snapshot, it also keeps the events since."""

    def __init__(self, timed: bool, tally: Tally | None = None) -> None:
        tally = tally or Tally(0, 0, 0, [], [{}, {}])
        self.decisions, self._counted, self._forgotten = tally[:3]
        self._open = {entry.decision.id: entry for entry in tally.open}
        self._older, self._recent = tally.recent
        self.latest = max((entry.time for entry in tally.open), default=0.0)
        self.find = self._open.get
        self.shared = self.replays = self.busy = False
        self._timed = timed
        self._head, self._window_ends = 0, event_log.WINDOW - len(self._recent)
        self._events: list[Event] = []
        self._last: Entry | None = None
        self._snapshot = 0, b""
        # A dict is slow to give its first key after many deletions, so ids are queued on demand.
        self._queue: collections.deque[int] = collections.deque()
        self._ahead: collections.deque[Entry] = collections.deque()

    def head(self) -> int:
        return self._head

    def origin(self) -> Origin:
        return Origin(None, None, self._snapshot[1], self._head)

    def events(self, after: int) -> Sequence[Event]:
        if self._last is not None:
            return [Event(REWARD, self._last, self._recent[self._last.decision.id])][
                : self._head - after
            ]
        return self._events[len(self._events) - (self._head - after) :]

    def waiting(self) -> int:
        return len(self._open)

    def oldest(self, count: int) -> list[Entry]:
        queue = self._queue
        while queue and queue[0] not in self._open:
            queue.popleft()
        if not queue or count >= len(self._open):
            queue = self._queue = collections.deque(self._open)
        return list(itertools.islice(filter(None, map(self.find, queue)), count))

    def still_open(self, first: int, stop: int, position: int) -> list[Entry]:
        ahead = self._ahead
        while ahead and ahead[0].number < first:
            ahead.popleft()
        known = ahead[-1].number if ahead else first - 1
        newer = itertools.takewhile(lambda e: e.number > known, reversed(self._open.values()))
        ahead += list(newer)[::-1]
        found = itertools.takewhile(lambda entry: entry.number < stop, ahead)
        return [entry for entry in found if entry.decision.id in self._open]

    def outcome(self, id: int) -> float | None:
        for outcomes in (self._recent, self._older):
            if id in outcomes:
                return outcomes[id]
        if 0 <= id < self._counted or (0 <= id < 2**53 and number_of(id) < self._forgotten):
            return None
        raise KeyError(id)

    def add(self, entry: Entry) -> bool:
        if self._timed:
            entry.time = self.latest = time.time()
        self._open[entry.decision.id] = entry
        self.decisions += 1
        return True

    def add_all(self, make: Callable[[int], list[Entry]]) -> list[Entry]:
        entries, now = make(self.decisions), time.time()
        for entry in entries:
            entry.time = now
        new, decisions = {e.decision.id: e for e in entries}, self.decisions + len(entries)
        self.decisions, self.latest = decisions, now
        self._open |= new
        return entries

    def reward(self, entry: Entry, value: float) -> bool:
        if self.replays or self._head >= self._window_ends:
            return self.extend([Event(REWARD, entry, value)], 0) > 0
        id = entry.decision.id
        del self._open[id]
        self._recent[id] = value
        self._last = entry
        self._head += 1
        return True

    def extend(self, events: list[Event], seen: int, wait: bool = True) -> int:
        closed = {
            event.entry.decision.id: event.reward if event.kind == REWARD else None
            for event in events
            if event.entry is not None
        }
        if not closed.keys() <= self._open.keys():
            return 0
        if len(self._recent) >= event_log.WINDOW:
            forgotten = self.decisions if self._older else self._forgotten
            self._older, self._recent, self._forgotten = self._recent, {}, forgotten
        head, removals = self._head + len(events), map(self._open.pop, closed)
        room = event_log.WINDOW - len(self._recent) - len(closed)
        if not self.replays:
            self._events = []
        self._events += events
        self._head, self._last, self._window_ends = head, None, head + room
        self._recent |= closed
        collections.deque(removals, 0)
        return head

    def turn_back(self, now: float, wait: bool = True) -> None:
        for entry in self._open.values():
            entry.time = min(entry.time, now)
        self.latest = now

    def upgrade(self, revisions: dict[str, int]) -> bool:
        return False

    def snapshot_position(self) -> int:
        return self._snapshot[0]

    def has_dropped_refits(self, after: int) -> bool:
        return False

    def shelf(self) -> Self:
        return self

    def refit_shelf(self) -> None:
        return None

    def twin(self) -> None:
        return None

    def tally(self) -> Tally:
        counts = self.decisions, self._counted, self._forgotten
        return Tally(*counts, list(self._open.values()), [self._older, self._recent])

    def close(self) -> None:
        """There is nothing to release."""

    def keep_snapshot(self, position: int, pieces: Pieces) -> None:
        """With no pieces, stop keeping events, which could only pile up."""
        snapshot, events = (position, b"".join(pieces)), list(self.events(position))
        self._snapshot, self._events, self.replays = snapshot, events, bool(pieces)
