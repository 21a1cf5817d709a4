"""From nested values, as users have them, to a flat dict of numbers and strings."""

import datetime
import functools
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from regretless.base import limits

Flat = dict[str, float | str]
#: Larger integers do not fit every file format.
LARGEST_INT = 2.0**62
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SHORT_VECTOR = 8


def flatten(values: Any, whose: str = "the context's") -> Flat:
    """Take anything that has `items`. Missing values are left out."""
    flat: Flat = {}
    _add_items(values, "", flat, 1, whose)
    return flat


def _storable(text: str) -> str:
    """Replace lone surrogates, which no file can hold."""
    return text.encode(errors="replace").decode()


def _add_items(values: Any, prefix: str, flat: Flat, depth: int, whose: str) -> None:
    if depth > limits.NESTING:
        limits.check(depth, limits.NESTING, "levels of nesting")
    for key, value in values.items():
        if prefix or type(key) is not str or not key.isascii():
            key = _storable(f"{prefix}{key}")
        kind = type(value)
        if (kind is float or kind is int) and -LARGEST_INT <= value <= LARGEST_INT:
            flat[key] = value
        elif isinstance(value, str):
            if len(value) > limits.TEXT:
                limits.check(len(value), limits.TEXT, f"characters in {whose} {key!r}")
            flat[key] = value if kind is str and value.isascii() else _storable(value)
        elif value is not None:
            _add_other(key, value, flat, depth, whose)
        if len(flat) > limits.FEATURES:
            limits.check(max(len(flat), len(values)), limits.FEATURES, "features")


def _add_other(key: str, value: Any, flat: Flat, depth: int, whose: str) -> None:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[s]").item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return
    if isinstance(value, numbers.Real | np.bool_ | Decimal):
        number = value if isinstance(value, int) else float(value)
        if abs(number) > limits.MAGNITUDE:
            raise ValueError(
                f"{whose} {key!r} is {value}, beyond ±1e100; use None for a missing value"
            )
        if number == number:
            flat[key] = float(number)
    elif isinstance(value, Mapping):
        _add_items(value, f"{key}.", flat, depth + 1, whose)
    elif isinstance(value, np.ndarray) and not value.ndim:
        _add_items({key: value[()]}, "", flat, depth, whose)
    elif isinstance(value, list | tuple | np.ndarray | set | frozenset):
        _add_list(key, value, flat, depth, whose)
    elif isinstance(value, datetime.timedelta):
        flat[key] = value.total_seconds()
    elif isinstance(value, datetime.date | datetime.time):
        if isinstance(value, datetime.datetime | datetime.time):
            flat[f"{key}.hour"] = value.hour
        if isinstance(value, datetime.date):
            flat[f"{key}.weekday"] = _WEEKDAYS[value.weekday()]
    else:
        raise TypeError(
            f"{whose} {key!r} is a {type(value).__name__}; use a number, a string, a boolean, "
            "a date or a list"
        )


def _add_list(key: str, values: Any, flat: Flat, depth: int, whose: str) -> None:
    """A list of strings is a set of tags, and a list of numbers a vector."""
    limits.check(len(flat) + getattr(values, "size", len(values)), limits.FEATURES, "features")
    if isinstance(values, set | frozenset):
        values = sorted(map(str, values))
    elif isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        values = values.tolist()
    if len(values) > _SHORT_VECTOR and depth < limits.NESTING and {*map(type, values)} == {float}:
        if sum(map(abs, values)) < LARGEST_INT:
            flat.update(zip(_places(key, len(values)), values, strict=True))
            return
    items = {(v if isinstance(v, str) else i): v for i, v in enumerate(values)}
    _add_items(items, f"{key}.", flat, depth + 1, whose)


@functools.lru_cache(maxsize=32)
def _places(key: str, length: int) -> list[str]:
    return [f"{key}.{place}" for place in range(length)]
