"""Turns dicts, arrays and data-frame rows into vectors, adding columns as they appear."""

import math
import numbers
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats

#: The value of a category's column when the category is present. NaN means absent or missing.
FLAG = math.inf
#: Categories of one key that get a column each. Later ones share hashed columns.
OWN_CATEGORIES = 48
#: Columns after which new keys and categories only get hashed ones.
OWN_COLUMNS = 384
HASHED_COLUMNS = 32

_NUMBER, _CATEGORY, _PRESENT, _MISSING, _HASHED = "number", "category", "present", "missing", "hash"
_MOST = limits.MAGNITUDE
_LARGEST_INT = 2.0**62
_FLOAT = np.dtype(np.float64)
_LEADING = slice(7 if sys.byteorder == "little" else 0, None, 8)
_IN_RANGE = bytes(byte for byte in range(256) if byte & 0x7F < struct.pack(">d", _MOST)[0])

#: A private, checked copy of a context: None, an array, or a flat dict of numbers and strings.
Context = Floats | dict[str, float | str] | None


#: A kind, a key or a bucket, and for a category its value.
Column = Sequence[Any]


class Encoder:
    """Its columns never change: `extended` gives one with more. `encode` skips what has none.

    A number whose key is sometimes absent also gets a flag, so that absence can be learnt from.
    """

    def __init__(self, columns: Iterable[Column] = (), length: int = 0) -> None:
        #: The length of array contexts, or 0 where contexts are dicts.
        self.length = length
        self.columns: list[Column] = []
        self._numbers: dict[str, int] = {}
        self._categories: dict[str, dict[str, int]] = {}
        self._present: dict[str, int] = {}
        self._missing: dict[str, int] = {}
        self._hashed: dict[int, int] = {}
        self._blank: list[float] = []
        # While all columns are numbers, a dict with exactly these keys needs no lookups.
        self._plain: tuple[str, ...] | None = None
        self._known_plain: Context = None
        self._pack: Callable[..., None]
        # Known from the first decision, before there are columns. Dicts have the length -1.
        self._expected, self._shape = length, (length or -1,)
        for column in columns:
            self._add(*column)
        self._settle()

    @property
    def width(self) -> int:
        return self.length or len(self.columns)

    def snapshot(self, context: Any) -> Context:
        """Check a context and copy it, so that the caller may reuse theirs."""
        if type(context) is not dict:
            if context is None:
                return None
            if type(context) is np.ndarray:
                return self._array(context)
            if hasattr(context, "_asdict"):
                context = context._asdict()
            elif hasattr(context, "to_dicts") or hasattr(context, "columns"):
                rows = as_rows(context)
                if len(rows) != 1:
                    raise ValueError(f"a context is one row, not {len(rows)}; see decide_many")
                context = rows[0]
            elif not hasattr(context, "items"):
                return self._array(context)
        elif tuple(context) == self._plain:
            try:
                if math.hypot(*context.values()) < _LARGEST_INT:
                    self._known_plain = copy = context.copy()
                    return copy
            except (TypeError, OverflowError):
                pass  # Not all numbers this time.
        flat: dict[str, float | str] = {}
        _flatten(context, "", flat, 0)
        limits.check(len(flat), limits.FEATURES, "features")
        if flat and (length := self.length or self._expected) > 0:
            raise ValueError(f"contexts so far were arrays of {length} numbers, not dicts")
        return flat or None

    def snapshots(self, contexts: Any) -> list[Context]:
        """Check a batch, whose contexts must also agree with each other."""
        copies = [self.snapshot(context) for context in as_rows(contexts)]
        if (
            len(
                {
                    () if isinstance(copy, dict) else copy.shape
                    for copy in copies
                    if copy is not None
                }
            )
            > 1
        ):
            raise ValueError("contexts must all be dicts, or all be arrays of one length")
        return copies

    def expect(self, context: Floats | dict[str, float | str]) -> None:
        """Refuse from now on contexts of another form than this one's."""
        length = -1 if type(context) is dict else len(context)
        self._expected, self._shape = length, (length,)

    def _array(self, context: Any) -> Floats | None:
        if type(context) is np.ndarray and context.shape == self._shape and context.dtype is _FLOAT:
            # The leading bytes show that the numbers are in range, three times sooner than NumPy.
            if not context.tobytes()[_LEADING].translate(None, _IN_RANGE):
                return context.copy()
        limits.check(getattr(context, "size", 0), limits.FEATURES, "features")
        try:
            array = np.array(context, dtype=np.float64)
        except (TypeError, ValueError):
            array = np.zeros(())
        if array.ndim != 1:
            raise TypeError(f"a context is a dict or a 1-D array of numbers, not {context!r:.80}")
        if not len(array):
            return None
        if len(array) != self.length:
            limits.check(len(array), limits.FEATURES, "features")
            length = self.length or self._expected
            if self.columns or length not in (0, len(array)):
                before = f"arrays of {length}" if length > 0 else "dicts"
                raise ValueError(
                    f"this context has {len(array)} numbers; earlier ones were {before}"
                )
        if not array.dot(array) < _MOST and (np.abs(array) > _MOST).any():
            raise ValueError(f"a context must be finite (NaN means missing), unlike {array}")
        return array

    def extended(self, context: Context) -> "Encoder":
        """Return an encoder with columns for whatever is new in a context: this one, if nothing."""
        if isinstance(context, np.ndarray):
            return self if self.width else Encoder((), len(context))
        new = self._new_columns(context)
        return Encoder([*self.columns, *new]) if new else self

    def width_with(self, context: Context) -> int:
        """Return the width that `extended` would have."""
        if isinstance(context, np.ndarray):
            return self.width or len(context)
        return self.width + len(self._new_columns(context))

    def _new_columns(self, context: dict[str, float | str] | None) -> list[Column]:
        if self.length:
            return []
        new: list[Column] = []
        first, hashed = not self.columns, bool(self._hashed)
        for key, value in (context or {}).items():
            width = len(self.columns) + len(new)
            if type(value) is str:
                known = self._categories.get(key, {})
                if value in known:
                    continue
                if width < OWN_COLUMNS and len(known) < OWN_CATEGORIES:
                    new.append((_CATEGORY, key, value))
                    continue
            elif key in self._numbers:
                continue
            elif width < (limits.FEATURES - HASHED_COLUMNS if first else OWN_COLUMNS):
                new += [(_NUMBER, key)] if first else [(_NUMBER, key), (_PRESENT, key)]
                continue
            if not hashed:
                new += [(_HASHED, bucket) for bucket in range(HASHED_COLUMNS)]
                hashed = True
        if len(self.columns) + len(new) < OWN_COLUMNS:
            new += [(_MISSING, key) for key in self._unflagged(context or {})]
        return new

    def _unflagged(self, context: dict[str, float | str]) -> list[str]:
        """Return the numbers that are absent for the first time."""
        if len(self.columns) >= OWN_COLUMNS:
            return []
        absent = [key for key in self._numbers if key not in context]
        return [key for key in absent if key not in self._present and key not in self._missing]

    def _add(self, kind: str, key: Any, value: str | None = None) -> None:
        column = len(self.columns)
        self.columns.append((kind, key) if value is None else (kind, key, value))
        self._blank.append(FLAG if kind == _MISSING else math.nan)
        if value is not None:
            self._categories.setdefault(key, {})[value] = column
        else:
            tables: dict[str, Any] = {
                _NUMBER: self._numbers,
                _PRESENT: self._present,
                _MISSING: self._missing,
                _HASHED: self._hashed,
            }
            tables[kind][key] = column

    def _settle(self) -> None:
        if 0 < len(self._numbers) == len(self.columns):
            self._plain = tuple(self._numbers)
            self._pack = struct.Struct(f"{len(self._plain)}d").pack_into

    def encode(self, context: Context, out: Floats) -> bool:
        """Write a context into `out`. Return False if `extended` might add a column for it."""
        if not isinstance(context, dict):
            if context is not None and len(context) == len(out) == self.length:
                out[...] = context
                return True
            out[:] = math.nan
            if context is None and self.columns:
                return self.encode({}, out)
            return context is None or self.width > 0
        if context is self._known_plain or tuple(context) == self._plain:
            try:
                self._pack(out, 0, *context.values())
                return True
            except struct.error:
                pass  # One of them is now a string.
        row = self._blank.copy()
        numbers_, categories = self._numbers, self._categories
        complete, found = True, 0
        for key, value in context.items():
            if isinstance(value, str):
                column = categories[key].get(value) if key in categories else None
                if column is not None:
                    row[column] = FLAG
                    continue
            elif key in numbers_:
                row[numbers_[key]] = value
                found += 1
                continue
            complete = False
            if self._hashed:
                word = f"{key}={value}" if type(value) is str else key
                bucket = zlib.crc32(word.encode(errors="replace")) % HASHED_COLUMNS
                row[self._hashed[bucket]] = FLAG
        for flags, mark in ((self._present, FLAG), (self._missing, math.nan)):
            for key, column in flags.items():
                if key in context:
                    row[column] = mark
        out[: len(row)] = row
        if len(row) < len(out):
            out[len(row) :] = math.nan
        return complete and (found == len(numbers_) or not self._unflagged(context))


def _storable(text: str) -> str:
    """Replace lone surrogates, which no file can hold."""
    return text.encode(errors="replace").decode()


def _flatten(context: Any, prefix: str, flat: dict[str, float | str], depth: int) -> None:
    if depth > limits.NESTING:
        limits.check(depth, limits.NESTING, "levels of nesting in a context")
    for key, value in context.items():
        if prefix or type(key) is not str or not key.isascii():
            key = _storable(f"{prefix}{key}")
        kind = type(value)
        if (kind is float or kind is int) and -_LARGEST_INT <= value <= _LARGEST_INT:
            flat[key] = value
        elif isinstance(value, str):
            flat[key] = value if kind is str and value.isascii() else _storable(value)
        elif isinstance(value, numbers.Real | np.bool_ | Decimal):
            if abs(value) > _MOST:  # type: ignore[operator]
                raise ValueError(f"the context's {key!r} is {value}; use None for a missing value")
            if value == value:
                flat[key] = float(value)
        elif isinstance(value, Mapping):
            _flatten(value, f"{key}.", flat, depth + 1)
        elif isinstance(value, list | tuple | np.ndarray):
            # A list of strings is a set of tags, and a list of numbers a vector.
            items = {(v if isinstance(v, str) else i): v for i, v in enumerate(value)}
            _flatten(items, f"{key}.", flat, depth + 1)
        elif value is not None and kind.__name__ not in ("NAType", "NaTType"):
            raise TypeError(
                f"the context's {key!r} is a {kind.__name__}; use a number, a string or a boolean "
                "(for a date, say the hour or the weekday)"
            )


def as_rows(table: Any) -> Any:
    """Return a data frame, an array or a list as a sequence of contexts."""
    if hasattr(table, "to_dicts"):
        return table.to_dicts()
    return table.to_dict("records") if hasattr(table, "columns") else table


def _is_numeric(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.ndim == 2 and table.dtype.kind in "biuf"
    kinds = getattr(table, "dtypes", [None])  # pandas' are NumPy's, and Polars has its own.
    return all(
        kind.kind in "biuf"
        if isinstance(kind, np.dtype)
        else hasattr(kind, "is_numeric") and kind.is_numeric()
        for kind in kinds
    )


def encode_table(table: Any) -> Floats:
    """Return a row of numbers for each context. Columns are in order of first appearance."""
    if _is_numeric(table):
        limits.check(table.shape[1], limits.FEATURES, "features")
        limits.check(math.prod(table.shape), limits.TABLE_CELLS, "cells of features")
        matrix = np.array(table, dtype=np.float64, order="C")
        if (np.abs(matrix) > _MOST).any():
            row, column = np.argwhere(np.abs(matrix) > _MOST)[0]
            raise ValueError(f"features[{row}, {column}] must be finite; NaN means missing")
        return matrix
    encoder = Encoder()
    contexts = []
    for context in as_rows(table):
        contexts.append(encoder.snapshot(context))
        encoder = encoder.extended(contexts[-1])
    limits.check(len(contexts) * encoder.width, limits.TABLE_CELLS, "cells of features")
    matrix = np.empty((len(contexts), encoder.width))
    for context, row in zip(contexts, matrix, strict=True):
        encoder.encode(context, row)
    return matrix
