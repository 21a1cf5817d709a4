"""Turns dicts, arrays and data-frame rows into vectors, adding columns as they appear."""

import math
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats
from regretless.base.flattening import LARGEST_INT, Flat, flatten
from regretless.features.tokens import MOST_TOKENS, category_token, is_text, tokens_of, write_string

#: The value of a category's column when the category is present. NaN means absent or missing.
FLAG = math.inf
#: Categories of one key that get a column each. Later ones share hashed columns.
OWN_CATEGORIES = 48
#: Columns after which new keys and categories only get hashed ones.
OWN_COLUMNS = 384
HASHED_COLUMNS = 32
WORD_COLUMNS = 256
#: In place of `OWN_COLUMNS` for a sparse model's categories, since it has their tokens anyway.
SPARSE_COLUMNS = 128
# So many numbered keys that appear together are a vector, which has columns however late it is.
_VECTOR = 16

_NUMBER, _CATEGORY, _PRESENT, _MISSING, _HASHED = "number", "category", "present", "missing", "hash"
_WORD = "word"
_MOST = limits.MAGNITUDE
_FLOAT = np.dtype(np.float64)
_LEADING = slice(7 if sys.byteorder == "little" else 0, None, 8)
_IN_RANGE = bytes(byte for byte in range(256) if byte & 0x7F < struct.pack(">d", _MOST)[0])

#: A private, checked copy of a context: None, an array, or a flat dict of numbers and strings.
Context = Floats | Flat | None


#: A kind, a key or a bucket, and for a category its value.
Column = Sequence[Any]


class Encoder:
    """Its columns never change: `extended` gives one with more. `encode` skips what has none.

    A number whose key is sometimes absent also gets a flag, so that absence can be learnt from.
    """

    #: Columns after which new categories get none of their own.
    category_columns = OWN_COLUMNS

    def __init__(self, columns: Iterable[Column] = (), length: int = 0) -> None:
        #: The length of array contexts, or 0 where contexts are dicts.
        self.length = length
        self.columns: list[Column] = []
        self._numbers: dict[str, int] = {}
        self._categories: dict[str, dict[str, int]] = {}
        self._present: dict[str, int] = {}
        self._missing: dict[str, int] = {}
        self._hashed: dict[int, int] = {}
        self._words: dict[int, int] = {}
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
                if math.hypot(*context.values()) < LARGEST_INT:
                    self._known_plain = copy = context.copy()
                    return copy
            except (TypeError, OverflowError):
                pass  # Not all numbers this time.
        flat = flatten(context)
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

    def expect(self, context: Floats | Flat) -> None:
        """Refuse from now on contexts of another form than this one's."""
        length = -1 if type(context) is dict else len(context)
        self._expected, self._shape = length, (length,)

    def _array(self, context: Any) -> Floats | None:
        if type(context) is np.ndarray and context.shape == self._shape and context.dtype is _FLOAT:
            # The leading bytes show that the numbers are in range, three times sooner than NumPy.
            if not context.tobytes()[_LEADING].translate(None, _IN_RANGE):
                return context.copy()
        size = len(context) if isinstance(context, list | tuple) else getattr(context, "size", 0)
        limits.check(size, limits.FEATURES, "features")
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
            return self if self.width else type(self)((), len(context))
        new = self._new_columns(context)
        return type(self)([*self.columns, *new]) if new else self

    def width_with(self, context: Context) -> int:
        """Return the width that `extended` would have."""
        if isinstance(context, np.ndarray):
            return self.width or len(context)
        return self.width + len(self._new_columns(context))

    def _has_room(self, key: str, width: int) -> bool:
        """Return whether a key's new category would get a column."""
        values = len(self._categories.get(key, ()))
        return width < self.category_columns and values < OWN_CATEGORIES

    def _new_columns(self, context: Flat | None) -> list[Column]:
        if self.length:
            return []
        context = context or {}
        new, hashed, words = self._own_columns(context, flags=bool(self.columns))
        new += [(_HASHED, b) for b in range(HASHED_COLUMNS * (hashed and not self._hashed))]
        new += [(_WORD, b) for b in range(WORD_COLUMNS * (words and not self._words))]
        room = OWN_COLUMNS - len(self.columns) - len(new)
        return new + [(_MISSING, key) for key in self._unflagged(context) if room > 0]

    def _own_columns(self, context: Flat, flags: bool) -> tuple[list[Column], bool, bool]:
        """Also return whether anything is left without one, and whether there is text."""
        first, hashed, words, vector_flag = not self.columns, False, False, flags
        fresh = {k: v for k, v in context.items() if type(v) is not str and k not in self._numbers}
        vector = {key for key in fresh if key[-1:].isdigit()}
        if len(vector) < _VECTOR or len({fresh[key] for key in vector}) < _VECTOR / 2:
            vector = set()  # Counts of numbered things are sparse, and have few values.
        new: list[Column] = []
        for key, value in context.items():
            width = len(self.columns) + len(new)
            if not isinstance(value, str):
                if key in self._numbers:
                    continue
                if width < (limits.FEATURES if first or key in vector else OWN_COLUMNS):
                    new.append((_NUMBER, key))
                    if vector_flag if key in vector else flags:
                        new.append((_PRESENT, key))
                        vector_flag &= key not in vector
                    continue
            elif value in self._categories.get(key, ()):
                continue
            elif is_text(value):
                words = True
                continue
            elif self._has_room(key, width):
                new.append((_CATEGORY, key, value))
                continue
            hashed = True
        return new, hashed, words

    def _unflagged(self, context: Flat) -> list[str]:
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
                _WORD: self._words,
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
        return self._fill(context, out)

    def _fill(self, context: Flat, out: Floats) -> bool:
        row = self._blank.copy()
        numbers, categories = self._numbers, self._categories
        complete, found = bool(self.columns) or not context, 0
        for key, value in context.items():
            if isinstance(value, str):
                column = categories[key].get(value) if key in categories else None
                if column is not None:
                    row[column] = FLAG
                    continue
                if is_text(value):
                    complete &= self._mark_words(key, value, row)
                    continue
            elif key in numbers:
                row[numbers[key]] = value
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
        return complete and (found == len(numbers) or not self._unflagged(context))

    def _mark_words(self, key: str, text: str, row: list[float]) -> bool:
        for token in tokens_of(key, text) if self._words else ():
            row[self._words[int(token) % WORD_COLUMNS]] = FLAG
        return bool(self._words)

    def tokenise(self, context: Context, out: Floats) -> int:
        """Write a count, and that many tokens, for a sparse model. Return the count."""
        count, tokens = 0, out[1:]
        if isinstance(context, dict) and context is not self._known_plain:
            for key, value in context.items():
                if isinstance(value, str):
                    count = write_string(key, value, tokens, count)
                elif key not in self._numbers and value and count < len(tokens):
                    tokens[count], count = category_token(" ", key), count + 1
        out[0] = count
        return count

    def survey(self, contexts: Iterable[Context]) -> tuple[int, int]:
        """Return the room that `tokenise` needs for any of these, and how many tokens differ."""
        out, most, seen = np.empty(1 + MOST_TOKENS), 0, set[float]()
        for context in contexts:
            count = self.tokenise(context, out)
            most = max(most, count)
            seen.update(out[1 : 1 + count].tolist())
        return most and 1 + most, len(seen)


class SparseEncoder(Encoder):
    """For a model that reads tokens, and so needs no hashed columns and no flags."""

    category_columns = SPARSE_COLUMNS

    def _new_columns(self, context: Flat | None) -> list[Column]:
        if self.length or not context:
            return []
        new = self._own_columns(context, flags=False)[0]
        # One column must show that there are contexts, even if they are only text.
        return new if new or self.columns else [(_PRESENT, next(iter(context)))]

    def _fill(self, context: Flat, out: Floats) -> bool:
        out.fill(math.nan)  # The columns may be many more than a context fills.
        row, numbers, categories = (
            cast("memoryview[float]", out.data),
            self._numbers,
            self._categories,
        )
        complete = bool(self.columns) or not context
        for key, value in context.items():
            if not isinstance(value, str):
                if key in numbers:
                    row[numbers[key]] = value
                else:
                    complete = False
            elif key in categories and value in categories[key]:
                row[categories[key][value]] = FLAG
            else:
                complete &= not self._has_room(key, len(self.columns)) or is_text(value)
        return complete


def encoder_for(sparse: bool) -> type[Encoder]:
    return SparseEncoder if sparse else Encoder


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


class Encoded(NamedTuple):
    """A row for each context: its columns, and then `tokens` more for a sparse model."""

    matrix: Floats
    tokens: int = 0
    vocabulary: int = 0


def encode_table(table: Any, with_tokens: bool = False) -> Encoded:
    """Columns are in order of first appearance."""
    if _is_numeric(table):
        limits.check(table.shape[1], limits.FEATURES, "features")
        limits.check(math.prod(table.shape), limits.TABLE_CELLS, "cells of features")
        matrix = np.array(table, dtype=np.float64, order="C")
        if (np.abs(matrix) > _MOST).any():
            row, column = np.argwhere(np.abs(matrix) > _MOST)[0]
            raise ValueError(f"features[{row}, {column}] must be finite; NaN means missing")
        return Encoded(matrix)
    encoder = Encoder()
    contexts = []
    for context in as_rows(table):
        contexts.append(encoder.snapshot(context))
        encoder = encoder.extended(contexts[-1])
    width, (tokens, vocabulary) = encoder.width, encoder.survey(contexts if with_tokens else ())
    limits.check(len(contexts) * (width + tokens), limits.TABLE_CELLS, "cells of features")
    matrix = np.zeros((len(contexts), width + tokens))
    for context, row in zip(contexts, matrix, strict=True):
        encoder.encode(context, row[:width])
        if tokens:
            encoder.tokenise(context, row[width:])
    return Encoded(matrix, tokens, vocabulary)
