"""Which code this process runs: the package's sources, and the libraries that they rest on.

The sources are read when this module is imported, which is when the first kernel is defined.
"""

import hashlib
import os
import sys
import zipimport
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

import llvmlite
import numba
import numpy as np
import scipy

_WITHOUT_KERNELS = {"cli", "formats", "report", "studies"}


def covers(module: str) -> bool:
    """Return whether a module is one of ours that can change a number."""
    package, _, rest = module.partition(".")
    return package == "regretless" and rest.partition(".")[0] not in _WITHOUT_KERNELS


def _sources(folder: Traversable, package: str) -> Iterator[tuple[str, Traversable]]:
    for item in folder.iterdir():
        stem = item.name.removesuffix(".py")
        module = f"{package}.{stem}".removesuffix(".__init__")
        if stem.isidentifier() and stem != "__pycache__" and covers(module):
            if stem != item.name:
                yield module, item
            elif item.is_dir():
                yield from _sources(item, module)


def _stamp(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size, status.st_ino


def _read() -> tuple[str, set[str], dict[str, tuple[int, int, int]]]:
    """Return the sources' digest, their modules, and a stamp for each file that holds them."""
    loader = __spec__.loader
    digest = hashlib.sha256()
    try:
        sources = dict(_sources(resources.files("regretless"), "regretless"))
        paths = [loader.archive] if isinstance(loader, zipimport.zipimporter) else sources.values()
        stamps = {path: _stamp(path) for path in map(str, paths)}  # First, so no edit is missed.
        for module, source in sorted(sources.items()):
            # A checkout on Windows is the same code.
            digest.update(f"\0{module}\0".encode() + source.read_bytes().replace(b"\r", b""))
    except OSError:
        return "unknown", set(), {}
    return digest.hexdigest()[:20], set(sources), stamps


_DIGEST, _MODULES, _STAMPS = _read()

FINGERPRINT = ", ".join(
    [
        f"sources {_DIGEST}",
        f"Python {sys.version_info.major}.{sys.version_info.minor}",
        *(f"{library.__name__} {library.__version__}" for library in (np, scipy, numba, llvmlite)),
    ]
)


def holds() -> bool:
    """Return whether `FINGERPRINT` is sure to describe all the code imported so far.

    Modules are imported lazily, so it is not once a source has been written, even if the edit was
    undone. Nor is it for a module whose source was not read.
    """
    try:
        untouched = all(_stamp(path) == stamp for path, stamp in _STAMPS.items())
    except OSError:
        return False
    return untouched and not any(map(covers, set(sys.modules) - _MODULES))
