"""Bandit algorithms that run unchanged in a simulation, on logs and live."""

import importlib
from typing import TYPE_CHECKING, Any

from regretless.base.version import __version__ as __version__

if TYPE_CHECKING:
    from regretless import problems as problems
    from regretless.analysis import *  # noqa: F403
    from regretless.live import *  # noqa: F403
    from regretless.models import *  # noqa: F403
    from regretless.offline import *  # noqa: F403
    from regretless.policies import *  # noqa: F403
    from regretless.simulation import *  # noqa: F403
    from regretless.spaces import *  # noqa: F403
    from regretless.studies import *  # noqa: F403

# Imported on first use, so that `regretless --help` does not wait for Numba.
_PACKAGES = ("spaces", "models", "policies", "live", "simulation", "analysis", "offline", "studies")


def _exports(package: str) -> list[str]:
    names: list[str] = importlib.import_module(f"regretless.{package}").__all__
    return names


def __getattr__(name: str) -> Any:
    if name == "problems":
        return importlib.import_module("regretless.problems")
    if name == "__all__":
        return ["problems", *(export for package in _PACKAGES for export in _exports(package))]
    if not name.startswith("_"):
        for package in _PACKAGES:
            if name in _exports(package):
                globals()[name] = getattr(importlib.import_module(f"regretless.{package}"), name)
                return globals()[name]
    raise AttributeError(f"module 'regretless' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))
