"""A store's SQLite file in use: reads, and writes that take fair turns."""

import contextlib
import errno
import functools
import math
import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from io import FileIO, IOBase
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from regretless.base import background
from regretless.base.files import PathLike, private_opener, share_like
from regretless.storage import connections, schema
from regretless.storage.connections import connect, create, explain
from regretless.storage.event_log import Rewritten

if sys.platform == "win32":  # Writers there wait in SQLite's own way, which is as safe.
    LOCK_EX = LOCK_NB = LOCK_UN = 0

    def flock(file: IOBase, operation: int, /) -> None:
        pass
else:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

T = TypeVar("T")
Found = list[tuple[Any, ...]]
# SQLite empties its journal within the commit that fills it, which stalls that call. So a thread
# does it sooner, and SQLite's own limit is left for processes too brief to start one.
_PAGES_TO_FLUSH, _MOST_PAGES = 750, 50_000
# A writer that fills it this quickly leaves no pause.
_BUSY_SECONDS = 0.25
_WAIT = f"PRAGMA busy_timeout = {1000 * connections.PATIENCE}"


def _inode(name: str) -> int | None:
    try:
        return os.stat(name).st_ino
    except FileNotFoundError:
        return None


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


class Database:
    """One connection, opened on demand.

    SQLite makes waiting writers poll, so a busy one can starve the rest. Here they queue on two
    file locks: holding the gate while waiting for the lock stops the last holder barging back in.
    """

    def __init__(self, path: PathLike, writable: bool, durable: bool = False) -> None:
        self.path, self.writable, self._durable = Path(path).resolve(), writable, durable
        self._name, self._index = str(self.path), f"{self.path}-shm"
        self._index_inode: int | None = None
        self._cursor: sqlite3.Cursor | None = None
        self._inode = self._pages = 0
        self._flushed = 0.0
        self._synced: bool | None = None
        self._journal: FileIO | None = None
        self._locks: tuple[IOBase, ...] = ()
        self._resources = contextlib.ExitStack()
        weakref.finalize(self, self._resources.close)

    def twin(self) -> "Database":
        """Return the same file for another thread."""
        twin = Database(self.path, self.writable, self._durable)
        if not self.writable:
            twin._cursor = self._open().connection.cursor()
        return twin

    def _open(self) -> sqlite3.Cursor:
        if self._cursor is None:
            self.close()
            status = self.path.stat()
            connection = (
                self._for_writing()
                if self.writable
                else connections.for_reading(self.path, self._resources)
            )
            self._inode, self._synced, self._cursor = status.st_ino, None, connection.cursor()
        return self._cursor

    def _for_writing(self) -> sqlite3.Connection:
        connection = connect(self.path, "mode=rw")
        self._resources.callback(connection.close)
        version = connections.version_of(
            connection, self.path
        )  # Before writing to somebody else's file.
        connection.execute(f"PRAGMA wal_autocheckpoint = {_MOST_PAGES}")
        connection.execute(f"PRAGMA fullfsync = {int(self._durable)}")  # Only macOS needs this.
        if version < schema.VERSION:
            connections.make_private(self.path)
        if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
            self._in_turn(lambda: self._start_journal(connection))
        if version < schema.VERSION:
            self._in_turn(lambda: connections.bring_up_to_date(connection, self.path))
        connections.version_of(connection, self.path)  # By now there is a journal.
        self._journal = self._resources.enter_context(FileIO(f"{self._name}-wal", "r+"))
        share_like(self.path, self._journal.name, self._index)
        self._index_inode = _inode(self._index)
        return connection

    def _start_journal(self, connection: sqlite3.Connection) -> None:
        if not self.path.stat().st_size:  # Any journal here is that of a deleted store.
            self._remove_journal()
        connection.execute("PRAGMA journal_mode = WAL").fetchall()

    def _remove_journal(self) -> None:
        for end in ("wal", "shm"):
            _remove(Path(f"{self._name}-{end}"))

    def _has_file(self) -> bool:
        return _inode(self._name) == self._inode

    def _has_journal(self) -> bool:
        # Its index stands for it, since a look at the journal itself slows the next sync.
        return _inode(self._index) == self._index_inode

    def check_file(self) -> None:
        """Raise `Rewritten` if this file has been replaced."""
        if self._cursor is None or not self.writable or (self._has_file() and self._has_journal()):
            return

        def retire() -> None:
            if self._has_journal():  # SQLite would apply it to the new file.
                cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                self._remove_journal()

        if not (cursor := self._cursor).connection.in_transaction:  # Else the next call does it.
            self._in_turn(retire)
            self.close()
        raise Rewritten

    def _explain(self, error: sqlite3.Error) -> Exception:
        """A statement also fails if a backup of another version has been restored."""
        self.check_file()
        if self._cursor and self.writable and not self._cursor.connection.in_transaction:
            with contextlib.suppress(sqlite3.Error):
                if self._cursor.execute("PRAGMA user_version").fetchall() != [(schema.VERSION,)]:
                    self.close()
                    return Rewritten()
        return explain(error, self.path)

    def read(self, query: str, values: Sequence[object] = ()) -> Found:
        """Run a statement. Sharing one cursor ends any that an interrupt left unfinished."""
        try:
            return (self._cursor or self._open()).execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def read_blob(self, query: str, values: Sequence[object]) -> tuple[int, memoryview]:
        """Join rows of a number, the whole's size and a part. Return the number too.

        The whole goes in NumPy's memory, which unlike that of `bytes` is quick to give back.
        """
        number, whole, filled = 0, np.empty(0, np.uint8), 0
        try:
            with contextlib.closing(self._open().connection.execute(query, values)) as rows:
                for number, size, part in rows:  # noqa: B007
                    whole = whole if filled else np.empty(size, np.uint8)
                    whole[filled : filled + len(part)] = np.frombuffer(part, np.uint8)
                    filled += len(part)
        except sqlite3.Error as error:
            raise self._explain(error) from None
        return number, whole.data

    def _in_turn(self, work: Callable[[], T], wait: bool = True) -> T:
        if not self._locks:
            names = f"{self._name}-gate", f"{self._name}-lock"
            opened = functools.partial(open, mode="ab", opener=private_opener)
            self._locks = tuple(self._resources.enter_context(opened(name)) for name in names)
            share_like(self.path, *names)
        (gate, lock), mode = self._locks, LOCK_EX if wait else LOCK_EX | LOCK_NB
        # No interrupt can come between `finally` and a first call that goes straight to C.
        try:
            try:
                flock(gate, mode)
                flock(lock, mode)
            finally:
                flock(gate, LOCK_UN)
            return work()
        finally:
            flock(lock, LOCK_UN)

    def wrote(self, pages: int) -> None:
        """Take note that the journal has grown by about so much."""
        self._pages += pages
        if self._pages >= _PAGES_TO_FLUSH and not background.is_running(self):
            twin, now = Database(self.path, True, self._durable), time.monotonic()
            most = 0 if now - self._flushed < _BUSY_SECONDS else _MOST_PAGES // 2
            self._pages, self._flushed = 0, now

            def flush() -> None:
                with contextlib.closing(twin):
                    twin.flush(most)

            background.start(flush, self)

    def flush(self, most: float = math.inf) -> None:
        """Copy the journal to the main file, so that the next writer starts it afresh.

        That takes a pass with no writer at work. Above `most` pages, they are made to wait for one.
        """
        checkpoint, before = "PRAGMA wal_checkpoint(PASSIVE)", 0
        for _ in range(3):
            ((busy, pages, copied),) = self.read(checkpoint)
            if busy or copied < pages:  # Another is doing this, or a reader still needs the pages.
                return
            if pages > most and pages - before <= _PAGES_TO_FLUSH // 2:
                self._in_turn(lambda: self.read(checkpoint))
                return
            if pages <= before:
                return
            before = pages

    def attempt(self, statement: str, values: Sequence[object]) -> bool:
        """Commit one statement. Return False if a constraint refuses it, or the file has moved."""
        try:
            self.check_file()
            self.write(lambda cursor: cursor.execute(statement, values))
        except (sqlite3.IntegrityError, Rewritten):
            return False
        return True

    def write(self, work: Callable[[sqlite3.Cursor], T], sync: bool = True, wait: bool = True) -> T:
        """Run `work` in this writer's turn, and commit any transaction that it begins.

        Without `sync`, a power cut may lose it until a later write. Constraints raise as they are.
        """
        if not self.writable:
            raise PermissionError(errno.EACCES, "this store can only be read", self._name)
        try:
            cursor, sync = self._cursor or self._open(), sync and self._durable
            if self._synced is not sync:
                self._synced = None
                cursor.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._synced = sync

            def committed() -> T:
                with cursor.connection:
                    return work(cursor)

            if wait:
                return self._in_turn(committed)
            try:
                cursor.execute("PRAGMA busy_timeout = 0")
                return self._in_turn(committed, wait)
            finally:
                cursor.execute(_WAIT)
        except sqlite3.IntegrityError:
            raise
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @contextlib.contextmanager
    def lease(self, name: str, patience: float) -> Iterator[None]:
        """Hold a lock that dies with its process, or go ahead without it if its holder hangs."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(sqlite3.Error, OSError):
                if self.writable:
                    lock = Path(f"{self._name}-{name}")
                    create(lock)
                    share_like(self.path, lock)
                    held.callback(_remove, lock)
                    connection = connect(lock, "mode=rw")
                    held.callback(connection.close)
                    connection.execute(f"PRAGMA busy_timeout = {1000 * patience:.0f}")
                    connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            yield

    def close(self) -> None:
        """Close the files, which also drops their locks."""
        if self._journal and not os.fstat(self._journal.fileno()).st_nlink and self._has_file():
            # Its file has been replaced, and closing would copy these pages over the new one.
            self._journal.truncate(0)
        self._cursor, self._journal, self._locks = None, None, ()
        self._resources.close()
