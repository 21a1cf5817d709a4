"""The store's SQLite file: its schema, its connections, and fair turns between processes."""

import contextlib
import errno
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from regretless.base.files import PathLike

if sys.platform != "win32":
    import fcntl

VERSION = 1
_APPLICATION = 0x52674C73
#: What an event records. Events are applied in order of `seq`, and never changed.
REWARD, EXPIRY, DEFAULT, CHANGE = range(4)

SCHEMA = (
    "CREATE TABLE settings (content BLOB NOT NULL)",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, action TEXT NOT NULL, probability REAL,
        allowed TEXT, full_support INTEGER NOT NULL, context TEXT, ticket BLOB NOT NULL)""",
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY, kind INTEGER NOT NULL, decision INTEGER, reward REAL,
        change BLOB)""",
    "CREATE UNIQUE INDEX one_outcome ON events (decision)",
    "CREATE TABLE snapshots (seq INTEGER NOT NULL, oldest INTEGER NOT NULL, content BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


def is_database(path: PathLike) -> bool:
    """Return whether a file is an SQLite database.

    Asked of SQLite, since closing the file any other way would drop this process's locks on it.
    """
    try:
        with contextlib.closing(_connect(path, "rw")) as connection:
            return bool(connection.execute("PRAGMA schema_version").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CORRUPT


def _connect(path: PathLike, mode: str) -> sqlite3.Connection:
    address = f"{Path(path).resolve().as_uri()}?mode={mode}"
    options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
    connection: sqlite3.Connection = sqlite3.connect(address, 60, uri=True, **options)
    return connection


def is_new(connection: sqlite3.Connection, path: PathLike) -> bool:
    """Return whether a database is empty, refusing one that is not a store of ours."""
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        return True
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise ValueError(f"{path} is a database, but not a regretless store; choose another file")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version != VERSION:
        raise ValueError(
            f"{path} has store version {version}, and this regretless reads version {VERSION}; "
            "upgrade regretless"
        )
    return False


def explain(error: sqlite3.Error, path: PathLike) -> Exception:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return ValueError(f"{path} is damaged, or is not a regretless store: {error}")
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        cause = f"the disk is full or failing ({error}), so this call was not recorded"
        return OSError(errno.ENOSPC if code == sqlite3.SQLITE_FULL else errno.EIO, cause, str(path))
    return OSError(f"cannot use the store {path}: {error}")


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[sqlite3.Connection]:
    """Yield one consistent view of an existing store, without holding up its writers."""
    Path(path).stat()
    try:
        with contextlib.closing(_connect(path, "rw")) as connection:
            connection.execute("BEGIN")
            if is_new(connection, path):
                raise ValueError(f"{path} is empty, not a regretless store")
            yield connection
    except sqlite3.Error as error:
        raise explain(error, path) from None


class Database:
    """A writer's connection, opened on demand. `begin` and `end` bracket one transaction.

    SQLite makes waiting writers poll, so a busy one can starve the rest. Here they queue on two
    file locks: holding the gate while waiting for the lock stops the last holder barging back in.
    """

    def __init__(self, path: PathLike, durable: bool) -> None:
        self.path, self._durable = Path(path).resolve(), durable
        self.mutex = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._files: list[Any] = []
        self._resources = contextlib.ExitStack()
        weakref.finalize(self, self._resources.close)
        _OPEN.add(self)

    def _open(self) -> sqlite3.Connection:
        connection = self._resources.enter_context(contextlib.closing(_connect(self.path, "rwc")))
        is_new(connection, self.path)  # Before anything is written to somebody else's file.
        if sys.platform != "win32":
            names = f"{self.path}-gate", f"{self.path}-lock"
            self._files = [self._resources.enter_context(open(name, "ab")) for name in names]  # noqa: SIM115
        self._queue()
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
        connection.execute(f"PRAGMA fullfsync = {int(self._durable)}")  # Only macOS needs this.
        return connection

    def _queue(self) -> None:
        if self._files:
            gate, lock = self._files
            fcntl.flock(gate, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(gate, fcntl.LOCK_UN)

    def begin(self) -> sqlite3.Connection:
        self.mutex.acquire()
        try:
            if self._connection is None:
                self._connection = self._open()
            else:
                self._queue()
            self._connection.execute("BEGIN IMMEDIATE")
        except BaseException:
            self.disconnect()
            self.mutex.release()
            raise
        return self._connection

    def end(self, commit: bool, undone: Any) -> None:
        """Commit or roll back. `undone` is called, still under the locks, if nothing was kept."""
        assert self._connection is not None
        kept = False
        try:
            self._connection.commit() if commit else self._connection.rollback()
            kept = commit
        except BaseException:
            self.disconnect()
            raise
        finally:
            if not kept:
                undone()
            if self._files:
                fcntl.flock(self._files[1], fcntl.LOCK_UN)
            self.mutex.release()

    def disconnect(self) -> None:
        """Close the files, which also drops their locks. The caller holds `mutex`."""
        self._connection, self._files = None, []
        self._resources.close()


_OPEN: "weakref.WeakSet[Database]" = weakref.WeakSet()
_FORKING = threading.local()


def _before_fork() -> None:
    """SQLite connections must not cross a fork, so both sides reopen theirs afterwards."""
    _FORKING.paused = sorted(_OPEN, key=id)
    for database in _FORKING.paused:
        database.mutex.acquire()
        database.disconnect()


def _after_fork() -> None:
    while _FORKING.paused:
        _FORKING.paused.pop().mutex.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
