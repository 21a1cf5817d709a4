"""Opening a store's SQLite file: as a guest, or bringing it up to date."""

import contextlib
import errno
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from regretless.base.files import PathLike, private_mode, private_opener
from regretless.storage import schema
from regretless.storage.migrations import store_1

#: How many seconds a connection waits for a lock.
PATIENCE = 60


def connect(path: PathLike, options: str) -> sqlite3.Connection:
    address = f"{Path(path).resolve().as_uri()}?{options}"
    return sqlite3.connect(
        address, PATIENCE, isolation_level=None, check_same_thread=False, uri=True
    )


def is_database(path: PathLike) -> bool:
    """Return whether a file is an SQLite database, creating nothing beside it.

    Asked of SQLite, since closing the file any other way would drop this process's locks on it.
    """
    try:
        with contextlib.closing(connect(path, "mode=ro&immutable=1")) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CORRUPT


def can_write(path: PathLike) -> bool:
    return os.access(path, os.W_OK) and os.access(Path(path).resolve().parent, os.W_OK)


def version_of(connection: sqlite3.Connection, path: Path) -> int:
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


def explain(error: sqlite3.Error, path: Path) -> Exception:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return ValueError(f"{path} is damaged, or is not a regretless store: {error}")
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        cause = f"the disk is full or failing ({error}), so this call was not recorded"
        return OSError(errno.ENOSPC if code == sqlite3.SQLITE_FULL else errno.EIO, cause, str(path))
    kind = BlockingIOError if code == sqlite3.SQLITE_BUSY else OSError
    return kind(f"cannot use the store {path}: {error}")


def create(path: Path) -> None:
    with contextlib.suppress(FileExistsError):
        open(path, "xb", opener=private_opener).close()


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
                return _scratch_copy(connect(copy, "mode=rw"))
    return connect(path, "mode=ro&readonly_shm=1")


def for_reading(path: Path, resources: contextlib.ExitStack) -> sqlite3.Connection:
    """Return a connection that has left the file as it was. It may be to a copy."""
    if not os.access(path, os.R_OK):
        raise PermissionError(errno.EACCES, "only its owner may read this store", str(path))
    at_home = sys.platform == "win32" or os.geteuid() in (0, path.stat().st_uid)
    connection = connect(path, "mode=rw") if at_home and can_write(path) else _as_guest(path)
    resources.callback(connection.close)
    if version_of(connection, path) == 1:  # Its writers may not be ready for a migration.
        connection = _scratch_copy(connection)
        resources.callback(connection.close)
        bring_up_to_date(connection, path)
    if not version_of(connection, path):
        raise ValueError(f"{path} is empty, not a regretless store")
    return connection


def is_outdated(path: PathLike) -> bool:
    """Return whether there is a store here that a writer would migrate."""
    if not is_database(path):
        return False
    with contextlib.suppress(sqlite3.Error), contextlib.closing(connect(path, "mode=rw")) as store:
        return 0 < version_of(store, Path(path)) < schema.VERSION
    return False


def make_private(path: Path) -> None:
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            file.chmod(private_mode(file.stat().st_mode))


def bring_up_to_date(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables, or migrate them, in one transaction."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        version = version_of(connection, path)
        if version == 1:
            store_1.migrate(connection, str(path))
        for statement in () if version else schema.SCHEMA:
            connection.execute(statement)
