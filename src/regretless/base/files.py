"""Writing a file so that a crash leaves either the old one or the new one."""

import contextlib
import functools
import itertools
import os
import stat
import sys
import uuid
from pathlib import Path

PathLike = str | os.PathLike[str]
#: Opens a file that only its owner can read, if it is new.
private_opener = functools.partial(os.open, mode=0o600)


def private_mode(mode: int) -> int:
    """Return the owner's part of a mode that lets anybody read. Any other mode was chosen."""
    return stat.S_IMODE(mode) & (0o700 if mode & stat.S_IROTH else 0o777)


def share_like(model: Path, *files: PathLike) -> None:
    """Give files another's mode and group, as far as this user may."""
    status = model.stat()
    for file in itertools.filterfalse(os.path.islink, files):
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                os.chown(file, -1, status.st_gid)
            os.chmod(file, stat.S_IMODE(status.st_mode))


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Network drives lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_atomically(path: PathLike, data: bytes, private: bool = False) -> None:
    """Replace a file's content in one step that survives a power cut.

    `private` is for content that holds users' contexts.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb", opener=private_opener if private else None) as file:
            if target.exists():
                share_like(target, draft)
            if private:
                draft.chmod(private_mode(draft.stat().st_mode))
            file.write(data)
            file.flush()
            _sync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)
