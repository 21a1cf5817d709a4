"""The disk cache of compiled entries.

Numba's own cache misses edits to a callee in another file, and processes that compile different
signatures at once can overwrite each other's files. This one is keyed on the package's sources
and gives each signature its own file.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, types

_PACKAGE = Path(__file__).parent.parent
_WITHOUT_KERNELS = {"cli", "formats", "report", "studies"}


@functools.cache
def fingerprint() -> str:
    """Return a digest of the sources that can change a number."""
    digest = hashlib.sha256()
    for source in sorted(_PACKAGE.glob("*/**/*.py")):
        if source.relative_to(_PACKAGE).parts[0] not in _WITHOUT_KERNELS:
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def folder() -> Path:
    """Return where this version of the sources keeps its compiled code."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("regretless")
    return Path(root) / f"{fingerprint()}-{sys.implementation.cache_tag}-numba-{numba.__version__}"


def _classes(kind: Any) -> Iterator[type]:
    kind = getattr(kind, "pinned", kind)
    if isinstance(kind, types.BaseNamedTuple):
        yield kind.instance_class
    if isinstance(kind, types.BaseTuple):
        for part in kind.types:
            yield from _classes(part)


class SourceCache(caching.NullCache):  # type: ignore[misc]
    """Stores what one function compiles to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _file(self, signature: Any, codegen: Any) -> Any:
        homes = [self._name, *(cls.__module__ for kind in signature for cls in _classes(kind))]
        if not all(home.startswith("regretless.") for home in homes):
            return None  # An edit to a user's own kernels would go unnoticed.
        key = f"{homes} {signature} {codegen.magic_tuple()} {numba.config.BOUNDSCHECK}"
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        return caching.IndexDataCacheFile(str(folder()), name, source_stamp=key)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        file = self._file(sig, target_context.codegen())
        # A damaged or unreadable cache only costs a compilation.
        with contextlib.suppress(Exception):
            if file is not None and (payload := file.load(0)) is not None:
                target_context.refresh()
                return compiler.CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        file = self._file(sig, cres.codegen)
        if file is not None and not cres.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                folder().mkdir(parents=True, exist_ok=True, mode=0o700)
                file.flush()
                file.save(0, cres._reduce())
