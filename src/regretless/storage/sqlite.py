"""The event log of an agent that lives in an SQLite file.

A write names the event that it follows. If that is no longer the last, or is gone, a constraint
refuses the write, so a single one needs no transaction around a read.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from regretless.base import background, packing
from regretless.base.packing import Content
from regretless.storage import event_log
from regretless.storage.cells import read_action, read_allowed, read_context, to_json
from regretless.storage.connections import create
from regretless.storage.database import Database, Found
from regretless.storage.event_log import Origin, Rewritten, Tally
from regretless.storage.ids import number_of
from regretless.storage.records import CHANGE, CREATION, REWARD, UPGRADE, Decision, Entry, Event
from regretless.storage.schema import SPAN
from regretless.storage.shelf import SqliteShelf

_FACTS = "action, vector, probability, density, full_support, allowed, context, ticket"
_ENTRY = f"d.key, id, d.time, {_FACTS}"
_JOINED = "decision_rows d LEFT JOIN event_rows e ON decision_key = d.key"
_HEAD = """SELECT e.key, e.stamp, e.closed, d.key, d.time,
        (SELECT stamp FROM event_rows WHERE key = ?2)
    FROM event_rows e
    LEFT JOIN decision_rows d ON d.key = (SELECT max(key) FROM decision_rows WHERE key < ?1)
    WHERE e.key = (SELECT max(key) FROM event_rows WHERE key < ?1)"""
_ADD = f"""INSERT INTO decision_rows (seen, key, id, time, {_FACTS})
    VALUES (?{", ?" * 11})"""
# The event must be the last, and the decision before this one must still be there.
_ADD_NEXT = f"""INSERT INTO decision_rows (seen, key, id, time, {_FACTS})
    VALUES ((SELECT CASE WHEN count(*) = 1 AND stamp = ?13 THEN key END FROM event_rows
            WHERE key BETWEEN ?1 AND ?1 + 1
            AND (?2 % {SPAN} = 0 OR EXISTS (SELECT 1 FROM decision_rows WHERE key = ?2 - 1))),
        {", ".join(f"?{place}" for place in range(2, 13))})"""
_APPEND = """INSERT INTO event_rows (key, stamp, kind, reward, change, closed, decision_key)
    VALUES (?1 + 1, ?2, ?4, ?7, ?8,
        (SELECT closed + (?4 < 3) FROM event_rows WHERE key = ?1 AND stamp = ?3),
        (SELECT key FROM decision_rows WHERE key = ?5 AND id = ?6))"""
_BATCH = 512
# So many of this process's own decisions are kept, to save reading them back.
_KEPT = 2048


class SqliteLog:
    """One agent's rows. `founding` is the settings and revisions with which to create the agent."""

    shared = replays = True

    def __init__(
        self,
        database: Database,
        name: str = "",
        founding: tuple[Content, dict[str, int]] | None = None,
    ) -> None:
        self.database, self._name, self._founding = database, name, founding
        self.decisions, self.latest, self.busy = 0, 0.0, True
        self._base = self._counted = self._closed = self._oldest = 0
        # The key and the stamp of the last event seen.
        self._mark = (0, 0)
        self._own: dict[int, Entry] = {}

    def _found(self, cursor: sqlite3.Cursor) -> None:
        assert self._founding is not None
        cursor.execute("BEGIN IMMEDIATE")
        settings, revisions = self._founding
        cursor.execute(
            """INSERT OR IGNORE INTO agents (number, name, settings, revisions)
            VALUES ((SELECT coalesce(max(number) + 1, 0) FROM agents), ?, ?, ?)""",
            (self._name, packing.pack(settings), to_json(revisions)),
        )
        if cursor.rowcount:
            cursor.execute(
                "INSERT INTO event_rows (key, stamp, closed, kind) VALUES (?, ?, 0, ?)",
                ((cursor.lastrowid or 0) * SPAN, time.time_ns(), CREATION),
            )

    def about(self) -> Origin:
        """Start afresh from the agent's row, and return all but a snapshot."""
        query = f"""SELECT key, stamp, counted, settings, revisions,
                (SELECT max(key) FROM event_rows WHERE key < (number + 1) * {SPAN})
            FROM agents JOIN event_rows ON key = number * {SPAN} WHERE name = ?"""
        with contextlib.suppress(Rewritten):
            self.database.check_file()
        if self._founding is not None:
            create(self.database.path)
            if not self.database.read(query, (self._name,)):
                self.database.write(self._found)
            self._founding = None
        if not (rows := self.database.read(query, (self._name,))):
            raise ValueError(f"{self.database.path} holds no agent yet")
        self._base, stamp, self._counted, settings, revisions, last = rows[0]
        self._mark, self._own, self._oldest = (self._base, stamp), {}, 0
        self.head()
        content = packing.unpack(settings, f"the settings in {self.database.path}")
        known = msgspec.json.decode(revisions, type=dict[str, int])
        return Origin(content, known, b"", last - self._base)

    def origin(self) -> Origin:
        about = self.about()
        self._oldest, snapshot = self._shelf(self.database).snapshot()
        self.head()
        return about._replace(snapshot=snapshot)

    def head(self) -> int:
        self.database.check_file()
        base, (key, stamp) = self._base, self._mark
        rows = self.database.read(_HEAD, (base + SPAN, key))
        if not rows or rows[0][5] != stamp:
            raise Rewritten
        key, stamp, self._closed, last, latest, _ = rows[0]
        made, latest = (0, 0.0) if last is None or last < base else (last + 1 - base, latest)
        self.busy = (key, made) != (self._mark[0], self.decisions)
        self._mark, self.decisions, self.latest = (key, stamp), made, latest
        return int(key) - base

    def _entry(self, row: Sequence[Any]) -> Entry:
        key, id, at, action, vector, probability, density, support, allowed, context, ticket = row
        measure = "density" if density else "mass"
        decision = Decision(
            id,
            read_action(action, vector),
            probability,
            measure,
            bool(support),
            read_allowed(allowed),
        )
        return Entry(decision, key - self._base, read_context(context), ticket, at)

    def events(self, after: int) -> Iterator[Event]:
        # The mark comes along, so that these are known to be of the same history.
        query = f"""SELECT kind, reward, change, {_ENTRY}
            FROM event_rows e LEFT JOIN decision_rows d ON d.key = decision_key
            WHERE e.key > ? AND e.key <= (SELECT key FROM event_rows WHERE key = ? AND stamp = ?)
            ORDER BY e.key LIMIT {_BATCH}"""
        rows = self.database.read(query, (self._base + after, *self._mark))
        if not rows:
            raise Rewritten
        return (
            Event(kind, self._entry(entry), reward)
            if change is None
            else Event(kind, change=packing.from_bytes(change))
            for kind, reward, change, *entry in rows
        )

    def waiting(self) -> int:
        return self.decisions - self._closed

    def oldest(self, count: int) -> list[Entry]:
        query = f"""SELECT {_ENTRY} FROM {_JOINED}
            WHERE d.key >= ? AND d.key < ? AND (e.key IS NULL OR e.key > ?)
            ORDER BY d.key LIMIT ?"""
        known, first = self.decisions, self._base + self._oldest
        rows = self.database.read(query, (first, self._base + known, self._mark[0], count))
        self._oldest = rows[0][0] - self._base if rows else known
        return list(map(self._entry, rows))

    def still_open(self, first: int, stop: int, position: int) -> list[Entry]:
        # The events of one write share a stamp.
        query = f"""SELECT {_ENTRY} FROM {_JOINED} WHERE d.key >= ?1 + ?2 AND d.key < ?1 + ?3
            AND (e.key IS NULL OR e.key > ?1 + ?4
                AND e.stamp != (SELECT stamp FROM event_rows WHERE key = ?1 + ?4))
            ORDER BY d.key"""
        return list(
            map(self._entry, self.database.read(query, (self._base, first, stop, position)))
        )

    def _look_up(self, columns: str, id: int) -> Found:
        if not 0 <= id < SPAN:
            return []
        keys = self._base + number_of(id), self._base + id if id < self._counted else None
        query = f"SELECT {columns} FROM {_JOINED} WHERE d.key IN (?, ?) AND id = ?"
        return self.database.read(query, (*keys, id))

    def find(self, id: int) -> Entry | None:
        if id in self._own:
            return self._own.pop(id)
        rows = self._look_up(f"kind, {_ENTRY}", id)
        return self._entry(rows[0][1:]) if rows and rows[0][0] is None else None

    def outcome(self, id: int) -> float | None:
        for kind, reward in self._look_up("kind, reward", id):
            return float(reward) if kind == REWARD else None
        raise KeyError(id)

    def _row(self, entry: Entry, seen: int, now: float) -> tuple[object, ...]:
        d, context = entry.decision, entry.context
        entry.time = now
        return (
            seen,
            self._base + entry.number,
            d.id,
            now,
            to_json(d.action),
            1 if type(d.action) is np.ndarray else 0,
            d.probability,
            1 if d.measure == "density" else 0,
            1 if d.full_support else 0,
            None if d.allowed is None else to_json(d.allowed),
            None if context is None else to_json(context),
            entry.ticket,
        )

    def _keep(self, entries: list[Entry]) -> None:
        if len(self._own) >= _KEPT:
            self._own = {}
        for entry in entries[:_KEPT]:
            self._own[entry.decision.id] = entry
        context = entries[0].context if entries else None
        self.database.wrote(
            1 + len(entries) * (3 + (0 if context is None else len(context))) // 150
        )

    def add(self, entry: Entry) -> bool:
        (key, stamp), now = self._mark, time.time()
        if not self.database.attempt(_ADD_NEXT, (*self._row(entry, key, now), stamp)):
            return False
        self.decisions, self.latest = entry.number + 1, now
        self._keep([entry])
        return True

    def add_all(self, make: Callable[[int], list[Entry]]) -> list[Entry]:
        def work(cursor: sqlite3.Cursor) -> list[Entry]:
            cursor.execute("BEGIN IMMEDIATE")
            mark = self._mark  # The decisions know nothing of later events, and nor will the next.
            self.head()
            self._mark, entries, now = mark, make(self.decisions), time.time()
            cursor.executemany(_ADD, [self._row(entry, mark[0], now) for entry in entries])
            return entries

        entries = self.database.write(work)
        self.decisions += len(entries)
        self._keep(entries)
        return entries

    def _insert(self, cursor: sqlite3.Cursor, events: list[Event]) -> tuple[int, int]:
        """Return the mark that holds once these are committed."""
        (key, before), stamp, rows = self._mark, time.time_ns(), []
        for event in events:
            entry, change = event.entry, event.change and packing.to_bytes(event.change)
            closes = (self._base + entry.number, entry.decision.id) if entry else (None, None)
            rows.append((key, stamp, before, event.kind, *closes, event.reward, change))
            key, before = key + 1, stamp
        cursor.executemany(_APPEND, rows)
        return key, before

    def reward(self, entry: Entry, value: float) -> bool:
        (key, before), stamp = self._mark, time.time_ns()
        row = key, stamp, before, REWARD, self._base + entry.number, entry.decision.id, value, None
        if not self.database.attempt(_APPEND, row):
            return False
        self._mark, self._closed = (key + 1, stamp), self._closed + 1
        self.database.wrote(2)
        return True

    def extend(self, events: list[Event], seen: int, wait: bool = True) -> int:
        def work(cursor: sqlite3.Cursor) -> tuple[int, int] | None:
            cursor.execute("BEGIN IMMEDIATE")
            self.head()
            if events[0].kind == CHANGE and self.changes(seen):
                return None
            return self._insert(cursor, events)

        try:  # A time-out that is lost just happens again.
            mark = self.database.write(work, events[0].kind in (REWARD, CHANGE), wait)
        except sqlite3.IntegrityError:
            return 0
        if mark is None:
            return 0
        self._mark = mark
        self.database.wrote(2 + len(events) // 50)
        self._closed += sum(event.entry is not None for event in events)
        return mark[0] - self._base

    def turn_back(self, now: float, wait: bool = True) -> None:
        query = "UPDATE decision_rows SET time = ?1 WHERE key >= ?2 AND key < ?3 AND time > ?1 + 1"
        first = self._base + max(min(self._oldest, self.decisions - 1), 0)
        values = now, first, self._base + self.decisions
        self.database.write(lambda cursor: cursor.execute(query, values), wait=wait)
        self.latest = now

    def upgrade(self, revisions: dict[str, int]) -> bool:
        def work(cursor: sqlite3.Cursor) -> None:
            cursor.execute("BEGIN IMMEDIATE")
            self.head()
            query = "UPDATE agents SET revisions = ?1 WHERE name = ?2 AND revisions != ?1"
            if cursor.execute(query, (to_json(revisions), self._name)).rowcount:
                self._insert(cursor, [Event(UPGRADE, change={"revisions": revisions})])
                self._shelf(self.database).drop_refits(cursor)

        if self.database.writable:
            self.database.write(work)
        return self.database.writable

    def _shelf(self, database: Database) -> SqliteShelf:
        return SqliteShelf(database, self._base // SPAN, self._mark, self._oldest)

    def snapshot_position(self) -> int:
        return self._shelf(self.database).snapshot_position()

    def has_dropped_refits(self, after: int) -> bool:
        return self._shelf(self.database).has_dropped_refits(after)

    def shelf(self) -> SqliteShelf:
        return self._shelf(self.database.twin())

    refit_shelf = shelf

    def twin(self) -> "SqliteLog":
        return SqliteLog(self.database.twin(), self._name)

    def tally(self) -> Tally:
        opened, window = self.oldest(self.decisions), event_log.WINDOW
        query = f"""SELECT id, CASE kind WHEN {REWARD} THEN reward END
            FROM event_rows e JOIN decision_rows d ON d.key = decision_key
            WHERE e.key BETWEEN ? AND ? ORDER BY e.key DESC LIMIT ?"""
        rows = self.database.read(query, (self._base, self._mark[0], window))
        recent = {id: reward for id, reward in rows}
        forgotten = self.decisions if self._closed > window else 0
        return Tally(self.decisions, self._counted, forgotten, opened, [recent, {}])

    def changes(self, after: int = 0) -> list[tuple[int, Content]]:
        """Return the changes after a position, each with its own."""
        query = f"""SELECT key - ?1, change FROM event_rows
            WHERE decision_key IS NULL AND kind = {CHANGE} AND key > ?2 AND key < ?1 + {SPAN}
            ORDER BY key"""
        rows = self.database.read(query, (self._base, self._base + after))
        return [(position, packing.from_bytes(change)) for position, change in rows]

    def table(self) -> Iterator[Found]:
        """Yield every decision with its outcome, in batches."""
        query = f"""SELECT id, d.key - ?1, d.time, action, probability, reward, kind, full_support,
                allowed, context, seen - ?1
            FROM {_JOINED} WHERE d.key >= ?1 + ?2 AND d.key < ?1 + {SPAN}
            ORDER BY d.key LIMIT 100000"""
        start = 0
        while rows := self.database.read(query, (self._base, start)):
            yield rows
            start = rows[-1][1] + 1

    def close(self) -> None:
        background.wait(self.database)
        self.database.close()
