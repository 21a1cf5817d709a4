"""The disk cache of compiled entries.

Numba's own cache misses edits to a callee in another file, processes that compile different
signatures at once can overwrite each other's files, and it runs whatever it finds. This one is
keyed on the package's sources, and gives each signature a private file with a checksum.
"""

import contextlib
import hashlib
import os
import pickle
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numba
import platformdirs
from numba.core import caching, compiler, serialize, types
from numba.core.base import BaseContext
from numba.core.codegen import Codegen

from regretless.base.files import private_opener
from regretless.numerics import fingerprint

# Other programs share NUMBA_CACHE_DIR. The second form is that of earlier releases.
_OUR_FOLDERS = re.compile(r"regretless-[0-9a-f]{20}-\d+|[0-9a-f]{20}-cpython-\d+-numba-\d[\w.+]*")
_MOST_FOLDERS = 8
_MOST_IDLE_SECONDS = 30 * 24 * 3600


def _user() -> int:
    return os.geteuid() if os.name == "posix" else 0


def _is_private(status: os.stat_result) -> bool:
    """Return whether only this user can write a file. Windows reports neither owner nor rights."""
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name != "posix" or (status.st_uid == _user() and not shared)


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + b"\0" + payload).digest()


def folder() -> Path:
    """Return where this user keeps what this version of the code compiles to."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("regretless")
    return Path(root) / f"regretless-{_name(fingerprint.FINGERPRINT)}-{_user()}"


def _read(key: str) -> bytes | None:
    home = folder()
    if not _is_private(home.lstat()):
        return None
    with open(home / _name(key), "rb") as file:
        # Ask the open file, since its folder may have been swapped by now.
        if not _is_private(os.fstat(file.fileno())):
            return None
        checksum, payload = file.read(hashlib.sha256().digest_size), file.read()
    with contextlib.suppress(OSError):  # A read-only cache is still of use.
        os.utime(home)
    return payload if checksum == _checksum(key, payload) else None


def _write(key: str, payload: bytes) -> None:
    home = folder()
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if _is_private(home.lstat()):
        _remove_old_folders(home)
        # No draft is needed: a file that is half written fails its checksum.
        path = home / _name(key)
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=private_opener) as file:
            file.write(_checksum(key, payload) + payload)


def _remove_old_folders(home: Path) -> None:
    last_used = {}
    for path in home.parent.glob("*"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be removing them too.
            if path != home and _OUR_FOLDERS.fullmatch(path.name):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode) and _is_private(status):
                    last_used[path] = status.st_mtime
    for rank, path in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True), 2):
        if rank > _MOST_FOLDERS or time.time() - last_used[path] > _MOST_IDLE_SECONDS:
            shutil.rmtree(path, ignore_errors=True)


def _classes(kind: types.Type) -> Iterator[type]:
    if isinstance(kind, types.BaseNamedTuple):
        yield kind.instance_class
    if isinstance(kind, types.BaseTuple):
        for part in kind.types:
            yield from _classes(part)


class SourceCache(caching.NullCache):  # type: ignore[misc]
    """Stores what one function compiles to."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._module, self._name = function.__module__, function.__qualname__

    def _key(self, signature: tuple[types.Type, ...], codegen: Codegen) -> str | None:
        """Return all that decides the machine code, or None if some of it is unknown."""
        homes = [self._module, *(cls.__module__ for kind in signature for cls in _classes(kind))]
        # An edit to a user's own kernels would go unnoticed.
        if not all(map(fingerprint.covers, homes)) or not fingerprint.holds():
            return None
        target = f"{codegen.magic_tuple()} {numba.config.BOUNDSCHECK}"
        return f"{fingerprint.FINGERPRINT} {self._name} {homes} {signature} {target}"

    def load_overload(
        self, sig: tuple[types.Type, ...], target_context: BaseContext
    ) -> compiler.CompileResult | None:
        key = self._key(sig, target_context.codegen())
        # A missing or unreadable file only costs a compilation.
        with contextlib.suppress(Exception):
            if key is not None and (payload := _read(key)) is not None:
                target_context.refresh()
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: tuple[types.Type, ...], cres: compiler.CompileResult) -> None:
        key = self._key(sig, cres.codegen)
        if key is not None and not cres.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                _write(key, serialize.dumps(cres._reduce()))
