"""Snapshots and finished refits in an SQLite store. They only save work: the events hold all."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager

from regretless.base.packing import Pieces
from regretless.storage.database import Database
from regretless.storage.records import UPGRADE
from regretless.storage.schema import SPAN

# Small enough that another writer hardly notices the turn that it takes.
_PART = 2**18
# Two at once would leave each other no pause in which to empty the journal.
_ONE_AT_A_TIME = threading.Lock()
_WHOLE = "FROM snapshots WHERE agent = ?1 AND complete AND rewards IS NULL"
_REFITS = "FROM snapshots WHERE agent = ?1 AND complete AND rewards IS NOT NULL"
_LATEST = f"(SELECT coalesce(max(position), 0) {_WHOLE})"
_SECOND_LAST_REFIT = f"(SELECT position {_REFITS} ORDER BY rewards DESC LIMIT 1 OFFSET 1)"
# A process that is a little behind may still want the last two refits.
_OUTDATED = f"""DELETE FROM snapshots WHERE agent = ?1 AND position < {_LATEST}
    AND (rewards IS NULL OR position < {_SECOND_LAST_REFIT})"""
_ORPHANS = """SELECT rowid FROM snapshot_parts
    WHERE snapshot NOT IN (SELECT number FROM snapshots)"""


def _parts(pieces: Pieces) -> Iterator[bytearray]:
    part = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _PART):
            part += memoryview(piece)[start : start + _PART]
            if len(part) >= _PART:
                yield part
                part = bytearray()
    yield part


class SqliteShelf:
    """Keeps nothing once the event at `mark` is gone, or an upgrade has followed it."""

    def __init__(self, database: Database, agent: int, mark: tuple[int, int], oldest: int) -> None:
        self._database, self._agent, self._mark, self._oldest = database, agent, mark, oldest
        self._turns = 0

    def _content(self, which: str, *values: int) -> tuple[int, memoryview]:
        query = f"""WITH chosen AS (SELECT number, oldest,
                (SELECT sum(length(content)) FROM snapshot_parts WHERE snapshot = number) AS size
                {which} LIMIT 1)
            SELECT oldest, size, content FROM snapshot_parts, chosen
            WHERE snapshot = (SELECT number FROM chosen) ORDER BY part"""
        return self._database.read_blob(query, (self._agent, *values))

    def snapshot(self) -> tuple[int, memoryview]:
        """Return the latest learner, after a number below which no decision was open."""
        return self._content(f"{_WHOLE} ORDER BY position DESC, number DESC")

    def refit(self, rewards: int) -> memoryview:
        return self._content(f"{_REFITS} AND rewards = ?2 ORDER BY number DESC", rewards)[1]

    def snapshot_position(self) -> int:
        return int(self._database.read(f"SELECT {_LATEST}", (self._agent,))[0][0])

    def has_dropped_refits(self, after: int) -> bool:
        query = f"SELECT ?2 < min({_LATEST}, {_SECOND_LAST_REFIT})"
        return bool(self._database.read(query, (self._agent, after))[0][0])

    def drop_refits(self, cursor: sqlite3.Cursor) -> None:
        cursor.execute(f"DELETE {_REFITS}", (self._agent,))

    def keep_snapshot(self, position: int, pieces: Pieces) -> None:
        self._keep(position, None, pieces)

    def keep_refit(self, position: int, rewards: int, pieces: Pieces) -> None:
        self._keep(position, rewards, pieces)

    def _run(self, query: str, *values: object) -> int | None:
        """Write in one short turn, and copy it to the main file outside that turn."""
        row = self._database.write(lambda cursor: cursor.execute(query, values).lastrowid, False)
        self._turns += 1
        if self._turns % 4 == 0:
            self._database.flush()
        return row

    def _keep(self, position: int, rewards: int | None, pieces: Pieces) -> None:
        if self._database.writable and pieces:
            with _ONE_AT_A_TIME:
                self._write(position, rewards, pieces)

    def _write(self, position: int, rewards: int | None, pieces: Pieces) -> None:
        start = "INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, 0)"
        number = self._run(start, self._agent, position, rewards, self._oldest)
        for index, part in enumerate(_parts(pieces)):
            self._run("INSERT INTO snapshot_parts VALUES (?, ?, ?)", number, index, part)
        finish = f"""UPDATE snapshots SET complete = 1 WHERE number = ?1
            AND EXISTS (SELECT 1 FROM event_rows WHERE key = ?2 AND stamp = ?3)
            AND NOT EXISTS (SELECT 1 FROM event_rows WHERE decision_key IS NULL
                AND kind = {UPGRADE} AND key > ?2 AND key / {SPAN} = agent)"""
        self._run(finish, number, *self._mark)
        self._run(_OUTDATED, self._agent)
        for (row,) in self._database.read(_ORPHANS):
            self._run(f"DELETE FROM snapshot_parts WHERE rowid IN ({_ORPHANS} AND rowid = ?)", row)

    def lease(self, rewards: int, patience: float) -> AbstractContextManager[object]:
        return self._database.lease(f"refit-{self._agent}-{rewards}", patience)

    def close(self) -> None:
        self._database.close()
