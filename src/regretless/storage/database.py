"""A store's SQLite file: connections, fair turns between writers, and readers who are guests."""

import contextlib
import errno
import functools
import os
import shutil
import sqlite3
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from io import IOBase
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from regretless.base import background
from regretless.base.files import PathLike, private_mode, private_opener
from regretless.storage import schema
from regretless.storage.event_log import Rewritten
from regretless.storage.migrations import store_1

if sys.platform == "win32":  # Writers there wait in SQLite's own way, which is as safe.
    LOCK_EX = LOCK_NB = LOCK_UN = 0

    def flock(file: IOBase, operation: int, /) -> None:
        pass
else:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

T = TypeVar("T")
Found = list[tuple[Any, ...]]
_PATIENCE = 60
# SQLite empties its journal within the commit that fills it, which stalls that call. So a thread
# does it sooner, and SQLite's own limit is left for processes too brief to start one.
_PAGES_TO_FLUSH, _MOST_PAGES = 750, 50_000
_WAIT = f"PRAGMA busy_timeout = {1000 * _PATIENCE}"


def _connect(path: PathLike, options: str) -> sqlite3.Connection:
    address = f"{Path(path).resolve().as_uri()}?{options}"
    return sqlite3.connect(
        address, _PATIENCE, isolation_level=None, check_same_thread=False, uri=True
    )


def is_database(path: PathLike) -> bool:
    """Return whether a file is an SQLite database, creating nothing beside it.

    Asked of SQLite, since closing the file any other way would drop this process's locks on it.
    """
    try:
        with contextlib.closing(_connect(path, "mode=ro&immutable=1")) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CORRUPT


def can_write(path: PathLike) -> bool:
    return os.access(path, os.W_OK) and os.access(Path(path).resolve().parent, os.W_OK)


def _version(connection: sqlite3.Connection, path: Path) -> int:
    """Return a store's version, or 0 for an empty database. Refuse any other."""
    query = """SELECT (SELECT count(*) FROM sqlite_master), application_id, user_version
        FROM pragma_application_id, pragma_user_version"""
    ((tables, application, version),) = connection.execute(query)
    if tables and application != schema.APPLICATION:
        raise ValueError(f"{path} is a database, but not a regretless store; choose another file")
    if tables and not 1 <= version <= schema.VERSION:
        raise ValueError(
            f"{path} has store version {version}, and this regretless reads up to "
            f"{schema.VERSION}; upgrade regretless"
        )
    return int(version) if tables else 0


def _explain(error: sqlite3.Error, path: Path) -> Exception:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return ValueError(f"{path} is damaged, or is not a regretless store: {error}")
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        cause = f"the disk is full or failing ({error}), so this call was not recorded"
        return OSError(errno.ENOSPC if code == sqlite3.SQLITE_FULL else errno.EIO, cause, str(path))
    kind = BlockingIOError if code == sqlite3.SQLITE_BUSY else OSError
    return kind(f"cannot use the store {path}: {error}")


def _create(path: Path) -> None:
    with contextlib.suppress(FileExistsError):
        open(path, "xb", opener=private_opener).close()


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _scratch_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Move to a copy in a private file, which SQLite deletes."""
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    with contextlib.closing(connection):
        connection.backup(copy)
    return copy


def _as_guest(path: Path) -> sqlite3.Connection:
    """Read without creating SQLite's side files, which would lock the owner out."""
    while not Path(f"{path}-shm").exists():
        with tempfile.TemporaryDirectory() as folder:
            before = path.stat().st_mtime_ns
            copy = shutil.copyfile(path, Path(folder, "copy"))
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}-wal", f"{copy}-wal")
            if path.stat().st_mtime_ns == before:
                return _scratch_copy(_connect(copy, "mode=rw"))
    return _connect(path, "mode=ro&readonly_shm=1")


class Database:
    """One connection, opened on demand. One that is not `writable` keeps its first view.

    SQLite makes waiting writers poll, so a busy one can starve the rest. Here they queue on two
    file locks: holding the gate while waiting for the lock stops the last holder barging back in.
    """

    def __init__(self, path: PathLike, writable: bool, durable: bool = False) -> None:
        self.path, self.writable, self._durable = Path(path).resolve(), writable, durable
        self._name = str(self.path)
        self._cursor: sqlite3.Cursor | None = None
        self._inode = self._pages = 0
        self._synced: bool | None = None
        self._locks: tuple[IOBase, ...] = ()
        self._resources = contextlib.ExitStack()
        weakref.finalize(self, self._resources.close)

    def twin(self) -> "Database":
        """Return the same file for another thread."""
        twin = Database(self.path, self.writable, self._durable)
        if not self.writable:
            twin._cursor = self._open().connection.cursor()
        return twin

    def create(self) -> None:
        """Make the file if there is none."""
        _create(self.path)

    def _open(self) -> sqlite3.Cursor:
        if self._cursor is None:
            self.close()
            status = self.path.stat()
            connection = self._for_writing() if self.writable else self._for_reading(status.st_uid)
            self._inode, self._synced, self._cursor = status.st_ino, None, connection.cursor()
        return self._cursor

    def _for_reading(self, owner: int) -> sqlite3.Connection:
        if not os.access(self.path, os.R_OK):
            raise PermissionError(errno.EACCES, "only its owner may read this store", self._name)
        at_home = sys.platform == "win32" or os.geteuid() in (0, owner)
        guest = not (at_home and can_write(self.path))
        connection = _as_guest(self.path) if guest else _connect(self.path, "mode=rw")
        self._resources.callback(connection.close)
        if _version(connection, self.path) == 1:  # Its writers may not be ready for a migration.
            connection = _scratch_copy(connection)
            self._resources.callback(connection.close)
            self._bring_up_to_date(connection)
        connection.execute("BEGIN")
        if not _version(connection, self.path):
            raise ValueError(f"{self.path} is empty, not a regretless store")
        return connection

    def _for_writing(self) -> sqlite3.Connection:
        connection = _connect(self.path, "mode=rw")
        self._resources.callback(connection.close)
        version = _version(connection, self.path)  # Before writing to somebody else's file.
        connection.execute(f"PRAGMA wal_autocheckpoint = {_MOST_PAGES}")
        connection.execute(f"PRAGMA fullfsync = {int(self._durable)}")  # Only macOS needs this.
        if version < schema.VERSION:
            for end in ("", "-wal", "-shm"):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    file = Path(self._name + end)
                    file.chmod(private_mode(file.stat().st_mode))
        if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
            self._in_turn(lambda: connection.execute("PRAGMA journal_mode = WAL").fetchall())
        if version < schema.VERSION:
            self._in_turn(lambda: self._bring_up_to_date(connection))
        return connection

    def _bring_up_to_date(self, connection: sqlite3.Connection) -> None:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version = _version(connection, self.path)
            if version == 1:
                store_1.migrate(connection, self._name)
            for statement in () if version else schema.SCHEMA:
                connection.execute(statement)

    def _is_in_place(self) -> bool:
        try:
            return os.stat(self._name).st_ino == self._inode
        except FileNotFoundError:
            return False

    def check_file(self) -> None:
        """Raise `Rewritten` if another file has taken this one's name."""
        if self._cursor is None or not self.writable or self._is_in_place():
            return
        # SQLite would apply this file's leftover journal to the new one.
        if not self._cursor.connection.in_transaction:  # Else it is left to the next call.
            self.read("PRAGMA wal_checkpoint(TRUNCATE)")
            self.close()
        raise Rewritten

    def read(self, query: str, values: Sequence[object] = ()) -> Found:
        """Run a statement. Sharing one cursor ends any that an interrupt left unfinished."""
        try:
            return (self._cursor or self._open()).execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise _explain(error, self.path) from None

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
            raise _explain(error, self.path) from None
        return number, whole.data

    def _in_turn(self, work: Callable[[], T], wait: bool = True) -> T:
        if not self._locks:
            names = f"{self._name}-gate", f"{self._name}-lock"
            opened = functools.partial(open, mode="ab", opener=private_opener)
            self._locks = tuple(self._resources.enter_context(opened(name)) for name in names)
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
            self._pages, twin = 0, Database(self.path, True, self._durable)

            def flush() -> None:
                with contextlib.closing(twin):
                    twin.flush()

            background.start(flush, self)

    def flush(self) -> None:
        """Copy the journal to the main file, so that the next writer starts it afresh.

        That takes a pass with no writer at work, so earlier ones leave it little to do.
        """
        checkpoint, before = "PRAGMA wal_checkpoint(PASSIVE)", 0
        for _ in range(4):
            ((busy, pages, copied),) = self.read(checkpoint)
            if busy or copied < pages:  # Another is doing this, or a reader still needs the pages.
                return
            if pages - before <= _PAGES_TO_FLUSH // 2:
                break
            before = pages
        self._in_turn(lambda: self.read(checkpoint))

    def attempt(self, statement: str, values: Sequence[object]) -> bool:
        """Commit one statement. Return False if a constraint refuses it, or the file has moved."""
        try:
            return self._is_in_place() and bool(self.write(lambda c: c.execute(statement, values)))
        except sqlite3.IntegrityError:
            return False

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
            raise _explain(error, self.path) from None

    @contextlib.contextmanager
    def lease(self, name: str) -> Iterator[None]:
        """Hold a lock that dies with its process. A holder that hangs is given a minute."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(sqlite3.Error, OSError):
                if self.writable:
                    lock = Path(f"{self._name}-{name}")
                    _create(lock)
                    held.callback(_remove, lock)
                    connection = _connect(lock, "mode=rw")
                    held.callback(connection.close)
                    connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            yield

    def close(self) -> None:
        """Close the files, which also drops their locks."""
        self._cursor, self._locks = None, ()
        self._resources.close()
