"""A learner as plain data: its settings, and its statistics by name."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.settings import decode, encode
from regretless.features.encoder import Encoder
from regretless.live.learner import Learner
from regretless.live.setup import Setup
from regretless.numerics.state import parts, statistics
from regretless.policies.own import as_policy
from regretless.policies.policy import Policy


class NeedsPolicy(ValueError):
    """The saved agent ran a user's own code, which no file holds."""


def _parameters(item: Any) -> dict[str, Any]:
    """Return the plain settings of a scikit-learn or River regressor."""
    found: Any = getattr(item, "get_params", getattr(item, "_get_params", dict))()
    return {k: repr(v) for k, v in found.items() if isinstance(v, str | int | float | None)}


def _export_object(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item
    return {"own": type(item).__qualname__, "parameters": _parameters(item)}


def export_settings(value: Any) -> Any:
    return encode(value, _export_object)


def import_settings(data: Any, policy: Any) -> Any:
    """Invert `export_settings`. A user's own objects are taken from `policy`."""
    supplied: dict[str, Any] = {}
    if policy is not None:
        encode(as_policy(policy), lambda item: supplied.setdefault(type(item).__qualname__, item))

    def own(item: dict[str, Any]) -> Any:
        name = item.get("own") or item["type"]
        if name not in supplied:
            raise NeedsPolicy(
                f"this agent uses your own {name}, and saved files hold no code; "
                "pass the policy that it was created with as policy="
            )
        for key, value in _parameters(supplied[name]).items():
            if (stored := item.get("parameters", {}).get(key, value)) != value:
                raise NeedsPolicy(f"this agent's {name} has {key}={stored}, not {value}")
        return supplied[name]

    return decode(data, own)


def export_learner(learner: Learner) -> dict[str, Any]:
    state = learner.desk.state
    return {
        "policy": export_settings(learner.policy),
        "actions": export_settings(learner.space),
        "features": learner.task.features,
        "columns": learner.encoder.columns,
        "length": learner.encoder.length,
        "rewards": learner.rewards,
        "imported": learner.imported,
        "seen": learner.seen,
        # Arrays sized for the future end in zeros, which need not be kept.
        "statistics": {name: _trimmed(array) for name, array in statistics(state).items()},
        "own": [part.export() for part in parts(state) if hasattr(part, "export")],
    }


def _trimmed(array: Any) -> Any:
    flat = array.ravel()
    used = flat[::-1] != 0
    return flat[: len(flat) - used.argmax()] if used.any() else flat[:0]


def import_learner(data: dict[str, Any], setup: Setup, policy: Any) -> Learner:
    limits.check(data["features"], 2 * limits.FEATURES, "features")
    space = import_settings(data["actions"], None)
    task = dataclasses.replace(setup.task(), space=space, features=int(data["features"]))
    resolved = import_settings(data["policy"], policy)
    if not isinstance(resolved, Policy):
        raise ValueError("it holds no policy")
    learner = Learner(setup, task, resolved)
    learner.encoder = Encoder(data["columns"], int(data["length"]))
    learner.rewards, learner.imported = int(data["rewards"]), int(data["imported"])
    learner.seen = list(data["seen"])
    state = learner.desk.state
    for name, array in statistics(state).items():
        saved = data["statistics"][name]
        if saved.dtype != array.dtype or saved.size > array.size:
            raise ValueError(f"its {name} does not fit its settings")
        flat = array.reshape(-1)
        flat[: saved.size] = saved
        if flat[saved.size :].any():  # Writing zeros over zeros would claim untouched memory.
            flat[saved.size :] = 0
    keepers = [part for part in parts(state) if hasattr(part, "restore")]
    for part, content in zip(keepers, data["own"], strict=True):
        part.restore(content)
    sound = all(part.is_sound() for part in parts(state) if hasattr(part, "is_sound"))
    if not sound or learner.encoder.width > task.features:
        raise ValueError("its statistics contradict each other")
    return learner


@contextlib.contextmanager
def refusing_damage(name: object) -> Iterator[None]:
    """Turn any fault in the structure of saved data into one clear error."""
    try:
        yield
    except NeedsPolicy:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        NotImplementedError,
    ) as error:
        raise ValueError(f"{name} is damaged: {type(error).__name__}: {error}") from error
