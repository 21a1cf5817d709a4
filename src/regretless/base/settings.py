"""Immutable, validated settings: the base of policies, model classes, spaces and problems."""

import dataclasses
import difflib
import functools
import hashlib
import inspect
import re
import typing
from collections.abc import Callable, Iterable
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

# The classes that a saved file may name. Nothing outside it is ever built from a file.
REGISTRY: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
class Settings:
    """Subclasses become frozen dataclasses whose fields are checked against their annotations."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        register(cls)

    def __post_init__(self) -> None:
        for name, hint in _hints(cast(Any, type(self))).items():
            self._set(name, _convert(type(self), name, getattr(self, name), hint))
        self.check()

    def check(self) -> None:
        """Check what the annotations cannot, and normalise arrays with `_set`."""

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def replace(self, **changes: Any) -> Self:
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


def register(cls: type) -> None:
    """Let `decode` build a class. A user's class never displaces one of ours."""
    known = REGISTRY.get(cls.__name__)
    if known is None or not known.__module__.startswith("regretless."):
        REGISTRY[cls.__name__] = cls


@functools.cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _convert(owner: type, name: str, value: Any, hint: Any) -> Any:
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


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.size <= 12 else f"<array of shape {value.shape}>"
    text = repr(value)
    return text if len(text) <= 200 else f"<{type(value).__name__}>"


def encode(value: Any, other: Callable[[Any], Any]) -> Any:
    """Return settings as plain data. `other` converts arrays and users' own objects."""
    if isinstance(value, Settings):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        names = list(value._fields)
    elif isinstance(value, list | tuple):
        return [encode(item, other) for item in value]
    else:
        return value if isinstance(value, str | int | float | None) else other(value)
    return {"type": type(value).__name__} | {n: encode(getattr(value, n), other) for n in names}


def decode(data: Any, other: Callable[[dict[str, Any]], Any]) -> Any:
    """Invert `encode`."""
    if isinstance(data, list):
        return tuple(decode(item, other) for item in data)
    if not isinstance(data, dict):
        return data
    if data.get("type") not in REGISTRY:
        return other(data)
    fields = {name: decode(item, other) for name, item in data.items() if name != "type"}
    return REGISTRY[data["type"]](**fields)


def describe(value: Any) -> Any:
    """Return settings as JSON-ready data, with a digest in place of each large array."""

    def digest(item: Any) -> Any:
        if not isinstance(item, np.ndarray):
            return {"own": type(item).__qualname__}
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
