"""Immutable, validated settings: the base of policies, model classes, spaces and problems."""

import dataclasses
import difflib
import functools
import hashlib
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast, dataclass_transform

import msgspec
import numpy as np

from regretless.base import limits

Positive = Annotated[float, msgspec.Meta(gt=0, le=limits.MAGNITUDE)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=limits.MAGNITUDE)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Chance = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Rounds = Annotated[int, msgspec.Meta(ge=1, le=limits.HORIZON)]
ArmCount = Annotated[int, msgspec.Meta(ge=2, le=limits.ARMS)]
Dimension = Annotated[int, msgspec.Meta(ge=1, le=limits.DIMENSION)]
Tuning = Literal["default", "theory"]
T = TypeVar("T")
_CHECKED = "checked by its class"
#: A setting that users give in many forms. Its class's `check` refuses it or makes it a T.
Checked = Annotated[T, _CHECKED]

# The classes that a saved file may name. Nothing outside these is ever built from a file.
REGISTRY: dict[str, type] = {}
#: Users' classes, by name and then by module. They never stand for one of ours, nor ours for them.
USERS_CLASSES: dict[str, dict[str, type]] = {}
#: The key under which saved settings name the module of a user's class.
MODULE = "defined in"


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("regretless.")


def register(cls: type) -> None:
    """Let a saved file name a class."""
    if is_ours(cls):
        REGISTRY[cls.__name__] = cls
    else:
        USERS_CLASSES.setdefault(cls.__name__, {})[cls.__module__] = cls


@dataclass_transform(frozen_default=True, eq_default=False)
class Settings:
    """Subclasses become frozen dataclasses whose fields are checked against their annotations."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[object]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        register(cls)

    def __post_init__(self) -> None:
        for name, hint in _hints(cast(type, type(self))).items():
            self._set(name, _convert(type(self), name, getattr(self, name), hint))
        self.check()

    def check(self) -> None:
        """Check what the annotations cannot, and normalise arrays with `_set`."""

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def replace(self, **changes: object) -> Self:
        """Return a copy with some settings changed."""
        return dataclasses.replace(self, **changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and describe(self) == describe(other)

    def __hash__(self) -> int:
        return hash(repr(describe(self)))

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={_brief(getattr(self, field.name))}"
            for field in dataclasses.fields(self)
            if _brief(getattr(self, field.name)) != _brief(field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Algorithm(Settings):
    """Settings of something that learns.

    Raise `revision` with any change to what its statistics mean or how they move, a constant
    included, and add an upgrade to `storage/migrations/revisions.py`.
    """

    revision: ClassVar[int] = 1


@functools.cache
def _hints(cls: type) -> dict[str, object]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _convert(owner: type, name: str, value: object, hint: object) -> object:
    if hint is Any or _CHECKED in typing.get_args(hint):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    try:
        return msgspec.convert(value, hint, strict=isinstance(value, str | bool))
    except msgspec.ValidationError as error:
        kinds = (hint, *typing.get_args(hint))
        choices = [c for k in kinds if typing.get_origin(k) is Literal for c in typing.get_args(k)]
        cure = f"choose from {', '.join(map(repr, choices))}" if choices else str(error)
        raise ValueError(f"{owner.__name__}: {name}={_brief(value)} is invalid; {cure}") from None


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.size <= 12 else f"<array of shape {value.shape}>"
    text = repr(value)
    return text if len(text) <= 200 else f"<{type(value).__name__}>"


def _named(value: object) -> dict[str, object] | None:
    """Return the fields of settings or of a named tuple, and None for anything else."""
    if isinstance(value, Settings):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = getattr(value, "_fields", None)
    return (
        dict(zip(names, value, strict=True))
        if isinstance(value, tuple) and names is not None
        else None
    )


def members(value: object) -> Iterator[object]:
    """Yield a value, and everything within it if it is settings."""
    yield value
    for item in (_named(value) or {}).values():
        yield from members(item)


def encode(value: object, other: Callable[[object], object]) -> object:
    """Return settings as plain data. `other` converts arrays and users' own objects."""
    if (fields := _named(value)) is not None:
        cls = type(value)
        home = {} if is_ours(cls) else {MODULE: cls.__module__}
        return {"type": cls.__name__, **home, **{k: encode(v, other) for k, v in fields.items()}}
    if isinstance(value, list | tuple):
        return [encode(item, other) for item in value]
    return value if isinstance(value, str | int | float | None) else other(value)


def parameters(item: object, depth: int = 0) -> dict[str, str]:
    """Return the settings of a user's regressor or policy, as far as they can be read.

    They are its attributes that its constructor takes, as scikit-learn and River have them.
    """
    listing = getattr(item, "get_params", None) or getattr(item, "_get_params", None)
    if listing is None:
        listing = functools.partial(_constructor_attributes, item)
    return {name: _spelt(value, depth) for name, value in listing().items()}


def _constructor_attributes(item: object) -> dict[str, object]:
    names = inspect.signature(type(item).__init__).parameters
    return {name: value for name, value in getattr(item, "__dict__", {}).items() if name in names}


def _spelt(value: object, depth: int) -> str:
    """Return text that is the same in every process, as a default `repr` is not."""
    if isinstance(value, str | int | float | np.generic | None):
        return repr(value)
    if isinstance(value, np.ndarray):
        return str(describe(value))
    if isinstance(value, type | types.FunctionType) or depth == limits.NESTING:
        return getattr(value, "__qualname__", "...")
    if isinstance(value, list | tuple):
        return f"[{', '.join(_spelt(item, depth + 1) for item in value)}]"
    if isinstance(value, dict):
        return _spelt(list(value.items()), depth)
    inner = ", ".join(f"{name}={text}" for name, text in parameters(value, depth + 1).items())
    return f"{type(value).__name__}({inner})"


def describe(value: object) -> object:
    """Return settings as JSON-ready data, with a digest in place of each large array."""

    def digest(item: object) -> object:
        if not isinstance(item, np.ndarray):
            return {"own": type(item).__qualname__, "parameters": parameters(item)}
        if item.size <= 12 and (item.dtype.kind != "f" or np.isfinite(item).all()):
            return item.tolist()
        return {"shape": list(item.shape), "sha256": hashlib.sha256(item.tobytes()).hexdigest()}

    return encode(value, digest)


def dashed(cls: type) -> str:
    """Return a class's name on the command line: `BroadOMD` is `broad-omd`."""
    spelt: str = vars(cls).get("spelling", "")
    return spelt or re.sub(r"(?<=[a-z])(?=[A-Z])", "-", cls.__name__).lower()


def headline(cls: type) -> str:
    """Return the first line of a class's docstring."""
    return (inspect.getdoc(cls) or "").partition("\n")[0]


def unknown(kind: str, name: object, known: Iterable[object]) -> ValueError:
    """Return the error for a mistyped name, with the nearest right one."""
    names = [str(item) for item in known]
    lowered = {item.lower(): item for item in names}
    close = difflib.get_close_matches(str(name).lower(), lowered, n=1)
    guess = f"did you mean {lowered[close[0]]!r}? " if close else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return ValueError(f"unknown {kind} {name!r}; {guess}Known: {listed or 'none'}")
